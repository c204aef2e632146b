from dataclasses import replace

import numpy as np

import mlpexplorer as mx
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors


def test_a_test_frame_is_named_by_its_file_as_text():
    test = replace(
        mx.read_dataset("ethanol-xtb")[:2], files=np.array(["a.xyz", "<b>.xyz"]), steps=np.array([7, 3])
    )
    prediction = mx.Prediction(test.sizes, test.energies + np.array([0, 1]), test.flat_forces + 0.1)
    view = ErrorView(FrameErrors.of(prediction, test, np.array([7, 33])), "eV")
    assert view._caption.object.startswith("Frame 3 of &lt;b&gt;.xyz: energy error +1 eV")
