"""The report's page with a server behind it: `rollout view` and `rollout play`."""
