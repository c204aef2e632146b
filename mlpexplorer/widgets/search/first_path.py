"""The check of a form's end points: why a search on them must fail, or else their first path in 3D."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import panel as pn
from ase import Atoms

from mlpexplorer.data.examples import EXAMPLES
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import searching
from mlpexplorer.jobs.job import BRIEF, Job
from mlpexplorer.jobs.search_code import preview_code
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.stepped.measures import path_facts
from mlpexplorer.plots.stepped.story import Story
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import (
    alert,
    column,
    html,
    muted,
    note,
    placeholder,
    row,
    side_by_side,
    tiles,
)
from mlpexplorer.widgets.search.form import SearchForm
from mlpexplorer.widgets.viewer.ruler import Ruler
from mlpexplorer.widgets.viewer.stepping import Sliders, frame_page
from mlpexplorer.widgets.viewer.structure_view import motion_view

_EMT_NOTE = "EMT is made for Al, Ni, Cu, Pd, Ag, Pt and Au. Its numbers for H, C, N and O are not chemistry."
_PASSED = "The end points pass the checks on atoms, order, cell, constraints and overlaps."
_LEGEND = "An interpolation, with no energies yet. Orange bonds form or break. Drag to turn, scroll to zoom."


@cache
def _example_atoms(name: str) -> Atoms:
    return EXAMPLES[name].build()[0]


class FirstPath:
    """`callback` is the page's wrapper for actions, and `plain` puts a message in the form's words."""

    def __init__(
        self,
        workspace: Workspace,
        form: SearchForm,
        callback: Callable[..., Any],
        plain: Callable[[object], str],
    ) -> None:
        self._workspace, self._form, self._callback, self._plain = workspace, form, callback, plain
        self._job: Job | None = None  # this page's own, since another may be checking other files
        self._checked: searching.Checked | None = None

    def sync(self, is_open: bool) -> None:
        """Checks uploads as soon as they are complete, and an example only to show it."""
        request = self._form.request
        if self._job and (self._job.about != request.ends or self._job.state == "stopped"):
            self._job.stop()
            self._job = self._checked = None
        if not self._job and request.complete and (is_open or not request.example):
            last = self._workspace.jobs.get("check")
            if last and last.about == request.ends and last.state != "stopped":
                self._job = last
            elif not (last and last.active):
                self._job = self._workspace.start(
                    "check", BRIEF, searching.check_ends, request, about=request.ends
                )
        if self._job and self._job.state == "done" and not self._checked:
            self._checked = self._job.result()

    @property
    def is_pending(self) -> bool:
        return self._job is None or (self._job.state != "failed" and not self._checked)

    def check(self) -> None:
        """Raises what is known to stand in the way of the form's search."""
        request, job = self._form.request, self._job
        if not request.complete:
            raise InputError("Upload both end points, or a whole band.")
        mismatch = self._checked and self._checked.mismatch
        if job and job.about == request.ends and (job.state == "failed" or mismatch):
            raise InputError("The end points do not pass the checks. “First path” says why.")
        if not request.calculator:
            raise InputError("Choose a calculator.")
        if atoms := self._atoms:
            request.check_calculator(atoms)

    def doubts(self) -> str:
        atoms, is_emt = self._atoms, self._form.request.calculator == "emt"
        return alert(_EMT_NOTE) * bool(is_emt and atoms and {*"HCNO"} & atoms.symbols.species())

    @property
    def _atoms(self) -> Atoms | None:
        if (request := self._form.request).example:
            return _example_atoms(request.example)
        current = self._job and self._job.about == request.ends
        return self._checked.images[0] if current and self._checked and self._checked.images else None

    def key(self) -> Any:
        return self._form.request.ends, self.is_pending

    def view(self) -> Any:
        if not self._form.request.complete:
            return placeholder(
                "Upload the initial and the final state",
                "Extended XYZ, ASE trajectories, POSCAR, CIF, and the inputs and outputs of DFT codes are "
                "read, with their constraints, charge and spin. Both need the same atoms.",
            )
        if self._job is None or self.is_pending:
            return placeholder("Checking the end points…", "This spends no call of the calculator.")
        if not self._checked:
            raise InputError(self._job.error)
        images, notes, mismatch = self._checked
        if mismatch is None:
            return _preview(images, [*map(self._plain, notes)])
        buttons = [
            controls.button(remedy.label, self._callback(partial(self._form.apply, remedy)))
            for remedy in mismatch.remedies
        ]
        return column(html(alert(self._plain(mismatch.cause), failure=True)), row(*buttons))

    def python(self) -> str:
        request = self._form.request
        return preview_code(request) if request.complete else "# Upload the end points first."


def _preview(images: list[Atoms], notes: list[str]) -> pn.viewable.Viewable:
    atoms, band = images[0], np.array([image.positions for image in images])
    view, sliders = motion_view(atoms, ~FreeCoordinates(atoms).moving, band, height=400), Sliders()
    sliders.images.end = len(band) - 1
    motion, ruler = sliders.follower(view, late=True), Ruler(view, atoms, sliders)
    motion.tell(Story({}, [frame_page(len(band))]))
    ruler.follow([band])
    return column(
        html(tiles(path_facts(images)) + "".join(map(note, [_PASSED, *notes]))),
        side_by_side(column(sliders.images, view, motion, ruler.entry, html(muted(_LEGEND))), ruler.plot),
    )
