"""One reader per family of files. Each returns the Contents as they stand in the file."""
