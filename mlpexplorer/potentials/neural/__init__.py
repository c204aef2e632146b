"""Neural-network potentials: one training loop, and one file for each architecture."""
