"""Active learning: a potential that collects its own training data."""
