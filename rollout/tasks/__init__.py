"""Tasks: the base classes, the registry, and the tasks that ship with the package."""
