"""What model calls become: plain messages, and sequences of tokens to train on."""
