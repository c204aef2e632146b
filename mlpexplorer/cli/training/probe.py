"""`mlpexplorer probe`: a trained model in molecular dynamics and along its bonds."""

import argparse
import json
from pathlib import Path

from mlpexplorer.cli.calculators import add_calculator_arguments, reference_calculator
from mlpexplorer.cli.options import add_data_arguments, add_data_files, options_named, read_data
from mlpexplorer.cli.output import add_output_arguments, as_records, save_plots, stdout_to_stderr
from mlpexplorer.data.gathering.names import describe
from mlpexplorer.diagnostics.bond_scan import bond_scan, distinct_bonds
from mlpexplorer.diagnostics.stability import stability
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.loading import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file from train")
    add_data_files(parser, "data", "a structure or frames to take the start from")
    add("--frame", type=int, help="the start (default: the first frame of several atoms)")
    add("--temperature", type=float, default=500.0, help="in K (default: 500)")
    add("--femtoseconds", type=float, default=2000.0, help="length of the run (default: 2000)")
    add("--timestep", type=float, default=0.5, help="in fs (default: 0.5)")
    add("--seed", type=int, default=0, help="of the velocities and the thermostat")
    add(
        "--bond",
        nargs=2,
        type=int,
        action="append",
        metavar="ATOM",
        help="to scan (default: one of each kind)",
    )
    add("--out", type=Path, metavar="DIR", help="save the plots here")
    add_output_arguments(parser)
    add_calculator_arguments(parser)
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    model, data = load_model(arguments.model), read_data(arguments.data, arguments)
    frame = int((data.sizes > 1).argmax()) if arguments.frame is None else arguments.frame
    if not 0 <= frame < len(data):
        raise InputError(
            f"--frame must be from 0 to {len(data) - 1}, the frames of {describe(arguments.data)}."
        )
    start = data[frame]
    with stdout_to_stderr():
        reference = reference_calculator(arguments, [data[[frame]]])
        scans = [bond_scan(model, start, bond, reference) for bond in arguments.bond or distinct_bonds(start)]
    options = options_named(arguments, "temperature", "femtoseconds", "timestep", "seed")
    result = stability(model, start, **options)
    if arguments.json:
        bonds = [{"name": s.name, "problems": s.problems, "scan": as_records(s.table)} for s in scans]
        dynamics = {"stable": result.stable, "femtoseconds": result.femtoseconds, "reason": result.reason}
        print(json.dumps(dynamics | {"bonds": bonds}))
    else:
        outcome = "held for all" if result.stable else "failed after"
        summary = f"Dynamics at {arguments.temperature:g} K: {outcome} {result.femtoseconds:g} fs."
        print(f"{summary} {result.reason}".strip())
        for scan in scans:
            print(f"Bond {scan.name}:", *scan.problems or ["a repulsive wall, and no hole further out."])
    if arguments.out:
        from mlpexplorer.plots.probes import scan_profile, stability_trace  # HoloViews is slow to import

        profiles = [
            (f"bond-{scan.name.replace('–', '-')}", scan_profile(scan, arguments.unit)) for scan in scans
        ]
        save_plots([("dynamics", stability_trace(result)), *profiles], arguments.out)
    return 0
