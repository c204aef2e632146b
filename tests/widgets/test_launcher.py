import pytest
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.jobs.analysing import parse_indices
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.search.geometry.end_points import Remedy


def test_atom_numbers_and_ranges():
    assert parse_indices("7, 0 2-4 3", 8) == [0, 2, 3, 4, 7]
    assert parse_indices(" ", 8) is None
    for text in "8", "4-2", "-1", "Au", "0-999999999":
        with pytest.raises(mx.InputError, match="from 0 to 7"):
            parse_indices(text, 8)


def test_the_python_of_a_request_has_its_choices():
    code = SearchRequest("ethane", calculator="gfn1-xtb", guide=None, verify="steps").python()
    assert all(part in code for part in ["named_calculator('gfn1-xtb')", "guide=None", "verify='steps'"])
    assert "guide" not in SearchRequest("ethane").python()


def test_a_users_calculator_may_have_a_name_of_the_table():
    form = mx.SearchLauncher(calculators={"chgnet": EMT, "GFN1-xTB": EMT}, tab="Rates").form
    for name in "chgnet", "GFN1-xTB":
        form.calculator.value = form.calculator.options[name]
        assert isinstance(form.request.make_calculator(EMT), EMT)


def test_a_chosen_order_outlasts_new_end_points_and_a_remedy_does_not():
    launcher = mx.SearchLauncher(tab="Rates")
    form = launcher.form
    form.example.value = None
    form.apply(Remedy("reorder", True, "Reorder the atoms", ""))
    launcher.refresh()
    assert form.reorder.value is form.request.reorder is True
    form._receive("initial", ["other.xyz"])
    assert form.reorder.value is form.request.reorder is None
    form.reorder.value = False
    form._receive("initial", ["third.xyz"])
    assert form.reorder.value is form.request.reorder is False
