"""The fit of a cluster expansion, the method `ace` that is nothing else, and its way into LAMMPS."""
