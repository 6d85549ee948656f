"""What a trainer needs to reach `rollout serve`. It imports neither Ray nor Playwright."""
