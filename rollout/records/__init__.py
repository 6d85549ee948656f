"""What is made of a record before it is kept: plain messages, token sequences, no secrets."""
