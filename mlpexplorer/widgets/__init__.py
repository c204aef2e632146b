"""Panel components, each of which works in JupyterLab and under `panel serve`.

Imports run one way: dashboard and report → curves → search and training → viewer → common.
"""
