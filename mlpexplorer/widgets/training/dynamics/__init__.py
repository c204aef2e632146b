"""The trainer's tab Dynamics."""
