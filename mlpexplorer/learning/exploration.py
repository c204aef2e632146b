"""One round's plan: dynamics on the current model, and the frames of it to label."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.evaluators import WANTS_STRESS
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.structures import placed
from mlpexplorer.descriptors.bonds import NONMETALS, changed_bonds
from mlpexplorer.descriptors.superposition import superpose
from mlpexplorer.learning.dynamics import STRIDE, Dynamics, Sample, Walker, time_step
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.learning.reaction import SAME_VALLEY, ModelBand
from mlpexplorer.learning.records import LearningHistory, LearningRound, Place, Request, Role, Walk
from mlpexplorer.learning.seeds import Seeds, Start
from mlpexplorer.learning.selection import Doubts, greedy_picks
from mlpexplorer.potentials.base import Potential
from mlpexplorer.potentials.neural.method import atomic_spacing

_WALKERS = 3, 12  # the fewest and the most in a round, at the wanted temperatures
# One more walker runs at this times the highest temperature, and meets rare frames sooner. Its frames are
# always the most uncertain, and teach less about the wanted temperatures, so it gets one in so many picks.
_HOTTER, _HOT_ONE_IN = 1.5, 6
_ATOM_STEPS, _STEP_RANGE, _CELL_COST = 6000, (80, 400), 2  # for each true call; a cell's atoms count more
_FEWEST_STRIDES = 8
_SETTLING = 0.2  # the share of a walk that gives no test frames, since a start may be far from equilibrium
_SHOWN = 60  # frames of a round that its record keeps, beside those that are labelled
_RATTLE, _RATTLED_AT, _STRAIN = 0.025, 500.0, 0.02  # of the atomic spacing, at so many K; and of a cell
_ON_PATH_ONE_IN = 4  # picks that come from a reaction's path, which dynamics seldom reaches
_LEAST_RATTLE = 0.05  # its square is the least share of heat's distortion that an image gets


@dataclass(frozen=True, eq=False)
class Explorer:
    seeds: Seeds
    options: LearningOptions
    history: LearningHistory
    random: np.random.Generator

    def _request(self, structure: Atoms, role: Role) -> Request:
        structure = structure.copy()
        structure.info |= {} if self.options.pressure is None else {WANTS_STRESS: True}
        return Request(structure=structure, role=role)

    def _rattled(self, start: Start, positions: np.ndarray, share: float = 1.0) -> Atoms:
        """Displace the atoms about as far as heat would."""
        atoms, heat = placed(start.atoms, positions), self.options.temperature[-1] / _RATTLED_AT
        spread = share * _RATTLE * atomic_spacing(Dataset.from_structures([atoms])) * min(heat**0.5, 2)
        atoms.positions += start.space.constrain(self.random.normal(0, spread, positions.shape))
        if self.options.pressure is not None:
            atoms.set_cell(atoms.cell * (1 + self.random.normal(0, _STRAIN)), scale_atoms=True)
        return atoms

    def first_round(self, count: int) -> LearningRound:
        """Rattled starts, since there is no model yet. Those without a result come first."""
        done = [request.structure for each in self.history.rounds for request, _ in each.answered("start")]
        starts = sorted(
            self.seeds.starts,
            key=lambda start: any(np.array_equal(start.atoms.numbers, each.numbers) for each in done),
        )
        frames = [self._rattled(start, start.atoms.positions) for start in (starts * count)[:count]]
        requests = [self._request(atoms, "start") for atoms in frames]
        return LearningRound(frames=0, walks=[], requests=requests, places=[])

    def next_round(self, model: Potential, data: Dataset, picks: int, tests: int) -> LearningRound:
        """Explore with the model that was fitted to `data`."""
        hot_picks = round(picks / _HOT_ONE_IN)
        numbers, walkers, origins = self._walkers(picks + tests, hot=bool(hot_picks))
        cost = np.mean([len(each.atoms) * (_CELL_COST if each.atoms.pbc.any() else 1) for each in walkers])
        steps = (self.options.steps or np.clip(_ATOM_STEPS / cost, *_STEP_RANGE)) * (picks + tests)
        strides = max(round(steps / STRIDE / len(walkers)), _FEWEST_STRIDES, picks + tests)
        assert data.flat_forces is not None
        scale = float(np.sqrt(np.mean(data.flat_forces**2)))
        samples, ends = Dynamics(model, walkers, self.options.pressure, scale, self.random).run(strides)

        # A frame's index counts the walkers first, and then the samples.
        frames = Dataset.concatenate([sample.frames for sample in samples])
        doubts = Doubts.joined(sample.doubts for sample in samples)
        cool, hot = np.split(np.arange(len(frames)).reshape(strides, -1), [len(numbers)], axis=1)
        tested = self._test_frames(frames, doubts, cool[int(_SETTLING * strides) :].ravel(), tests)
        walks, requests = [], self._path_picks(model, data, picks)
        picked = greedy_picks(frames, doubts, hot_picks, tested, barred=cool.flat)
        left = picks - len(requests) - hot_picks
        picked += greedy_picks(frames, doubts, left, [*tested, *picked], barred=hot.flat)
        for index, (walker, origin) in enumerate(zip(walkers, origins, strict=True)):
            own = {each // len(walkers): each for each in [*tested, *picked] if each % len(walkers) == index}
            shown = np.unique([*np.linspace(0, strides - 1, _SHOWN // len(walkers), dtype=int), *own])
            walk = self._walk(walker, origin, index, [samples[each] for each in shown])
            restarts = int(sum(sample.lost[index] for sample in samples))
            walks.append(replace(walk, hot=index >= len(numbers), restarts=restarts))
            for time, number in own.items():
                frame = int(np.searchsorted(shown, time))
                atoms = _moved(walker.atoms, walk.positions[frame], walk.cells[frame])
                request = self._request(atoms, "test" if number in tested else "pick")
                requests.append(replace(request, walk=index, frame=frame, weight=tested.get(number, 1)))
        expected = model.predict([request.structure for request in requests], relative=True)
        requests = [
            replace(request, energy=float(energy), forces=forces)
            for request, energy, forces in zip(requests, expected.energies, expected.forces, strict=True)
        ]
        places = [self._place(number, origins[index], ends[index]) for index, number in enumerate(numbers)]
        return LearningRound(frames=len(data), walks=walks, requests=requests, places=places)

    def _walkers(self, calls: int, hot: bool) -> tuple[list[int], list[Walker], list[int]]:
        """Return the numbers of those whose turn it is, all walkers (a hot one last), and their starts."""
        team = list(product(self.options.temperatures, range(len(self.seeds.starts))))
        # A saddle's walker would fall into a well that has one, and double that well's share of the calls.
        wanted = [origin not in self.seeds.saddles for _, origin in team]
        copies = -(-_WALKERS[0] // sum(wanted))
        team, turns = team * copies, np.flatnonzero(wanted * copies).tolist()
        earlier = [place for each in self.history.rounds for place in each.places]
        places, count = {place.walker: place for place in earlier}, min(np.clip(calls, *_WALKERS), len(turns))
        numbers, walkers = [turns[(len(earlier) + turn) % len(turns)] for turn in range(count)], []
        for number in numbers:
            temperature, origin = team[number]
            atoms, place = self.seeds.starts[origin].atoms, places.get(number)
            walkers.append(
                Walker(_moved(atoms, place.positions, place.cell) if place else atoms, temperature)
            )
        # The hot walker branches off anew in each round, or it would drift to where no cool one goes.
        parents = self.random.permutation(count)[: int(hot)].tolist()
        walkers += [Walker(walkers[each].atoms, _HOTTER * self.options.temperature[-1]) for each in parents]
        return numbers, walkers, [team[numbers[each]][1] for each in [*range(count), *parents]]

    def _test_frames(
        self, frames: Dataset, doubts: Doubts, eligible: np.ndarray, count: int
    ) -> dict[int, int]:
        """Draw a stratified sample. Each frame comes with the number of frames that it stands for.

        A few rare frames make up much of an RMSE, and a plain sample of five would mostly miss them. So each
        stratum holds the same share of the squared uncertainty, and one of its frames is drawn at random.
        """
        squares = (np.bincount(frames.owners, doubts.uncertainties**2) / frames.sizes)[eligible] + 1e-20
        order, ranks = np.argsort(squares), np.arange(1, count)
        ends = np.searchsorted(squares[order].cumsum(), squares.sum() * ranks / count)
        ends = np.maximum.accumulate(ends - ranks).clip(0, len(order) - count) + ranks  # none is empty
        return {int(self.random.choice(stratum)): len(stratum) for stratum in np.split(eligible[order], ends)}

    def _path_picks(self, model: Potential, data: Dataset, picks: int) -> list[Request]:
        """Choose the top of each doubtful band on the model, and then among the images of all its bands.

        Those are from hardly distorted to as much as heat would.
        """
        if not ((reaction := self.seeds.reaction) and picks):
            return []
        start, bands = self.seeds.starts[0], reaction.bands(model, data)
        tops: list[ModelBand] = []
        for band in bands:
            if band.doubtful and all(start.space.distance(band.top, each.top) > SAME_VALLEY for each in tops):
                tops.append(band)
        share, tops = self.random.uniform(_LEAST_RATTLE, 1) ** 2, tops[: -(-picks // 2)]
        offered = [(self._rattled(start, band.top, _LEAST_RATTLE**2), band.off_path) for band in tops]
        paths = [(band.images, band.off_path) for band in bands]
        for images, off_path in paths or [(reaction.path[1:-1], False)]:
            offered += [(self._rattled(start, image, share), off_path) for image in images]
        frames = Dataset.from_structures(atoms for atoms, _ in offered)
        first, count = range(len(tops)), max(picks // _ON_PATH_ONE_IN, 1)
        chosen = [*first, *greedy_picks(frames, Doubts.of(model, frames), max(count - len(tops), 0), first)]
        return [
            replace(self._request(offered[each][0], "pick"), off_path=offered[each][1]) for each in chosen
        ]

    def _walk(self, walker: Walker, origin: int, index: int, samples: list[Sample]) -> Walk:
        start, first = self.seeds.starts[origin], samples[0].frames
        rows = slice(first.starts[index], first.starts[index] + first.sizes[index])
        positions = np.array([sample.frames.positions[rows] for sample in samples])
        if start.space.rotates:  # which keeps a molecule in the middle of its box
            positions = np.array([superpose(each, start.atoms.positions) for each in positions])
        elif start.space.unconstrained and self.options.pressure is None:  # or a free slab in its vacuum
            positions -= (positions - start.atoms.positions).mean(1, keepdims=True)
        return Walk(
            start=origin,
            temperature=walker.temperature,
            hot=False,
            femtoseconds=np.array([sample.step * time_step(walker) for sample in samples]).round(1),
            positions=start.atoms.positions + (positions - start.atoms.positions).round(5),
            cells=np.array([sample.frames.cells[index] for sample in samples]),
            energies=np.array([sample.energies[index] for sample in samples]),
            uncertainties=np.array([sample.doubts.uncertainties[rows] for sample in samples]).round(5),
            calibrated=samples[0].doubts.calibrated,
            restarts=0,
        )

    def _place(self, number: int, origin: int, end: Atoms) -> Place:
        """A molecule whose bonds have changed starts afresh. Pieces that part would never meet again."""
        start = self.seeds.starts[origin]
        pairs = [pair for each in changed_bonds(start.atoms, end.positions) for pair in each]
        if start.molecule and np.isin(start.atoms.numbers[np.array(pairs, int)], NONMETALS).any():
            end = start.atoms
        return Place(number, end.positions, end.cell.array)


def _moved(atoms: Atoms, positions: np.ndarray, cell: np.ndarray) -> Atoms:
    atoms = placed(atoms, positions)
    atoms.cell = cell
    return atoms
