"""The fields that describe a search."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.named import AUTO, CALCULATORS
from mlpexplorer.data.examples import EXAMPLES
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.searching import SearchRequest, offered_calculators
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.search.geometry.end_points import Remedy
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, heading, html, muted
from mlpexplorer.widgets.common.upload import Upload

MOST_BYTES = 50 * 10**6  # in an upload: ample for a band, and quick to check
_FILES = {"initial": "Initial state", "final": "Final state", "path": "A path, or alone a whole band"}
_RELAXING = {"Relax if over fmax": "auto", "Always relax": True, "Keep as they are": False}
_VERIFYING = {"The saddle": "saddle", "Every elementary step": "steps", "Every image of the band": "band"}
_REORDERING = {"Refuse a likely mistake": None, "Renumber the final state": True, "Keep as it is": False}
_OPTIONS = ("calculator", "guide", "verify", "charge", "multiplicity", "relax_ends", "fmax", "max_calls")


class SearchForm:
    """The fields of a `SearchRequest`.

    `own` names the user's own calculators, and `callback` is the page's wrapper for actions.
    """

    def __init__(
        self,
        workspace: Workspace,
        own: Iterable[str],
        callback: Callable[..., Any],
        ends_changed: Callable[[], None],
    ) -> None:
        self._files, self._ends_changed = dict.fromkeys(_FILES, ""), ends_changed
        self._remedies: dict[str, Any] = {}
        self._reorder: bool | None = None  # as chosen in the menu, which outlasts an upload
        examples = {recipe.title: name for name, recipe in EXAMPLES.items()}
        self.example = controls.select("Reaction", examples | {"Upload my own…": None}, value="au-on-al")
        self._uploads = {
            name: Upload(workspace, MOST_BYTES, callback(partial(self._receive, name)), title=title)
            for name, title in _FILES.items()
        }
        self._own = list(own)
        named = offered_calculators()
        offered = {name: name for name in self._own}
        offered |= {title: name for title, name in named.items() if not {title, name} & {*self._own}}
        self.calculator = controls.select("Calculator", offered | {"Choose one…": None}, value="emt")
        self._suits = html("")
        self.guide = controls.select("Guide", {"Automatic": AUTO, "None": None} | named, value=AUTO)
        self.verify = controls.select("Confirm with true calls", _VERIFYING, value="saddle")
        self.reorder = controls.select("Atom order", _REORDERING, value=None)
        self.charge = controls.integer("Charge", value=None, placeholder="as in file", start=-20, end=20)
        self.multiplicity = controls.integer(
            "Multiplicity", value=None, placeholder="as in file", start=1, end=20
        )
        self.fmax = controls.number("fmax (eV/Å)", value=0.05, step=0.01, start=1e-4)
        self.max_calls = controls.integer("Most true calls", value=100, step=10, start=1, end=2000)
        self.relax_ends = controls.select("End points", _RELAXING, value="auto")
        self._state_fields = controls.field_row(self.charge, self.multiplicity)
        initial, final, path = self._uploads.values()
        self._upload_fields = column(initial, final, controls.Fold("Path or whole band", path), self.reorder)
        self.items = [
            html(heading("End points")),
            self.example,
            self._upload_fields,
            html(heading("Search")),
            self.calculator,
            self._suits,
            self._state_fields,
            self.guide,
            self.verify,
            controls.field_row(self.fmax, self.max_calls),
            self.relax_ends,
        ]
        controls.on_change(callback(self._choose_example), self.example)
        controls.on_change(callback(self._choose_order), self.reorder)
        controls.on_change(callback(), *(getattr(self, name) for name in _OPTIONS))

    @property
    def request(self) -> SearchRequest:
        options = {name: getattr(self, name).value for name in _OPTIONS}
        options["calculator"] = options["calculator"] or ""
        options["shadows"] = options["calculator"] in {*self._own} & {*CALCULATORS}
        options["reorder"] = None if self.example.value else self._reorder
        ends = {"example": self.example.value} if self.example.value else self._files
        request = SearchRequest(**ends, **options | self._remedies)
        return request if self._takes_state else replace(request, charge=None, multiplicity=None)

    @property
    def _takes_state(self) -> bool:
        return self.calculator.value not in ("emt", None)

    def apply(self, remedy: Remedy) -> None:
        """Mends end points that do not match. The remedy holds until one of them is replaced."""
        self._remedies[remedy.option] = remedy.value

    def fill(self, request: SearchRequest) -> None:
        self._remedies = request.remedies
        self._files = {name: getattr(request, name) for name in _FILES}
        for name in ("example", *_OPTIONS):
            widget, value = getattr(self, name), getattr(request, name)
            widget.value = value if value in getattr(widget, "values", [value]) else None

    def sync(self) -> None:
        self._upload_fields.visible, self._state_fields.visible = not self.example.value, self._takes_state
        request = self.request
        self.reorder.value = request.reorder
        entry = CALCULATORS[request.calculator] if request.is_named else None
        self._suits.param.update(visible=bool(entry and entry.weights), object=entry and muted(entry.suits))
        for name, upload in self._uploads.items():
            upload.chosen = Path(self._files[name]).name

    def _choose_order(self) -> None:
        self._reorder = self.reorder.value
        self._remedies.pop("reorder", None)
        self._ends_changed()

    def _choose_example(self) -> None:
        # No calculator suits every system, and the wrong one would give a barrier all the same.
        example, only = self.example.value, self._own[0] if len(self._own) == 1 else None
        self._files = dict.fromkeys(_FILES, "") if example else self._files
        self._remedies = {}
        self.charge.value = self.multiplicity.value = None
        self.calculator.value = EXAMPLES[example].calculator if example else only
        self._ends_changed()

    def _receive(self, name: str, files: list[Path] | InputError) -> None:
        if isinstance(files, InputError):
            raise files
        self._files[name], self._remedies = str(files[0]), {}
        self._ends_changed()
