"""`mlpexplorer dashboard`: serve the dashboard, to this machine alone unless told otherwise."""

import argparse

from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="a run folder, or a folder of them (default: an example)")
    add("--port", type=int, default=5006, help="default: 5006")
    add("--address", default="127.0.0.1", help="default: 127.0.0.1; anyone who can reach it sees the runs")
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="HOST:PORT",
        help="another name for this server",
    )
    add("--show", action="store_true", help="open it in a browser")


def run(arguments: argparse.Namespace) -> int:
    if arguments.folder and not find_runs(arguments.folder):
        raise InputError(f"{arguments.folder} is not a run folder, and holds none.")
    import panel as pn

    from mlpexplorer.widgets.dashboard import TITLE, Dashboard

    address, port = arguments.address, arguments.port
    try:
        server = pn.serve(
            lambda: Dashboard(arguments.folder),
            address=address,
            port=port,
            websocket_origin=[f"{host}:{port}" for host in ("localhost", "127.0.0.1", address)]
            + arguments.allow_origin,
            title=TITLE,
            show=arguments.show,
            start=False,
            verbose=False,
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address}:{port}: {error}. Choose another --port.") from error
    print(f"The dashboard is at http://{address}:{server.port}/ (Ctrl+C stops it).", flush=True)
    server.start()
    server.io_loop.start()
    return 0
