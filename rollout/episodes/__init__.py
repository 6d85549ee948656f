"""Episodes without Ray: planning, playing, recording, counting and comparing them."""
