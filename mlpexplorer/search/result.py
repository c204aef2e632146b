"""What a search found, read from the same records whether it is in memory, finished or still running."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ase import Atoms

from mlpexplorer.data.files import parsing
from mlpexplorer.data.structures import write_frames
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record, read_journal
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.iteration import Answer, Iteration
from mlpexplorer.search.jumps import jumps_among
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.steps import steps_in
from mlpexplorer.search.true_calculator import Call, Failure, calls_in, is_at, labelled

BAND_FILE, SADDLE_FILE, MINIMUM_FILE = FILES = "band.traj", "saddle.traj", "minimum.traj"


class Search:
    """Energies are in eV. `kind` is neb, dimer or minimize.

    `status` is converged, out-of-calls, no-barrier, stalled, failed or unfinished.
    """

    def __init__(self, header: Record, records: list[Record], folder: Path | None = None) -> None:
        self.folder, self.kind, self.calculator = folder, header["kind"], header["calculator"]
        self._template, self._calls, self._steps = header["initial"], calls_in(records), steps_in(records)
        self._start = next(record for record in records if record["record"] == "start")
        self._result = records[-1] if records[-1]["record"] == "result" else {}
        self._ends = [self._calls[index] for index in self._start["ends"]]
        self.status: str = self._result.get("status", "unfinished")
        self.message: str = self._result.get("message", "The search is still running, or was interrupted.")
        self.notes: list[str] = self._start["notes"] + self._result.get("notes", [])
        self.fmax: float = next(record["fmax"] for record in reversed(records) if "fmax" in record)
        self.calls = sum(len(step.outcomes) for step in self._steps)  # failed ones included
        self.end_point_calls: int = self._start["calls"]
        self.guide_calls: int = sum(record.get("guide_calls", 0) for record in records)
        self.plane = Plane(**self._start["plane"]) if self._start["plane"] else None

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        records = read_journal(folder)
        if not any(record.get("record") == "start" for record in records):
            raise InputError(f"{folder} holds no search that has got past its end points.")
        with parsing(f"The search in {folder} is damaged"):
            search = cls(records[0], records[1:], Path(folder))
            search.iterations  # noqa: B018 (read now, so that damage shows here)
        return search

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def barrier(self) -> float | None:
        """The true saddle energy above the true initial energy. None unless converged."""
        return self._height if self.kind != "minimize" else None

    @property
    def _height(self) -> float | None:
        band = self._result.get("band")
        return float(band["energies"][band["image"]]) if band and self.converged else None

    @property
    def reverse_barrier(self) -> float | None:
        if self.barrier is None or self.reaction_energy is None:
            return None
        return self.barrier - self.reaction_energy

    @property
    def reaction_energy(self) -> float | None:
        return self._ends[1].energy - self._ends[0].energy if self.kind == "neb" else None

    @property
    def initial(self) -> Atoms:
        return self._image(self._ends[0])

    @property
    def final(self) -> Atoms | None:
        return self._image(self._ends[1]) if self.kind == "neb" else None

    @property
    def saddle(self) -> Atoms | None:
        return None if self.barrier is None else self.images[self._result["band"]["image"]]

    @property
    def minimum(self) -> Atoms | None:
        return self.images[-1] if self.converged and self.kind == "minimize" else None

    @property
    def evaluated(self) -> list[Atoms]:
        """Every true result, which `data=` of another search or `train` can take."""
        return [self._image(call) for call in self._calls if call not in self._jumps]

    @cached_property
    def _jumps(self) -> dict[Call, float]:
        return jumps_among(self._ends + self._calls[self.end_point_calls :], len(self._ends))

    @cached_property
    def warnings(self) -> list[str]:
        """End points that are not minima, failed calls, and energies that jumped."""
        found = list(self._start["warnings"])
        outcomes = [outcome for step in self._steps for outcome in step.outcomes.values()]
        if failed := {n: each.message for n, each in enumerate(outcomes, 1) if isinstance(each, Failure)}:
            found.append(f"No result came from call {', '.join(map(str, failed))}. {failed[max(failed)]}")
        for jump, size in self._jumps.items():
            number = next(n for n, outcome in enumerate(outcomes, 1) if is_at(outcome, jump.positions))
            found.append(
                f"The energy of call {number} jumps by {size:+.2f} eV against its neighbours, so it was left "
                "out. The SCF may have found another spin state there."
            )
        return found

    @cached_property
    def iterations(self) -> list[Iteration]:
        """One for each round of true calls, then the final band if the search has stopped."""
        constrain, zero = Freedom(self._template).constrain, self._ends[0].energy

        def iteration(band: Record, **changes: Any) -> Iteration:
            fields = {
                name: band[name] for name in ("positions", "energies", "sigmas", "reason", "image", "surface")
            }
            return Iteration(
                **fields | changes, forces=constrain(band["forces"]), true=list(map(int, band["true"]))
            )

        found, first = [], 1
        for step in filter(lambda step: step.outcomes, self._steps):
            numbers, first = range(first, first + len(step.outcomes)), first + len(step.outcomes)
            answers = {
                int(image): Answer(number, outcome.energy - zero, constrain(outcome.forces))
                for number, (image, outcome) in zip(numbers, step.outcomes.items(), strict=True)
                if isinstance(outcome, Call)
            }
            found.append(iteration(step.record["band"], calls=numbers, answers=answers))
        if self._result:
            found.append(iteration(self._result["band"], **{} if self.converged else {"image": None}))
        return found

    def iteration_of(self, call: float) -> int:
        """The index of the iteration that made this call, counted from 1."""
        return max(sum(bool(step.calls) and step.calls[0] <= round(call) for step in self.iterations) - 1, 0)

    @property
    def images(self) -> list[Atoms]:
        """The last band. `info["predicted"]` marks the images whose energy and forces are not true."""
        if not self.iterations:
            return [self._image(end) for end in self._ends]
        last, zero = self.iterations[-1], self._ends[0].energy
        energies, forces = last.best_known()
        forces = self._result["band"]["forces"] if self._result else forces  # with no constraint applied
        return [
            self._image(
                Call(last.positions[i], zero + energies[i], forces[i]), not true, last.sigmas[i] * (not true)
            )
            for i, true in enumerate(last.is_true)
        ]

    def _image(self, call: Call, predicted: bool = False, sigma: float = 0.0) -> Atoms:
        atoms = labelled(self._template, call)
        atoms.info |= {"predicted": predicted, "sigma": float(sigma)}
        return atoms

    def structures(self) -> dict[str, Any]:
        """What `write` writes, by file name."""
        files = {BAND_FILE: self.images if self.kind == "neb" else None}
        files |= {SADDLE_FILE: self.saddle, MINIMUM_FILE: self.minimum}  # type: ignore[dict-item]
        return {name: frames for name, frames in files.items() if frames is not None}

    def write(self, folder: str | os.PathLike[str]) -> None:
        for name, frames in self.structures().items():
            write_frames(Path(folder, name), frames)

    def energies(self) -> dict[str, float | None]:
        """The headline figures, by the names that displays use."""
        if self.kind != "neb":
            return {"Saddle above the start" if self.kind == "dimer" else "Energy change": self._height}
        return {
            "Barrier": self.barrier,
            "Reverse barrier": self.reverse_barrier,
            "Reaction energy": self.reaction_energy,
        }

    def summary(self) -> dict[str, Any]:
        names = "converged status message barrier reverse_barrier reaction_energy calls end_point_calls"
        names += " guide_calls fmax notes warnings"
        return {name: getattr(self, name) for name in names.split()}

    def __repr__(self) -> str:
        name, value = next(iter(self.energies().items()))
        found = "" if value is None else f"{name.lower()} {value:.4f} eV, "
        return f"<Search {self.status}: {found}{self.calls} true calls>"
