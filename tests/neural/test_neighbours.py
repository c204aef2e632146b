import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.neighborlist import neighbor_list

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError


def structures():
    rng = np.random.default_rng(0)
    skewed = [[3.0, 0, 0], [5.5, 2.5, 0], [-2.0, 4.0, 3.5]]
    return [
        molecule("CH3CH2OH"),
        Atoms("H"),
        bulk("Cu"),
        bulk("NaCl", "rocksalt", a=5.6, cubic=True),
        fcc111("Al", (1, 2, 3)),  # no third cell vector
        fcc111("Al", (2, 2, 2), vacuum=1.0),  # open along a short one
        Atoms("C2", [[0, 0, 0], [1.2, 0.3, 0]], cell=[2.5, 0, 0], pbc=[True, False, False]),
        *(
            Atoms("H4", rng.uniform(-12, 12, (4, 3)), cell=skewed, pbc=pbc)
            for pbc in ([1, 1, 1], [1, 0, 1], [0, 1, 0])
        ),
    ]


def in_order(centres, others, vectors):
    rows = np.column_stack([centres, others, vectors])
    return rows[np.lexsort(rows.round(6).T)]


@pytest.mark.parametrize("cutoff", [0.5, 3.1, 6.3])
def test_a_mixed_batch_has_the_pairs_that_ase_finds(cutoff):
    frames = structures()
    dataset = Dataset.from_structures(frames)
    expected = []
    for start, atoms in zip(dataset.starts, frames, strict=True):
        centres, others, vectors = neighbor_list("ijD", atoms, cutoff)
        expected.append((centres + start, others + start, vectors))
    pairs = neighbour_list(dataset, cutoff)
    np.testing.assert_allclose(
        in_order(pairs.centres, pairs.others, pairs.vectors),
        in_order(*map(np.concatenate, zip(*expected, strict=True))),
        atol=1e-10,
    )
    assert (np.diff(pairs.centres) >= 0).all()


@pytest.mark.parametrize(
    ("atoms", "cause"),
    [
        (Atoms("H2"), "same position"),
        (Atoms("H2", [[0, 0, 0], [3, 0, 0]], cell=[3, 3, 3], pbc=True), "same position"),
        (Atoms("H", cell=[3, 3, 0], pbc=True), "cell vector"),
        (Atoms("H", cell=[0.01, 0.01, 0.01], pbc=True), "lengths are in Å"),
    ],
)
def test_impossible_geometries_are_refused(atoms, cause):
    with pytest.raises(InputError, match=cause):
        neighbour_list(Dataset.from_structures([atoms]), 4.0)


def test_chunks_cover_everything_once():
    assert chunks(np.array([4, 4, 4, 30, 1, 1]), 8) == [slice(0, 2), slice(2, 4), slice(4, 6)]
    assert chunks(np.array([], int), 8) == []


def test_a_list_does_not_depend_on_which_cutoffs_were_asked_for_before():
    atoms = Atoms(
        "H3", [[0, 0, 0], [1.1, 0.2, 0], [0.3, 4, 1]], cell=[2.1, 2.6, 3.3], pbc=[True, True, False]
    )
    shared, cutoffs = Dataset.from_structures([atoms]), [3.0, 5.0, 1.5, 4.0, 5.0]
    for cutoff, found in zip(cutoffs, [neighbour_list(shared, each) for each in cutoffs], strict=True):
        expected = neighbour_list(Dataset.from_structures([atoms]), cutoff)
        for name in "centres", "others", "vectors":
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
