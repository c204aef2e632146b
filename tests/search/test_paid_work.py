"""Going on with a search, or with a classic NEB, loses nothing that was paid for."""

import json

import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.runs.journal import read_journal
from mlpexplorer.search.classic import classic_neb


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.traj")}


def test_a_tighter_fmax_that_is_cut_short_anywhere_keeps_the_confirmed_result(hop, tmp_path):
    hop[0].positions[-1, 2] += 0.004  # a minimum at the first fmax only, so it is relaxed on resuming
    loose = mx.ml_neb(*hop, EMT, fmax=0.1, folder=tmp_path)
    files, seen = files_in(tmp_path), []

    def look(line):  # what a kill at this moment would leave
        if line.startswith(("relax", "call")):
            found = mx.load(tmp_path)
            assert (found.converged, found.barrier, found.fmax) == (False, None, 0.003)
            assert found.confirmed.summary() == loose.summary()
            assert files_in(tmp_path) == files
            seen.append(line.split()[0])

    tight = mx.ml_neb(*hop, EMT, fmax=0.003, folder=tmp_path, log=look)
    assert {*seen} == {"relax", "call"}
    assert tight.confirmed is tight
    assert np.abs(ase.io.read(tmp_path / "saddle.traj").get_forces()).max() < 0.003


def test_the_command_and_the_figure_say_at_which_fmax_it_was_confirmed(tmp_path, capsys):
    def neb(*options):
        code = main(["neb", "--example=au-on-al", f"--out={tmp_path}", *options])
        return code, capsys.readouterr().out

    neb("--fmax=0.2")
    loose = mx.load(tmp_path)
    short = "--fmax=0.002", f"--max-calls={loose.calls}"
    code, text = neb(*short)
    assert code == 1 and "Not converged at fmax 0.002" in text
    assert f"{loose.barrier:.4f} eV, at fmax 0.2 eV/Å" in text
    result = json.loads(neb(*short, "--json")[1])
    assert (result["converged"], result["barrier"], result["confirmed"]) == (False, None, loose.summary())
    assert ase.io.read(result["saddle"]).positions == pytest.approx(loose.saddle.positions)
    mx.save_plot(mx.load(tmp_path), tmp_path / "levels.svg", kind="levels")
    assert "Confirmed at fmax 0.2 eV/Å, and not at 0.002" in (tmp_path / "levels.svg").read_text()


def test_a_corrected_call_overturns_only_a_result_that_rests_on_it(hop, tmp_path):
    loose = mx.ml_neb(*hop, EMT, fmax=0.1, folder=tmp_path)
    mx.ml_neb(*hop, EMT, fmax=0.003, max_calls=loose.calls + 1, folder=tmp_path)
    header, *records = read_journal(tmp_path)
    calls = [record for record in records if record["record"] == "call"]
    for index, stands in (len(calls) - 1, True), (len(calls) - 2, False):
        corrected = mx.Search(header, [*records, calls[index] | {"replaces": index}])
        assert bool(corrected.confirmed) == stands


def test_a_classic_neb_resumes_and_repeats_no_call(hop, spy, tmp_path):
    whole = classic_neb(*hop, EMT)
    assert not classic_neb(*hop, spy, max_calls=12, folder=tmp_path).converged
    assert classic_neb(*hop, spy, folder=tmp_path) == whole
    assert len(spy.seen) == whole.calls + 2 + 1  # the ends, and the check
    for ends, calculator in (hop[::-1], EMT), (hop, LennardJones):
        with pytest.raises(mx.InputError, match="holds a"):
            classic_neb(*ends, calculator, folder=tmp_path)


def test_a_classic_neb_starts_on_the_path_of_a_search(hop, spy):
    detour = hop[0].copy()
    detour.positions[-1] = (hop[0].positions[-1] + hop[1].positions[-1]) / 2 + (0, 0, 1.5)
    search = mx.ml_neb(*hop, EMT, path=[detour], max_calls=1)
    classic_neb(search.initial, search.final, spy, path=search.path, max_calls=5)
    assert max(atoms.positions[-1, 2] for atoms in spy.seen) > detour.positions[-1, 2] - 0.3
