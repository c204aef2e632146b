"""Learning curves: a quick study's time, the comparison of Pinheiro et al. on rMD17, and the bundled study.

python benchmarks/curves.py [quick|report|ethanol|molecules|aspirin|larger|bundle ...]

The rMD17 parts need MLPEXPLORER_TEST_DATA, and resume in runs/benchmarks. `bundle` replaces the study in
the package. `curves_report.py` turns the studies into figures and plots.
"""

import argparse
import os
import shutil
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mlpexplorer as mx
from mlpexplorer.curves.result import BUNDLED
from mlpexplorer.data.examples import xtb
from mlpexplorer.potentials.registry import working_methods

RUNS = Path("runs/benchmarks")
GLOBAL = ["krr-axyz", "krr-cm", "kreg", "pkreg"]
LOCAL = ["gap-soap", "bpnn", "ani", "dpmd", "physnet"]
REPEATED = [*GLOBAL, "sgdml", "gap-soap", "ani"]  # in the bundled study
MOLECULES = ["benzene", "ethanol", "toluene", "salicylic", "naphthalene", "aspirin", "azobenzene"]


def rmd17(name):
    if "MLPEXPLORER_TEST_DATA" not in os.environ:
        print("Skipped: set MLPEXPLORER_TEST_DATA to the folder of reference data.")
        raise SystemExit
    return Path(os.environ["MLPEXPLORER_TEST_DATA"], "rmd17", f"{name}.npz")


def quick():
    """Three kernel methods × four sizes × three repeats. The target is 30 s."""
    for methods in (["krr-cm", "kreg", "sgdml"], ["kreg", "pkreg", "sgdml"]):
        before, start = os.times(), time.perf_counter()
        curves = mx.learning_curves("ethanol-xtb", methods, [25, 50, 100, 200], 3)
        wall, cpu = time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4])
        fits = curves.table.train_cpu_seconds.sum()
        print(f"{', '.join(methods)}: {wall:.1f} s; {cpu:.1f} CPU s, of which {fits:.1f} in the fits")


def report():
    """The bundled study's report, without the imports. The target is 4 s."""
    from mlpexplorer.widgets.report import write_report

    with TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        write_report(mx.load("ethanol-study"), Path(folder, "study.html"))
        print(f"{time.perf_counter() - wall:.1f} s; {time.process_time() - cpu:.1f} CPU s")


def ethanol():
    """All ten methods, `auto` and `ace`, with and without forces."""
    data, folder = rmd17("ethanol"), RUNS / "ethanol"
    methods = [*GLOBAL, "sgdml", *LOCAL]
    mx.learning_curves(data, GLOBAL, [500, 1000, 2500], 2, forces=False, folder=folder)
    mx.learning_curves(data, methods, [50, 100, 250, 1000], 1, forces="both", folder=folder)
    mx.learning_curves(data, methods, [50, 100, 250], 2, forces="both", folder=folder)
    mx.learning_curves(data, ["auto", "ace"], [50, 250, 1000], 1, forces="both", folder=folder)


def molecules():
    """The cheaper methods on all seven molecules."""
    data, folder = [rmd17(name) for name in MOLECULES], RUNS / "molecules"
    mx.learning_curves(
        data, ["krr-cm", "kreg", "pkreg"], [125, 250, 500, 1000], 2, forces=False, folder=folder
    )
    mx.learning_curves(data, ["sgdml"], [12, 25, 50, 100], 2, folder=folder)
    mx.learning_curves(data, ["kreg"], [12, 25, 50, 100], 1, folder=folder)


def aspirin():
    """Whether the choice of training frames changes the error between conformers."""
    options = {"sampling": ["random", "farthest", "balanced"], "test_size": 5000, "folder": RUNS / "aspirin"}
    mx.learning_curves(rmd17("aspirin"), ["kreg"], [250, 1000], 8, forces=False, **options)
    mx.learning_curves(rmd17("aspirin"), ["sgdml"], [25, 50], 8, **options)


def larger():
    """The local methods on a larger molecule and on liquid water, for their times."""
    data, folder = rmd17("aspirin"), RUNS / "larger"
    mx.learning_curves(data, LOCAL, [50], 1, forces="both", test_size=200, folder=folder)
    water = {"water": data.parents[1] / "formats/deepmd/npy_water"}
    mx.learning_curves(water, ["ani", "gap-soap"], [4], 1, test_size=5, folder=folder)


def bundle():
    """Every method, with forces and, if it can, without. Only the quicker ones are repeated."""
    methods, sizes = working_methods(), [25, 50, 100, 200]
    with TemporaryDirectory() as folder:
        run = partial(mx.learning_curves, "ethanol-xtb", folder=folder)
        for names, repeats in (list(methods), 1), (REPEATED, 3):
            run(names, sizes, repeats)
            run([name for name in names if not methods[name].needs_forces], sizes, repeats, forces=False)
        run(GLOBAL, [400, 800, 1400], 3, forces=False, references={"GFN1-xTB": xtb(method="GFN1-xTB")})
        ignore = shutil.ignore_patterns(".*")
        shutil.copytree(folder, BUNDLED["ethanol-study"], ignore=ignore, dirs_exist_ok=True)


def run_parts(description, functions):
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        parts[name]()


if __name__ == "__main__":
    run_parts(__doc__, [quick, report, ethanol, molecules, aspirin, larger, bundle])
