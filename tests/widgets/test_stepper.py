import gc
import json
import weakref

import numpy as np
import panel as pn
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from bokeh.models import Select

import mlpexplorer as mx
from mlpexplorer.plots.search import smooth_profile
from mlpexplorer.plots.stepped.band import profile_story
from mlpexplorer.plots.stepped.measures import measure
from mlpexplorer.plots.stepped.plane import surface_story, true_surface
from mlpexplorer.widgets.search.mode_view import mode_frames
from mlpexplorer.widgets.viewer.scene import Scene
from mlpexplorer.widgets.viewer.stepping import Follower


@pytest.fixture(scope="module")
def search():
    return mx.ml_neb(*mx.example("au-on-al"), fmax=0.01, images=5)


def bands_sent(stepper):
    """The 3D frames that the browser has, by iteration."""
    (follower,) = (each for each in stepper.__panel__().select(Follower) if each.target in stepper.view.tags)
    pages = enumerate(json.loads(follower.story)["pages"])
    return {place: json.loads(page)["changes"][""]["frames"] for place, page in pages if page}


def test_only_true_energies_get_the_true_marker(search):
    drawn = profile_story(search, "eV").pages[-1].changes["true"]["data"]["y"]
    assert drawn == pytest.approx([0, search.barrier, search.reaction_energy], abs=1e-5)


def test_the_smooth_profile_peaks_at_the_barrier(search):
    assert smooth_profile(search.iterations[-1])[1].max() == pytest.approx(search.barrier, abs=2e-3)


def test_the_true_surface_has_the_barrier_as_its_pass(search):
    surface, plane = true_surface(search), search.plane
    between = (plane.x > search.initial.positions[-1, 0]) & (plane.x < search.final.positions[-1, 0])
    assert surface.min(0)[between].max() == pytest.approx(search.barrier, abs=0.02)


def test_the_true_surface_of_a_growing_run_is_calculated_once(tmp_path, monkeypatch):
    def grown(**options):
        mx.ml_neb(*mx.example("au-on-al"), fmax=0.01, folder=tmp_path, **options)
        return mx.load(tmp_path)

    early, late = grown(max_calls=1), grown()
    surface, calls, calculate = true_surface(early), [], EMT.calculate
    monkeypatch.setattr(EMT, "calculate", lambda *arguments: calls.append(calculate(*arguments)))
    np.testing.assert_array_equal(true_surface(late), surface)
    assert len(calls) <= len(late.images)


def test_emt_is_not_shown_as_the_true_surface_of_another_calculator():
    initial, final, _ = mx.example("au-on-al")
    other = mx.ml_neb(initial, final, EMT(asap_cutoff=True))
    assert other.plane is not None and true_surface(other) is None


def test_axes_and_colour_bars_follow_the_unit(search):
    profile, surface = (story(search, "kcal/mol") for story in (profile_story, surface_story))
    assert profile.opening["y axis"]["axis_label"] == surface.opening["bar"]["title"] == "Energy (kcal/mol)"
    assert 1 < profile.pages[-1].changes["y"]["end"] / (23.06 * search.barrier) < 1.5
    assert surface.opening["colours"]["low"] == pytest.approx(23.06 * search.reaction_energy, rel=1e-3)


def test_a_final_band_with_fewer_images(search):
    stepper = mx.NEBStepper(search, iteration=0)
    stepper.image = 12
    stepper.iteration = search.calls
    assert (stepper.image, len(bands_sent(stepper)[search.calls])) == (4, 5)
    assert stepper.to_nglview().max_frame == 4


def test_the_browser_holds_the_bands_on_either_side(search):
    bands = bands_sent(mx.NEBStepper(search, iteration=1))
    assert sorted(bands) == [0, 1, 2]
    for place, frames in bands.items():
        drawn = np.array([frame["positions"] for frame in frames])
        assert drawn == pytest.approx(search.iterations[place].positions, abs=1e-3)


def test_bonds_that_break_are_marked():
    water = molecule("H2O")
    frames = np.array([water.positions, water.positions])
    frames[1, 2, 1] -= 2
    drawn = Scene(water, np.zeros(3, bool), frames).frames(frames, [{}, {}])
    assert [frame["bonds"] for frame in drawn] == [[[0, 1, False], [0, 2, True]], [[0, 1, False]]]


def test_a_stepper_waits_for_a_folder_and_follows_it_only_from_the_last_iteration(hop, tmp_path):
    stepper = mx.NEBStepper(tmp_path, picked=[12, 9])
    stepper.__panel__().get_root()
    assert stepper.refresh() and not stepper.ready
    for calls in (1, 2):
        search = mx.ml_neb(*hop, EMT, fmax=0.01, max_calls=calls, folder=tmp_path)
        assert stepper.refresh() and stepper.iteration == len(search.iterations) - 1
        assert max(bands_sent(stepper)) == stepper.iteration
    stepper.iteration = 0
    search = mx.ml_neb(*hop, EMT, fmax=0.01, folder=tmp_path)
    assert not stepper.refresh()
    assert (stepper.iteration, stepper.search.barrier) == (0, search.barrier)
    assert {len(json.loads(each.story)["pages"]) for each in stepper.__panel__().select(Follower)} == {
        len(search.iterations)
    }
    exec(stepper.python().replace("mx.NEBStepper", "again = mx.NEBStepper"), names := {})
    assert (names["again"].iteration, names["again"].image, names["again"].picked) == (
        0,
        stepper.image,
        [12, 9],
    )


def test_searches_with_one_end_show_too(search):
    near = search.images[search.iterations[-1].image - 1].copy()
    for found in mx.ml_dimer(near, EMT, log=print), mx.ml_minimize(near, EMT):
        stepper = mx.NEBStepper(found, picked=[0, 18])
        stepper.__panel__().get_root()
        assert found.converged and len(found.iterations) > 1
        for iteration in range(len(found.iterations)):
            stepper.iteration = iteration
            assert len(bands_sent(stepper)[iteration]) == len(stepper.step.energies)


def test_the_imaginary_mode_is_found_in_the_folder_of_its_own_saddle(search, tmp_path):
    kept = mx.ml_neb(*mx.example("au-on-al"), fmax=0.01, folder=tmp_path)
    assert not mode_frames(kept, None)
    analysis = mx.analyse(kept, EMT)
    assert len(mode_frames(kept, None)) == len(analysis.animation) > 0
    for frame in analysis.animation:
        frame.positions[-1, 2] += 0.1
    assert not mode_frames(kept, analysis)


def test_measures_cross_the_cell_and_turn_without_a_jump():
    chain = Atoms("H3", [(0.2, 0, 0), (4.7, 0, 0), (4.7, 1, 0)], cell=[5, 5, 5], pbc=True)
    assert measure(chain, chain.positions[None], [0, 1]) == pytest.approx([0.5])
    assert measure(chain, chain.positions[None], [0, 1, 2]) == pytest.approx([90])
    turns = np.radians([120, 170, 220])
    band = np.array([[(1, 0, 0), (0, 0, 0), (0, 0, 1), (np.cos(turn), np.sin(turn), 1)] for turn in turns])
    assert measure(Atoms("H4"), band, [0, 1, 2, 3]) == pytest.approx([120, 170, 220])
    band[0, 3] = 0, 0, 2
    assert np.isnan(measure(Atoms("H4"), band, [0, 1, 2, 3])[0])


def test_a_closed_stepper_is_freed(search):
    stepper = mx.NEBStepper(search)
    layout = stepper.__panel__()
    root = layout.get_root()
    layout._cleanup(root)  # these two are what Panel does at the end of a session
    del pn.state._views[root.ref["id"]]
    left = weakref.ref(stepper)
    del stepper, layout, root
    gc.collect()
    assert left() is None


def test_the_final_band_of_several_steps_and_its_levels(three_steps):
    last = len(three_steps.images) - 1
    stepper = mx.NEBStepper(three_steps, iteration=0, level=2)
    root = stepper.__panel__().get_root()
    stepper.param.update(iteration=len(three_steps.iterations) - 1, image=last)
    assert (stepper.image, len(bands_sent(stepper)[stepper.iteration])) == (last, last + 1)
    (choice,) = (each for each in root.select({"type": Select}) if each.title == "State")
    assert choice.value == "Intermediate 1" and "level=2" in stepper.python()
