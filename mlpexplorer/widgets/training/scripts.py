"""The scripts under "Show the Python". Each prints its tab's numbers in their unit, and writes no file."""

from typing import Any

import pandas as pd

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.training import FitRequest
from mlpexplorer.plots.units import ENERGY_UNITS, GPA, error_unit

_WORST = 5  # frames that are printed
StopStep = tuple[str, int] | None  # the stage and the number at which a fit was finished early


def scale_line(unit: str) -> str:
    return f"scale = {ENERGY_UNITS[unit]!r}  # {unit} in an eV"


def _split_lines(reading: str, size: int) -> str:
    return f"{reading}\nsplit = mx.hold_out(data)\ntrain = data[split.train({size!r})]"


def data_script(reading: str, data: Dataset, frame: int, unit: str) -> str:
    lines = [reading, "print(data)", f"atoms = data[{frame}]", "print(atoms.get_chemical_formula())"]
    if data[frame].calc:
        lines += [scale_line(unit), f'print(f"energy {{scale * atoms.get_potential_energy():.4f}} {unit}")']
    return script(*lines)


def methods_script(reading: str, size: int, forces: bool) -> str:
    advice = call("advice = mx.advise", Code("train"), forces=forces)
    return script(
        _split_lines(reading, size), advice, 'print(advice.drop(columns="reason").round(2).to_string())'
    )


def fit_lines(fit: FitRequest, stopped_at: StopStep, body: list[str]) -> list[str]:
    """`body` is what the function `progress` does at each step."""
    if stopped_at:
        body = [*body, f"return (step.stage, step.number) == {stopped_at!r}  # where it was finished early"]
    function = ["def progress(step):", *(f"    {line}" for line in body)] * bool(body)
    options = {"forces": None if fit.forces else False, "progress": Code("progress") if body else None}
    training = call("model = mx.train", fit.method, Code("train"), **options | fit.settings)
    remark = "# A fit with a time budget gets further on some runs than on others." * (
        "minutes" in fit.settings
    )
    return [_split_lines(fit.reading, fit.size), *function, remark, training]


def training_script(fit: FitRequest, stopped_at: StopStep, unit: str) -> str:
    body = [
        "if step.energy_rmse:",
        f'    print(step.stage, step.number, f"energy RMSE {{scale * step.energy_rmse:.3g}} {unit}")',
        "if step.force_rmse:",
        f'    print(step.stage, step.number, f"force RMSE {{scale * step.force_rmse:.3g}} {unit}/Å")',
    ]
    return script(scale_line(unit), *fit_lines(fit, stopped_at, body), "print(model)")


def measure_lines(errors: str, scores: Any, unit: str) -> list[str]:
    """Lines that print the RMSE and MAE of the variable `errors`, as the page's tiles have them.

    `scores` is that variable's value, with the fields of an `Accuracy`.
    """
    lines = [scale_line(unit)]
    for name, scale in {"energy": "scale", "force": "scale", "stress": "gigapascals"}.items():
        if not pd.isna(getattr(scores, f"{name}_rmse")):
            lines += [f"{scale} = {GPA!r}  # in an eV/Å³"] * (name == "stress")
            for measure in ("rmse", "mae"):
                number = f"{{{scale} * {errors}.{name}_{measure}:.3g}}"
                lines.append(f'print(f"{name.title()} {measure.upper()} {number} {error_unit(name, unit)}")')
    return lines


def worst_lines(unit: str) -> list[str]:
    """Lines that print the largest of `energy_errors`, with their frames among `test`."""
    return [
        f"for index in (-abs(energy_errors)).argsort()[:{_WORST}]:",
        f'    print(f"{{test.place(index)}}: energy error {{scale * energy_errors[index]:+.3g}} {unit}")',
    ]


def errors_script(fit: FitRequest, stopped_at: StopStep, scores: Any, unit: str) -> str:
    reference = [
        "from mlpexplorer.curves.references import reference_errors",
        f"fixed = reference_errors({fit.reference!r}, test)",
        'print("The reference, in eV and Å:", fixed.filter(regex="rmse$|shifted|reason").to_dict())',
    ]
    return script(
        "from mlpexplorer.potentials.accuracy import Accuracy",
        *fit_lines(fit, stopped_at, []),
        "test = data[split.test]",
        "prediction = model.predict(test, relative=True)",
        "errors = Accuracy.of(prediction, test)",
        *measure_lines("errors", scores, unit),
        "energy_errors = prediction.energies - test.energies",
        *worst_lines(unit),
        *reference * bool(fit.reference),
    )
