"""The settings that all networks share, the way from a Dataset to a trained network, and that model."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np
import torch
from ase.symbols import Symbols

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import resources
from mlpexplorer.potentials.base import Method, Potential, Progress
from mlpexplorer.potentials.model_file import Arrays, section
from mlpexplorer.potentials.neural.history import FrameHistory
from mlpexplorer.potentials.neural.layers import initialise
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.training import (
    FEWEST,
    LabelledBatches,
    Schedule,
    TrainingLoop,
    in_batches,
    repeatable,
    split,
)
from mlpexplorer.potentials.offsets import (
    ISOLATION,
    check_bonded,
    element_offsets,
    frame_offsets,
    isolated_frames,
    without_offsets,
)
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.settings import setting, settings_of

ATOMS, PAIRS = 500, 8000  # in one pass of a prediction, which bounds the memory
FEWEST_STEPS = 5  # in an epoch, for which a small data set takes smaller batches
_BATCH_ATOMS = 150  # by default; larger batches are quicker per atom, and make fewer steps
# The default epochs are this over the cube root of the atoms, within the range. More cost time in proportion.
_EPOCHS, _EPOCH_RANGE = 2500, (10, 500)
_MOST_EPOCHS = 5000  # under a time budget; more would gain nothing
_TRAINING_TIME = 0.93  # of a time budget, so that the learning rate has fallen before the fit is stopped
_LATER_EPOCHS, _LATER_RATE = 0.3, 0.6  # shares of the defaults, for a fit that goes on from another
_LEAST_PATIENCE, _PATIENCE_DIVISOR = 20, 3  # waiting for fewer epochs saves time, and may stop on a plateau
_SAMPLE_ATOMS = 300  # from which spacings and memory are estimated in well under a second
_CALIBRATION_ATOMS = 2000  # from which a network scales its inputs; more would only delay training


def spread_out(frames: np.ndarray, dataset: Dataset, atoms: int) -> np.ndarray:
    """Select evenly spaced ones among `frames`, with about this many atoms in all."""
    count = min(len(frames), math.ceil(atoms / dataset.sizes[frames].mean()))
    return frames[np.linspace(0, len(frames) - 1, count).astype(int)]


def default_cutoff(dataset: Dataset, least: float, spacings: float) -> float:
    """Return so many atomic spacings in Å, or `least` if that is more."""
    return max(least, round(spacings * atomic_spacing(dataset), 1))


def trained_labels(dataset: Dataset, forces: bool, stress_weight: float) -> Dataset:
    """Drop the labels that the settings leave out. Without forces, a fit takes the energies alone."""
    return replace(
        dataset,
        flat_forces=dataset.flat_forces if forces else None,
        stresses=dataset.stresses if forces and stress_weight else None,
    )


def atomic_spacing(dataset: Dataset) -> float:
    """Return the median nearest-neighbour distance in Å, of the element for which it is largest."""
    elements = np.unique(dataset.numbers)
    hosts = [np.unique(dataset.owners[dataset.numbers == z]) for z in elements]
    sample = dataset[
        np.unique(np.concatenate([spread_out(frames, dataset, _SAMPLE_ATOMS) for frames in hosts]))
    ]
    pairs = neighbour_list(sample, ISOLATION)
    nearest = np.full(len(sample.numbers), np.inf)
    np.minimum.at(nearest, pairs.centres, pairs.distances)
    bonded = (nearest[(sample.numbers == z) & np.isfinite(nearest)] for z in elements)
    return max((float(np.median(distances)) for distances in bonded if len(distances)), default=0.0)


class NetworkPotential(Potential):
    """A trained network, which predicts in double precision."""

    def __init__(
        self,
        method: Method,
        network: Network,
        offsets: np.ndarray,
        bonded: np.ndarray,
        history: FrameHistory | None,
    ) -> None:
        self.history = history  # which a model file of version 1 lacks
        self.method, self.network = method, network.double().eval().requires_grad_(False)
        self.offsets = offsets
        self.bonded = bonded  # the elements that training saw with neighbours

    def _check(self, dataset: Dataset) -> None:
        name, atoms = self.method.name, dataset.sizes.max()
        check_bonded(name, dataset, self.bonded)
        if not self.network.divisible and atoms > ATOMS:
            # In float64, but with no second derivatives, a pass takes about what a training step does.
            needed = 4 * self.network.footprint(dataset[[int(dataset.sizes.argmax())]]).step
            if needed > (free := resources.available_memory(self.method.device)):
                raise InputError(
                    f"{name} needs about {needed / 1e9:.3g} GB of memory for a frame of {atoms} "
                    f"atoms, and {free / 1e9:.3g} GB is free. The other networks take large frames in parts."
                )

    def _predict(self, dataset: Dataset) -> Prediction:
        self._check(dataset)
        energies, forces = frame_offsets(self.offsets, dataset), np.zeros((len(dataset.numbers), 3))
        runs, periodic = chunks(dataset.sizes, ATOMS), bool(dataset.pbc.any())
        virials = np.zeros((len(dataset), 6))
        for run in runs:
            first = dataset.starts[run.start]
            for batch in self.network.batches(dataset[run] if len(runs) > 1 else dataset, PAIRS):
                batch_energies, sums = self.network.derivatives(batch, virials=periodic)
                batch_forces, batch_virials = sums.numpy()
                energies[run] += batch_energies.cpu().numpy()
                forces[first : first + len(batch_forces)] += batch_forces
                if periodic:
                    virials[run] += batch_virials
        return Prediction(dataset.sizes, energies, forces, stresses=stresses_from(virials, dataset))

    def arrays(self) -> Arrays:
        weights = {
            f"network/{name}": value.cpu().numpy() for name, value in self.network.state_dict().items()
        }
        if self.history:
            weights |= {f"history/{name}": array for name, array in self.history._asdict().items()}
        return {"elements": self.network.elements, "offsets": self.offsets, "bonded": self.bonded} | weights


@dataclass(frozen=True, kw_only=True)
class NetworkMethod(Method):
    """The settings and the fit that all networks share. Each architecture implements `network`."""

    family = "network"
    least_held: ClassVar[int] = 0  # frames, however small the share `validation` makes their number
    local = True
    per_fit: ClassVar[tuple[str, ...]] = ("epochs", "patience", "batch_size", "minutes")

    # For each cutoff setting: its least default in Å, and its default in atomic spacings if that is more.
    cutoffs: ClassVar[tuple[tuple[str, float, float], ...]]

    epochs: int | None = setting(None, "most passes over the frames; by default, fewer for more data")
    patience: int | None = setting(None, "epochs without a better validation loss before stopping")
    batch_size: int | None = setting(None, "frames in a step; by default, about 150 atoms")
    learning_rate: float = setting(0.01, "peak learning rate")
    energy_weight: float = setting(1.0, "weight of the energies against the forces, 1/Å²")
    stress_weight: float = setting(
        1.0, "weight of the virials per atom against the forces, 1/Å²; 0 leaves stress out", allow_zero=True
    )
    validation: float = setting(0.1, "share of the frames held out, 1000 at most", allow_zero=True)
    cache: float = setting(2.0, "GB of neighbour lists and descriptors kept between epochs", allow_zero=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.validation >= 1:
            raise InputError(f"The setting validation is a share below 1, not {self.validation}.")

    @abstractmethod
    def network(self, elements: np.ndarray) -> Network:
        """Build the untrained network for these sorted atomic numbers. The cutoffs must be filled in."""

    def default_epochs(self, dataset: Dataset) -> int:
        return int(np.clip(round(_EPOCHS / len(dataset.numbers) ** (1 / 3)), *_EPOCH_RANGE))

    def with_defaults(self, dataset: Dataset) -> Self:
        """Return a copy with the defaults that depend on the data filled in."""
        epochs = self.epochs or (_MOST_EPOCHS if self.minutes else self.default_epochs(dataset))
        frames = min(round(_BATCH_ATOMS / dataset.sizes.mean()), math.ceil(len(dataset) / FEWEST_STEPS))
        size, validated = self.batch_size or max(1, frames), round(self.validation * len(dataset)) >= FEWEST
        patience = (
            max(_LEAST_PATIENCE, epochs // _PATIENCE_DIVISOR) if validated and not self.minutes else epochs
        )
        chosen: dict = {"epochs": epochs, "patience": self.patience or patience, "batch_size": size}
        unset = (cutoff for cutoff in self.cutoffs if getattr(self, cutoff[0]) is None)
        chosen |= {name: default_cutoff(dataset, *rule) for name, *rule in unset}
        return replace(self, **chosen)

    def memory(self, dataset: Dataset) -> int:
        return self.with_defaults(dataset)._memory(dataset)

    def _memory(self, dataset: Dataset) -> int:
        assert self.batch_size
        network = self.network(np.unique(dataset.numbers))
        # The largest frame sets the cost of a step, and a few frames from all over set that of the cache.
        largest = dataset[[int(dataset.sizes.argmax())]]
        sample = dataset[spread_out(np.arange(len(dataset)), dataset, _SAMPLE_ATOMS)]
        typical = network.footprint(sample)
        step = max(
            network.footprint(largest).step, typical.step / len(sample) * min(self.batch_size, len(dataset))
        )
        kept = (typical.kept + typical.jacobians * self.uses_forces(dataset)) / len(sample) * len(dataset)
        weights = sum(parameter.numel() for parameter in network.parameters())
        copies = 2 * (dataset.positions.nbytes * 2 + dataset.numbers.nbytes)
        return int(4 * (step + 16 * weights) + min(4 * kept, self.cache * 1e9) + copies)

    def _fit(self, dataset: Dataset, progress: Progress) -> Potential:
        return self._train(dataset, progress, TrainingLoop)[0]

    def _continue(self, dataset: Dataset, start: Potential, progress: Progress) -> Potential:
        assert isinstance(start, NetworkPotential)
        return self._train(dataset, progress, TrainingLoop, start)[0]

    def _train(
        self,
        dataset: Dataset,
        progress: Progress,
        make_loop: Callable[..., TrainingLoop],
        start: NetworkPotential | None = None,
        share: float = _TRAINING_TIME,
    ) -> tuple[NetworkPotential, LabelledBatches]:
        """Train a new network, or a copy of `start`. It gets this `share` of any time budget."""
        deadline = time.monotonic() + 60 * share * (self.minutes or math.inf)
        start = start if start and start.history else None  # or else it could validate on what it has seen
        method, random = self.with_defaults(dataset), np.random.default_rng(self.seed)
        assert method.epochs and method.patience
        epochs, rate = method.epochs, method.learning_rate * (_LATER_RATE if start else 1)
        if start and not (self.epochs or self.minutes):
            epochs = math.ceil(_LATER_EPOCHS * epochs)
        with repeatable(self.device):
            examples, offsets = method.prepare(dataset, random, start)
            loop = make_loop(examples.network, self.energy_weight, self.stress_weight)
            passes = loop.run(examples, Schedule(epochs, method.patience, rate, deadline), random, progress)
        method = replace(method, epochs=passes if self.minutes else epochs)
        bonded, history = (
            np.unique(examples.dataset.numbers),
            FrameHistory.of(examples.dataset, examples.parts),
        )
        return NetworkPotential(method, examples.network, offsets, bonded, history), examples

    def prepare(
        self, dataset: Dataset, random: np.random.Generator, start: NetworkPotential | None = None
    ) -> tuple[LabelledBatches, np.ndarray]:
        """Return the batches with their untrained network, and the offsets. Fill the defaults in first."""
        assert self.batch_size
        isolated = isolated_frames(dataset)
        network = self.network(np.unique(dataset.numbers))
        initialise(network, self.seed)

        # The network is centred on the bonded atoms' mean energies, and falls back to the free atoms'.
        offsets = element_offsets(dataset)
        bonded = without_offsets(offsets, dataset[np.flatnonzero(~isolated)])
        binding = element_offsets(bonded)
        bonded = trained_labels(without_offsets(binding, bonded), self.forces, self.stress_weight)
        network.anchored = torch.tensor(np.isin(network.elements, dataset.numbers[dataset.starts[isolated]]))
        network.free_energies = torch.tensor(-binding[network.elements])
        network.scale = torch.tensor(_spread(bonded))
        network.to(self.device, torch.float32)

        parts, few = (
            split(bonded, self.validation, random, self.least_held),
            math.ceil(_CALIBRATION_ATOMS / bonded.sizes.mean()),
        )
        sample = in_batches(parts.training[:few], self.batch_size)
        if not any(len(neighbour_list(bonded[frames], network.cutoff)) for frames in sample):
            raise InputError(f"No two atoms are within {network.cutoff} Å. Raise the setting cutoff.")
        if start and start.history:
            self._take_over(start, network)
            parts = start.history.continued(bonded, parts, random)
        else:
            network.calibrate(
                lambda: (batch for frames in sample for batch in network.batches(bonded[frames]))
            )
        return LabelledBatches(network, bonded, parts, self.batch_size, self.cache * 1e9), offsets + binding

    def _take_over(self, start: NetworkPotential, network: Network) -> None:
        """Copy the earlier weights and scales. The free atoms' energies are those of the present frames."""
        if not np.array_equal(network.elements, start.network.elements):
            then, now = (", ".join(Symbols(each.elements)) for each in (start.network, network))
            raise InputError(
                f"The earlier model is for {then}, and the frames hold {now}. Train without start."
            )
        free = {field.name for field in fields(NetworkMethod)}  # these do not shape the network
        if changed := [
            n
            for n in settings_of(type(self))
            if n not in free | {*self.per_fit} and getattr(self, n) != getattr(start.method, n)
        ]:
            raise InputError(
                f"A fit that goes on from a model cannot change its {changed[0]}. Train without start."
            )
        own = {name: getattr(network, name) for name in ("anchored", "free_energies")}
        network.load_state_dict(start.network.state_dict() | own)

    def restore(self, arrays: Arrays) -> Potential:
        network = self.network(arrays["elements"]).double()
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network/{name}"]) for name in network.state_dict()}
        )
        history = FrameHistory(**seen) if (seen := section(arrays, "history/")) else None
        return NetworkPotential(self, network.to(self.device), arrays["offsets"], arrays["bonded"], history)


def _spread(dataset: Dataset) -> float:
    """Return the size of an atom's energy changes in eV: its share of the frame's, or its force over 1 Å.

    The larger counts, because the forces in a perfect crystal are zero.
    """
    assert dataset.energies is not None
    forces = 0.0 if dataset.flat_forces is None else np.mean(dataset.flat_forces**2)
    return math.sqrt(max(np.mean(dataset.energies**2 / dataset.sizes), forces, 1e-6))
