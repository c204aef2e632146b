"""Panel components, each working in JupyterLab and under `panel serve`."""
