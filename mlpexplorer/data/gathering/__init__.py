"""Many files as one data set: finding them, unpacking them, and joining their frames."""
