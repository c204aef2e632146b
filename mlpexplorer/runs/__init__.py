"""The run folder: a versioned, append-only record on disk."""
