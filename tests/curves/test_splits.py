from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator
from scipy.signal import lfilter
from scipy.spatial.distance import cdist, pdist

import mlpexplorer as mx
from mlpexplorer.curves.selection import SAMPLINGS, training_order
from mlpexplorer.curves.splits import split
from mlpexplorer.diagnostics.conformers import modes_of


def wander(ethanol, frames, memory, seed=0):
    """Ethanol with displacements that are forgotten after `memory` frames."""
    noise = np.random.default_rng(seed).normal(size=(frames, 9, 3))
    keep = np.exp(-1 / memory)
    moves = lfilter([0.05 * np.sqrt(1 - keep**2)], [1, -keep], noise, axis=0)
    positions = (ethanol[0].positions + moves).reshape(-1, 3)
    return replace(ethanol[[0] * frames], positions=positions, files=None, steps=None)


def test_independent_frames_are_all_used_and_the_test_set_ignores_the_sizes(ethanol):
    small, large = (split(ethanol, size, 0, None, None) for size in (10, 1600))
    assert (len(small.test), len(small.pool), small.gap) == (400, 1600, 0)
    assert sorted([*small.test, *small.pool]) == list(range(2000))
    assert np.array_equal(small.test, large.test)
    assert not np.array_equal(small.test, split(ethanol, 10, 1, None, None).test)


def test_the_test_set_gives_way_to_a_large_size_but_not_without_end(ethanol):
    assert len(split(ethanol, 1800, 0, None, None).test) == 200
    with pytest.raises(mx.InputError, match="1990 is more than the 1900 frames"):
        split(ethanol, 1990, 0, None, None)


def test_a_turned_copy_never_crosses_over(ethanol):
    copies = ethanol[np.arange(300) % 100]
    turned = replace(copies, positions=np.where(copies.owners[:, None] < 100, 1, -1) * copies.positions)
    found = split(turned, 10, 0, None, None)
    assert found.duplicates == 200
    assert sorted(np.r_[found.test, found.pool] % 100) == list(range(100))


@pytest.mark.parametrize("seed", range(5))
def test_no_training_frame_remembers_a_test_frame(ethanol, seed):
    memory = [2, 5, 10, 20, 40][seed]
    found = split(wander(ethanol, 4000, memory, seed), 10, seed, None, None)
    assert len(found.test) == 800
    assert len(found.pool) >= 2400
    assert np.abs(found.test[:, None] - found.pool).min() > 3 * memory  # a correlation below 0.05


def test_blocks_keep_test_frames_as_far_away_as_new_data_is(ethanol):
    data, fresh = wander(ethanol, 3000, 20), wander(ethanol, 600, 20, seed=1)

    def distance(test, pool):
        return cdist(*(frames.positions.reshape(-1, 27) for frames in (test, pool))).min(1).mean()

    blocks, scattered = (split(data, 10, 0, None, gap) for gap in (None, 0))
    honest = distance(fresh, data[blocks.pool])
    assert distance(data[blocks.test], data[blocks.pool]) == pytest.approx(honest, rel=0.1)
    assert distance(data[scattered.test], data[scattered.pool]) < 0.4 * honest


def test_replicas_that_take_turns_and_runs_too_short_are_noticed(ethanol):
    replicas = mx.Dataset.concatenate([wander(ethanol, 500, 5, seed) for seed in range(4)])
    assert split(replicas[np.arange(2000).reshape(4, -1).T.ravel()], 10, 0, None, None).gap >= 60
    short = split(wander(ethanol, 100, 100), 10, 0, None, None)
    assert short.gap < short.memory


def test_isolated_atoms_and_bare_geometries_are_neither_tested_nor_counted(ethanol):
    atom = Atoms("H")
    atom.calc = SinglePointCalculator(atom, energy=-13.0, forces=np.zeros((1, 3)))
    data = mx.Dataset.from_labelled([atom, *ethanol[:60]])
    data = replace(data, energies=np.where(np.arange(61) == 7, np.nan, data.energies))
    found = split(data, 10, 0, None, 0)
    assert found.isolated.tolist() == [0]
    assert {*found.test, *found.pool} == set(range(61)) - {0, 7}


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_training_sets_are_nested_and_differ_between_repeats(ethanol, sampling):
    pool = np.arange(1, 2000, 2)
    short, long, other = (
        training_order(ethanol, pool, sampling, n, 0, r) for n, r in [(9, 0), (90, 0), (9, 1)]
    )
    assert np.array_equal(short, long[:9])
    assert len(set(long) & set(pool)) == 90
    assert not np.array_equal(short, other)


def test_each_farthest_point_is_the_farthest(ethanol):
    features = np.array([1 / pdist(atoms.positions) for atoms in ethanol[:200]])
    order = training_order(ethanol, np.arange(200), "farthest", 20, 0, 0)
    for count in range(1, 20):
        assert cdist(features, features[order[:count]]).min(1).argmax() == order[count]


def test_balanced_sampling_gives_a_rare_conformer_its_share(ethanol):
    modes = modes_of(mx.rotatable_dihedrals(ethanol)[0].angles(ethanol))
    assert np.bincount(modes).min() < 300
    assert (
        np.bincount(modes[training_order(ethanol, np.arange(2000), "balanced", 90, 0, 0)]).tolist()
        == [30] * 3
    )


def steps_between(test, pool):
    return np.abs(test[:, None] - pool).min()


def test_hold_out_is_the_split_of_a_study(ethanol):
    data = wander(ethanol, 600, 4)
    for seed in 0, 1:
        study, parts = split(data, 1, seed, None, None), mx.hold_out(data, seed=seed)
        assert (parts.test.tolist(), sorted(parts.pool)) == (study.test.tolist(), study.pool.tolist())


def test_later_frames_are_tested_past_a_gap_and_without_copies(ethanol):
    data = wander(ethanol, 600, 5)[np.r_[:600, :50]]
    parts = mx.hold_out(data, 300, in_order=True)
    assert parts.pool.tolist() == list(range(300))
    assert 315 < parts.test.min() < parts.test.max() < 600


@pytest.mark.parametrize(("runs", "length"), [(30, 4), (12, 10), (5, 60)])
@pytest.mark.parametrize("in_files", [False, True])
def test_short_runs_are_held_out_whole(ethanol, runs, length, in_files):
    data = mx.Dataset.concatenate([wander(ethanol[seed:], length, 10 * length, seed) for seed in range(runs)])
    job, step = np.divmod(np.arange(len(data)), length)
    data = replace(data, files=job.astype(str) if in_files else None, steps=step if in_files else None)
    parts = mx.hold_out(data)
    assert not set(job[parts.test]) & set(job[parts.pool])
    assert len(parts.test) == pytest.approx(len(data) / 5, abs=length)
    assert len(parts.test) + len(parts.pool) == len(data)


def test_one_run_among_independent_frames_is_both_trained_and_tested_on(ethanol):
    data = mx.Dataset.concatenate([ethanol[:1000], wander(ethanol, 300, 5)])
    job = np.arange(1300) // 1000
    parts = mx.hold_out(replace(data, files=job.astype(str), steps=np.arange(1300) % 1000))
    assert np.bincount(job[parts.test]).tolist() == [200, 60]
    assert steps_between(parts.test[parts.test >= 1000], parts.pool[parts.pool >= 1000]) > 10


@pytest.mark.parametrize("length", [1, 100])
def test_a_trajectory_that_goes_on_in_other_files_keeps_its_gaps(ethanol, length):
    job, step = np.divmod(np.arange(1000), length)
    parts = mx.hold_out(replace(wander(ethanol, 1000, 5), files=job.astype(str), steps=step))
    assert steps_between(parts.test, parts.pool) > 15


def test_a_shuffled_trajectory_is_recognised(ethanol):
    rough, order = wander(ethanol, 1010, 5), np.random.default_rng(0).permutation(1000)
    smooth = lfilter(np.hanning(10) / np.hanning(10).sum(), 1, rough.positions.reshape(1010, -1), axis=0)
    data = replace(rough[10:], positions=smooth[10:].reshape(-1, 3), files=None, steps=None)
    parts = mx.hold_out(data[order])
    assert steps_between(order[parts.test], order[parts.pool]) > 15


def test_wrapping_atoms_into_the_cell_neither_hides_nor_makes_a_trajectory(ethanol):
    def wrapped(data):
        cells = np.tile(4.0 * np.eye(3), (len(data), 1, 1))
        return replace(
            data, positions=(data.positions - ethanol.positions[0]) % 4, cells=cells, pbc=~data.pbc
        )

    assert split(wrapped(wander(ethanol, 1000, 5)), 1, 0, None, None).gap >= 15
    assert split(wrapped(wander(ethanol, 1000, 0.01)), 1, 0, None, None).gap == 0


def test_the_only_frame_of_a_composition_is_trained_on(ethanol):
    ethene = molecule("C2H4")
    ethene.calc = SinglePointCalculator(ethene, energy=-170.0, forces=np.zeros((6, 3)))
    data = mx.Dataset.from_labelled([ethene, *ethanol[:9]])
    assert all(0 in mx.hold_out(data, seed=seed).pool for seed in range(10))
