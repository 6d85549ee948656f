"""What chooses the actions. `factory.policy_factory` turns a config into one of these."""
