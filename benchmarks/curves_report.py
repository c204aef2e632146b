"""The figures and plots of docs/benchmarks.md, from the studies that `curves.py` has left.

python benchmarks/curves_report.py [errors|extrapolation|sampling|estimates|timings|plots ...]

`timings` replaces the times in the package from which `advise` estimates, and `plots` the manual's images.
"""

import json
import time
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from ase.build import bulk
from curves import RUNS, rmd17, run_parts

import mlpexplorer as mx
from mlpexplorer.advice import flowchart
from mlpexplorer.advice.power_law import Curve
from mlpexplorer.data.units import ENERGY
from mlpexplorer.plots import curves as draw
from mlpexplorer.plots.conformers import dihedral_histogram
from mlpexplorer.potentials.baseline.evaluation import FixedModel
from mlpexplorer.potentials.registry import make_method

UNIT = "kcal/mol"


def errors():
    for name, columns in [("ethanol", "size"), ("molecules", "dataset")]:
        rows = mx.load(RUNS / name).succeeded()
        if name == "molecules":
            rows = rows[rows["size"] == rows.groupby("forces")["size"].transform("max")]
        for column, scale in [
            ("energy_rmse", ENERGY[UNIT]),
            ("force_rmse", ENERGY[UNIT]),
            ("train_cpu_seconds", 1),
        ]:
            table = rows.pivot_table(column, ["forces", "method"], columns, sort=False) / scale
            print(name, column, table.sort_index(axis=1).to_string(float_format="{:.3g}".format), sep="\n")


def extrapolation():
    """Fit each curve without its larger sizes, and ask for the frames that reach their measured errors."""
    found = []
    for name in (RUNS / "molecules", "ethanol-study"):
        curves = mx.load(name)
        for (dataset, _, forces), rows in curves.succeeded().groupby(["dataset", "method", "forces"]):
            subject, sizes = curves.subjects[dataset], sorted(set(rows["size"]))
            for column in ["energy_rmse", "force_rmse"][: 1 + forces]:
                for last in sizes[2:-1]:
                    seen = rows[rows["size"] <= last]
                    facts = subject["counts"]["test"], subject["baseline"][column]
                    curve = Curve(seen["size"].to_numpy(), seen[column].to_numpy(), *facts)
                    for size in (size for size in sizes if last < size <= 10 * last):
                        need = curve.need(rows[rows["size"] == size][column].mean())
                        miss = np.exp(abs(np.log(need.frames / size)))
                        kind = (
                            "plateau"
                            if np.isnan(need.frames)
                            else "up to 2.5×"
                            if size <= 2.5 * last
                            else "further"
                        )
                        found.append((Path(name).name, kind, need.low <= size <= need.high, miss))
    table = pd.DataFrame(found, columns=["study", "reach", "inside", "miss"])
    for key in ("study", "reach"):
        print(
            table.groupby(key).agg(
                cases=("inside", "size"), inside=("inside", "mean"), miss=("miss", "median")
            )
        )


def sampling():
    curves = mx.load(RUNS / "aspirin")
    key = ["method", "size", "sampling"]
    columns = {"energy RMSE": curves.succeeded().groupby(key).energy_rmse.mean()}
    for index, name in enumerate(["acid", "ester"]):
        gaps = curves.gap_errors(index).assign(error=lambda rows: rows.gap_error.abs()).groupby(key)
        columns |= {
            name: gaps.error.mean(),
            f"{name} ±": gaps.error.sem(),
            f"{name} noise": gaps.uncertainty.mean(),
        }
        print(mx.conformers(mx.read_dataset(rmd17("aspirin")), index).clusters)
    print((pd.DataFrame(columns) / ENERGY[UNIT]).round(2).to_string())


def measured_times(name):
    curves = mx.load(RUNS / name)
    groups = curves.succeeded().groupby(["dataset", "method", "forces", "size"])
    return curves, groups.train_cpu_seconds.mean().round(3).rename("seconds").reset_index()


def call_times():
    """The CPU time of one call of the baselines that `advise` names. Run it with OMP_NUM_THREADS=1."""
    crystals = [[bulk("Cu", cubic=True) * repeat for _ in range(3)] for repeat in (1, 2, 3)]
    for seed, atoms in enumerate(chain(*crystals)):
        atoms.rattle(0.05, seed)
    molecules = [mx.read_dataset(rmd17(name))[:50] for name in ("ethanol", "aspirin")]
    for name, sets in {"xtb": molecules, "sevennet": [*map(mx.Dataset.from_structures, crystals)]}.items():
        model = FixedModel(name)
        for frames in sets:
            model.predict(frames[-1:])
            start = time.process_time()
            model.predict(frames)
            seconds = (time.process_time() - start) / len(frames)
            yield {"calculator": name, "atoms": int(frames.sizes[0]), "seconds": round(seconds, 4)}


def timings():
    curves, table = measured_times("ethanol")
    fits = ",\n".join(map(json.dumps, table.drop(columns="dataset").to_dict("records")))
    hardware = json.dumps(curves.succeeded().hardware.iloc[0])
    calls = ",\n".join(map(json.dumps, call_times()))
    flowchart.TIMINGS.write_text(
        f'{{"hardware": {hardware}, "fits": [\n{fits}\n], "calls": [\n{calls}\n]}}\n'
    )


def estimates():
    """The times that `advise` expects, against the fits of over a second on data other than ethanol."""
    found = []
    for curves, table in map(measured_times, ("molecules", "larger")):
        for row in table[(table.dataset != "ethanol") & (table.seconds > 1)].itertuples():
            method, like = make_method(row.method), curves.test_data(row.dataset)
            expected, low, high = flowchart.estimate_seconds(method, row.forces, row.size, like)
            found.append((*row[1:], expected, low <= row.seconds <= high))
    table = pd.DataFrame(found, columns=[*table.columns, "expected", "inside"])
    miss = np.exp(np.abs(np.log(table.expected / table.seconds)))
    print(table.round(1).to_string())
    print(f"{table.inside.sum()} of {len(table)} in range")
    print(f"The median miss is {miss.median():.1f}×, and the worst {miss.max():.1f}×")


def plots():
    ethanol, molecules = mx.load(RUNS / "ethanol"), mx.load(RUNS / "molecules")
    for name, plot in {
        "energies": draw.error_against_size(ethanol, "energy", forces=False, unit=UNIT),
        "forces": draw.error_against_size(ethanol, "force", forces=True, unit=UNIT),
        "error-time-size": draw.error_against_time(ethanol, "force", forces=True, unit=UNIT, sizes=True),
        "training-time": draw.time_against_size(ethanol, "train", forces=True),
        "prediction-time": draw.time_against_size(ethanol, "predict", forces=True),
        "across": draw.across_datasets(molecules, "energy", 1000, False, UNIT),
        "boxes": draw.boxes_by_size(molecules, "force", True, UNIT),
        "both": draw.error_against_size(molecules, "energy", "ethanol", unit=UNIT),
        "acid": dihedral_histogram(mx.conformers(mx.read_dataset(rmd17("aspirin"))), UNIT),
    }.items():
        mx.save_plot(plot, f"docs/images/comparison-{name}.svg")


if __name__ == "__main__":
    run_parts(__doc__, [errors, extrapolation, sampling, estimates, timings, plots])
