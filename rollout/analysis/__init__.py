"""What is made of stored runs, or of several: the report, replays, exports and sweeps."""
