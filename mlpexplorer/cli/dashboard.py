"""`mlpexplorer dashboard`: serve the dashboard, to this machine alone unless told otherwise."""

import argparse
import os
import signal
from functools import partial
from pathlib import Path

from mlpexplorer.cli.calculators import make_calculator
from mlpexplorer.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="the folder of a run, or a folder of them, for all to see")
    add("--port", type=int, default=5006, help="default: 5006")
    add("--address", default="127.0.0.1", help="default: 127.0.0.1; anyone who can reach it can start jobs")
    add(
        "--allow-origin",
        action="append",
        default=[],
        metavar="HOST:PORT",
        help="another name for this server",
    )
    add("--prefix", default="", metavar="PATH", help="serve under this path, as behind a proxy")
    add("--show", action="store_true", help="open it in a browser")
    add("--work", metavar="DIR", help="keeps each user's uploads, runs and models (default: runs/lab)")
    add(
        "--jobs",
        type=int,
        default=2,
        metavar="N",
        help="long jobs, such as searches, fits and active learning, that run at once (default: 2)",
    )
    add(
        "--calculator",
        metavar="NAME",
        help="one to offer beside those installed: an ASE name, or file.py:function",
    )
    add(
        "--param", "-p", action="append", default=[], metavar="KEY=VALUE", help="a keyword for it; repeatable"
    )
    parser.set_defaults(charge=None, multiplicity=None)


def run(arguments: argparse.Namespace) -> int:
    if arguments.folder and not Path(arguments.folder).is_dir():
        raise InputError(f"There is no folder {arguments.folder}.")
    if arguments.jobs < 1:
        raise InputError("--jobs must be 1 or more.")
    if arguments.param and not arguments.calculator:
        raise InputError("--param needs a --calculator.")
    calculators = {}
    if arguments.calculator:
        make_calculator(arguments, [])  # a mistake shows now, and not in a visitor's first run
        label = " ".join([arguments.calculator, *arguments.param, "(served)"])
        calculators[label] = partial(make_calculator, arguments, [])
    if arguments.work:
        os.environ["MLPEXPLORER_WORK"] = arguments.work
    import panel as pn

    from mlpexplorer.jobs.job import LONG
    from mlpexplorer.widgets.dashboard import TITLE, Dashboard, cookie_name

    address, port, LONG.size = arguments.address, arguments.port, arguments.jobs
    try:
        server = pn.serve(
            lambda: Dashboard(arguments.folder, calculators),
            address=address,
            port=port,
            prefix=arguments.prefix,
            websocket_origin=[f"{host}:{port}" for host in ("localhost", "127.0.0.1", address)]
            + arguments.allow_origin,
            # Bokeh would copy all that the browser sends, Jupyter's login too, into the page.
            include_cookies=[cookie_name()],
            include_headers=["Host"],
            title=TITLE,
            show=arguments.show,
            start=False,
            verbose=False,
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address}:{port}: {error}. Choose another --port.") from error
    print(
        f"The dashboard is at http://{address}:{server.port}{server.prefix}/ (Ctrl+C stops it).", flush=True
    )
    # An orderly end clears the jobs' temporary files. Python ignores an exit raised in a finaliser.
    signal.signal(
        signal.SIGTERM, lambda *_: server.io_loop.asyncio_loop.call_soon_threadsafe(server.io_loop.stop)
    )
    server.start()
    server.io_loop.start()
    return 0
