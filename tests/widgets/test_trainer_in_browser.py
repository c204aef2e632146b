import re

import numpy as np
import pytest
from playwright.sync_api import expect

import mlpexplorer as mx

# The points of a plot's glyph, once the plot is on the page.
_DRAWN = """([name, glyph]) => ((data) => data && { x: [...data.x], y: [...data.y] })(
  [...Bokeh.index.all_views()]
    .find((view) => view.frame && view.el.isConnected && view.model.css_classes.includes(name))
    ?.model.renderers.find((each) => each.name == glyph).data_source.data)"""
# Whether the page needs no sideways scroll, and the 3D view and the plot are clear of each other.
_FITS = """(name) => {
  const views = [...Bokeh.index.all_views()].filter((view) => view.el?.isConnected);
  const plot = views.find((view) => view.frame && view.model.css_classes.includes(name))?.canvas_view.el;
  const structure = views.map((each) => each.shadow_el?.querySelector(".structure-view")).find(Boolean);
  if (!plot || !structure) return false;
  const [a, b] = [plot, structure].map((each) => each.getBoundingClientRect());
  const inside = Math.max(a.right, b.right, document.documentElement.scrollWidth) <= innerWidth;
  return inside && Math.min(a.width, b.width) > 300 && (a.right <= b.left || a.bottom <= b.top);
}"""


def test_a_potential_for_ones_own_data(new_page, serve, tmp_path, press, tap):
    frames = mx.read_dataset("ethanol-xtb")[:100]
    # Two sets of energies that disagree, in kcal/mol with nothing to say so.
    energies = 23.060548 * frames.energies
    arrays = {
        "z": frames[0].numbers,
        "R": frames.positions.reshape(100, -1, 3),
        "F": 23.060548 * frames.forces,
    }
    np.savez(tmp_path / "mine.npz", **arrays, dft_energy=energies, hf_energy=0.9 * energies)
    url, page = serve("mlpexplorer", "dashboard"), new_page()
    page.goto(f"{url}/?page=train")

    page.get_by_label("Data set").select_option(label="Upload my own…")
    with (tmp_path / "huge.xyz").open("wb") as file:
        file.truncate(201 * 10**6)
    page.get_by_label("Labelled frames").set_input_files(tmp_path / "huge.xyz")
    expect(page.get_by_role("alert")).to_contain_text("an upload may have 200 MB")
    page.get_by_label("Labelled frames").set_input_files(tmp_path / "mine.npz")
    question = page.get_by_role("alert").filter(has_text="“Energy key”")
    expect(question).to_contain_text("hf_energy")
    assert str(tmp_path) not in question.inner_text()
    page.get_by_label("Energy key").fill("dft_energy")
    page.get_by_label("Energy unit").select_option("kcal/mol")
    press(page, "Read again")
    page.get_by_text(f"Frame 0: C2H6O, energy −{-frames.energies[0]:.4f}").wait_for()
    page.locator(".frame-player input").fill("99")
    page.get_by_text("Frame 99: C2H6O").wait_for()

    press(page, "Methods")
    forces = page.get_by_label("Train on forces too")
    forces.uncheck()
    expect(page.get_by_role("row").filter(has_text="sgdml needs forces")).to_contain_text("does not apply")
    forces.check()
    expect(page.locator(".tree .on b")).to_contain_text(["auto", "sgdml"])

    train, size = page.get_by_role("button", name="Train", exact=True), page.get_by_label("Training frames")
    method = page.get_by_label("Method", exact=True)
    size.fill("2000")
    page.keyboard.press("Enter")
    expect(page.get_by_role("note")).to_have_text("“Training frames” must be at most 80.")
    expect(train).to_be_disabled()
    size.fill("30")
    method.select_option("sgdml")
    forces.uncheck()
    expect(page.get_by_role("note")).to_contain_text("sgdml needs forces, and “Train on forces too”")
    expect(train).to_be_disabled()

    method.select_option("bpnn")
    press(page, "▸ Settings")
    page.get_by_label("epochs").fill("many")
    page.keyboard.press("Enter")
    expect(page.get_by_role("note")).to_contain_text("The setting epochs needs a whole number")
    for name in ("epochs", "patience"):
        page.get_by_label(name).fill("100000")
    press(page, "kcal/mol")
    press(page, "Train")
    expect(page.locator(".training-curve")).to_have_count(1)  # of the energies alone
    page.reload()
    expect(page.locator(".training-curve")).to_have_count(1)  # of the energies alone
    page.wait_for_function(f"(names) => ({_DRAWN})(names)?.y.length > 3", arg=["training-curve", "Points"])
    expect(page.get_by_role("button", name="kcal/mol")).to_have_class(re.compile("bk-active"))
    page.get_by_text("mine.npz", exact=True).wait_for()
    expect(size).to_have_value("30")
    expect(forces).not_to_be_checked()
    press(page, "Stop")
    expect(page.get_by_role("status")).to_contain_text("Stopped")

    other = new_page()
    other.goto(f"{url}/?page=train")
    other.get_by_text("2,000", exact=True).wait_for()
    expect(other.get_by_text("mine.npz").or_(other.get_by_role("status"))).to_have_count(0)
    other.close()

    press(page, "eV")
    method.select_option("sgdml")
    forces.check()
    expect(page.get_by_role("status")).to_have_count(0)
    press(page, "Train")
    summary = "sgdml, trained on the energies and forces of 30 frames of mine.npz"
    page.get_by_text(summary).wait_for()

    second = page.context.new_page()  # of the same user
    second.goto(f"{url}/?page=train")
    second.get_by_label("Method", exact=True).select_option("bpnn")
    press(second, "▸ Settings")
    expect(second.get_by_label("patience")).to_have_value("100000")
    second.get_by_label("epochs").fill("12")
    press(second, "Train")
    second.get_by_text("bpnn, trained on").wait_for()
    press(second, "Training")
    assert second.wait_for_function(_DRAWN, arg=["training-curve", "Points"]).json_value()["x"] == [
        *range(1, 13)
    ]
    second.close()

    expect(page.get_by_label("Trained model")).to_contain_text("bpnn-mine-1")
    with page.expect_download() as download:
        press(page, "Download the model")
    model = mx.load(download.value.path())
    assert (download.value.suggested_filename, model.method.name) == ("sgdml-mine-1.mlp", "sgdml")
    test = mx.hold_out(frames).test
    true, predicted = frames.energies[test], model.predict(frames[test]).energies
    rmse = page.get_by_text(f"{np.sqrt(np.mean((predicted - true) ** 2)):.3g}", exact=True)
    rmse.wait_for()
    page.get_by_text(f"Frame {test[np.abs(predicted - true).argmax()]}: energy error").wait_for()
    for place in true.argmin(), true.argmax():
        tap(page, "energy-parity", true[place] - true.mean(), predicted[place] - true.mean())
        page.get_by_text(f"Frame {test[place]}: energy error").wait_for()
    wrong = np.linalg.norm(model.predict(frames[test]).forces[place] - frames.forces[test[place]], axis=1)
    expect(page.get_by_text("Force error by atom")).to_contain_text(f"{wrong.argmax()} {wrong.max():.3g}")
    expect(page.get_by_text("Force error of an atom: 0")).to_contain_text(f"{wrong.max():.3g} eV/Å")
    page.get_by_role("row", name="symmetries yes").wait_for()

    fourth = np.argsort(-np.abs(predicted - true))[3]
    page.locator(".rank-player input").fill("4")
    page.get_by_text(f"Frame {test[fourth]}: energy error").wait_for()
    for tab, plot in ("Data", "energy-trace"), ("Errors", "energy-parity"):
        press(page, tab)
        for width in 390, 1280:
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_function(_FITS, arg=plot)
    page.get_by_text(f"Frame {test[fourth]}: energy error").wait_for()
    ring = page.wait_for_function(_DRAWN, arg=["energy-parity", "ring"]).json_value()
    assert ring["x"] + ring["y"] == pytest.approx([true[fourth], predicted[fourth]] - true.mean(), abs=1e-4)

    press(page, "Rename…")
    page.get_by_label("New name").fill("my best")
    press(page, "Rename")
    page.get_by_text("models/my best/").wait_for()
    page.goto(serve("mlpexplorer", "dashboard") + "/?page=train")  # a server that has seen none of this
    page.get_by_text(summary).wait_for()
    rmse.wait_for()
    page.get_by_text("of 80; another 20").wait_for()
    press(page, "Delete…")
    press(page, "Delete for good")
    expect(page.get_by_label("Trained model").locator("option")).to_have_text(["None", "bpnn-mine-1"])


@pytest.mark.long
def test_a_model_for_lammps_is_compared_exported_and_run(page, serve, press, tap, fits, tmp_path):
    page.goto(serve("mlpexplorer", "dashboard") + "/?page=train")
    page.get_by_label("Training frames").fill("12")
    page.get_by_label("Method", exact=True).select_option("ace")
    page.get_by_label("Reference").select_option(label="EMT")
    press(page, "▸ Settings")
    page.get_by_label("functions").fill("60")
    page.get_by_label("l_max").fill("1")
    page.keyboard.press("Enter")
    press(page, "Train")
    page.get_by_role("row").filter(has_text="EMT as it is, zero shifted").wait_for()
    page.get_by_text("pair_coeff * * model.yace H C O").wait_for()
    with page.expect_download() as exported:
        press(page, "Export for LAMMPS")
    with page.expect_download() as saved:
        press(page, "Download the model")
    model = mx.load(saved.value.path())
    model.export(tmp_path / "own.yace")
    assert exported.value.path().read_text() == (tmp_path / "own.yace").read_text()

    press(page, "Dynamics")
    page.get_by_label("Time step").fill("4")
    page.keyboard.press("Enter")
    expect(page.get_by_role("note")).to_contain_text("these atoms need less than 3")
    page.get_by_label("Time step").fill("0.5")
    data = mx.read_dataset("ethanol-xtb")
    test, kept = data[mx.hold_out(data).test], []
    run = mx.stability(model, test[int(test.energies.argmin())], 30_000, 500, progress=kept.append)
    page.get_by_label("Temperature").fill("30000")
    page.get_by_label("Length").fill("500")
    page.keyboard.press("Enter")
    press(page, "Run dynamics")
    expect(page.get_by_text(f"The run failed after {run.femtoseconds:g} fs")).to_contain_text(run.reason)
    page.get_by_text("Force uncertainty of an atom").wait_for()
    tap(page, "dynamics-uncertainty", 5, 0)
    sigmas = model.predict(kept[1].atoms).force_sigmas[0]
    expect(page.get_by_text(re.compile("^5 fs: energy"))).to_contain_text(
        f"{sigmas.argmax()}, ±{sigmas.max():.3g} eV/Å"
    )
    expect(page.get_by_label("Distribution of")).to_have_value("Dihedral C0–C1–O2–H3")
    page.get_by_label("Distribution of").select_option("C–O distances")
    press(page, "▸ Show the Python")
    page.get_by_text("distance_shares(frames, ('C', 'O'))").wait_for()
    fits(page.locator("body"), 390)
