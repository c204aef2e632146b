"""A run folder: what it belongs to, and the true calculator that writes to it."""
