"""Plots as plain data, which a page draws many times sooner than it draws a HoloViews object."""
