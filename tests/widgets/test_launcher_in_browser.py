import ase.io
import pytest
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.runs.journal import find_runs

# It answers only while the file `open` exists, or for its first three calls.
CALCULATOR = """
import time
from pathlib import Path
from ase.calculators.emt import EMT

class Gated(EMT):
    def calculate(self, *arguments, **keywords):
        here = Path({folder!r})
        while len((here / "calls").read_text()) >= 3 and not (here / "open").exists():
            time.sleep(0.05)
        super().calculate(*arguments, **keywords)
        with (here / "calls").open("a") as calls:
            calls.write("x")

def make():
    return Gated()
"""
NAME = "<img src=x onerror=oops()>.traj"


def test_a_barrier_for_ones_own_end_points(new_page, serve, hop, tmp_path, monkeypatch, press, pick_atoms):
    (tmp_path / "gated.py").write_text(CALCULATOR.format(folder=str(tmp_path)))
    (tmp_path / "calls").touch()
    for name, atoms in {NAME: hop[0], "final.traj": hop[1], "short.traj": hop[1][:-1]}.items():
        ase.io.write(tmp_path / name, atoms)
    url, page = serve("mlpexplorer", "dashboard", "--calculator=gated.py:make"), new_page()
    page.goto(url)

    page.get_by_label("Reaction").select_option(label="Upload my own…")
    expect(page.get_by_text("Upload the initial and the final state")).to_be_visible()
    page.get_by_label("Initial state").set_input_files(tmp_path / NAME)
    expect(page.get_by_text(NAME)).to_be_visible()
    page.get_by_label("Final state").set_input_files(tmp_path / "short.traj")
    expect(page.get_by_role("alert")).to_contain_text("only one has atom 12 (Au)")
    page.get_by_label("Final state").set_input_files(tmp_path / "final.traj")
    expect(page.get_by_text("The end points pass the checks")).to_be_visible()
    pick_atoms(page, hop[0].positions[[12]])
    expect(page.locator(".picked-atoms input")).to_have_value("12")
    page.locator(".picked-atoms input").fill("12 9")
    page.keyboard.press("Enter")
    expect(
        page.get_by_text(f"Distance Au12–Al9: {hop[0].get_distance(12, 9, mic=True):.3f} Å")
    ).to_be_visible()
    assert not (tmp_path / "calls").read_text()

    press(page, "Run")
    expect(page.get_by_text("Call 1 went to image")).to_be_visible()
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Searching")
    press(page, "Stop")
    expect(page.get_by_role("status")).to_contain_text("Stopped")
    expect(page.get_by_text("not found").first).to_be_visible()

    other = new_page()
    other.goto(page.url)
    expect(other.get_by_label("Run to show").locator("option")).to_have_text(["Example: au-on-al"])
    other.close()

    (tmp_path / "open").touch()
    press(page, "Resume")
    expect(page.get_by_text("The final band, with the saddle")).to_be_visible()
    (searches,) = tmp_path.glob("work/*/searches")
    search = mx.load(*find_runs(searches))
    assert search.barrier == pytest.approx(0.365, abs=0.01)
    assert len((tmp_path / "calls").read_text()) == search.calls + 3  # the ends, and a check on Resume
    expect(page.get_by_text(f"{search.barrier:.3f} eV", exact=True).first).to_be_visible()
    with page.expect_download() as download:
        press(page, "Saddle")
    saddle = ase.io.read(download.value.path(), format="extxyz")
    assert saddle.positions == pytest.approx(search.saddle.positions, abs=1e-6)
    with page.expect_download() as download:
        press(page, "Report")
    assert f"{search.barrier:.3f} eV" in download.value.path().read_text()

    press(page, "Compare")
    press(page, "Run classic NEB")
    classic = page.get_by_role("row").filter(has_text="classic NEB").get_by_role("cell")
    expect(classic).to_have_count(7)
    *_, barrier, calls = classic.all_inner_texts()
    assert float(barrier) == pytest.approx(search.barrier, abs=0.005)
    assert int(calls) > search.calls

    press(page, "▸ Show the Python")
    monkeypatch.chdir(tmp_path)
    names = {"calculator": EMT()}
    exec(page.locator("pre.python").inner_text(), names)
    assert names["search"].barrier == pytest.approx(search.barrier, abs=1e-4)
    assert names["classic"].calls == int(calls)


def test_a_button_mends_the_order_of_a_band_in_one_file(page, serve, hop, tmp_path, monkeypatch, press):
    ase.io.write(tmp_path / "both.traj", [hop[0], hop[1][[12, *range(12)]]])
    page.goto(serve("mlpexplorer", "dashboard"))
    page.get_by_label("Reaction").select_option(label="Upload my own…")
    press(page, "▸ Path or whole band")
    page.get_by_label("A path, or alone a whole band").set_input_files(tmp_path / "both.traj")
    expect(page.get_by_role("alert")).to_contain_text("different order")
    press(page, "Reorder the atoms")
    expect(page.get_by_text("The final state was renumbered")).to_be_visible()
    expect(page.get_by_text("different order")).to_have_count(0)
    expect(page.get_by_label("Atom order").locator("option:checked")).to_have_text("Renumber the final state")
    page.get_by_label("Calculator").select_option(label="EMT")
    page.get_by_label("Guide").select_option(label="None")
    press(page, "Run")
    expect(page.get_by_text("The final band, with the saddle")).to_be_visible()

    press(page, "Rates")
    page.get_by_label("Temperature (K)").fill("500")
    page.get_by_label("Atoms that vibrate").fill("13")
    page.keyboard.press("Enter")
    press(page, "Analyse")
    expect(page.get_by_role("alert")).to_contain_text("Give atoms from 0 to 12")
    page.get_by_label("Atoms that vibrate").fill("12")
    page.keyboard.press("Enter")
    press(page, "Analyse")
    expect(page.get_by_text("Saddle at 500 K, with the vibrations of atom 12 (Au)")).to_be_visible()
    shown = page.get_by_role("row").filter(has_text="ΔG‡").get_by_role("cell").last.inner_text()

    press(page, "▸ Show the Python")
    monkeypatch.chdir(tmp_path)
    exec(page.locator("pre.python").inner_text(), names := {})
    assert float(shown.split()[0]) == pytest.approx(names["analysis"].free_energy_barrier, abs=2e-3)
    assert names["search"].barrier == pytest.approx(0.3745, abs=0.01)
