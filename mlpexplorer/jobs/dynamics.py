"""Running dynamics with a trained model, for a page to play."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from ase import Atoms
from ase.constraints import FixAtoms

from mlpexplorer.diagnostics.stability import CHECK_INTERVAL, Conditions, Snapshot, stability
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.training import MODEL

# What a page keeps of a run. Beyond either, it keeps every so many checks.
_MOST_FRAMES, _MOST_ATOMS = 2000, 1_000_000


@dataclass(frozen=True, eq=False)
class DynamicsRequest:
    conditions: Conditions
    seed: int
    start: Atoms
    test_frame: int  # the start's place among the model's test frames
    fixed: list[int]  # the atoms that are held in place

    @property
    def stride(self) -> int:
        """The checks from one kept frame to the next."""
        checks = self.conditions.femtoseconds / max(CHECK_INTERVAL, self.conditions.timestep)
        return math.ceil(checks / min(_MOST_FRAMES, _MOST_ATOMS / len(self.start)))


class Kept(NamedTuple):
    """A report of the job."""

    snapshot: Snapshot
    novelty: str  # why this is the first kept frame outside the training range, or empty


def run_dynamics(report: Report, request: DynamicsRequest, folder: Path) -> str:
    """Report the kept frames as they come, so that a stopped run has them. Returns why it failed, or ""."""
    from mlpexplorer.potentials.loading import load_model

    model = load_model(folder / MODEL)
    checks, inside, skipped = 0, True, list[Snapshot]()

    def keep(snapshot: Snapshot) -> None:
        nonlocal inside
        novelty = model.out_of_range(snapshot.atoms).get(0, "") if inside else ""
        inside = inside and not novelty
        report(Kept(snapshot, novelty))

    def progress(snapshot: Snapshot) -> None:
        nonlocal checks, skipped
        skipped = [snapshot] if checks % request.stride else []
        checks += 1
        if not skipped:
            keep(snapshot)

    start = Atoms(request.start, constraint=FixAtoms(request.fixed))
    run = stability(model, start, **asdict(request.conditions), seed=request.seed, progress=progress)
    for last in skipped:
        keep(last)
    return run.reason
