"""`rollout serve`: a pool behind HTTP and OpenEnv's WebSocket."""
