"""Wrong units and signs are refused with the right advice, and sound data is not refused."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.calculators.lj import LennardJones
from ase.cluster import Icosahedron
from ase.optimize import BFGS
from ase.units import Bohr

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.examples import xtb
from mlpexplorer.data.units import ENERGY

from .mistakes import SYSTEMS, follow, read, remedies, written_in


def relative(data):
    return replace(data, energies=data.energies - data.energies.min())


@pytest.fixture(scope="module")
def kinds(ethanol, copper, label, rattled):
    """Data sets whose evidence differs: bonds to H or none, similar frames or none, forces or none."""
    pytest.importorskip("tblite")
    strained, relaxation = rattled(molecule("CH3CH2OH"), 0.05, 1)[0], []
    strained.calc = xtb()
    optimiser = BFGS(strained, logfile=None)
    optimiser.attach(lambda: relaxation.append(Dataset.from_labelled([strained])))
    optimiser.run(0.01, 15)
    alloys = rattled(bulk("Pd", cubic=True) * (2, 1, 1), 0.08, 12)
    for index, alloy in enumerate(alloys):
        alloy.symbols[: index % 7] = "Ag"
    return [
        ethanol,
        relative(ethanol),
        replace(ethanol, energies=ethanol.energies - 3900),  # as large as all-electron energies
        replace(ethanol, flat_forces=None),
        copper,
        label(alloys),
        Dataset.concatenate(relaxation),
    ]


def test_following_a_message_never_gives_wrong_numbers(kinds):
    rng = np.random.default_rng(0)
    for data in kinds:
        for system in rng.permutation(len(SYSTEMS))[:5]:
            part = data[np.sort(rng.permutation(len(data))[: rng.integers(len(data) * 2 // 3, len(data))])]
            assert follow(part, SYSTEMS[system]) in ("one remedy", "among candidates"), SYSTEMS[system]


@pytest.mark.parametrize("unit", [unit for unit in ENERGY if unit != "eV"])
def test_bonds_to_hydrogen_leave_one_unit(ethanol, xyz, refusal, unit):
    data, factor = relative(ethanol), 1 / ENERGY[unit]
    path = xyz(data, energy=factor, forces=factor)
    assert f'Pass energy_unit="{unit}" (--energy-unit {unit})' in refusal(path)
    np.testing.assert_allclose(read_dataset(path, energy_unit=unit).energies, data.energies, atol=1e-9)


def test_a_metal_leaves_hartree_and_rydberg(copper, xyz, refusal):
    message = refusal(xyz(copper, energy=1 / ENERGY["Rydberg"], forces=1 / ENERGY["Rydberg"]))
    assert {options["energy_unit"] for options in remedies(message)} == {"Hartree", "Rydberg"}


@pytest.mark.parametrize(("true", "claimed"), [("kcal/mol", "kJ/mol"), ("Rydberg", "Hartree")])
@pytest.mark.parametrize("frames", [8, 60])
def test_a_neighbouring_unit_is_noticed(ethanol, true, claimed, frames):
    file = written_in(relative(ethanol)[:frames], true, "Angstrom", f"{true}/Angstrom", False)
    source = read(file, energy_unit=claimed).source
    assert f'energy_unit="{true}"' in source.warnings[0]
    assert not source.forces_match_energies


def test_a_stated_unit_yields_to_proof(ethanol):
    with pytest.raises(InputError, match='Pass energy_unit="kcal/mol"'):
        read(written_in(ethanol, "kcal/mol", "Angstrom", "kcal/mol/Angstrom", False), {"energy": "kJ/mol"})


@pytest.mark.parametrize("system", ["ethanol", "copper"])
@pytest.mark.parametrize(
    ("scales", "options"),
    [
        ({"forces": -1}, {"gradients": True}),
        ({"forces": Bohr}, {"force_unit": "eV/Bohr"}),
        ({"forces": Bohr / ENERGY["Hartree"]}, {"force_unit": "Hartree/Bohr"}),
        ({"forces": 1 / ENERGY["kcal/mol"]}, {"force_unit": "kcal/mol/Angstrom"}),
        ({"length": 1 / Bohr, "forces": Bohr}, {"length_unit": "Bohr"}),
        ({"length": 0.1, "forces": 10}, {"length_unit": "nm"}),
    ],
)
def test_the_advice_reads_the_file_right(request, xyz, refusal, same, system, scales, options):
    data = request.getfixturevalue(system)
    path = xyz(data, **scales)
    [(option, value)] = options.items()
    assert f"Pass {option}={value!r} (".replace("'", '"') in refusal(path)
    same(read_dataset(path, **options), data)


def test_energies_per_atom(ethanol, xyz, refusal):
    assert "per atom" in refusal(xyz(ethanol, energy=1 / 9))


def test_options_always_win_and_warn(ethanol, xyz, caplog):
    path = xyz(ethanol, energy=1000, forces=-5)
    data = read_dataset(path, energy_unit="eV", force_unit="eV/A", gradients=False)
    np.testing.assert_allclose(data.flat_forces, -5 * ethanol.flat_forces, atol=1e-9)
    assert caplog.text.count("read as you said") == 1


def test_an_unknown_unit_lists_the_known(ethanol, xyz, refusal):
    assert "kcal/mol" in refusal(xyz(ethanol), energy_unit="joule")


def test_sound_data_is_not_refused(ethanol, label, rattled, xyz):
    argon = partial(LennardJones, sigma=3.4, epsilon=0.0104, rc=7)
    sets = [
        ethanol,
        label(rattled(molecule("CH3CH2OH"), 0.1)),
        label(rattled(molecule("N2"), 0.1)),
        label(rattled(bulk("Al", cubic=True), 0.02)),
        label(rattled(fcc111("Pt", (2, 2, 2), vacuum=6), 0.25)),
        label(rattled(bulk("Ar", cubic=True), 0.2), argon),
        label(rattled(Icosahedron("Ar", 2, latticeconstant=1.56), 0.05), LennardJones),
        label([bulk("Cu", a=a, cubic=True) for a in np.linspace(3.2, 4.6, 20)]),
        label([Atoms("Cu2", [[0, 0, 0], [0, 0, r]]) for r in np.linspace(1.8, 5, 8)]),
        label([molecule(name) for name in ("H2O", "CH4", "NH3", "C6H6", "CO2", "CH3OH", "HCN")]),
    ]
    rng = np.random.default_rng(0)
    for data in sets:
        for count in (1, 2, 5, len(data)):
            part = data[rng.permutation(len(data))[:count]]
            for variant, forces in [(part, 1), (relative(part), 1), (part, None)]:
                assert np.array_equal(read_dataset(xyz(variant, forces=forces)).energies, variant.energies)
