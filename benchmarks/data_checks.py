"""How often the checks on data mislead: real data sets in other units, and with a few spoilt frames.

Run: python benchmarks/data_checks.py [units] [frames] [--seed N]. It needs MLPEXPLORER_TEST_DATA.
"""

import argparse
import json
import logging
import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import mlpexplorer as mx
from tests.data.mistakes import FAULTS, SYSTEMS, follow, read, spoilt, suspects

FRAMES, FEWEST = 200, 4
CHANGED = 0.05  # eV/Å or eV; a mistake that changes a frame by less, as in a perfect crystal, is none
OUTCOMES = [
    "one remedy",
    "among candidates",
    "asked",
    "wrong remedy",
    "wrong, no message",
    "right file refused",
]


def data_sets(folder: Path) -> dict[str, mx.Dataset]:
    """The first frames of each real data set. The copies under made/ are left out."""
    cases = json.loads((folder / "formats/answers.json").read_text())
    files = {
        f"formats/{case['file']}": case.get("options", {}) for case in cases if "made/" not in case["file"]
    }
    files["formats/deepmd/raw_GeTe/"] = {"elements": "Ge,Te"}
    files |= {f"rmd17/{file.name}": {} for file in sorted(folder.glob("rmd17/*.npz"))}
    sets = {name: mx.read_dataset(folder / name, **options) for name, options in files.items()}
    sets["ethanol-xtb"] = mx.read_dataset("ethanol-xtb")
    return {
        name.removeprefix("formats/"): replace(
            data.labelled()[:FRAMES], files=None, steps=None, stresses=None
        )
        for name, data in sets.items()
        if len(data) >= FEWEST
    }


def units(sets: dict[str, mx.Dataset], _: np.random.Generator) -> None:
    print(f"{'':<44}{'  '.join(OUTCOMES)}")
    total = Counter[str]()
    for name, data in sets.items():
        counts = Counter(follow(data, system) for system in SYSTEMS)
        try:
            read(data)
        except mx.InputError:
            counts["right file refused"] += 1
        total += counts
        print(f"{name:<44}" + "  ".join(f"{counts[outcome]:>{len(outcome)}}" for outcome in OUTCOMES))
    print(
        f"{f'{len(sets)} sets':<44}" + "  ".join(f"{total[outcome]:>{len(outcome)}}" for outcome in OUTCOMES)
    )


def frames(sets: dict[str, mx.Dataset], rng: np.random.Generator) -> None:
    print(f"\n{'':<34}{'files':>7}{'stopped':>9}{'bad frames':>12}{'named':>7}{'sound ones named':>18}")
    for fault in FAULTS:
        for share, title in (0.2, "a fifth"), (0, "one"):
            totals, missed = np.zeros(5, int), []
            for name, data in sets.items():
                changed = np.flatnonzero(changes(data, spoilt(data, np.arange(len(data)), fault)) > CHANGED)
                bad = set(rng.permutation(changed)[: max(1, int(share * len(data)))].tolist())
                if not bad:
                    continue
                found = suspects(spoilt(data, list(bad), fault))
                totals += 1, bool(found), len(bad), len(found & bad), len(found - bad)
                missed += [name] * (not found)
            row = "".join(f"{count:>{width}}" for count, width in zip(totals, [7, 9, 12, 7, 18], strict=True))
            print(f"{f'{fault}, {title}':<34}{row}  {' '.join(missed)}", flush=True)


def changes(data: mx.Dataset, other: mx.Dataset) -> np.ndarray:
    """The largest change of a label in each frame."""
    largest = np.abs(data.energies - other.energies)
    if data.flat_forces is not None:
        np.maximum.at(largest, data.owners, np.abs(data.flat_forces - other.flat_forces).max(1))
    return largest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["units", "frames"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    chosen = data_sets(Path(os.environ["MLPEXPLORER_TEST_DATA"]))
    for part in arguments.parts or ["units", "frames"]:
        {"units": units, "frames": frames}[part](chosen, np.random.default_rng(arguments.seed))
