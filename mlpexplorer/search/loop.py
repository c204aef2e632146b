"""Learn, relax, verify. All the loop's state is in the journal, so it resumes from any record."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
from ase import Atoms

from mlpexplorer.descriptors.pairs import PairList, Pairs
from mlpexplorer.potentials.kernel.evidence import Hyperparameters
from mlpexplorer.potentials.kernel.surface import Surface
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.iteration import largest_force
from mlpexplorer.search.judge import Decision, Judge, Known
from mlpexplorer.search.path import respace
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.surrogate import Surrogate, threads_for
from mlpexplorer.search.true_calculator import Call, TrueCalculator

STALLED_CALLS, STALLED_WITHIN = 8, 0.02  # so many calls within so many Å, and still no verdict


def pairs_along(atoms: Atoms, freedom: Freedom, path: np.ndarray) -> Pairs:
    """For a path in free coordinates. The list is fixed, so the features are smooth."""
    frames = freedom.positions(path[np.unique(np.linspace(0, len(path) - 1, 5).round().astype(int))])
    return Pairs(atoms.numbers, PairList.near(atoms, frames), freedom.origin, freedom.basis)


class Loop:
    def __init__(self, true: TrueCalculator, atoms: Atoms, freedom: Freedom, fmax: float) -> None:
        self.true, self.freedom, self.fmax = true, freedom, fmax
        start = next(record for record in true.journal.records if record["record"] == "start")
        self.ends = [true.calls[index] for index in start["ends"]]
        self.plane = Plane(**start["plane"]) if start["plane"] else None
        self.first_path = freedom.coordinates(start["path"])
        self.pairs = pairs_along(atoms, freedom, self.first_path)
        self.surrogate = Surrogate(self.pairs, freedom, self.ends, fmax)

    def run(self, max_calls: int, images: int, log: Callable[[str], None]) -> Record:
        """Makes calls until there is a verdict or a reason to stop, and returns the result record."""
        while True:
            steps = [r for r in self.true.journal.records if r["record"] == "call" and "band" in r]
            calls = self.ends + self.true.calls[len(self.true.calls) - len(steps) :]
            with threads_for(self.freedom.size):
                surface, decision = self._think(steps, calls)
                positions = self.freedom.positions(decision.band[decision.image])
                if ending := self._ending(decision, positions, calls, max_calls):
                    return self._result(surface, decision, positions, images, *ending)
                band = self._predict(surface, decision.band, decision.image, decision.reason)
            call = self.true(positions, band=band, fmax=self.fmax, surrogate=asdict(surface.hyperparameters))
            height = call.energy - self.ends[0].energy
            log(
                f"call {len(steps) + 1:3}  {decision.reason:9}  true {height:8.4f} eV"
                f"  predicted {band['energies'][decision.image]:8.4f} ± {band['sigmas'][decision.image]:.4f}"
                f"  force {self._force(call):7.3f} eV/Å"
            )

    def _force(self, call: Call) -> float:
        return largest_force(self.freedom.constrain(call.forces))

    def _think(self, steps: list[Record], calls: list[Call]) -> tuple[Surface, Decision]:
        if not steps:
            surface = self.surrogate.fit(calls, Hyperparameters(noise=self.surrogate.least_noise))
            return surface, Decision(self.first_path, len(self.first_path) // 2, "start")
        surface = self.surrogate.fit(calls, Hyperparameters(**steps[-1]["surrogate"]))
        # A band that strayed is no place to go on from.
        start = next(step["band"] for step in reversed(steps) if step["band"]["reason"] != "explore")
        known = [
            Known(self.freedom.coordinates(call.positions), call.energy, self._force(call)) for call in calls
        ]
        judge = Judge(surface, self.freedom, known, self.fmax)
        return surface, judge.decide(self.freedom.coordinates(start["positions"]))

    def _ending(
        self, decision: Decision, positions: np.ndarray, calls: list[Call], max_calls: int
    ) -> tuple[str, str] | None:
        if decision.reason == "saddle":
            return "converged", f"The true force at the top of the path is under {self.fmax:g} eV/Å."
        if decision.reason == "no-barrier":
            return "no-barrier", (
                "The path never rises above its higher end, so there is no saddle to report. "
                "That end is probably not a minimum."
            )
        if len(calls) - 2 >= max_calls:
            return "out-of-calls", (
                f"The search ran out of calls ({len(calls) - 2}) before it confirmed a saddle. "
                "Raise max_calls (--max-calls) to go on."
            )
        near = [call for call in calls if np.abs(call.positions - positions).max() < STALLED_WITHIN]
        if len(near) >= STALLED_CALLS or self.true.finished(positions):
            least = min(map(self._force, near))
            return "stalled", (
                "The search keeps returning to one geometry, and cannot confirm a saddle there. The true "
                f"force is {least:.3g} eV/Å at best, and fmax is {self.fmax:g}. The forces may be noisier "
                "than that, disagree with the energies, or include an external field."
            )
        return None

    def _result(
        self,
        surface: Surface,
        decision: Decision,
        positions: np.ndarray,
        images: int,
        status: str,
        message: str,
    ) -> Record:
        saddle = self.true.finished(positions) if status == "converged" else None
        band, top = respace(self.pairs, decision.band, decision.image if saddle else None, images)
        return {
            "record": "result",
            "status": status,
            "message": message,
            "fmax": self.fmax,
            "saddle": self.true.calls.index(saddle) if saddle else None,
            "band": self._predict(surface, band, top, "saddle" if saddle else "last"),
        }

    def _predict(self, surface: Surface, band: np.ndarray, image: int | None, reason: str) -> Record:
        """The fields of an Iteration that are known before its call."""
        freedom, zero = self.freedom, self.ends[0].energy
        (energies, gradients), sigmas = surface(band), surface.sigmas(band)
        forces = -freedom.vectors(gradients)
        for index, end in zip((0, -1), self.ends, strict=True):
            energies[index], forces[index], sigmas[index] = end.energy, freedom.constrain(end.forces), 0
        grid = None
        if self.plane:
            grid = surface(freedom.coordinates(self.plane.geometries(freedom.origin)))[0] - zero
            grid = grid.reshape(len(self.plane.y), -1).round(5)
        return {
            "positions": freedom.positions(band),
            "energies": energies - zero,
            "sigmas": sigmas,
            "forces": forces.round(5),
            "reason": reason,
            "image": image,
            "surface": grid,
        }
