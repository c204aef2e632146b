"""`mlpexplorer conformers`: the clusters of a molecule's dihedrals, and each model's error between them."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlpexplorer.cli.options import add_data_arguments, add_data_files, read_data
from mlpexplorer.cli.output import add_output_arguments, as_records, print_table, save_plots
from mlpexplorer.cli.studies.options import find_study
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.data.units import ENERGY
from mlpexplorer.diagnostics.conformers import Conformers, conformers
from mlpexplorer.diagnostics.dihedrals import rotatable_dihedrals
from mlpexplorer.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_files(parser, "source", "the folder of a study, or frames of one molecule", "DATA|STUDY")
    add(
        "--dihedral",
        nargs=4,
        type=int,
        metavar="ATOM",
        help="counted from 0 (default: each rotatable dihedral)",
    )
    add("--dataset", metavar="NAME", help="a data set of the study (default: the first)")
    add("--out", type=Path, metavar="DIR", help="save the plots here")
    add_output_arguments(parser)
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    curves = find_study(arguments.source)
    data = curves.test_data(arguments.dataset) if curves else read_data(arguments.source, arguments)
    dihedrals = (
        [arguments.dihedral]
        if arguments.dihedral
        else rotatable_dihedrals(data[np.flatnonzero(data.sizes > 1)])
    )
    if not dihedrals:
        raise InputError("The molecule has no rotatable bond. Name four atoms with --dihedral.")
    reports = []
    for found in (conformers(data, dihedral) for dihedral in dihedrals):
        errors = curves.gap_errors(found.dihedral, arguments.dataset) if curves else pd.DataFrame()
        reports.append({"name": found.dihedral.name, "atoms": found.dihedral.atoms})
        reports[-1] |= {"clusters": as_records(found.clusters), "gap_errors": as_records(errors)}
        if not arguments.json:
            _print_clusters(found, errors, arguments.unit, "test frames" if curves else "frames")
        if arguments.out:
            save_plots(_plots(found, curves, errors, arguments), arguments.out)
    if arguments.json:
        print(json.dumps({"dihedrals": reports}))
    return 0


def _print_clusters(found: Conformers, errors: pd.DataFrame, unit: str, frames: str) -> None:
    scale = ENERGY[unit]
    print(f"{found.dihedral}, in {len(found.angles):,} {frames}. Clusters span one standard deviation.")
    rows = [
        [
            row.Index,
            f"{row.angle:.0f}° ± {row.width:.0f}°",
            f"{row.share:.0%}",
            row.frames,
            f"{row.gap / scale:+.3g} ± {row.gap_uncertainty / scale:.2g}" if row.Index else "0",
        ]
        for row in found.clusters.itertuples()
    ]
    print_table(["cluster", "angle", "mode's share", "frames", f"mean energy ± standard error, {unit}"], rows)
    if len(errors):
        groups = errors.groupby(["method", "forces", "sampling", "size"], sort=False)
        rows = [
            [
                method,
                "forces" if forces else "energies",
                *rest,
                f"{fits.gap_error.abs().mean() / scale:.2g}",
                f"{fits.uncertainty.mean() / scale:.2g}",
            ]
            for (method, forces, *rest), fits in groups
        ]
        print_table(
            ["method", "trained on", "sampling", "size", f"error in the gaps, {unit}", "its noise"], rows
        )


def _plots(
    found: Conformers, curves: LearningCurves | None, errors: pd.DataFrame, arguments: argparse.Namespace
) -> Iterator[tuple[str, Any]]:
    from mlpexplorer.plots.conformers import dihedral_histogram  # HoloViews is slow to import
    from mlpexplorer.plots.curves import gap_against_size

    name = "-".join(map(str, found.dihedral.atoms))
    yield f"dihedral-{name}", dihedral_histogram(found, arguments.unit)
    if curves and len(errors):
        yield f"gap-{name}", gap_against_size(curves, found.dihedral, arguments.dataset, unit=arguments.unit)
