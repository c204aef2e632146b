"""The work that a page starts, and the files that it brings. Nothing here needs a page."""
