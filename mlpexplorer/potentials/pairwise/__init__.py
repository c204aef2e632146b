"""What all local methods do with pairs of atoms: forces and stress from their gradients, and the core."""
