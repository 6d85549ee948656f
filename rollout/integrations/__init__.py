"""Adapters for trainers. Each works on a `Pool` or a `RemotePool`."""
