import holoviews as hv
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT
from bokeh.models import ColorBar, Plot

import mlpexplorer as mx
from mlpexplorer.plots.search import energy_profile, smooth_profile
from mlpexplorer.search.true_surface import true_surface
from mlpexplorer.widgets.scene import Scene


@pytest.fixture(scope="module")
def search():
    return mx.ml_neb(*mx.example("au-on-al"), fmax=0.01, images=5)


def test_only_true_energies_get_the_true_marker(search):
    layers = {layer.label: layer for layer in energy_profile(search) if isinstance(layer, hv.Scatter)}
    assert layers["true"]["e"] == pytest.approx([0, search.barrier, search.reaction_energy])


def test_the_smooth_profile_peaks_at_the_barrier(search):
    assert smooth_profile(search.iterations[-1])[1].max() == pytest.approx(search.barrier, abs=2e-3)


def test_the_true_surface_has_the_barrier_as_its_pass(search):
    surface, plane = true_surface(search), search.plane
    between = (plane.x > search.initial.positions[-1, 0]) & (plane.x < search.final.positions[-1, 0])
    assert surface.min(0)[between].max() == pytest.approx(search.barrier, abs=0.02)


def test_emt_is_not_shown_as_the_true_surface_of_another_calculator():
    initial, final, _ = mx.example("au-on-al")
    assert true_surface(mx.ml_neb(initial, final, EMT(asap_cutoff=True), log=print)) is None


def test_axes_and_colour_bars_follow_the_unit(search):
    stepper = mx.NEBStepper(search)
    root = stepper.__panel__().get_root()
    stepper.unit = "kcal/mol"
    (profile,) = (
        plot for plot in root.select({"type": Plot}) if plot.yaxis[0].axis_label == "Energy (kcal/mol)"
    )
    assert 1 < profile.y_range.end / (23.06 * search.barrier) < 1.5
    assert [bar.title for bar in root.select({"type": ColorBar})] == ["Energy (kcal/mol)"] * 2


def test_a_final_band_with_fewer_images(search):
    stepper = mx.NEBStepper(search, iteration=0)
    stepper.__panel__().get_root()
    stepper.image = 12
    assert (stepper.view.frame, len(stepper.view.frames)) == (12, 15)
    stepper.iteration = search.calls
    assert (stepper.image, stepper.view.frame, len(stepper.view.frames)) == (4, 4, 5)
    assert stepper.to_nglview().max_frame == 4


def test_bonds_that_break_are_marked():
    water = molecule("H2O")
    frames = np.array([water.positions, water.positions])
    frames[1, 2, 1] -= 2
    drawn = Scene(water, np.zeros(3, bool), frames).frames(frames, 0 * frames, ["#000000"] * 2)
    assert [frame["bonds"] for frame in drawn] == [[[0, 1, False], [0, 2, True]], [[0, 1, False]]]
