"""The fields that describe a run of active learning."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import panel as pn

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.learning import EXAMPLES, LearningRequest
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.watching import current_search, runs_in
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.potentials.registry import METHODS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import heading, html
from mlpexplorer.widgets.common.upload import Upload
from mlpexplorer.widgets.launching.fields import MOST_BYTES, CalculatorFields, fill_fields, in_words
from mlpexplorer.widgets.training.fit_form import calculator_menu

_UPLOAD, _PATH, _SEARCH = "upload", "path", "search"
_OPTIONS = ["calculator", "charge", "multiplicity", "temperature", "highest", "pressure", "steps"]
_OPTIONS += ["max_calls", "target", "method", "baseline"]


def _limits(option: str) -> dict[str, float]:
    """The range that `active_learn` allows, for a number field."""
    low, high = next(each for each in fields(LearningOptions) if each.name == option).metadata["within"]
    return {"start": low, "end": high}


class LearningForm:
    """The fields of a `LearningRequest`. Another choice of structures brings its own settings.

    `own` names the user's own calculators, and `callback` is the page's wrapper for actions.
    """

    def __init__(
        self, workspace: Workspace, served: Path | None, own: Iterable[str], callback: Callable[..., Any]
    ) -> None:
        self._workspace, self._served, self._files = workspace, served, list[str]()
        self._searches: dict[str, Path] = {}
        sources = {each.title: name for name, each in EXAMPLES.items()} | {"Upload my own…": _UPLOAD}
        # A server's visitor must not name its files. A notebook's user can read them anyway.
        if not (pn.state.curdoc and pn.state.curdoc.session_context):
            sources["A file on this machine…"] = _PATH
        self.source = controls.select("Start from", sources | {"A finished search…": _SEARCH})
        self._upload = Upload(
            workspace, MOST_BYTES, callback(self._receive), title="Structures", multiple=True
        )
        self.path, self.search = controls.text("File"), controls.select("Search", [])
        self.every_frame = controls.checkbox("Every frame, not only the last")
        self._true = true = CalculatorFields(own)
        self.calculator, self.charge, self.multiplicity = true.calculator, true.charge, true.multiplicity
        self.temperature = controls.number("Temperature (K)", value=500, **_limits("temperature"))
        self.highest = controls.number("Up to (K)", placeholder="no range", **_limits("temperature"))
        self.pressure = controls.number("Pressure (GPa)", placeholder="fixed cell", **_limits("pressure"))
        self.steps = controls.integer("Steps for each call", placeholder="automatic", **_limits("steps"))
        self.max_calls = controls.integer("Most true calls", value=1, **_limits("max_calls"))
        self.target = controls.number("Target (eV/Å)", value=0, start=0)
        self.method, self.baseline = (
            controls.select("Method", {name: name for name in METHODS}),
            calculator_menu("Baseline"),
        )
        self.fields = {name: getattr(self, name) for name in _OPTIONS}
        self.items = [html(heading("Structures")), self.source, self._upload, self.path, self.search]
        self.items += [self.every_frame, *true.items, html(heading("Dynamics"))]
        self.items += [controls.field_row(self.temperature, self.highest)]
        self.items += [controls.field_row(self.pressure, self.steps), html(heading("Learning"))]
        self.items += [controls.field_row(self.max_calls, self.target)]
        self.items += [controls.field_row(self.method, self.baseline)]
        self._is_filling, changed, chosen = False, callback(), callback(self._suggest)
        self._suggest()
        controls.on_change(lambda: self._is_filling or chosen(), self.source, self.search)
        typed = self.path, self.every_frame, *self.fields.values()
        controls.on_change(lambda: self._is_filling or changed(), *typed)

    @property
    def request(self) -> LearningRequest:
        source, path = self.source.value, self.path.value.strip()
        start: dict[str, Any] = {"example": source}
        if source == _UPLOAD:
            start = {"files": self._files, "every_frame": self.every_frame.value}
        elif source == _PATH:
            start = {"path": path and str(Path(path).expanduser().absolute())}
            start["every_frame"] = self.every_frame.value
        elif source == _SEARCH:
            start = {"search": str(self._searches.get(self.search.value, ""))}
        values = {name: field.value for name, field in self.fields.items()}
        return LearningRequest(**start, **values | self._true.values)

    @property
    def value(self) -> dict[str, Any]:
        """All that the user has entered, for a later visit."""
        return asdict(self.request)

    @value.setter
    def value(self, entered: dict[str, Any]) -> None:
        self.fill(LearningRequest(**entered))

    def check(self) -> None:
        """Raises why the run cannot start."""
        request = self.request
        if self.source.value == _SEARCH and not request.search:
            raise InputError("There is no search yet. Find a barrier first.")
        if request.search and not ((search := current_search(Path(request.search))) and search.confirmed):
            raise InputError("That search has not converged.")
        request.check()

    def fill(self, request: LearningRequest) -> None:
        source = request.example or (_SEARCH if request.search else _PATH if request.path else _UPLOAD)
        self._files = [file for file in request.files if Path(file).is_file()]
        self._list_searches()
        label = next((label for label, each in self._searches.items() if str(each) == request.search), None)
        values = {name: getattr(request, name) for name in (*self.fields, "path", "every_frame")}
        values |= {"source": source if controls.offers(self.source, source) else _UPLOAD}
        self._set(values | ({"search": label} if label else {}))

    def described(self, request: LearningRequest) -> dict[str, Any]:
        """A request in the words of these fields."""
        files = ", ".join(Path(each).name for each in [*request.files, request.path, request.search] if each)
        start = EXAMPLES[request.example].title if request.example else files
        return {self.source.label: start + " (every frame)" * request.every_frame} | in_words(
            self.fields, request
        )

    def sync(self) -> None:
        source, files = self.source.value, [Path(file).name for file in self._files]
        self._upload.param.update(
            visible=source == _UPLOAD, chosen=", ".join(files[:3]) + "…" * (len(files) > 3)
        )
        self.path.visible, self.search.visible = source == _PATH, source == _SEARCH
        self.every_frame.visible = source in (_UPLOAD, _PATH)
        if source == _SEARCH:
            self._list_searches()
        self._true.sync()

    def _list_searches(self) -> None:
        self._searches = {each.name: each for each in self._workspace.folders("searches")}
        self._searches |= {
            f"Folder: {each.resolve().name}": each.absolute() for each in runs_in(self._served)
        }
        before, self._is_filling = self._is_filling, True
        controls.set_options(self.search, list(self._searches))
        self._is_filling = before

    def _suggest(self) -> None:
        """Sets the fields for the structures that were just chosen. A search brings its calculator."""
        values = {name: getattr(LearningRequest, name) for name in self.fields}
        values["calculator"], source = self._true.for_own_structures, self.source.value
        if source in EXAMPLES:
            values |= EXAMPLES[source].settings
        elif source == _SEARCH:
            self._list_searches()
            folder = self._searches.get(self.search.value)
            if folder and self._workspace.owns(folder) and (search := SearchRequest.load(folder)):
                values |= {"calculator": search.calculator} | search.state
        self._set(values)

    def _set(self, values: dict[str, Any]) -> None:
        """The fields must not redraw the page one by one."""
        self._is_filling = True
        try:
            fill_fields(vars(self), values)
        finally:
            self._is_filling = False

    def _receive(self, files: list[Path] | InputError) -> None:
        if isinstance(files, InputError):
            raise files
        self._files = list(map(str, files))
