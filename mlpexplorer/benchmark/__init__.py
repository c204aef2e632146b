"""Comparing potentials: learning curves, conformers, advice and checks beyond the test error."""
