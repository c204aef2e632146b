"""Calculators by name. SevenNet and CHGNet run for real; the packages that download weights do not."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, molecule
from ase.constraints import FixAtoms

import mlpexplorer as mx
from mlpexplorer.calculators import named
from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.calculators.named import CALCULATORS, guides_for, named_calculator
from mlpexplorer.cli import main
from mlpexplorer.cli.calculators import make_guide

NEUTRAL = ElectronicState()


def needs(name):
    if not CALCULATORS[name].installed and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")


def hop():
    """H goes from one hollow of a rigid Cu layer to the next."""
    initial = fcc100("Cu", (2, 2, 1), vacuum=5.0)
    add_adsorbate(initial, "H", 0.6, "hollow")
    initial.constraints, initial.info = FixAtoms(range(4)), {}
    final = initial.copy()
    final.positions[-1, 0] += initial.cell[0, 0] / 2
    return initial, final


@pytest.fixture
def install_only(monkeypatch):
    def pretend(*modules):
        monkeypatch.setattr(named, "find_spec", lambda module: object() if module in modules else None)

    return pretend


def test_guides_suit_the_system(install_only):
    install_only("tblite", "sevenn", "chgnet", "mace", "fairchem", "aimnet")
    water, boxed, copper = molecule("H2O"), molecule("H2O", vacuum=5, pbc=True), bulk("Cu")
    for atoms in water, boxed:
        assert guides_for(atoms, True) == ["gfn2-xtb", "gfn1-xtb"]
    assert guides_for(copper, False) == []
    assert guides_for(Atoms("UO"), True) == []
    install_only("chgnet")
    assert guides_for(water, True) == []


def test_choosing_a_guide_imports_no_package():
    code = (
        "import sys; from ase import Atoms; from mlpexplorer.calculators.named import *\n"
        "for molecule in True, False: guides_for(Atoms('H', pbc=True), molecule)\n"
        "print(*{'torch', 'tblite', 'sevenn', 'chgnet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("SevenNet", "sevenn"),
        ("mace-off", "mace-torch"),
        ("uma-oc20", "fairchem-core"),
        ("aimnet2", "aimnet"),
    ],
)
def test_a_missing_package_is_named(install_only, name, package):
    install_only()
    with pytest.raises(mx.InputError, match=f"pip install {package}`"):
        named_calculator(name, NEUTRAL)


def test_xtb_gets_its_method_and_state():
    settings = named_calculator("GFN1-xTB", ElectronicState(1, 2)).parameters
    assert (settings["method"], settings["charge"], settings["multiplicity"]) == ("GFN1-xTB", 1, 2)
    with pytest.raises(mx.InputError, match="stands for method='GFN1-xTB'"):
        named_calculator("gfn1-xtb", NEUTRAL, method="GFN2-xTB")


def test_loading_leaves_the_process_as_it_was(monkeypatch, install_only, capsys):
    def meddle(state, **parameters):
        print("licence")
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(torch.get_num_threads() + 1)
        torch.manual_seed(41)
        return named_calculator("emt")

    def settings():
        return torch.get_default_dtype(), torch.get_num_threads(), torch.get_rng_state().tolist()

    install_only("mace")
    monkeypatch.setitem(CALCULATORS, "mace-off", replace(CALCULATORS["mace-off"], make=meddle))
    before = settings()
    named_calculator("mace-off", NEUTRAL)
    assert settings() == before
    assert capsys.readouterr() == ("", "licence\n")


@pytest.mark.parametrize(("name", "other"), [("sevennet", "sevennet-l3i5"), ("chgnet", "chgnet-r2scan")])
def test_a_network_finds_a_saddle_and_resumes(name, other, tmp_path, capfd):
    needs(name)
    calculator = named_calculator(name, NEUTRAL)
    assert capfd.readouterr() == ("", "")
    options = {"folder": tmp_path, "guide": None}
    search = mx.ml_neb(*hop(), calculator, **options)
    assert search.converged
    saddle, initial = (calculator.get_potential_energy(each) for each in (search.saddle, search.images[0]))
    assert search.barrier == pytest.approx(saddle - initial, abs=1e-4)
    assert search.saddle.positions[-1, 0] == pytest.approx(hop()[0].cell[0, 0] / 2, abs=0.2)  # the bridge
    assert search.saddle.get_forces().dtype == np.float64
    again = mx.ml_neb(*hop(), named_calculator(name, NEUTRAL), **options)
    assert (json.dumps(again.barrier), again.calls) == (repr(search.barrier), search.calls)
    with pytest.raises(mx.InputError, match=r"another calculator.*model was"):
        mx.ml_neb(*hop(), named_calculator(other, NEUTRAL), **options)
    with pytest.raises(mx.InputError, match="charge 1 would not reach"):
        mx.ml_neb(*hop(), calculator, charge=1, guide=None)
    with pytest.raises(mx.InputError, match="would ignore the parameter 'xc'"):
        named_calculator(name, NEUTRAL, xc="PBE")


def test_chgnet_sees_no_images_along_an_open_direction():
    needs("chgnet")
    calculator = named_calculator("chgnet", NEUTRAL)
    thin, wide = hop()[0], hop()[0]
    thin.cell[2], wide.pbc = 0, True
    for open_, closed in (molecule("H2O"), molecule("H2O", vacuum=9, pbc=True)), (thin, wide):
        assert calculator.get_forces(open_) == pytest.approx(calculator.get_forces(closed), abs=1e-3)


def test_an_element_that_a_network_never_learned_is_refused(tmp_path, capsys):
    Atoms("Po2", [(0, 0, 0), (0, 0, 3)]).write(tmp_path / "po.xyz")
    assert main(["minimize", str(tmp_path / "po.xyz"), "--calculator", "chgnet", "--out", str(tmp_path)]) == 2
    assert "not trained on Po" in capsys.readouterr().err


def test_the_guide_option_passes_names_through():
    def guide(name, *words):
        given = argparse.Namespace(guide=name, guide_param=list(words), charge=None, multiplicity=None)
        return make_guide(given, [molecule("H2O")])

    assert [guide("auto"), guide("None"), guide("GFN1-xTB")] == ["auto", None, "gfn1-xtb"]
    assert guide("xtb", "method=GFN1-xTB").parameters["method"] == "GFN1-xTB"
    with pytest.raises(mx.InputError, match="needs a --guide"):
        guide("auto", "method=GFN1-xTB")
