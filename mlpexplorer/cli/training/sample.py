"""`mlpexplorer sample`: a data set from molecular dynamics."""

import argparse
import json
import sys
from pathlib import Path

from ase import Atoms
from tqdm.auto import tqdm

from mlpexplorer.calculators.electrons import state_in_info
from mlpexplorer.calculators.programs import unconverged
from mlpexplorer.calculators.source import parts_of
from mlpexplorer.cli.calculators import add_calculator_arguments, level_of_theory, make_calculator
from mlpexplorer.cli.options import (
    add_settings_arguments,
    add_structure_arguments,
    read_settings,
    start_structure,
)
from mlpexplorer.cli.output import stdout_to_stderr
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.data.writing import check_new_file, write_dataset
from mlpexplorer.errors import CalculatorError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("structure", help="a structure file, or a molecule of ASE's G2 set such as CH3CH2OH")
    add("--out", type=Path, required=True, metavar="FILE", help="a new .xyz or .npz file")
    add_settings_arguments(parser, Sampler)
    add("--compact", action="store_true", help="store positions and forces in single precision")
    add("--json", action="store_true", help="print one JSON object")
    add_structure_arguments(parser)
    add_calculator_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    sampler = read_settings(Sampler, arguments)
    start = start_structure(arguments.structure, arguments)
    check_new_file(Dataset.from_structures([start]), arguments.out)
    frames: list[Atoms] = []
    try:
        with stdout_to_stderr():
            calculator = make_calculator(arguments, [start])
            for frame in tqdm(
                sampler.run(start, calculator), total=sampler.frames, unit="frame", disable=None
            ):
                if fault := next(filter(None, map(unconverged, parts_of(calculator))), None):
                    raise CalculatorError(f"The calculator failed at frame {len(frames)}: {fault}.")
                frames.append(frame)
    finally:
        # The frames before a failure or Ctrl-C have been paid for.
        if frames:
            theory = " ".join(dict.fromkeys(level_of_theory(arguments, state_in_info(start))))
            data = Dataset.from_labelled(frames)
            write_dataset(data, arguments.out, description=f"{theory}, {sampler}", compact=arguments.compact)
            if len(frames) < sampler.frames:
                print(f"Kept the first {len(frames)} frames in {arguments.out}", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"frames": len(frames), "out": str(arguments.out)}))
    else:
        print(f"Wrote {len(frames)} frames to {arguments.out}")
    return 0
