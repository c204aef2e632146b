"""The potential for users who do not want to choose: an equivariant network under a cluster expansion."""
