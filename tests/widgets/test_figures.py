"""Figures for a paper, read back from their files."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from ase.calculators.emt import EMT
from matplotlib.image import imread

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.plots.export.reaction import PAPER_STYLE, paper_figure
from mlpexplorer.plots.search import UNRESOLVED


@pytest.fixture(scope="module")
def search():
    return mx.ml_neb(*mx.example("au-on-al"), fmax=0.01)


@pytest.fixture
def words(tmp_path):
    def in_svg(subject, **options):
        mx.save_plot(subject, tmp_path / "figure.svg", **options)
        return [text.text for text in ElementTree.parse(tmp_path / "figure.svg").findall(".//{*}text")]

    return in_svg


def test_a_profile_has_the_last_band_alone_and_tells_true_from_predicted(search):
    lines = {line.get_gid(): line for line in paper_figure(search, "profile", "kJ/mol").axes[0].lines}
    assert len(search.iterations) > 2 and sorted(lines) == ["curve", "predicted", "true"]
    for name, predicted in ("true", False), ("predicted", True):
        images = [image for image in search.images if image.info["predicted"] == predicted]
        energies = [each.get_potential_energy() - search.initial.get_potential_energy() for each in images]
        assert lines[name].get_ydata() == pytest.approx(96.485 * np.array(energies), abs=0.01)


def test_a_figure_names_its_saddle_in_its_unit(search, words):
    found = words(search, unit="kcal/mol")
    assert {"Saddle", f"{23.0605 * search.barrier:.2f}", "Relative energy (kcal/mol)", "±2σ"} <= {*found}


def test_an_unconverged_search_says_so_and_has_no_levels(hop, words):
    short = mx.ml_neb(*hop, EMT, fmax=0.001, max_calls=1)
    assert "Saddle" not in (found := words(short))
    assert any(text.startswith("Not converged") for text in found)
    with pytest.raises(mx.InputError, match="Only a converged search"):
        words(short, kind="levels")


@pytest.mark.parametrize("kind", ["profile", "levels"])
def test_every_state_is_named_and_no_label_covers_another(three_steps, words, kind):
    found = words(three_steps, kind=kind)
    for level in three_steps.levels:
        assert level.name in found and f"{level.energy:z.3f}".replace("-", "−") in found
    barrier, effective = three_steps.barrier, three_steps.effective_barrier
    assert f"Barrier {barrier:.3f} eV, effective barrier {effective:.3f} eV" in found
    with mpl.rc_context(PAPER_STYLE):
        figure = paper_figure(three_steps, kind, "eV")
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) == len(three_steps.levels)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_only_unresolved_legs_are_dotted(three_steps, words):
    never_looked_for_wells = mx.load(Path(__file__).parents[1] / "stored" / "search-1")
    assert UNRESOLVED in words(never_looked_for_wells, kind="levels")
    assert UNRESOLVED not in words(three_steps, kind="levels")


def test_the_command_writes_each_format(three_steps, tmp_path, capsys):
    def report(name, *options):
        return main(["report", str(three_steps.folder), "--out", str(tmp_path / name), *options])

    assert report("a.pdf", "--kind=levels", "--unit=kJ/mol") == report("a.png") == 0
    assert b"/FontFile2" in (tmp_path / "a.pdf").read_bytes()  # TrueType, which an editor takes as text
    assert imread(tmp_path / "a.png").shape[1] > 2000
    assert [report("a.pdf"), report("a.doc"), report("a.html", "--kind=levels")] == [2, 2, 2]
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"kind": "bars"}, {"unit": "Hartree"}])
def test_a_mistake_writes_nothing(search, tmp_path, options):
    with pytest.raises(mx.InputError, match="must be one of"):
        mx.save_plot(search, tmp_path / "a.pdf", **options)
    assert not (tmp_path / "a.pdf").exists()
