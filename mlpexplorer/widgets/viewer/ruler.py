"""Picking atoms in a 3D view, to follow a distance, an angle or a dihedral along a path."""

import re
from html import escape

import numpy as np
from ase import Atoms

from mlpexplorer.plots.stepped.measures import MEASURES, measure, measure_figure, measure_name, measure_story
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import STYLE, column, muted
from mlpexplorer.widgets.viewer.stepping import Sliders, text_story
from mlpexplorer.widgets.viewer.structure_view import StructureView


class Ruler:
    """Measures the atoms that are picked in the view, or typed into `entry`. `plot` appears once two are."""

    def __init__(self, view: StructureView, atoms: Atoms, sliders: Sliders) -> None:
        self._view, self._atoms, self._sliders = view, atoms, sliders
        self._bands: list[np.ndarray] = []
        view.pickable = True
        self._text = controls.text(
            "", placeholder="Atoms, as in 0 2 5", width=135, css_classes=["picked-atoms"]
        )
        self._value = sliders.caption()
        self._value.param.update(align="center", stylesheets=[STYLE])
        self.entry, self.plot = controls.field_row(self._text, self._value), column(visible=False)
        controls.on_change(self._on_typed, self._text)
        view.param.watch(lambda _: self._on_picked(), "picked")

    def follow(self, bands: list[np.ndarray]) -> None:
        """Takes each iteration's positions, of shape (images, atoms, 3)."""
        self._bands = bands
        self._measure()

    def _accepts(self, picked: list[int]) -> bool:
        return len(picked) == len(set(picked) & set(range(len(self._atoms)))) <= max(MEASURES)

    def _on_typed(self) -> None:
        words = re.findall(r"[^\s,]+", self._text.value)
        picked = [int(word) if word.isdecimal() and len(word) < 9 else -1 for word in words]
        if not self._accepts(picked):
            self._say(f"Give 2 to 4 different atoms, from 0 to {len(self._atoms) - 1}.")
        elif picked != self._view.picked:
            self._view.picked = picked
        else:
            self._measure()

    def _on_picked(self) -> None:
        if not self._accepts(picked := self._view.picked):
            self._view.picked = []
        elif self._text.value != (text := " ".join(map(str, picked))):
            self._text.value = text  # which measures
        else:
            self._measure()

    def _say(self, hint: str) -> None:
        self._value.tell(text_story([muted(hint)] * len(self._bands)))

    def _measure(self) -> None:
        picked = self._view.picked
        self.plot.visible = len(picked) in MEASURES
        if not self.plot.visible:
            self._say("Click 2 to 4 atoms for a distance, an angle or a dihedral.")
            return
        name = escape(measure_name(self._atoms, picked))

        def caption(value: float) -> str:
            text = f"{value:.3f} Å" if len(picked) == 2 else f"{value:z.1f}°".replace("-", "−")
            return f"{name}: <b>{'undefined, as three atoms are in line' if np.isnan(value) else text}</b>"

        measured = [measure(self._atoms, band, picked) for band in self._bands]
        self._value.tell(text_story([[*map(caption, values)] for values in measured]))
        if not self.plot.objects:
            plot, self._follower = self._sliders.plot(measure_figure, "along-path", "image")
            self.plot.objects = [plot]
        self._follower.tell(measure_story(self._atoms, picked, measured))
