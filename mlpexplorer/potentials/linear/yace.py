"""The .yace file that LAMMPS's `pair_style pace` reads.

The format is YAML. Each entry here is written as JSON, which is YAML too and keeps every digit.
"""

import json
import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ase.data import chemical_symbols
from numpy.polynomial import chebyshev

from mlpexplorer.data.files import check_folder, replacing
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.pair_basis import CROWDING, PairBasis
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.ace.environments import WAVES
from mlpexplorer.potentials.ace.fitted import FittedExpansion
from mlpexplorer.potentials.ace.pace_densities import PaceDensities
from mlpexplorer.potentials.linear.polynomial import Polynomial, multiplied_out
from mlpexplorer.potentials.pairwise.core import RISE

SUFFIX = ".yace"  # by which LAMMPS knows the format
_POLYNOMIALS = 42  # of PACE's basis, which match our waves to 1e-8
_SPLINE_STEP = 0.002  # Å; a finer table is more exact, and falls out of the processor's cache
_NEVER = 1e30  # eV of repulsion at which PACE would switch an atom's whole expansion off
_LINEAR = {
    "ndensity": 1,
    "FS_parameters": [1, 1],
    "npoti": "FinnisSinclair",
    "rho_core_cutoff": _NEVER,
    "drho_core_cutoff": 1,
}


def _waves_in_pace(cutoff: float) -> np.ndarray:
    """Expand our enveloped waves in PACE's basis ChebExpCos. The result is (waves, polynomials).

    That basis is 1 and (1 − T_k(x)) / 2, times a cosine envelope, where x crowds at short range as we do.
    """
    x = chebyshev.chebpts1(_POLYNOMIALS)
    distances = -cutoff / CROWDING * np.log1p((x + 1) / 2 * math.expm1(-CROWDING))
    ours = PairBasis(torch.tensor(np.outer(distances, [0, 0, 1])), cutoff, WAVES, Harmonics(0))
    theirs = (1 - chebyshev.chebvander(x, _POLYNOMIALS - 1)) / 2
    theirs[:, 0] = 1
    envelope = np.cos(math.pi / 2 * distances[:, None] / cutoff) ** 2
    return np.linalg.solve(theirs, (ours.envelope * ours.waves).numpy() / envelope).T


def _function(
    centre: int, neighbours: Any, numbers: Any, degrees: Any, orders: Any, coefficients: Any
) -> dict:
    lists = {"mus": neighbours, "ns": numbers, "ls": degrees, "ms_combs": orders, "ctildes": coefficients}
    sizes = {"mu0": centre, "rank": len(neighbours), "ndensity": 1, "num_ms_combs": len(coefficients)}
    return sizes | {name: np.ravel(values).tolist() for name, values in lists.items()}


class _Centre:
    """One element's polynomial, in PACE's three parts: a constant, pair potentials, and longer products."""

    def __init__(self, species: int, polynomial: Polynomial, elements: int, waves: np.ndarray) -> None:
        self._species, self._polynomial = species, polynomial
        neighbours, degrees, radial, channels, _, coefficients = polynomial
        self._ranks = np.count_nonzero(channels, axis=1)
        self.constant = coefficients[self._ranks == 0].sum()
        self._pairs, singles = np.zeros((elements, _POLYNOMIALS)), channels[self._ranks == 1, -1]
        np.add.at(
            self._pairs, neighbours[singles], coefficients[self._ranks == 1, None] * radial[singles] @ waves
        )
        used = np.setdiff1d(channels[self._ranks > 1], 0)
        kinds = np.column_stack([neighbours, degrees])[used]
        self._numbers = np.zeros(len(degrees), int)  # among the channels of one element and degree, from 1
        self._numbers[used] = np.tril((kinds[:, None] == kinds).all(2)).sum(1)
        shape = elements, max(self._numbers.max(), 1), degrees[used].max(initial=0) + 1, _POLYNOMIALS
        self.radial = np.zeros(shape)
        self.radial[neighbours[used], self._numbers[used] - 1, degrees[used]] = radial[used] @ waves

    def functions(self) -> Iterator[dict]:
        for (neighbour, number), coefficient in np.ndenumerate(self._pairs):
            yield _function(self._species, [neighbour], [number + 1], [0], [0], [coefficient])
        neighbours, degrees, _, channels, orders, coefficients = self._polynomial
        longer = np.flatnonzero(self._ranks > 1)
        longer = longer[np.lexsort(channels[longer].T[::-1])]
        starts = np.unique(channels[longer], axis=0, return_index=True)[1]
        for rows in (longer[start:stop] for start, stop in pairwise([*starts, len(longer)])):
            factors = channels[rows[0], -(rank := self._ranks[rows[0]]) :]
            labels = neighbours[factors], self._numbers[factors], degrees[factors]
            yield _function(self._species, *labels, orders[rows, -rank:], coefficients[rows])


def _bond(densities: PaceDensities, pair: tuple[int, int], radial: np.ndarray) -> dict:
    onset = float(densities.onsets[pair])
    return {
        "nradmax": radial.shape[0],
        "lmax": radial.shape[1] - 1,
        "nradbasemax": _POLYNOMIALS,
        "radbasename": "ChebExpCos",
        "radparameters": [CROWDING],
        "radcoefficients": radial.tolist(),
        "prehc": float(densities.strengths[pair]),
        "lambdahc": float(densities.decays[pair]),
        "rcut": densities.cutoff,
        "dcut": 0,
        "rcut_in": onset,
        "dcut_in": RISE * onset,
        "inner_cutoff_type": "distance",
    }


def _lines(model: FittedExpansion, symbols: list[str]) -> Iterator[str]:
    densities = model.expansion.densities
    assert isinstance(densities, PaceDensities)
    waves = _waves_in_pace(densities.cutoff)
    centres = [
        _Centre(species, multiplied_out(functions.terms, weights[:, 0].cpu().numpy()), len(symbols), waves)
        for species, (functions, weights) in enumerate(
            zip(model.expansion.functions, model.weights, strict=True)
        )
    ]
    energies = model.arrays["offsets"][densities.elements] + [centre.constant for centre in centres]
    yield f"elements: {json.dumps(symbols)}"
    yield f"E0: {json.dumps(energies.tolist())}"
    yield f"deltaSplineBins: {_SPLINE_STEP}"
    yield "embeddings:"
    yield from (f"  {species}: {json.dumps(_LINEAR)}" for species in range(len(symbols)))
    yield "bonds:"
    for i, j in np.ndindex(len(symbols), len(symbols)):
        yield f"  [{i}, {j}]: {json.dumps(_bond(densities, (i, j), centres[i].radial[j]))}"
    yield "functions:"
    for species, centre in enumerate(centres):
        yield f"  {species}:"
        yield from (f"    - {json.dumps(function)}" for function in centre.functions())


def write_yace(model: FittedExpansion, path: Path) -> str:
    """Write the file, and return the lines of a LAMMPS input that use it."""
    if path.suffix != SUFFIX or path.is_dir():
        raise InputError(f"LAMMPS needs a file whose name ends in {SUFFIX}, and {path} is not one.")
    check_folder(path)
    symbols = [chemical_symbols[z] for z in model.expansion.densities.elements]
    with replacing(path) as draft:
        draft.write_text("".join(f"{line}\n" for line in _lines(model, symbols)), encoding="utf-8")
    return f"pair_style pace\npair_coeff * * {_quoted(path)} {' '.join(symbols)}"


def _quoted(path: Path) -> str:
    """Quote a name in which LAMMPS would see several words, a comment or a variable."""
    name = str(path)
    if not set(name) & set(" \t#$&'\""):
        return name
    return f"'{name}'" if '"' in name else f'"{name}"'
