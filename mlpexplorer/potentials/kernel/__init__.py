"""One kernel engine, on torch in float64, and the models built on it."""
