"""The protocols that models' servers speak."""
