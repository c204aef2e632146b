"""Models of a potential energy surface."""
