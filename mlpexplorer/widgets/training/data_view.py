"""What a data set holds, and each of its frames in 3D."""

from collections.abc import Callable
from typing import Any

import numpy as np
import panel as pn
import param
from ase import Atoms
from ase.units import GPa

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.summary import describe_states
from mlpexplorer.jobs.reading import Loaded
from mlpexplorer.plots.errors import energy_trace, relative_energies
from mlpexplorer.plots.style import TRUE
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common.controls import Fold, player
from mlpexplorer.widgets.common.layout import (
    alert,
    column,
    heading,
    html,
    muted,
    note,
    side_by_side,
    table,
    tiles,
)
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.viewer.frame_view import FrameView
from mlpexplorer.widgets.viewer.structure_view import MOUSE_HINT

_LISTED = 500  # rows of a table; more would slow the page
_SUSPECT_ROWS = 8  # about as high as the 3D view beside them


def _summary_html(loaded: Loaded, plain: Callable[[str], str]) -> str:
    data, summary, source = loaded.data, loaded.summary, loaded.data.source
    formulas, atoms = list(summary["compositions"]), sorted(set(summary["atoms"].values()))
    labels = "energies" if data.flat_forces is None else "energies, forces"
    labels += ", stresses" * bool(summary["stress_frames"])
    facts = {
        "Frames": f"{len(data):,}",
        **({"Files": f"{len(summary['files']):,}"} if len(summary["files"]) > 1 else {}),
        "System": formulas[0]
        if len(formulas) == 1
        else f"{len(formulas):,} of {' '.join(summary['elements'])}",
        "Atoms": " to ".join(map(str, atoms)),
        "Periodic": {0: "no", len(data): "yes"}.get(summary["periodic_frames"], "some"),
        "Labels": "none" if data.energies is None else labels,
    }
    notes, warnings = [], [*summary["notes"], *(source.warnings if source else ())]
    if loaded.undecided:  # the question below takes the place of the warning that they are left out
        warnings = [each for each in warnings if "do not fit the others" not in each]
    if source:
        read = [f"lengths in {source.units.length}"]
        if data.energies is not None:
            read.append(f"energies from {source.energy_key!r} in {source.units.energy}")
        if data.flat_forces is not None:
            kind = "gradients" if source.gradients else "forces"
            read.append(f"{kind} from {source.forces_key!r} in {source.units.force}")
        notes.append(f"Read as {source.format}: {', '.join(read)}. {source.description[:300]}")
    if stresses := summary["stress_component_eV_per_Angstrom3"]:
        extent = f"{stresses['min'] / GPa:.3g} to {stresses['max'] / GPa:.3g} GPa".replace("-", "−")
        notes.append(f"{summary['stress_frames']:,} frames have a stress, with components from {extent}.")
    if summary["states"]:
        notes.append(f"Frames by charge and spin: {describe_states(summary['states'])}.")
    if summary["duplicates"]:
        warnings.append(f"{summary['duplicates']:,} frames repeat a geometry, and are left out of training.")
    warnings += [loaded.split] if isinstance(loaded.split, str) and not loaded.undecided else []
    return tiles(facts) + "".join([*map(note, notes), *(alert(plain(each)) for each in warnings)])


def _files(frames: dict[str, int]) -> list[Any]:
    if len(frames) < 2:
        return []
    rest = muted(f"and {len(frames) - _LISTED:,} more") * (len(frames) > _LISTED)
    return [Fold("The files", html(table(["File", "Frames"], list(frames.items())[:_LISTED]) + rest))]


class _Frames:
    """A player, and its frame in 3D with a caption."""

    def __init__(self, data: Dataset, name: str, count: int, unit: str) -> None:
        self._structure, self._unit = FrameView(data.flat_forces, 360), unit
        self._caption, self._legend = html(""), html("")
        self.slider = player(name, end=max(count - 1, 1))
        self.layout = column(self.slider, self._caption, self._structure.view, self._legend)

    def show(self, atoms: Atoms, title: str, remark: str) -> None:
        results = atoms.calc.results if atoms.calc else {}
        self._structure.show(atoms, {TRUE: results["forces"]} if "forces" in results else {})
        scale = ENERGY_UNITS[self._unit]
        energy = f"energy {scale * results['energy']:.4f} {self._unit}" if results else "no labels"
        facts = [atoms.get_chemical_formula(), energy, *(f"{key} {n:g}" for key, n in atoms.info.items())]
        self._caption.object = f"{title}: {', '.join(facts).replace('-', '−')}{muted(remark)}"
        arrows = f"Arrows are forces. {self._structure.legend(self._unit)} " * ("forces" in results)
        self._legend.object = muted(arrows + MOUSE_HINT)


def _suspects(loaded: Loaded, unit: str, buttons: Any) -> list[Any]:
    """A table of the frames that do not fit, beside the chosen one in 3D."""
    if not (suspects := loaded.data.source.suspects if loaded.data.source else ()):
        return []
    frames, listing = _Frames(loaded.data, "suspect", len(suspects), unit), html("")

    def show(index: int) -> None:
        chosen = suspects[index := min(index, len(suspects) - 1)]
        frames.show(
            chosen.atoms, f"Suspect {index + 1:,} of {len(suspects):,}", f"{chosen.place}: {chosen.reason}"
        )
        first = index - index % _SUSPECT_ROWS
        page = list(enumerate(suspects[first : first + _SUSPECT_ROWS], first))
        rows = [(at + 1, each.place, each.reason) for at, each in page]
        listing.object = table(
            ["", "Place", "What is odd"], rows, ["chosen" * (at == index) for at, _ in page]
        )
        listing.object += muted("The slider leads to the other suspects.") * (len(suspects) > _SUSPECT_ROWS)

    frames.slider.param.watch(lambda event: show(event.new), "value")
    frames.slider.visible = len(suspects) > 1
    show(0)
    views = side_by_side(column(listing), frames.layout)
    if not loaded.undecided:
        return [Fold("The suspect frames", views)]
    return [html(alert(loaded.split)), buttons, views, html(heading("The other frames"))]


class DataView(pn.viewable.Viewer):
    """`plain` puts a warning in the form's words."""

    frame = param.Integer(0)

    def __init__(self, loaded: Loaded, unit: str, suspect_buttons: Any, plain: Callable[[str], str]) -> None:
        super().__init__()
        self._loaded, self._data, self._unit, self._buttons = loaded, loaded.data, unit, suspect_buttons
        self._plain, self._frames = plain, _Frames(self._data, "frame", len(self._data), unit)
        self._energies = np.full(1, np.nan) if self._data.energies is None else relative_energies(self._data)
        self._trace: ChartPane | None = None
        if not np.isnan(self._energies).all():
            chart = energy_trace(self._energies, unit)
            self._trace = ChartPane(
                chart, "energy-trace", 400, lambda x, y: setattr(self, "frame", chart.nearest(x, y))
            )
        self._frames.slider.param.watch(
            lambda event: setattr(self, "frame", min(event.new, len(self._data) - 1)), "value"
        )
        self.param.watch(lambda _: self._show(), "frame")
        self._show()

    def __panel__(self) -> pn.viewable.Viewable:
        summary = [html(_summary_html(self._loaded, self._plain)), *_files(self._loaded.summary["files"])]
        suspects = _suspects(self._loaded, self._unit, self._buttons)
        top = [*suspects, *summary] if self._loaded.undecided else [*summary, *suspects]
        hint = "Tap a point to open its frame. The offset is the mean, or a fitted energy for each element."
        trace = [column(captioned(self._trace), html(muted(hint)))] if self._trace else []
        return column(*top, side_by_side(*trace, self._frames.layout))

    def _show(self) -> None:
        data = self._data
        elsewhere = len(self._loaded.summary["files"]) > 1 or (
            data.steps is not None and data.steps[self.frame] != self.frame
        )
        with pn.io.hold():
            self._frames.show(
                data[self.frame], f"Frame {self.frame}", f"Read as {data.place(self.frame)}" * bool(elsewhere)
            )
            if self._trace:
                self._trace.ring = self.frame, ENERGY_UNITS[self._unit] * self._energies[self.frame]
            self._frames.slider.value = self.frame
