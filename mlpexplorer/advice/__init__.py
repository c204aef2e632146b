"""Which method to try, and how many frames it needs."""

PRETRAINED = "pretrained"  # in place of a method, where the advice is to use a model with no fit
