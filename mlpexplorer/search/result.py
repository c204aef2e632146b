"""What a search found, read from the same records whether it is in memory, finished or still running."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import ase.io
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.data.files import replacing
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record, read_journal
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.true_calculator import Call, calls_in

SADDLE_FILE, BAND_FILE = "saddle.traj", "band.traj"


class Search:
    """Energies are in eV. `status` is converged, out-of-calls, no-barrier, stalled or unfinished."""

    def __init__(self, header: Record, records: list[Record], folder: Path | None = None) -> None:
        self.folder, self.calculator, self._template = folder, header["calculator"], header["initial"]
        self._records, self._calls = list(records), calls_in(records)
        self._start = next(record for record in records if record["record"] == "start")
        self._result = records[-1] if records[-1]["record"] == "result" else {}
        self._ends = [self._calls[index] for index in self._start["ends"]]
        self.status: str = self._result.get("status", "unfinished")
        self.message: str = self._result.get("message", "The search is still running, or was interrupted.")
        self.notes: list[str] = self._start["notes"]  # what was done to the end points
        self.warnings: list[str] = self._start["warnings"]  # end points that are not minima
        self.fmax: float = next(record["fmax"] for record in reversed(records) if "fmax" in record)
        self.calls = sum("band" in record for record in records if record["record"] == "call")
        self.end_point_calls = len(self._calls) - self.calls
        self.plane = Plane(**self._start["plane"]) if self._start["plane"] else None

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        records = read_journal(folder)
        if not any(record.get("record") == "start" for record in records):
            raise InputError(f"{folder} holds no search that has got past its end points.")
        try:
            search = cls(records[0], records[1:], Path(folder))
            search.iterations  # noqa: B018 (read now, so that damage shows here)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The search in {folder} is damaged: {type(error).__name__}: {error}") from error
        return search

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def barrier(self) -> float | None:
        """The true saddle energy above the true initial energy. None unless converged."""
        return self._calls[self._result["saddle"]].energy - self._ends[0].energy if self.converged else None

    @property
    def reverse_barrier(self) -> float | None:
        return None if self.barrier is None else self.barrier - self.reaction_energy

    @property
    def reaction_energy(self) -> float:
        return self._ends[1].energy - self._ends[0].energy

    @property
    def initial(self) -> Atoms:
        return self._true_image(self._ends[0])

    @property
    def final(self) -> Atoms:
        return self._true_image(self._ends[1])

    @property
    def saddle(self) -> Atoms | None:
        return self._true_image(self._calls[self._result["saddle"]]) if self.converged else None

    @cached_property
    def iterations(self) -> list[Iteration]:
        """One for each true call, then the final band if the search has stopped."""
        stored = [
            record["band"] for record in self._records if record["record"] == "call" and "band" in record
        ]
        steps: list[tuple[Record, Call | None]] = list(
            zip(stored, self._calls[self.end_point_calls :], strict=True)
        )
        if self._result:
            steps.append(
                (self._result["band"], self._calls[self._result["saddle"]] if self.converged else None)
            )
        constrain, zero = Freedom(self._template).constrain, self._ends[0].energy
        return [
            Iteration(**band, true_energy=call.energy - zero, true_forces=constrain(call.forces))
            if call
            else Iteration(**band)
            for band, call in steps
        ]

    @property
    def images(self) -> list[Atoms]:
        """The last band. `info["predicted"]` marks the images whose energy and forces are not true."""
        if not self.iterations:
            return [self.initial, self.final]
        last, zero = self.iterations[-1], self._ends[0].energy
        images = [
            self._image(Call(positions, zero + energy, forces), predicted=True, sigma=float(sigma))
            for positions, energy, forces, sigma in zip(
                last.positions, last.energies, last.forces, last.sigmas, strict=True
            )
        ]
        images[0], images[-1] = self.initial, self.final
        if last.image is not None:
            images[last.image] = self.saddle or self._true_image(self._calls[-1])
        return images

    def _true_image(self, call: Call) -> Atoms:
        return self._image(call, predicted=False, sigma=0.0)

    def _image(self, call: Call, **info: Any) -> Atoms:
        atoms = self._template.copy()
        atoms.positions = call.positions
        atoms.info |= info
        atoms.calc = SinglePointCalculator(
            atoms, energy=call.energy, free_energy=call.energy, forces=call.forces
        )
        return atoms

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write band.traj, and saddle.traj if there is a saddle."""
        for name, frames in (BAND_FILE, self.images), (SADDLE_FILE, self.saddle):
            if frames is not None:
                with replacing(Path(folder, name)) as draft:
                    ase.io.write(draft, frames, parallel=False)

    def iteration_of(self, call: float) -> int:
        """The index of the iteration that made this call, counted from 1."""
        return round(call) - 1

    def energies(self) -> dict[str, float | None]:
        """The headline figures, by the names that displays use."""
        return {
            "Barrier": self.barrier,
            "Reverse barrier": self.reverse_barrier,
            "Reaction energy": self.reaction_energy,
        }

    def summary(self) -> dict[str, Any]:
        names = "converged status message barrier reverse_barrier reaction_energy calls end_point_calls"
        names += " fmax notes warnings"
        return {name: getattr(self, name) for name in names.split()}

    def __repr__(self) -> str:
        barrier = "no barrier" if self.barrier is None else f"barrier {self.barrier:.4f} eV"
        return f"<Search {self.status}: {barrier}, {self.calls} true calls>"
