"""Searches side by side, and beside classic NEB."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mlpexplorer.errors import InputError
from mlpexplorer.jobs import searching
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.watching import stamp
from mlpexplorer.plots.paths import compare_barriers, compare_calls, compare_profiles
from mlpexplorer.plots.style import CATEGORIES
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.actions import ActionBar
from mlpexplorer.widgets.common.layout import (
    alert,
    column,
    html,
    muted,
    placeholder,
    side_by_side,
    table,
)
from mlpexplorer.widgets.common.plot_panes import plot_pane
from mlpexplorer.widgets.common.saved_page import page_html
from mlpexplorer.widgets.search.bands import require_bands
from mlpexplorer.widgets.search.run_list import Run, RunList

_LEGEND = (
    "Diamonds are true energies, and the lines between them are predicted. Calls leave out the end points. "
    "Classic NEB is ASE's climbing-image band of 7 images, from IDPP or a given path, relaxed by BFGS. Its "
    "force is the largest on the whole band, and ML-NEB's is the true force at the point that it called."
)


class Compared(NamedTuple):
    """The arguments of the functions in `plots.paths`."""

    searches: dict[str, Search]
    classics: dict[str, list[dict[str, Any]]]


class Comparison:
    """Overlays the runs that are ticked in `checkboxes`, and runs classic NEB for the one that is shown.

    `plain` puts a message in the form's words, and the `bar` gets the button.
    """

    def __init__(self, runs: RunList, bar: ActionBar, plain: Callable[[object], str]) -> None:
        self._runs, self._plain = runs, plain
        self.checkboxes = controls.checkboxes(list(runs.runs))
        self._included = ""  # the last run to be ticked for being shown, which the user may untick
        self.classic_calls = controls.integer("Its most calls", value=500, start=10, end=5000, width=110)
        bar.buttons.append(self.classic_calls)
        self._button = bar.add(
            "Run classic NEB", self.start, starts="classic", check=self._arguments, align="end"
        )
        self.status, self._cost = html(""), html("")
        self.layout = column(self.checkboxes, bar, self._cost, self.status)

    def sync(self, is_open: bool) -> None:
        run = self._runs.shown
        ticked = [label for label in self.checkboxes.value if label in self._runs.runs]
        if is_open and self._included != run.label:
            self._included, ticked = run.label, [*dict.fromkeys([*ticked, run.label])]
        self.checkboxes.param.update(options=list(self._runs.runs), value=ticked)
        last = self._classic_to_continue(run)
        self._button.label = "Resume classic NEB" if last and not last["converged"] else "Run classic NEB"
        self._cost.object = muted(
            f"For {run.label}. It spends true calls, usually many more than the search."
        )
        self._cost.visible = not (last and last["converged"])

    def rename(self, old: str, new: str) -> None:
        ticked = [new if label == old else label for label in self.checkboxes.value]
        self.checkboxes.param.update(options=list(self._runs.runs), value=ticked)

    def start(self) -> None:
        """Goes on from any earlier calls of a classic NEB between the same end points."""
        run, arguments = self._runs.shown, self._arguments()
        folder = run.make_extras()
        run.workspace.start("classic", LONG, searching.run_classic, *arguments, folder, about=folder)

    def _arguments(self) -> tuple[Any, ...]:
        run = self._runs.shown
        search, (request, own) = require_bands(run.search), run.calculator()
        if last := self._classic_to_continue(run):
            if last["converged"]:
                raise InputError(f"Classic NEB has converged for this run at fmax {last['fmax']:g} eV/Å.")
            if last["calls"] >= self.classic_calls.value:
                raise InputError(f"Raise “Its most calls” above {last['calls']} to go on.")
        return request, own, search.confirmed or search, self.classic_calls.value

    def _classic_to_continue(self, run: Run) -> dict[str, Any] | None:
        search = run.confirmed or run.search
        return next((each for each in _classics(run) if search and each["fmax"] == search.fmax), None)

    @property
    def _ticked(self) -> list[Run]:
        return [self._runs.runs[label] for label in self.checkboxes.value[-len(CATEGORIES) :]]

    def compared(self) -> Compared:
        runs = [run for run in self._ticked if run.search and run.search.iterations]
        if not runs:
            raise InputError("Tick a run that has a path.")
        searches = {run.label: require_bands(run.search) for run in runs}
        return Compared(searches, {run.label: _classics(run) for run in runs})

    @property
    def is_empty(self) -> bool:
        return not any(run.search and run.search.iterations for run in self._ticked)

    def key(self, unit: str) -> Any:
        found = [(run.label, run.folder and stamp(run.folder), _classics(run)) for run in self._ticked]
        # A classic NEB reports each step, and drawing them all would leave the page no time for its user.
        running = self._runs.shown.workspace.running("classic")
        return unit, len(self.checkboxes.value), [each[:2] for each in found] if running else found

    def view(self, unit: str) -> Any:
        faults = []
        for run in self._ticked:
            try:
                run.read()
            except InputError as error:
                faults.append(alert(self._plain(error), failure=True))
        if len(self.checkboxes.value) > len(CATEGORIES):
            faults.append(alert(f"The last {len(CATEGORIES)} of the ticked runs are shown."))
        shown = (
            [placeholder("No ticked run has a path yet")]
            if self.is_empty
            else _sections(self.compared(), unit)
        )
        return column(html("".join(faults)), *shown)

    def python(self, unit: str) -> str:
        if self.is_empty:
            return "# Tick a run that has a path."
        lines = ["from mlpexplorer.plots.paths import compare_barriers, compare_calls, compare_profiles"]
        lines.append("searches, classics = {}, {}")
        for label in self.compared().searches:
            run = self._runs.runs[label]
            lines += [run.python(), f"searches[{label!r}] = search", *_classic_code(run)]
        lines.append(f"print(compare_barriers(searches, classics, {unit!r}).to_string(index=False))")
        plots = f"compare_profiles(searches, {unit!r}), compare_calls(searches, classics, {unit!r})"
        return script(*lines, f"mx.show({plots})")


def comparison_report(compared: Compared, unit: str) -> bytes:
    return page_html("ML-NEB searches compared", _sections(compared, unit))


def _classics(run: Run) -> list[dict[str, Any]]:
    return searching.classics_in(folder) if (folder := run.extras) else []


def _classic_code(run: Run) -> list[str]:
    """Repeats the classic NEB of a run that is searched for again. Otherwise it reads the kept one."""
    if not (classics := _classics(run)):
        return []
    if not run.is_repeatable:
        reading = "from mlpexplorer.jobs.searching import classics_in"
        return [reading, f"classics[{run.label!r}] = classics_in(search.folder)"]
    last, ends = classics[-1], Code("search.initial, search.final, calculator")
    options = {"fmax": last["fmax"], "max_calls": last["max_calls" if last["converged"] else "calls"]}
    return [
        "from mlpexplorer.search.classic import classic_neb",
        call("classic = classic_neb", ends, path=Code("search.path"), reorder=False, **options),
        f"classics[{run.label!r}] = classic._asdict()",
    ]


def _sections(compared: Compared, unit: str) -> list[Any]:
    barriers = compare_barriers(*compared, unit)
    height = 320 + 22 * len(barriers)
    plots = side_by_side(
        plot_pane(compare_profiles(compared.searches, unit), "compared-profiles", height),
        plot_pane(compare_calls(*compared, unit), "compared-calls", height),
    )
    return [html(table(list(barriers), barriers.to_numpy().tolist())), plots, html(muted(_LEGEND))]
