"""Saddle searches on a learned surface."""
