"""Learning the difference from a cheap calculator or a pretrained potential (Δ-learning)."""
