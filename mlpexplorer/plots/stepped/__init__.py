"""Bokeh figures that a browser steps through by itself, each with the story of what it shows."""
