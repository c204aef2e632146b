"""`mlpexplorer lab`: open writable copies of the tutorials in JupyterLab."""

import argparse
import os
import sys
from pathlib import Path

from mlpexplorer.data.files import replacing

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
TUTORIALS = _PACKAGE / "notebooks" if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent / "notebooks"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path("tutorials"), metavar="DIR", help="default: tutorials")
    add("--port", type=int, help="default: the first free one from 8888")
    add("--no-browser", action="store_true", help="only print the address")
    add("--copy-only", action="store_true", help="copy the tutorials, and do not start JupyterLab")
    add("--allow-root", action="store_true", help="let JupyterLab run as root, as in a container")


def run(arguments: argparse.Namespace) -> int:
    tutorials = sorted(TUTORIALS.glob("*.ipynb"))
    missing = [source for source in tutorials if not (arguments.folder / source.name).exists()]
    for source in missing:
        with replacing(arguments.folder / source.name) as draft:
            draft.write_bytes(source.read_bytes())  # not its mode, which may be read-only
    kept = f", and kept your {len(tutorials) - len(missing)}" * (len(missing) < len(tutorials))
    print(f"Copied {len(missing)} tutorials to {arguments.folder}{kept}.", flush=True)
    if arguments.copy_only:
        return 0
    options = [
        f"--ServerApp.root_dir={arguments.folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{tutorials[0].name}",
    ]
    options += [f"--port={arguments.port}"] * (arguments.port is not None)
    options += ["--no-browser"] * arguments.no_browser + ["--allow-root"] * arguments.allow_root
    offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    return os.execv(
        sys.executable,
        [sys.executable, "-m", "jupyterlab", *options, *offline, "--LabApp.extension_manager=readonly"],
    )
