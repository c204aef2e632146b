"""What a search found, read from the same records whether it is in memory, finished or still running."""

import os
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import Failure, SinglePoint, is_at, labelled
from mlpexplorer.data.checks.jumps import jumps_among
from mlpexplorer.data.files import parsing
from mlpexplorer.data.structures import name_atoms, placed, write_frames
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record, read_journal
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.iteration import Answer, Iteration
from mlpexplorer.search.levels import ElementaryStep, Level, largest_rise, levels_of
from mlpexplorer.search.records import History, Snapshot, Start, calls_of, outcomes_of

BAND_FILE, SADDLE_FILE, MINIMUM_FILE = FILES = "band.traj", "saddle.traj", "minimum.traj"
UNFINISHED = "The search is still running, or was interrupted."
SAME_BARRIER = 1e-6  # eV; one difference of energies, taken in two ways


def remove_outdated_files(journal: Journal, *coming: Record) -> None:
    """Before a search goes on: only the files of a result that stays confirmed after `coming` are kept."""
    if journal.folder and not History(journal.header, [*journal.records, *coming]).confirmed:
        for name in FILES:
            (journal.folder / name).unlink(missing_ok=True)


class Search:
    """The result of `ml_neb`, `ml_dimer` or `ml_minimize`, or of `load` on a run folder.

    Attributes:
        kind (str): "neb", "dimer" or "minimize".
        status (str): "converged", "out-of-calls", "no-barrier", "stalled", "failed" or "unfinished".
        message (str): What was shown, or why the search stopped.
        notes (list[str]): What was done to the end points, and what else there is to know of the path.
        fmax (float): The force that it had to reach, in eV/Å.
        verify (str): What its result has confirmed, as for `ml_neb`.
        calls (int): True single points between the end points, failed ones included.
        end_point_calls (int): True single points for the end points and their relaxation.
        guide (str | None): The name of the guide, if there was one.
        guide_calls (int): Single points of the guide.
        charge (float | None): The total charge in e, if anything stated it.
        multiplicity (int | None): 2S + 1, if anything stated it.
        folder (Path | None): The run folder.
    """

    def __init__(self, header: Record, records: list[Record], folder: Path | None = None) -> None:
        """Read the `header` and the `records` of the journal in `folder`. Users call `load` instead."""
        history = History(header, records)
        assert history.start
        self.folder, self.kind, self.calculator = folder, header["kind"], history.calculator
        self._template, self._calls, self._rounds = header["initial"], history.calls, history.rounds()
        self._start, result = history.start, history.result
        self._ends = [self._calls[index] for index in self._start.ends]
        self._last = result.snapshot if result else None
        self.verify = (result and result.verify) or "saddle"
        self._stations = result.stations if result else None
        self._leads_away = result is not None and result.leads_back is False
        self.status = result.status if result else "unfinished"
        self.message = result.message if result else UNFINISHED
        self.notes = self._start.notes + (result.notes if result else [])
        self._waypoints = header["waypoints"][1:-1]
        self._earlier = None
        if history.confirmed and not self.converged:
            self._earlier = Search(header, records[: history.confirmed], folder)
        self.fmax, self.plane = history.fmax, self._start.plane
        self.calls, self.end_point_calls = len(outcomes_of(self._rounds)), self._start.calls
        self.guide_calls, self.guide = (
            history.guide_calls,
            history.guided[-1].name if history.guided else None,
        )
        self.charge, self.multiplicity = map(self._template.info.get, ("charge", "multiplicity"))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open the search in a run `folder`, also while it is being written."""
        records = read_journal(folder)
        if not any(record.get("record") == "start" for record in records):
            raise InputError(f"{folder} holds no search that has got past its end points.")
        with parsing(f"The search in {folder} is damaged"):
            search = cls(records[0], records[1:], Path(folder))
            search.iterations  # noqa: B018 (read now, so that damage shows here)
        return search

    @property
    def converged(self) -> bool:
        """Whether the true calculator has confirmed the result."""
        return self.status == "converged"

    @property
    def confirmed(self) -> "Search | None":
        """The search as it stood when it last converged, with the `fmax` that it reached then.

        This keeps the barrier of a search that was resumed, say with a smaller `fmax`, and stopped short.
        It is the search itself if that has converged, and None if it never has.
        """
        return self if self.converged else self._earlier

    @property
    def barrier(self) -> float | None:
        """The true saddle energy above the true initial energy, in eV.

        None unless converged, and for a saddle from one structure that does not lead back to it.
        """
        return self._height if self.kind != "minimize" and not self._leads_away else None

    @property
    def _height(self) -> float | None:
        return float(self._last.energies[self._last.image]) if self._last and self.converged else None

    @cached_property
    def _legs(self) -> tuple[list[ElementaryStep], list[bool]]:
        """The ways between the confirmed minima, and whether each is known to be one step."""
        if self.final is None or not (self.converged or self._stations):
            return [], []
        if not (stations := self._stations):
            return [ElementaryStep(self.initial, self.final, self.saddle)], [False]
        minima = [self.initial, *(self._image(self._calls[index]) for index in stations.minima), self.final]
        return [
            ElementaryStep(*ends, None if saddle < 0 else self._image(self._calls[saddle]))
            for ends, saddle in zip(pairwise(minima), stations.saddles, strict=True)
        ], list(map(bool, stations.resolved))

    @property
    def intermediates(self) -> list[Atoms]:
        """The relaxed true minima between the ends, in order.

        With `verify="steps"` these are all on the path, and otherwise those that could set the rate.
        """
        return [leg.final for leg in self._legs[0][:-1]]

    @property
    def steps(self) -> list[ElementaryStep]:
        """The elementary steps in order. Empty unless all are known, which `verify="steps"` sees to."""
        legs, resolved = self._legs
        return list(legs) if all(resolved) else []

    @property
    def levels(self) -> list[Level]:
        """The ends, and the confirmed saddles and intermediates between them. Empty unless converged."""
        return levels_of(*self._legs) if self._legs[0] else []

    @property
    def effective_barrier(self) -> float | None:
        """The largest rise from a minimum to any later saddle, in eV.

        None without a `barrier`, and in a result that was stored before searches looked for wells.
        """
        if self.barrier is None or (self.kind == "neb" and not self._stations):
            return None
        rise = largest_rise(self.levels) if self.intermediates else self.barrier
        return rise if rise > self.barrier + SAME_BARRIER else self.barrier

    @property
    def reverse_barrier(self) -> float | None:
        """The true saddle energy above the true final energy, in eV. None unless converged."""
        if self.barrier is None or self.reaction_energy is None:
            return None
        return self.barrier - self.reaction_energy

    @property
    def reaction_energy(self) -> float | None:
        """The final energy minus the initial one, in eV. None without two settled ends."""
        settled = self.kind == "neb" and self._start.settled
        return self._ends[1].energy - self._ends[0].energy if settled else None

    @property
    def initial(self) -> Atoms:
        """The initial state after any relaxation, with its true energy and forces."""
        return self._image(self._ends[0])

    @property
    def final(self) -> Atoms | None:
        """The final state likewise. None for a search from one structure."""
        return self._image(self._ends[1]) if self.kind == "neb" else None

    @property
    def path(self) -> list[Atoms] | None:
        """The structures between the ends that the first path was told to pass through, if any."""
        return [placed(self._template, positions) for positions in self._waypoints] or None

    @property
    def saddle(self) -> Atoms | None:
        """The saddle with its true energy and forces. None unless converged."""
        found = self.converged and self.kind != "minimize"
        return self.images[self._last.image] if found and self._last else None

    @property
    def minimum(self) -> Atoms | None:
        """What `ml_minimize` found, with its true energy and forces. None unless converged."""
        return self.images[-1] if self.converged and self.kind == "minimize" else None

    @property
    def evaluated(self) -> list[Atoms]:
        """Every true result, which `data=` of another search or `train` can take."""
        return [self._image(call) for call in self._calls if call not in self._jumps]

    @cached_property
    def _jumps(self) -> dict[SinglePoint, float]:
        return jumps_among(self._ends + calls_of(self._rounds), len(self._ends))

    @property
    def end_point_warnings(self) -> list[str]:
        """A warning for each end that a barrier would count from, and that is no minimum."""
        if self.kind == "minimize" or not self._start.settled:
            return []
        found, constrain = [], FreeCoordinates(self._template).constrain
        advice = 'Barriers count from it as it is. relax_ends="auto", the default, relaxes it first.'
        if self.kind == "dimer":
            advice = "For a barrier, subtract your minimum's energy from the saddle's."
        for which, end in zip(("initial", "final"), self._ends, strict=False):
            if (forces := np.linalg.norm(constrain(end.forces), axis=1)).max() > self.fmax:
                found.append(
                    f"The {which} state is not a minimum: the force on "
                    f"{name_atoms(self._template, [forces.argmax()])} is {forces.max():.3g} eV/Å, and "
                    f"fmax is {self.fmax:g}. {advice}"
                )
        return found

    @cached_property
    def warnings(self) -> list[str]:
        """End points that are not minima, failed calls, and energies that jumped."""
        found = self.end_point_warnings
        if self._leads_away and not found:
            found.append(
                "The saddle leads down to another minimum than the start, so its height is no barrier of the "
                "start. Try another direction, or ml_neb between the two minima that you mean."
            )
        outcomes = outcomes_of(self._rounds)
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
        constrain, zero = FreeCoordinates(self._template).constrain, self._ends[0].energy

        def iteration(snapshot: Snapshot, start: Start | None, **changes: Any) -> Iteration:
            shift = self._calls[(start or self._start).ends[0]].energy - zero  # if it was relaxed since
            return Iteration(
                positions=snapshot.positions,
                energies=snapshot.energies + shift,
                sigmas=snapshot.sigmas,
                forces=constrain(snapshot.forces),
                true=list(map(int, snapshot.true)),
                reason=snapshot.reason,
                surface=None if snapshot.surface is None else snapshot.surface + shift,
                **changes,
            )

        found, first = [], 1
        for each in filter(lambda each: each.outcomes, self._rounds):
            numbers, first = range(first, first + len(each.outcomes)), first + len(each.outcomes)
            answers = {
                int(image): Answer(number, outcome.energy - zero, constrain(outcome.forces))
                for number, (image, outcome) in zip(numbers, each.outcomes.items(), strict=True)
                if isinstance(outcome, SinglePoint)
            }
            snapshot = each.step.snapshot
            found.append(
                iteration(snapshot, each.start, image=snapshot.image, calls=numbers, answers=answers)
            )
        if self._last:
            found.append(iteration(self._last, None, image=self._last.image if self.converged else None))
        return found

    def iteration_of(self, call: float) -> int:
        """The index of the iteration that made true call number `call`. Calls count from 1."""
        return max(sum(bool(step.calls) and step.calls[0] <= round(call) for step in self.iterations) - 1, 0)

    @property
    def images(self) -> list[Atoms]:
        """The last band. `info["predicted"]` marks the images whose energy and forces are not true."""
        if not self.iterations:
            return [self._image(end) for end in self._ends]
        last, zero = self.iterations[-1], self._ends[0].energy
        energies, forces = last.best_known()
        forces = self._last.forces if self._last else forces  # with no constraint applied
        return [
            self._image(
                SinglePoint(last.positions[i], zero + energies[i], forces[i]),
                not true,
                last.sigmas[i] * (not true),
            )
            for i, true in enumerate(last.is_true)
        ]

    def _image(self, call: SinglePoint, predicted: bool = False, sigma: float = 0.0) -> Atoms:
        atoms = labelled(self._template, call)
        atoms.info |= {"predicted": predicted, "sigma": float(sigma)}
        return atoms

    def structures(self) -> dict[str, Any]:
        """What `write` writes, by file name. A confirmed result goes before an unconverged one."""
        if self._earlier:
            return self._earlier.structures()
        files = {BAND_FILE: self.images if self.kind == "neb" else None}
        files |= {SADDLE_FILE: self.saddle, MINIMUM_FILE: self.minimum}  # type: ignore[dict-item]
        return {name: frames for name, frames in files.items() if frames is not None}

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the band, the saddle or the minimum into `folder`, as ASE trajectories."""
        for name, frames in self.structures().items():
            write_frames(Path(folder, name), frames)

    def energies(self) -> dict[str, float | None]:
        """The main energies in eV, by the names that pages and commands show."""
        if self.kind != "neb":
            return {"Barrier": self.barrier} if self.kind == "dimer" else {"Energy change": self._height}
        differs = self.effective_barrier != self.barrier and self.effective_barrier is not None
        return {
            "Barrier": self.barrier,
            **({"Effective barrier": self.effective_barrier} if differs else {}),
            "Reverse barrier": self.reverse_barrier,
            "Reaction energy": self.reaction_energy,
        }

    def summary(self) -> dict[str, Any]:
        """The plain values that `--json` prints."""
        names = "converged status message barrier effective_barrier reverse_barrier reaction_energy calls"
        names += " end_point_calls guide guide_calls fmax charge multiplicity notes warnings"
        earlier = {"confirmed": self._earlier.summary()} if self._earlier else {}
        return {name: getattr(self, name) for name in names.split()} | earlier

    def __repr__(self) -> str:
        name, value = next(iter((self._earlier or self).energies().items()))
        when = f" confirmed earlier at fmax {self._earlier.fmax:g}" if self._earlier else ""
        found = "" if value is None else f"{name.lower()} {value:.4f} eV{when}, "
        return f"<Search {self.status}: {found}{self.calls} true calls>"
