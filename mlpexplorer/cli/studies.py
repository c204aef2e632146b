"""What the commands about studies share: finding one, tables, and saved plots."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mlpexplorer.benchmark.curves import BUNDLED, LearningCurves
from mlpexplorer.runs.journal import NAME


def add_study_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--unit", choices=["eV", "kcal/mol"], default="eV", help="energy unit (default: eV)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, in eV and Å")


def find_study(name: str) -> LearningCurves | None:
    """None for what may be a data set."""
    if name not in BUNDLED and not Path(name, NAME).is_file():
        return None
    curves = LearningCurves.load(name)
    for warning in curves.warnings:
        print(warning, file=sys.stderr)
    return curves


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN or infinity, so both become null."""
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
        from mlpexplorer.plots.figure import save_plot  # HoloViews is slow to import

        for kind in formats:
            save_plot(plot, folder / f"{name}.{kind}")
