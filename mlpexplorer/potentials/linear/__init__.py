"""`ace`: the cluster expansion as a potential of its own, and its way into LAMMPS."""
