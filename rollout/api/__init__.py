"""What users call: `rollout.run`, `Pool` and `Session`."""
