"""Results to HoloViews elements, as pure functions."""
