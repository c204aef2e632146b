"""A run of dynamics in 3D, with its energy, its uncertainty and a distribution."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import panel as pn
from ase import Atoms

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.diagnostics.dihedrals import Dihedral, rotatable_dihedrals
from mlpexplorer.diagnostics.distributions import dihedral_shares, distance_shares
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Job
from mlpexplorer.plots.charts.chart import Chart
from mlpexplorer.plots.charts.dynamics import distribution, time_trace
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, note, side_by_side
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.viewer.frame_view import FrameView, wrapped
from mlpexplorer.widgets.viewer.structure_view import MOUSE_HINT

_REDRAW_SECONDS = 1.0  # between redraws of a live run, each of which keeps the server from other pages
_FRAME_MILLISECONDS = 150  # of the player; each frame is a message from the server
_MOST_ELEMENTS = 6  # whose pairs are offered one by one


class Distribution:
    """The choice of a dihedral or of distances. It outlives a view, so that it holds from run to run."""

    def __init__(self, changed: Callable[[], Any]) -> None:
        self.menu = controls.select("Distribution of", [], width=230, align="start")
        self._choices: dict[str, Dihedral | tuple[str, str] | None] = {}
        self._draw: Callable[[], None] = lambda: None
        controls.on_change(lambda: self._draw(), self.menu)
        controls.on_change(changed, self.menu)

    def view(self, run: list[Atoms], test: Dataset) -> pn.Column:
        """The chart of a run beside the test frames of the same atoms."""
        start, self._draw = run[0], lambda: None
        ends = zip(test.starts, test.starts + test.sizes, strict=True)
        data = test[np.flatnonzero([np.array_equal(test.numbers[a:b], start.numbers) for a, b in ends])]
        frames, dihedrals = Dataset.from_structures(run), []
        with suppress(InputError):  # a solid has none
            dihedrals = rotatable_dihedrals(data)
        symbols = sorted(start.symbols.species())
        pairs = combinations_with_replacement(symbols * (1 < len(symbols) <= _MOST_ELEMENTS), 2)
        self._choices = {f"Dihedral {each}": each for each in dihedrals}
        self._choices["All distances"] = None
        for a, b in pairs:
            if a != b or start.symbols.count(a) > 1:
                self._choices[f"{a}–{b} distances"] = a, b
        controls.set_options(self.menu, list(self._choices))

        def chart() -> Chart:
            if isinstance(choice := self._choices[self.menu.value], Dihedral):
                shares = dihedral_shares(frames, choice), dihedral_shares(data, choice)
                return distribution(*shares, f"{self.menu.value} (°)", range(-180, 181, 60))
            shares = distance_shares(frames, choice), distance_shares(data, choice)
            return distribution(*shares, f"{self.menu.value} (Å)")

        def draw() -> None:
            holder.objects = [captioned(ChartPane(chart(), "dynamics-distribution", 240))]

        holder, self._draw = column(), draw
        draw()
        return column(self.menu, holder)

    def python(self) -> list[str]:
        """Lines that print the chosen distribution of the variable `frames`."""
        choice = self._choices.get(self.menu.value)
        name, which = ("dihedral", choice.atoms) if isinstance(choice, Dihedral) else ("distance", choice)
        return [
            f"from mlpexplorer.diagnostics.distributions import {name}_shares",
            f"shares = {name}_shares(frames, {which!r})",
            "print((100 * shares[shares > 0]).round(2).to_string())  # in per cent",
        ]


class DynamicsView(pn.viewable.Viewer):
    """A job's frames. While it runs, `follow` shows the latest; afterwards a player leads through them."""

    def __init__(self, job: Job, test: Dataset, choice: Distribution, unit: str) -> None:
        super().__init__()
        self._job, self._unit, self._scale, self._live = job, unit, ENERGY_UNITS[unit], job.active
        self._structure, self._caption, self._legend = FrameView(None, 340), html(""), html("")
        self._verdict = html("")
        self._read()
        self._traces = {
            name: ChartPane(self._chart(name), f"dynamics-{name}", 400 // len(self._series), self._on_tap)
            for name in self._series
        }
        last = len(self._snapshots) - 1
        failed = job.state == "done" and job.result()
        self._player = controls.player(
            "frame",
            _FRAME_MILLISECONDS,
            end=max(last, 1),
            value=last if failed else 0,
            visible=not self._live,
        )
        controls.on_change(lambda: self._show(self._player.value), self._player)
        self._below = [] if self._live else [choice.view([each.atoms for each in self._snapshots], test)]
        self._show(last if self._live else self._player.value)

    def __panel__(self) -> pn.viewable.Viewable:
        structure = column(self._player, controls.Thumb(), self._caption, self._structure.view, self._legend)
        return column(self._verdict, side_by_side(structure, column(*self._traces.values())), *self._below)

    def follow(self) -> None:
        due = time.monotonic() > self._read_at + _REDRAW_SECONDS
        if self._live and due and len(self._job.reports) > len(self._snapshots):
            with pn.io.hold():
                self._read()
                for name, pane in self._traces.items():
                    pane.object = self._chart(name)
                self._show(len(self._snapshots) - 1)

    def _read(self) -> None:
        reports, self._read_at = list(self._job.reports), time.monotonic()
        self._snapshots = snapshots = [each.snapshot for each in reports]
        self._times = np.array([each.femtoseconds for each in snapshots])
        self._series = {"energy": np.array([each.energy for each in snapshots])}
        if snapshots[0].force_sigmas is not None:
            self._series["uncertainty"] = np.array([each.force_sigmas.max() for each in snapshots])
        outside = [
            alert(f"At {each.snapshot.femtoseconds:,.0f} fs it left its training range: {each.novelty}.")
            for each in reports
            if each.novelty
        ]
        self._verdict.object = self._outcome() + "".join(outside)

    def _outcome(self) -> str:
        if self._live:
            return ""
        request = self._job.about
        run = f"{self._times[-1]:,.0f} fs at {request.conditions.temperature:g} K"
        if request.start.pbc.any():
            run += f", with {len(request.fixed) or 'none'} of its {len(request.start)} atoms fixed"
        if self._job.state != "done":
            return note(f"The run had held for {run} when it ended.")
        if reason := self._job.result():
            return alert(f"The run failed after {run}. {reason} A real reaction also counts.", failure=True)
        return note(
            f"Stable for all {run}: no bond between non-metals broke, no atoms fused, and the energy did not "
            "collapse. A longer run may still fail."
        )

    def _chart(self, name: str) -> Chart:
        labels = {"energy": f"Energy − start ({self._unit})", "uncertainty": f"Uncertainty ({self._unit}/Å)"}
        end = self._job.about.conditions.femtoseconds if self._live else self._times[-1] or 1
        return time_trace(self._times, self._scale * self._series[name], labels[name], end)

    def _on_tap(self, femtoseconds: float, _: float) -> None:
        if not self._live:
            self._player.value = int(np.abs(self._times - femtoseconds).argmin())

    def _show(self, index: int) -> None:
        index, scale, unit = min(index, len(self._snapshots) - 1), self._scale, self._unit
        snapshot, top = self._snapshots[index], None
        words = [
            f"{snapshot.femtoseconds:,.0f} fs: energy {scale * snapshot.energy:+.3g} {unit}".replace(
                " -", " −"
            )
        ]
        legend = "This model gives no uncertainty of its forces."
        if (sigmas := snapshot.force_sigmas) is not None:
            atom, top = int(sigmas.argmax()), float(self._series["uncertainty"].max())
            words.append(
                f"least sure of {snapshot.atoms.symbols[atom]}{atom}, ±{scale * sigmas[atom]:.3g} {unit}/Å"
            )
            legend = "The lower plot has the uncertainty of the least sure atom."
        with pn.io.hold():
            self._structure.show(wrapped(snapshot.atoms, self._job.about.start), {}, sigmas, top)
            self._caption.object = "; ".join(words)
            colours = self._structure.colour_legend(unit, "Force uncertainty")
            legend += f" {MOUSE_HINT if self._structure.view.visible else self._structure.legend(unit)}"
            self._legend.object = colours + muted(legend)
            for name, pane in self._traces.items():
                pane.ring = snapshot.femtoseconds, scale * self._series[name][index]
