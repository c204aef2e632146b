"""The fields that describe one fit, with what it would cost or why it cannot run."""

from collections.abc import Callable, Iterator
from typing import Any

from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.curves.splits import HoldOut
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.reading import Loaded
from mlpexplorer.jobs.searching import offered_calculators
from mlpexplorer.jobs.training import FitRequest
from mlpexplorer.plots.units import added_time, estimated_memory, estimated_time
from mlpexplorer.potentials.registry import METHODS, make_method, method_class
from mlpexplorer.settings import changed_settings
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import heading, html, muted
from mlpexplorer.widgets.common.number_field import check_numbers
from mlpexplorer.widgets.training.advisor import Advisor
from mlpexplorer.widgets.training.background import Background
from mlpexplorer.widgets.training.data_form import DataForm
from mlpexplorer.widgets.training.settings_form import MethodSettings

_FIRST_SIZE = 200  # frames; a first fit should take seconds


def calculator_menu(label: str) -> Any:
    """A choice among the installed calculators that have a name, or of none."""
    return controls.select(label, {"None": None} | offered_calculators())


def choose_calculator(menu: Any, name: str | None) -> None:
    """A name that the menu lacks, such as a second name of one calculator, is added to it."""
    if not controls.offers(menu, name):
        menu.options = menu.options | {name: name}
    menu.value = name


class FitForm:
    def __init__(self, data_form: DataForm, changed: Callable[[], Any]) -> None:
        self._data_form, self.advisor, self._refusal = data_form, Advisor(), Background[str | None]()
        self._suggested_size = _FIRST_SIZE
        self.size = controls.integer("Training frames", value=_FIRST_SIZE, start=1)
        self.forces = controls.checkbox("Train on forces too", value=True)
        self.method = controls.select("Method", {"As advised": None} | {name: name for name in METHODS})
        self.settings = MethodSettings(changed)
        self.baseline, self.reference = calculator_menu("Baseline"), calculator_menu("Reference")
        self._split, self._cost = html(""), html("")
        self.items = [self.size, self._split, self.forces, html(heading("Model")), self.method]
        self.items += [controls.field_row(self.baseline, self.reference), self._cost]
        controls.on_change(changed, self.size, self.forces, self.method, self.baseline, self.reference)

    @property
    def working(self) -> bool:
        return self.advisor.working or self._refusal.working

    @property
    def method_name(self) -> str:
        """The chosen method, or else the advised one. It is empty while there is no advice."""
        advice = self.advisor.table
        possible = (
            [] if advice is None else advice.method[(advice.advice != "no") & advice.baseline.isna()].tolist()
        )
        return str(self.method.value or next(iter(possible), ""))

    def request(self, method: str | None = None, size: int | None = None, **settings: Any) -> FitRequest:
        """The fit that the form describes, but for what is given here."""
        loaded, _ = self._data_form.data_and_split()
        if size is None:
            check_numbers(self.size)
        if not (name := method_class(method).name if method else self.method_name):
            raise InputError("No method is advised for this data. The tab Methods says why.")
        forces = bool(settings.pop("forces", self.forces.value)) and loaded.data.flat_forces is not None
        reference = settings.pop("reference", self.reference.value)
        if reference is not None and not (isinstance(reference, str) and reference in CALCULATORS):
            raise InputError(f"The reference is one of {', '.join(CALCULATORS)}, not {reference!r}.")
        entered = self.settings.of(name).values() | {"baseline": self.baseline.value}
        changed = changed_settings(make_method(name, **entered | settings))
        size = self.size.value if size is None else size
        return FitRequest(self._data_form.title, name, size, forces, changed, reference=reference)

    def check(self) -> None:
        """Raises why the fit must fail, as far as that is known yet."""
        loaded, split = self._data_form.data_and_split()
        if self.advisor.working and not self.settings.has_form(self.method_name):
            if self.method.value:
                return  # reading its settings would load torch, and hold up the page
            raise InputError("")  # the line above the button says that the advice is on its way
        fit = self.request()
        method, question = fit.make_method(), (self._data_form.key, fit)
        self._refusal.ask(question, lambda: method.why_unsupported(loaded.data[split.train(fit.size)]))
        if reason := self._refusal.answer():
            raise InputError(reason)

    def fill(self, fit: FitRequest) -> None:
        if fit.method != self.method_name:
            self.method.value = fit.method
        self.size.value, self.forces.value = fit.size, fit.forces
        choose_calculator(self.baseline, fit.settings.get("baseline"))
        choose_calculator(self.reference, fit.reference)
        self.settings.of(fit.method).fill(fit.settings)

    def sync(self) -> None:
        loaded = self._data_form.loaded
        split = loaded and loaded.split
        self.size.visible = self.forces.visible = self._split.visible = isinstance(split, HoldOut)
        if loaded and isinstance(split, HoldOut):
            self._follow_data(loaded, split)
        else:
            self.advisor.forget()
        name, advice = self.method_name, self.advisor.table
        if not self.advisor.working or not name or self.settings.has_form(name):
            self.settings.show(name)
        remarks = ["Sizing up the methods…"] if self.advisor.working else self._remarks(name, advice)
        self._cost.object = "".join(map(muted, remarks))

    def _remarks(self, name: str, advice: Any) -> Iterator[str]:
        """What the fit would cost, and what the baseline and the reference are for."""
        baseline = self.baseline.value
        rows = {} if advice is None else {(row.method, row.baseline): row for row in advice.itertuples()}
        row = rows.get((name, baseline), rows.get((name, None)))
        if row and row.advice != "no":
            alone = ", without its baseline" * (row.baseline != baseline)
            yield f"{name}: {estimated_time(row)} on one core, {estimated_memory(row)} or more{alone}"
        known = [row for row in rows.values() if row.baseline]
        if baseline:
            row = next((row for row in known if row.baseline == baseline), None)
            if row and row.advice == "no":
                yield row.reason
            cost = f" ({added_time(row)} a frame)" if row and row.baseline_seconds > 0 else ""
            yield f"The model learns the difference from the baseline, and calls it in each prediction{cost}."
        else:
            for row in known:
                if row.advice == "try":
                    title = CALCULATORS[row.baseline].title
                    yield f"Advised: {title} as the baseline. The tab Methods says why."
        if self.reference.value:
            yield "The reference is tested as it is, on the same frames as the model."

    def _follow_data(self, loaded: Loaded, split: HoldOut) -> None:
        pool, has_forces = len(split.pool), loaded.data.flat_forces is not None
        if self.size.end != pool:
            untouched = self.size.value == self._suggested_size and not self.size.problem
            self._suggested_size, self.size.end = min(_FIRST_SIZE, pool), pool
            if untouched:  # a number that the user has typed is never replaced
                self.size.value = self._suggested_size
        if self.forces.disabled == has_forces:
            self.forces.param.update(value=has_forces, disabled=not has_forces)
        isolated = f" {len(split.isolated)} isolated atoms join every fit." * bool(len(split.isolated))
        self._split.object = muted(
            f"of {pool:,}; another {len(split.test):,} are kept for testing.{isolated}"
        )
        size = min(self.size.value, pool)
        self.advisor.advise(
            self._data_form.key, lambda: loaded.data[split.train(size)], size, self.forces.value
        )
