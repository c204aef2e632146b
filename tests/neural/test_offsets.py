from dataclasses import replace

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.offsets import element_offsets, frame_offsets, isolated_frames


def labelled(frames, energies):
    return replace(Dataset.from_structures(frames), energies=np.array(energies))


def test_least_squares_recovers_additive_energies():
    h, c, o = -13.6, -1029.1, -2041.3
    data = labelled(map(molecule, ["H2O", "CH4", "CO2"]), [2 * h + o, c + 4 * h, c + 2 * o])
    np.testing.assert_allclose(element_offsets(data)[[1, 6, 8]], [h, c, o], atol=1e-9)


def test_one_composition_gives_its_mean_energy():
    data = labelled([molecule("CH3CH2OH")] * 2, [-4210.0, -4211.0])
    np.testing.assert_allclose(frame_offsets(element_offsets(data), data), -4210.5, atol=1e-9)


def test_isolated_atoms_set_their_elements_and_least_squares_the_rest():
    frames = [Atoms("H", cell=[12] * 3, pbc=True), Atoms("H"), molecule("H2O"), bulk("Cu")]
    data = labelled(frames, [-13.0, -12.0, -2076.0, -3.5])
    assert isolated_frames(data).tolist() == [True, True, False, False]
    np.testing.assert_allclose(element_offsets(data)[[1, 8, 29]], [-13.0, -2050.0, -3.5])
