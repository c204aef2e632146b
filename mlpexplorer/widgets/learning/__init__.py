"""The page of active learning."""
