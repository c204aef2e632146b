"""From the saddle to a rate: the fields that start an analysis, and its results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlpexplorer.data.structures import name_atoms, placed
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import analysing
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.search_code import printing_rows
from mlpexplorer.jobs.snippets import Code, as_comment, call, script
from mlpexplorer.plots.search import in_unit
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.actions import ActionBar
from mlpexplorer.widgets.common.layout import (
    alert,
    column,
    html,
    muted,
    placeholder,
    row,
    side_by_side,
    table,
)
from mlpexplorer.widgets.search.bands import printing_code
from mlpexplorer.widgets.search.mode_view import mode_view
from mlpexplorer.widgets.search.run_list import RunList

_ROOM_TEMPERATURE = 298.15  # K
_SETS_THE_RATE: dict[str, str | None] = {"The one that sets the rate": None}


class Rates:
    """The options of `analyse` for the run that is shown, and what it found.

    `plain` puts a message in the form's words, and the `bar` gets the button.
    """

    def __init__(self, runs: RunList, bar: ActionBar, plain: Callable[[object], str]) -> None:
        self._runs, self._plain = runs, plain
        self.temperature = controls.number("Temperature (K)", value=_ROOM_TEMPERATURE, start=1, width=120)
        self.indices = controls.text("Atoms that vibrate", placeholder="All, or as in 0 3 5-8", width=180)
        self.saddle = controls.select("Saddle to analyse", _SETS_THE_RATE, width=190, visible=False)
        bar.add("Analyse", self.start, starts="analysis", check=self._arguments, color="primary")
        self.status = html("")
        self.layout = column(row(self.temperature, self.indices, self.saddle), bar, self.status)

    def sync(self) -> None:
        """Offers each saddle of a search that has several."""
        search = self._runs.shown.confirmed
        saddles = {level.name: level.name for level in (search.levels if search else []) if level.is_saddle}
        self.saddle.visible = len(saddles) > 1
        controls.set_options(self.saddle, _SETS_THE_RATE | (saddles if self.saddle.visible else {}))

    def start(self) -> None:
        run, arguments = self._runs.shown, self._arguments()
        folder = run.make_extras()
        run.workspace.start("analysis", LONG, analysing.run_analysis, *arguments, folder, about=folder)

    def _arguments(self) -> tuple[Any, ...]:
        run = self._runs.shown
        if (search := run.confirmed) is None or search.saddle is None:
            raise InputError("Only a search that has converged on a saddle can be analysed.")
        request, own = run.calculator()
        indices = analysing.parse_indices(self.indices.value, len(search.initial)) or []
        moving = FreeCoordinates(search.initial).moving
        if fixed := [atom for atom in indices if not moving[atom]]:
            raise InputError(f"“{self.indices.label}” names atom {fixed[0]}, which is fixed.")
        options = {"temperature": self.temperature.value} | ({"indices": indices} if indices else {})
        return search, request, own, options, self.saddle.value

    @property
    def _stored(self) -> dict[str, Any] | None:
        folder, search = self._runs.shown.extras, self._runs.shown.confirmed
        return analysing.analysis_in(folder, search) if folder and search else None

    def key(self, unit: str) -> Any:
        run = self._runs.shown
        job, search = run.job("analysis"), run.confirmed
        found = search and (search.fmax, search.barrier, search.calls)
        return unit, run.label, run.workspace.revision, found, job and (job.created, job.active)

    def view(self, unit: str) -> Any:
        run = self._runs.shown
        if (search := run.confirmed) is None or search.saddle is None:
            return placeholder("No saddle yet", "A search can be analysed once it has converged.")
        if run.is_busy("analysis"):
            return placeholder("Analysing…", "The results appear here.")
        if stored := self._stored:
            return self._results(search, stored, unit)
        return placeholder(
            "From the saddle to a rate",
            "Analyse spends true calls on the vibrations, and on the way down from the saddle. Naming only "
            "the atoms that take part, such as an adsorbate, spends fewer. In Python it is mx.analyse.",
        )

    def _results(self, search: Search, stored: dict[str, Any], unit: str) -> Any:
        """The notes go first, since they say what not to trust."""
        options, initial = stored["options"], search.initial
        atoms = name_atoms(initial, options["indices"]) if "indices" in options else "all free atoms"
        numbers = table(["Quantity", "Value"], list(stored["rows"][unit].items()))
        numbers += muted(
            f"{stored['saddle']} at {options['temperature']:g} K, with the vibrations of {atoms}. "
            f"It was confirmed at fmax {search.fmax:g} eV/Å."
        )
        notes = [
            in_unit(self._plain(note), unit).replace("indices", "vibrating atoms") for note in stored["notes"]
        ]
        frames = [placed(initial, np.array(positions)) for positions in stored["mode"]]
        mode = [mode_view(frames, ~FreeCoordinates(initial).moving, None)] if frames else []
        return column(html("".join(map(alert, notes))), side_by_side(html(numbers), *mode))

    def python(self, unit: str) -> str:
        """Analyses again what it searches for again. Otherwise it reads what the page has kept."""
        run, stored = self._runs.shown, self._stored
        search = run.search
        options = stored["options"] if stored else {"temperature": self.temperature.value}
        analysis = call(
            "analysis = mx.analyse",
            Code("search, calculator" if search and search.converged else "search.confirmed, calculator"),
            **options,
        )
        if run.is_repeatable and run.confirmed:
            return script(
                run.python(), analysis, _printing(f"analysis.rows({unit!r})", "analysis.notes", unit)
            )
        kept = [
            "from mlpexplorer.jobs.analysing import analysis_in",
            "kept = analysis_in(search.folder, search.confirmed)",
            _printing(f"kept['rows'][{unit!r}]", "kept['notes']", unit),
        ]
        afresh = "# To analyse it with its calculator:", as_comment(analysis)
        return script(run.python(), *afresh, *(kept if stored else [printing_code(unit)]))


def _printing(rows: str, notes: str, unit: str) -> str:
    if unit == "eV":
        return printing_rows(rows, notes)
    converted = f"(in_unit(note, {unit!r}) for note in {notes})"
    return f"from mlpexplorer.plots.search import in_unit\n{printing_rows(rows, converted)}"
