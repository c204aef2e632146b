"""What commands print and write: tables, JSON, plots and new files."""

import argparse
import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpexplorer.errors import InputError
from mlpexplorer.plots.units import ENERGY_UNITS

if TYPE_CHECKING:
    import pandas as pd


def add_output_arguments(parser: argparse.ArgumentParser, units: Collection[str] = ENERGY_UNITS) -> None:
    parser.add_argument("--unit", choices=units, default="eV", help="energy unit on screen (default: eV)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, in eV and Å")


def check_overwrite(out: Path, arguments: argparse.Namespace) -> None:
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists already. Choose another name with --out, or pass --overwrite.")


def as_records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """The rows of a table, ready for JSON. JSON has no NaN or infinity, so both become null."""
    return json.loads(table.to_json(orient="records", double_precision=15))


def print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in [titles, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def save_plots(
    plots: Iterable[tuple[str, Any]], folder: Path, formats: Sequence[str] = ("png", "svg")
) -> None:
    for name, plot in plots:
        from mlpexplorer.plots.export.files import save_plot  # HoloViews is slow to import

        for kind in formats:
            save_plot(plot, folder / f"{name}.{kind}")


def stdout_to_stderr() -> AbstractContextManager[Any]:
    """Sends whatever a calculator prints to standard error, so that it stays out of the JSON."""
    if sys.stdout is sys.__stdout__:  # compiled code writes to descriptor 1, as late as at exit
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    return redirect_stdout(sys.stderr)
