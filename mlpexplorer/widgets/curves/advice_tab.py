"""The curve browser's tab Advice."""

from typing import Any

from mlpexplorer.curves.coverage import has_forces
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.plots.advice import Advice
from mlpexplorer.plots.units import CHEMICAL_ACCURACY, CUSTOMARY, error_scale
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, heading, html
from mlpexplorer.widgets.curves.study_views import advice_html
from mlpexplorer.widgets.curves.tabs import Selection, StudyTab, label_time_fields, positive_field
from mlpexplorer.widgets.training.advisor import Advisor


class AdviceTab(StudyTab):
    def __init__(self) -> None:
        self.advisor, self._label_times = Advisor(), label_time_fields()
        self._frames = controls.integer("Frames to plan for", value=1000, start=2, width=150)
        self._target = positive_field("Target", None, placeholder="chemical accuracy", width=230)
        self._budget = positive_field("Time for a fit (s)", 60)
        self.inputs = [self._frames, self._target, self._budget, *self._label_times]
        self.remembered = {"frames": self._frames, "target": self._target, "budget": self._budget}
        self.remembered |= {"scale": self} | {each.label: each for each in self._label_times}
        self.value: list[str] | None = None  # the unit and the quantity of the target

    def prepare(self, selection: Selection) -> Any:
        if (
            self.value
            and self._target.value is not None
            and self.value != [selection.unit, selection.quantity]
        ):
            factor = error_scale(selection.quantity, selection.unit) / error_scale(
                selection.quantity, self.value[0]
            )
            same_quantity = self.value[1] == selection.quantity
            self._target.value = float(f"{factor * self._target.value:.4g}") if same_quantity else None
        self.value = [selection.unit, selection.quantity]
        self._target.label = f"Target ({self._advice(selection).error_unit})"
        self._target.placeholder = "chemical accuracy" * (selection.quantity in CUSTOMARY)
        curves, dataset = selection.curves, selection.dataset
        forces = selection.forces is not False and has_forces(curves, dataset)
        fingerprint = curves.subjects[dataset]["fingerprint"]
        self.advisor.advise(
            fingerprint, lambda: curves.test_data(dataset), self._frames.value, forces, planned=True
        )
        return self.advisor.key

    def _advice(self, selection: Selection) -> Advice:
        return Advice(
            selection.curves, selection.dataset, selection.quantity, selection.unit, selection.forces
        )

    def _questions(self, selection: Selection) -> dict[str, list[float]]:
        """The arguments for each method of `Advice` that is asked."""
        if self._target.value is not None:
            target = self._target.value / error_scale(selection.quantity, selection.unit)
        elif selection.quantity not in CUSTOMARY:
            return {"budget": [self._budget.value]}
        else:
            target = CHEMICAL_ACCURACY
        label_times = [field.value for field in self._label_times]
        return {"frames": [target], "budget": [self._budget.value], "payoff": [target, *label_times]}

    def view(self, selection: Selection) -> Any:
        advice, questions = self._advice(selection), self._questions(selection)
        parts = [
            advice_html(getattr(advice, name), given, selection.plain) for name, given in questions.items()
        ]
        if "frames" not in questions:
            quantity = selection.quantity.replace("_", " ")
            parts.insert(0, alert(f"Give a target for the {quantity}, which has no customary one."))
        costs = controls.Fold("Each method's cost", self.advisor.costs(selection.plain))
        try:
            chart = self.advisor.chart()
        except InputError as error:
            chart = html(alert(selection.plain(str(error))))
        return column(html(heading("Before any fit")), chart, html("".join(parts)), costs)

    def python(self, selection: Selection) -> str:
        advice, (_, size, forces) = self._advice(selection), self.advisor.question
        costs = call(
            "costs = mx.advise", Code(f"curves.test_data({selection.dataset!r})"), size, forces=forces
        )
        lines = [costs, 'print(costs.drop(columns="reason").round(2).to_string())']
        lines += [
            "from mlpexplorer.plots.advice import Advice",
            call("advice = Advice", Code("curves"), *advice[1:]),
        ]
        for name, given in self._questions(selection).items():
            try:
                getattr(advice, name)(*given)
            except InputError:  # the page says why the study cannot answer this
                continue
            lines.append(f"print({call(f'advice.{name}', *given)})")
        return "\n".join(lines)
