"""Every plot that a study has the fits for."""

from collections.abc import Iterator

import pandas as pd

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.plots.charts import curves as plots
from mlpexplorer.plots.charts.chart import Chart


def gallery(curves: LearningCurves, unit: str = "eV") -> Iterator[tuple[str, Chart]]:
    """Yields each chart with a name that is safe as a file name."""
    rows = curves.succeeded()
    for place, dataset in enumerate(curves.datasets, 1):
        safe = "".join(letter if letter.isalnum() else "-" for letter in dataset)[:60]
        prefix = f"{place}-{safe}-" * (len(curves.datasets) > 1)
        own = rows[rows.dataset == dataset]
        for forces, group in own.groupby("forces"):
            kind = prefix + _labels_name(forces)
            for quantity in _quantities(group):
                options = curves, quantity, dataset, forces, unit
                yield f"{kind}-{quantity}-error", plots.error_against_size(*options)
                yield f"{kind}-{quantity}-error-time", plots.error_against_time(*options)
                yield f"{kind}-{quantity}-error-time-size", plots.error_against_time(*options, sizes=True)
            for stage in ("train", "predict"):
                yield f"{kind}-{stage}-time", plots.time_against_size(curves, stage, dataset, forces)
            if curves.stability and group.stable_femtoseconds.notna().any():
                yield f"{kind}-stable-time", plots.stability_against_size(curves, dataset, forces)
        if own.forces.nunique() > 1:
            yield (
                f"{prefix}both-energy-error",
                plots.error_against_size(curves, "energy", dataset, None, unit),
            )
    for forces, group in rows.groupby("forces"):
        for quantity in _quantities(group):
            name = f"{_labels_name(forces)}-{quantity}"
            if group.dataset.nunique() > 1:
                yield f"{name}-across", plots.across_datasets(curves, quantity, None, forces, unit)
            if len(plots.comparable_fits(curves, quantity, forces)):
                yield f"{name}-boxes", plots.boxes_by_size(curves, quantity, forces, unit)


def _quantities(rows: pd.DataFrame) -> list[str]:
    return [name for name in ("energy", "force", "stress") if rows[f"{name}_rmse"].notna().any()]


def _labels_name(forces: bool) -> str:
    return "with-forces" if forces else "energies-only"
