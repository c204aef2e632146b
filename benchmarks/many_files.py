"""Read 1,000 single points of VASP from their job folders, beside dpdata.

    pip install dpdata
    python benchmarks/many_files.py [--jobs 1000] [--repeats 3]

The outputs are made from the first step of a real OUTCAR in MLPEXPLORER_TEST_DATA, with other positions,
energies and forces from GFN2-xTB.
"""

import argparse
import os
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dpdata
import numpy as np
from ase import Atoms
from tblite.ase import TBLite

import mlpexplorer as mx
from mlpexplorer.data.structures import read_frames

BESIDE = {"INCAR": "ENCUT = 400\n", "KPOINTS": "\n0\nGamma\n1 1 1\n", "slurm-1.out": " running on 4 cores\n"}


def single_point(template: str, atoms: Atoms) -> str:
    rows = np.hstack([atoms.positions, atoms.get_forces()])
    table = "".join(("{:13.5f}" * 3 + "   " + "{:14.6f}" * 3 + "\n").format(*row) for row in rows)
    text = re.sub(rf"(TOTAL-FORCE.*\n.*\n)(?:.*\n){{{len(atoms)}}}", lambda found: found[1] + table, template)
    energy = f"{atoms.get_potential_energy():18.8f}"
    labels = r"(free  energy   TOTEN  =|energy  without entropy=|energy\(sigma->0\) =) *\S+"
    return re.sub(labels, lambda found: found[1] + energy, text)


def make_jobs(folder: Path, count: int) -> None:
    real = Path(os.environ["MLPEXPLORER_TEST_DATA"], "formats/vasp/h2o_md/OUTCAR")
    text, start = real.read_text(), read_frames(real)[0]
    template = text[: text.rindex("\n", 0, re.search(r"Iteration +2\( +1\)", text).start()) + 1]
    calculator = TBLite(verbosity=0)
    for number in range(1, count + 1):
        atoms = start.copy()
        atoms.rattle(0.03, seed=number)
        atoms.calc = calculator
        (job := folder / str(number)).mkdir()
        for name, contents in (BESIDE | {"OUTCAR": single_point(template, atoms)}).items():
            (job / name).write_text(contents)
        atoms.write(job / "POSCAR")
    print(f"{count:,} jobs of {len(start)} atoms; an OUTCAR has {len(template) / 1000:.0f} kB")


def with_dpdata(files: list[str]) -> np.ndarray:
    joined = dpdata.LabeledSystem(files[0], fmt="vasp/outcar")
    for file in files[1:]:
        joined.append(dpdata.LabeledSystem(file, fmt="vasp/outcar"))
    return joined["energies"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        make_jobs(Path(folder), arguments.jobs)
        files = [f"{folder}/{number}/OUTCAR" for number in range(1, arguments.jobs + 1)]
        readers = {
            f"dpdata {dpdata.__version__}, a list": lambda: with_dpdata(files),
            "read_dataset, a list": lambda: mx.read_dataset(files).energies,
            "read_dataset, a pattern": lambda: mx.read_dataset(f"{folder}/*/OUTCAR").energies,
            "read_dataset, the tree": lambda: mx.read_dataset(folder).energies,
        }
        seconds = {name: [] for name in readers}
        for _ in range(arguments.repeats):  # in turns, so that a busy machine slows all alike
            energies = []
            for name, read in readers.items():
                begin = time.process_time()
                energies.append(read())
                seconds[name].append(time.process_time() - begin)
            assert np.ptp(energies, axis=0).max() < 1e-8
    medians = {name: np.median(each) for name, each in seconds.items()}
    for name, median in medians.items():
        print(f"{name:<28}{median:7.2f} s of CPU{median / next(iter(medians.values())):8.2f} of dpdata's")


if __name__ == "__main__":
    main()
