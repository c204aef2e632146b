"""Geometry to features and their Jacobians."""
