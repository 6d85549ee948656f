"""Episodes on many actors: the coordinator, its scheduler and fleet, and Ray beneath them."""
