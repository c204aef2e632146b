import numpy as np
import pytest
from playwright.sync_api import expect

import mlpexplorer as mx


def test_a_potential_for_ones_own_data(new_page, serve, tmp_path, monkeypatch, press, tap):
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
    expect(page.get_by_text(f"Frame 0: C2H6O, energy −{-frames.energies[0]:.4f}")).to_be_visible()
    page.locator(".frame-player input").fill("99")
    expect(page.get_by_text("Frame 99: C2H6O")).to_be_visible()

    press(page, "Methods")
    page.get_by_role("checkbox").last.uncheck()
    expect(page.get_by_role("row").filter(has_text="sgdml needs forces")).to_contain_text("does not apply")
    page.get_by_role("checkbox").last.check()
    expect(page.locator(".tree .on b")).to_have_text(["auto", "sgdml"])

    page.get_by_label("Method", exact=True).select_option("bpnn")
    press(page, "▸ Settings")
    for name in ("epochs", "patience"):
        page.get_by_label(name).fill("many")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("The setting epochs takes whole numbers")
    for name in ("epochs", "patience"):
        page.get_by_label(name).fill("100000")
    press(page, "Train")
    expect(page.locator(".training-curve")).to_have_count(2)
    page.reload()
    expect(page.locator(".training-curve")).to_have_count(2)
    press(page, "Stop")
    expect(page.get_by_role("status")).to_contain_text("Stopped")

    other = new_page()
    other.goto(page.url)
    expect(other.get_by_text("2,000", exact=True)).to_be_visible()
    expect(other.get_by_text("mine.npz").or_(other.get_by_role("status"))).to_have_count(0)
    other.close()

    page.get_by_label("Method", exact=True).select_option("sgdml")
    page.get_by_label("Training frames").fill("30")
    page.keyboard.press("Enter")
    press(page, "Train")
    expect(
        page.get_by_text("sgdml, trained on the energies and forces of 30 frames of mine.npz")
    ).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download the model")
    model = mx.load(download.value.path())
    test = mx.hold_out(frames).test
    true, predicted = frames.energies[test], model.predict(frames[test]).energies
    expect(page.get_by_text(f"{np.sqrt(np.mean((predicted - true) ** 2)):.3g}", exact=True)).to_be_visible()
    expect(page.get_by_text(f"Frame {test[np.abs(predicted - true).argmax()]}: energy error")).to_be_visible()
    for place in true.argmin(), true.argmax():
        tap(page, "energy-parity", true[place] - true.mean(), predicted[place] - true.mean())
        expect(page.get_by_text(f"Frame {test[place]}: energy error")).to_be_visible()
    wrong = np.linalg.norm(model.predict(frames[test]).forces[place] - frames.forces[test[place]], axis=1)
    expect(page.get_by_text("Force error by atom")).to_contain_text(f"{wrong.argmax()} {wrong.max():.3g}")

    press(page, "▸ Show the Python")
    monkeypatch.chdir(tmp_path)
    exec(page.locator("pre.python").inner_text(), names := {})
    assert names["model"].predict(frames[test]).energies == pytest.approx(predicted, abs=1e-4)
