"""The fields that describe the fits to run, and those that choose the fits to look at."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import batched
from typing import Any

from mlpexplorer.advice.from_study import QUANTITIES
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.diagnostics.stability import LONGEST_RUN, Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.studying import StudyRequest
from mlpexplorer.potentials.registry import METHODS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, html, muted
from mlpexplorer.widgets.common.number_field import check_numbers
from mlpexplorer.widgets.training.fit_form import calculator_menu

_LABELS = {"energies and forces": True, "energies only": False}
_METRICS = {"Energy RMSE": "energy", "Energy RMSE per atom": "energy_per_atom", "Force RMSE": "force"}
_METRICS["Stress RMSE"] = "stress"
_ON_BASELINE = ":baseline="  # between a method and its baseline in a label
_FIRST_REQUEST = StudyRequest(["kreg", "sgdml"], [25, 50, 100], 3, True, 600)


class StudyForm:
    """The fields of a `StudyRequest`. They keep other entries for each study, and for a new one."""

    def __init__(self, changed: Callable[[], Any]) -> None:
        self._methods = controls.checkboxes(list(METHODS), css_classes=["methods-to-fit"])
        self._sizes = controls.text("Training sizes")
        self._repeats = controls.integer("Repeats", value=1, start=1, end=50)
        self._seconds = controls.integer("Seconds for a fit", placeholder="no limit", start=1)
        self.forces = controls.select("Train on", {})
        self._baseline, self._reference = (
            calculator_menu("Also on a baseline"),
            calculator_menu("Reference line"),
        )
        self._femtoseconds = controls.number(
            "Dynamics (fs)", value=None, placeholder="none", start=5, end=LONGEST_RUN
        )
        self._temperature = controls.number("Dynamics at (K)", value=Conditions.temperature, start=1)
        self._timestep = Conditions.timestep  # a study that a script began may have another
        self._fields: tuple[Any, ...] = self._methods, self._sizes, self.forces, self._repeats, self._seconds
        self._fields += self._baseline, self._reference, self._femtoseconds, self._temperature
        self.items = [
            *self._fields[:3],
            *(controls.field_row(*pair) for pair in batched(self._fields[3:], 2, strict=True)),
        ]
        self._entries: dict[str, list[Any]] = {}
        self.subject: str | None = None  # the label of the study that the fields are for, or "" for a new one
        self.offer_forces(True)
        self.fill(_FIRST_REQUEST)
        controls.on_change(changed, *self._fields)

    @property
    def value(self) -> dict[str, list[Any]]:
        """The entries for each subject, for a page to remember."""
        shown = [field.value for field in self._fields]
        return self._entries | ({} if self.subject is None else {self.subject: shown})

    @value.setter
    def value(self, entries: dict[str, list[Any]]) -> None:
        self._entries = dict(entries)

    @property
    def request(self) -> StudyRequest:
        check_numbers(self._repeats, self._seconds, self._femtoseconds, self._temperature)
        words = re.sub("[,;]", " ", self._sizes.value).split()
        if not words or not all(re.fullmatch("[2-9]|[1-9][0-9]{1,7}", word) for word in words):
            raise InputError("“Training sizes” needs whole numbers from 2 up, such as 100 250 1000.")
        if not (methods := [name for name in METHODS if name in self._methods.value]):
            raise InputError("Tick at least one method to fit.")
        sizes = sorted({*map(int, words)})
        if baseline := self._baseline.value:
            methods = [label for name in methods for label in (name, name + _ON_BASELINE + baseline)]
        run = {"temperature": self._temperature.value, "femtoseconds": self._femtoseconds.value}
        return StudyRequest(
            methods,
            sizes,
            self._repeats.value,
            self.forces.value,
            self._seconds.value,
            references=tuple(filter(None, [self._reference.value])),
            stability=run["femtoseconds"] and asdict(Conditions(**run, timestep=self._timestep)),
        )

    def fill(self, request: StudyRequest) -> None:
        seconds = request.max_seconds and max(round(request.max_seconds), 1)
        sizes = " ".join(map(str, request.sizes))
        parts = [label.partition(_ON_BASELINE) for label in request.methods]
        methods = [name for name in METHODS if any(name == each for each, _, _ in parts)]
        baseline = next((name for _, _, name in parts if name), None)
        run, reference = request.stability or {}, next(iter(request.references), None)
        dynamics = run.get("femtoseconds"), run.get("temperature", Conditions.temperature)
        self._enter(
            [methods, sizes, request.forces, request.repeats, seconds, baseline, reference, *dynamics]
        )

    def offer_forces(self, available: bool) -> None:
        ways = _LABELS | {"both ways": "both"} if available else {"energies only": False}
        was_forced = len(self.forces.options) == 1
        controls.set_options(self.forces, ways)
        if available and was_forced:
            self.forces.value = True

    def turn_to(self, subject: str, curves: LearningCurves | None) -> None:
        """Shows the entries for another subject. At first, a study has those that it was begun with."""
        if subject == self.subject:
            return
        self._entries, self.subject = self.value, subject
        run = curves.stability if curves else None
        self._timestep = (run or Conditions).timestep
        if subject in self._entries:
            self._enter(self._entries[subject])
        elif curves:
            call = curves.calls[0]
            first = StudyRequest(
                *(call[name] for name in ("labels", "sizes", "repeats", "forces", "max_seconds"))
            )
            self.fill(replace(first, stability=asdict(run) if run else None))
        else:
            self.fill(_FIRST_REQUEST)

    def _enter(self, values: list[Any]) -> None:
        for field, value in zip(self._fields, values, strict=False):
            if controls.offers(field, value):
                with suppress(ValueError, TypeError):  # another version's entry
                    field.value = value


class StudyFilters:
    """Chooses the data set, the labels, the metric and the methods to show."""

    def __init__(self, changed: Callable[[], Any]) -> None:
        self.methods = controls.checkboxes([], css_classes=["methods-to-show"])
        self.dataset = controls.select("Molecule", [])
        self.forces = controls.select("Trained on", _LABELS)
        self.quantity = controls.select("Metric", _METRICS)
        self._all = self.dataset, self.forces, self.quantity, self.methods
        self.layout = column(*self._all[:3], html(muted("Methods")), self.methods)
        self._study = ""  # the label of the study that the filters are set for
        self._awaited: list[
            Any
        ] = []  # choices to make as soon as they are offered, as a field's place and value
        controls.on_change(changed, *self._all)

    @property
    def key(self) -> Any:
        return [widget.value for widget in self._all]

    @property
    def value(self) -> dict[str, Any]:
        """The choices, for a page to remember."""
        hidden = [name for name in self.methods.options if name not in self.methods.value]
        return {"study": self._study, "menus": self.key[:3], "hidden": hidden}

    @value.setter
    def value(self, choices: dict[str, Any]) -> None:
        self._study, self._awaited = choices["study"], [*enumerate(choices["menus"])]
        self.methods.param.update(options=choices["hidden"], value=[])

    def reveal(self, study: str, request: StudyRequest) -> None:
        """Makes sure that the fits of this request will show."""
        self._study, self._awaited = study, [(1, None if request.forces == "both" else request.forces)]
        ticked = {*self.methods.value, *request.methods}
        self.methods.value = [name for name in self.methods.options if name in ticked]

    def follow(self, study: str, curves: LearningCurves | None) -> None:
        """Offers what the study has. Methods that the user has hidden stay so, until the study is another."""
        self.layout.visible = bool(curves and len(curves.table))
        if curves is None or curves.table.empty:
            return
        table, hidden = curves.table, self.value["hidden"]
        if study != self._study:
            self._study, self._awaited, hidden = study, [], []
        methods = list(table.method.unique())
        self.methods.param.update(options=methods, value=[name for name in methods if name not in hidden])
        controls.set_options(self.dataset, curves.datasets)
        labels: dict[str, Any] = {
            name: value for name, value in _LABELS.items() if value in set(table.forces)
        }
        controls.set_options(self.forces, labels | {"either": None} if len(labels) > 1 else labels)
        known = {k: v for k, v in _METRICS.items() if "energy" in v or table[QUANTITIES[v]].notna().any()}
        controls.set_options(self.quantity, known)
        for place, value in [*self._awaited]:
            if controls.offers(self._all[place], value):
                self._all[place].value = value
                self._awaited.remove((place, value))
