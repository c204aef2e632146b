"""Serves the dashboard at /dashboard/, behind Jupyter's login."""

import sys

c = get_config()  # noqa: F821 (Jupyter provides it)

c.ServerProxy.servers = {
    "dashboard": {
        # One job at a time: a Binder user is sure of only 1 GB.
        "command": [
            *(sys.executable, "-m", "mlpexplorer", "dashboard"),
            *("--port={port}", "--prefix={base_url}dashboard", "--jobs=1"),
        ],
        "absolute_url": True,
        # Binder's host name is not known beforehand. Jupyter has checked the request by now.
        "request_headers_override": {"Origin": "http://127.0.0.1:{port}"},
        "timeout": 120,
        "launcher_entry": {"title": "mlpexplorer dashboard"},
    }
}
