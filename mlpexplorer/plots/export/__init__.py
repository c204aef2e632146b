"""Plots as files: any plot of the package, and a search's figures for a paper."""
