"""The scripts under "Show the Python". Each prints its tab's numbers in their unit, and writes no file."""

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.training import FitRequest
from mlpexplorer.plots.units import ENERGY_UNITS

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


def _fit_lines(fit: FitRequest, stopped_at: StopStep, body: list[str]) -> list[str]:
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
    return script(scale_line(unit), *_fit_lines(fit, stopped_at, body), "print(model)")


def measure_lines(errors: str, has_forces: bool, unit: str) -> list[str]:
    """Lines that print the RMSE and MAE of the variable `errors`, as the page's tiles have them."""
    quantities = {"energy": f"{unit} per frame"} | ({"force": f"{unit}/Å"} if has_forces else {})
    return [scale_line(unit)] + [
        f'print(f"{name.title()} {measure.upper()} {{scale * {errors}.{name}_{measure}:.3g}} {per}")'
        for name, per in quantities.items()
        for measure in ("rmse", "mae")
    ]


def worst_lines(unit: str) -> list[str]:
    """Lines that print the largest of `energy_errors`, with their frames among `test`."""
    return [
        f"for index in (-abs(energy_errors)).argsort()[:{_WORST}]:",
        f'    print(f"{{test.place(index)}}: energy error {{scale * energy_errors[index]:+.3g}} {unit}")',
    ]


def errors_script(fit: FitRequest, stopped_at: StopStep, has_forces: bool, unit: str) -> str:
    return script(
        "from mlpexplorer.potentials.accuracy import Accuracy",
        *_fit_lines(fit, stopped_at, []),
        "test = data[split.test]",
        "prediction = model.predict(test, relative=True)",
        "errors = Accuracy.of(prediction, test)",
        *measure_lines("errors", has_forces, unit),
        "energy_errors = prediction.energies - test.energies",
        *worst_lines(unit),
    )
