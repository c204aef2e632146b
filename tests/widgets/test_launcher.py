import json

import ase.io
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.jobs.analysing import parse_indices
from mlpexplorer.jobs.search_code import search_code
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.search import in_unit
from mlpexplorer.runs.journal import open_journal
from mlpexplorer.search.geometry.end_points import Remedy
from mlpexplorer.search.preview import preview


def test_atom_numbers_and_ranges():
    assert parse_indices("7, 0 2-4 3", 8) == [0, 2, 3, 4, 7]
    assert parse_indices(" ", 8) is None
    for text in "8", "4-2", "-1", "Au", "0-999999999":
        with pytest.raises(mx.InputError, match="from 0 to 7"):
            parse_indices(text, 8)


def test_the_python_of_a_request_has_its_choices():
    code = search_code(SearchRequest("ethane", calculator="gfn1-xtb", guide=None, verify="steps"))
    assert all(part in code for part in ["named_calculator('gfn1-xtb')", "guide=None", "verify='steps'"])
    assert "guide" not in search_code(SearchRequest("ethane"))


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


def test_each_reaction_has_its_own_settings_also_after_a_restart():
    form = mx.SearchLauncher(tab="Rates", workspace=Workspace.of("secret")).form
    form.fmax.value, form.verify.value = 0.01, "band"
    form.example.value = None
    assert form.request == SearchRequest(calculator="")
    form.calculator.value, form.max_calls.value = "xtb", 7
    form.example.value = "au-on-al"
    workspace = Workspace()
    workspace._memory = json.loads((Workspace.of("secret").folder / "forms.json").read_text())
    again = mx.SearchLauncher(tab="Rates", workspace=workspace).form
    assert again.request == SearchRequest("au-on-al", fmax=0.01, verify="band")
    again.example.value = None
    assert again.request == SearchRequest(calculator="xtb", max_calls=7)


@pytest.mark.parametrize(
    ("atoms", "options", "message"),
    [
        (Atoms("Fe"), {"calculator": "emt"}, "EMT does not know Fe"),
        (molecule("OH"), {"calculator": "xtb", "multiplicity": 1}, "9 electrons cannot have multiplicity 1"),
        (Atoms("OH", [(0, 0, 0), (1, 0, 0)]), {"calculator": "xtb"}, "Set “Charge”: -1 or the like"),
    ],
)
def test_a_calculator_that_must_fail_is_refused_in_the_words_of_the_form(atoms, options, message):
    with pytest.raises(mx.InputError) as refusal:
        SearchRequest(**options).check_calculator(atoms)
    assert message in mx.SearchLauncher(tab="Rates")._plain(refusal.value)


def test_a_path_is_read_as_a_script_reads_it(hop, tmp_path):
    band, files = preview(*hop).images[::7], [str(tmp_path / f"{name}.traj") for name in "ifp"]
    for frames, expected in (band[1:2], 1), (3 * band, 3):  # one structure, and a band at three steps
        for file, content in zip(files, [*hop, frames], strict=True):
            ase.io.write(file, content)
        path = SearchRequest("", *files).structures()[2]
        assert len(path) == expected
        assert preview(*files).images == preview(*hop, path).images


def test_stored_messages_follow_the_unit():
    text = "It was relaxed by -0.500 eV, is uncertain by 2e-02 eV, and its force is 0.03 eV/Å."
    expected = "It was relaxed by −11.53 kcal/mol, is uncertain by 0.46 kcal/mol, and its force is 0.03 eV/Å."
    assert (in_unit(text, "kcal/mol"), in_unit(text, "eV")) == (expected, text)


def test_a_run_is_interrupted_only_if_no_process_holds_its_folder():
    workspace = Workspace()
    SearchRequest("au-on-al").save(folder := workspace.new_folder("searches", "hop"))
    run = mx.SearchLauncher(workspace=workspace)._runs.shown
    with open_journal(folder, {"kind": "neb"}):
        assert run.state[0] == "running"
    assert run.state[0] == "interrupted"
