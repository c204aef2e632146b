"""The fields that describe a search."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.named import AUTO
from mlpexplorer.data.examples import EXAMPLES
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.searching import FILE_FIELDS, SearchRequest, offered_calculators
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.search.geometry.end_points import Remedy
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, heading, html
from mlpexplorer.widgets.common.upload import Upload
from mlpexplorer.widgets.launching.fields import MOST_BYTES, CalculatorFields, fill_fields, in_words

_RELAXING = {"Relax if over fmax": "auto", "Always relax": True, "Keep as they are": False}
_VERIFYING = {"The saddle": "saddle", "Every elementary step": "steps", "Every image of the band": "band"}
_REORDERING = {"Refuse a likely mistake": None, "Renumber the final state": True, "Keep as it is": False}
_OPTIONS = ("calculator", "guide", "verify", "charge", "multiplicity", "relax_ends", "fmax", "max_calls")


class SearchForm:
    """The fields of a `SearchRequest`. Each example, and the uploads, have their own settings.

    `own` names the user's own calculators, and `callback` is the page's wrapper for actions.
    """

    def __init__(
        self,
        workspace: Workspace,
        own: Iterable[str],
        callback: Callable[..., Any],
        ends_changed: Callable[[], None],
    ) -> None:
        self._files, self._ends_changed = dict.fromkeys(FILE_FIELDS, ""), ends_changed
        self._remedies: dict[str, Any] = {}  # for the uploads
        self._reorder: bool | None = None  # as chosen in the menu, which outlasts an upload
        self._reaction = "au-on-al"  # whose settings the fields hold; "" stands for the uploads
        self._settings: dict[str, dict[str, Any]] = {}  # of the other reactions that have been chosen
        examples = {recipe.title: name for name, recipe in EXAMPLES.items()}
        self.example = controls.select("Reaction", examples | {"Upload my own…": None}, value=self._reaction)
        self._uploads = {
            name: Upload(workspace, MOST_BYTES, callback(partial(self._receive, name)), title=title)
            for name, title in FILE_FIELDS.items()
        }
        self._removers = {
            name: controls.button(
                "Remove", callback(partial(self._receive, name, [""])), css_classes=[f"remove-{name}"]
            )
            for name in FILE_FIELDS
        }
        for remover in self._removers.values():
            remover.param.update(align="center", margin=(0, 10, 0, 0))
        self._true = true = CalculatorFields(own)
        self.calculator, self.charge, self.multiplicity = true.calculator, true.charge, true.multiplicity
        named = offered_calculators()
        self.guide = controls.select("Guide", {"Automatic": AUTO, "None": None} | named, value=AUTO)
        self.verify = controls.select("Confirm with true calls", _VERIFYING, value="saddle")
        self.reorder = controls.select("Atom order", _REORDERING, value=None)
        self.fmax = controls.number("fmax (eV/Å)", value=SearchRequest.fmax, start=1e-4)
        self.max_calls = controls.integer("Most true calls", value=SearchRequest.max_calls, start=1, end=2000)
        self.relax_ends = controls.select("End points", _RELAXING, value="auto")
        self.fields = {name: getattr(self, name) for name in (*_OPTIONS, "reorder")}
        initial, final, path = (
            controls.field_row(self._uploads[name], self._removers[name]) for name in FILE_FIELDS
        )
        self._path_fold = controls.Fold("Path or whole band", path)
        self._upload_fields = column(initial, final, self._path_fold, self.reorder)
        self.items = [
            html(heading("End points")),
            self.example,
            self._upload_fields,
            html(heading("Search")),
            *true.items,
            self.guide,
            self.verify,
            controls.field_row(self.fmax, self.max_calls),
            self.relax_ends,
        ]
        # Choosing a reaction sets the other fields, which must not redraw the page one by one.
        self._changed = callback()
        controls.on_change(callback(self._choose_example), self.example)
        controls.on_change(callback(self._choose_order), self.reorder)
        controls.on_change(lambda: self._is_filling or self._changed(), *map(self.fields.get, _OPTIONS))
        self._is_filling = False

    @property
    def request(self) -> SearchRequest:
        uploaded = self._files | {"reorder": self._reorder} | self._remedies
        ends: dict[str, Any] = {"example": self._reaction} if self._reaction else uploaded
        return SearchRequest(**ends, **self._options | self._true.values)

    @property
    def value(self) -> dict[str, Any]:
        """All that the user has entered, for a later visit."""
        settings = self._settings | {self._reaction: self._options}
        order = {"reorder": self._reorder, "remedies": self._remedies}
        return {"reaction": self._reaction, "settings": settings, "files": self._files} | order

    @value.setter
    def value(self, entered: dict[str, Any]) -> None:
        self._files = {name: file if Path(file).is_file() else "" for name, file in entered["files"].items()}
        self._reorder, self._remedies = entered["reorder"], dict(entered["remedies"])
        self._settings = dict(entered["settings"])
        self._open(entered["reaction"])

    def fill(self, request: SearchRequest) -> None:
        self._settings[self._reaction] = self._options
        self._settings[request.example] = {name: getattr(request, name) for name in _OPTIONS}
        if not request.example:
            self._remedies = request.remedies
            self._files = {name: getattr(request, name) for name in FILE_FIELDS}
        self._open(request.example)

    def apply(self, remedy: Remedy) -> None:
        """Mends end points that do not match. The remedy holds until one of them is replaced."""
        self._remedies[remedy.option] = remedy.value

    def described(self, request: SearchRequest) -> dict[str, Any]:
        """A request in the words of these fields."""
        files = {FILE_FIELDS[name]: Path(getattr(request, name)).name for name in FILE_FIELDS}
        words: dict[str, Any] = {"Reaction": EXAMPLES[request.example].title} if request.example else files
        shown = {name: each for name, each in self.fields.items() if name != "reorder" or not request.example}
        return {label: word for label, word in words.items() if word} | in_words(shown, request)

    def sync(self) -> None:
        self._upload_fields.visible, self.reorder.value = not self._reaction, self.request.reorder
        self._true.sync()
        for name, file in self._files.items():
            self._uploads[name].chosen, self._removers[name].visible = Path(file).name, bool(file)

    @property
    def _options(self) -> dict[str, Any]:
        return {name: self.fields[name].value for name in _OPTIONS}

    def _open(self, reaction: str) -> None:
        """Shows a reaction with its own settings, which at first are the defaults."""
        defaults = {name: getattr(SearchRequest, name) for name in _OPTIONS}
        defaults["calculator"] = EXAMPLES[reaction].calculator if reaction else self._true.for_own_structures
        self._reaction, self._is_filling = reaction, True
        try:
            fill_fields(self.fields, self._settings.get(reaction, defaults))
        finally:
            self._is_filling = False
        self._path_fold.link.value |= bool(self._files["path"])  # a path must not count unseen
        self.example.value = reaction or None

    def _choose_order(self) -> None:
        self._reorder = self.reorder.value
        self._remedies.pop("reorder", None)
        self._ends_changed()

    def _choose_example(self) -> None:
        if (chosen := self.example.value or "") != self._reaction:
            self._settings[self._reaction] = self._options
            self._open(chosen)
            self._ends_changed()

    def _receive(self, name: str, files: list[Any] | InputError) -> None:
        if isinstance(files, InputError):
            raise files
        self._files[name], self._remedies = str(files[0]), {}
        self._ends_changed()
