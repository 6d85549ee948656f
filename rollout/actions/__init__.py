"""Actions as text: the parser, and the sets that calls are checked against."""
