import re
import shutil

import ase.io
import pytest
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.runs.journal import find_runs

# It makes as many calls as the file `allowed` says, and then waits. It fails while the file `broken` exists.
CALCULATOR = """
import time
from pathlib import Path
from ase.calculators.emt import EMT

class Gated(EMT):
    def calculate(self, *arguments, **keywords):
        here = Path({folder!r})
        if (here / "broken").exists():
            raise RuntimeError("the licence has run out")
        while len((here / "calls").read_text()) >= int((here / "allowed").read_text() or 0):
            time.sleep(0.05)
        super().calculate(*arguments, **keywords)
        with (here / "calls").open("a") as calls:
            calls.write("x")

def make():
    return Gated()
"""
NAME = "<img src=x onerror=oops()>.traj"


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    def run(page, containing):
        """Runs the shown Python in an empty folder, and checks that it writes nothing anywhere."""
        expect(code := page.locator("pre.python")).to_contain_text(containing)
        (tmp_path / "empty").mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / "empty")
        before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*") if file.is_file()}
        capsys.readouterr()
        exec(code.inner_text(), {})
        assert before == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*") if file.is_file()}
        return " ".join(capsys.readouterr().out.split())

    return run


def tiles_of(page):
    return [": ".join(text.split("\n")) for text in page.locator(".tiles > div:has(b)").all_inner_texts()]


def rows_of(page, between):
    rows = page.locator(".scroll tr:has(td)").all_inner_texts()
    assert rows
    return [between.join(row.split("\t")) for row in rows]


def downloaded(page, press, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.suggested_filename, download.value.path()


def enter(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def test_no_paid_call_or_input_is_lost(new_page, serve, hop, tmp_path, press, pick_atoms, printed, until):
    def calls():
        return len((tmp_path / "calls").read_text())

    def allow(more):
        (tmp_path / "allowed").write_text(str(calls() + more))

    (tmp_path / "gated.py").write_text(CALCULATOR.format(folder=str(tmp_path)))
    for name in "calls", "broken":
        (tmp_path / name).touch()
    allow(3)
    for name, atoms in {NAME: hop[0], "final.traj": hop[1], "short.traj": hop[1][:-1]}.items():
        ase.io.write(tmp_path / name, atoms)
    url, page = serve("mlpexplorer", "dashboard", "--calculator=gated.py:make"), new_page()
    page.goto(url)
    run, choice = page.get_by_role("button", name="Run", exact=True), page.get_by_label("Run to show")

    page.get_by_label("Reaction").select_option(label="Upload my own…")
    page.get_by_text("Upload both end points").wait_for()
    page.get_by_label("Initial state").set_input_files(tmp_path / NAME)
    page.get_by_text(NAME).wait_for()
    page.get_by_label("Final state").set_input_files(tmp_path / "short.traj")
    expect(page.get_by_role("alert")).to_contain_text("only one has atom 12 (Au)")
    expect(run).to_be_disabled()
    page.get_by_label("Final state").set_input_files(tmp_path / "final.traj")
    page.get_by_text("The end points pass the checks").wait_for()
    pick_atoms(page, hop[0].positions[[12]])
    expect(page.locator(".picked-atoms input")).to_have_value("12")
    page.locator(".picked-atoms input").fill("12 9")
    page.keyboard.press("Enter")
    distance = hop[0].get_distance(12, 9, mic=True)
    page.get_by_text(f"Distance Au12–Al9: {distance:.3f} Å").wait_for()

    # A failed run says why, and only until it goes on.
    run.click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("This run failed.*the licence has run out"))
    expect(page.get_by_text("Waiting for the first call")).to_have_count(0)
    (tmp_path / "broken").unlink()
    press(page, "Resume")
    page.get_by_text("Call 1 went to image").wait_for()
    expect(page.get_by_text("This run failed")).to_have_count(0)
    press(page, "kcal/mol")
    choice.select_option("Example: au-on-al")
    page.get_by_text("10.01 kcal/mol", exact=True).wait_for()
    page.reload()
    page.get_by_text("10.01 kcal/mol", exact=True).wait_for()
    page.get_by_text("final.traj").wait_for()
    expect(page.get_by_role("status")).to_contain_text("Searching")
    (folder,) = find_runs(*tmp_path.glob("work/*/searches"))
    shutil.copytree(folder, folder.with_name("cut"))  # as a restart of the server leaves it
    press(page, "Stop")
    choice.select_option("cut")
    page.get_by_text("This run was interrupted").wait_for()
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    expect(page.get_by_text("Stopped.")).to_have_count(0)
    press(page, "Delete…")
    press(page, "Delete for good")
    page.get_by_text("This run was stopped").wait_for()
    assert not folder.with_name("cut").exists()

    other = new_page()
    other.goto(page.url)
    expect(other.get_by_label("Run to show").locator("option")).to_have_text(["Example: au-on-al"])
    other.close()

    allow(1000)
    press(page, "Resume")
    page.get_by_text("The final band, with the saddle").wait_for()
    search = mx.load(folder)
    barrier = f"{23.0605 * search.barrier:.2f}"
    assert search.barrier == pytest.approx(0.365, abs=0.01)
    assert calls() == search.calls + 3  # the ends, and a check on Resume

    # A smaller fmax that is stopped leaves the result.
    allow(2)
    enter(page, "fmax (eV/Å)", "0,003")
    press(page, "Resume")
    page.get_by_text("Not converged at fmax 0.003").wait_for()
    press(page, "Stop")
    page.get_by_text("This run was stopped").wait_for()
    press(page, "Rename…")
    page.get_by_label("New name").fill("my hop")
    press(page, "Rename")
    expect(choice).to_have_value("my hop")
    press(page, "▸ Show the Python")
    text = printed(page, "my hop")
    assert f"Barrier at fmax 0.05: {barrier} kcal/mol" in tiles_of(page)
    assert " ".join(tiles_of(page)) in text

    # Another browser tab, on another run, changes nothing about this one's downloads.
    second = page.context.new_page()
    second.goto(url)
    second.get_by_label("Run to show").select_option("Example: au-on-al")
    second.get_by_text("10.01 kcal/mol", exact=True).wait_for()
    name, file = downloaded(page, press, "Saddle")
    assert name == "my-hop-saddle.extxyz"
    assert ase.io.read(file, format="extxyz").positions == pytest.approx(search.saddle.positions, abs=1e-6)
    second.close()
    name, file = downloaded(page, press, "Report")
    assert name == "my-hop.html" and f"{barrier} kcal/mol" in file.read_text()

    press(page, "Compare")
    allow(2 + 7)
    before = calls()
    press(page, "Run classic NEB")
    until(lambda: calls() == before + 9)
    until(lambda: len(next(tmp_path.rglob("classic-*/journal.jsonl")).read_text().splitlines()) == 10)
    press(page, "Stop")
    classic = page.get_by_role("row").filter(has_text="classic NEB").get_by_role("cell")
    expect(classic.nth(2)).to_have_text("none: unfinished")
    allow(1000)
    press(page, "Resume classic NEB")
    page.get_by_text("Classic NEB has converged for this run").wait_for()
    expect(page.get_by_role("button", name="Run classic NEB")).to_be_disabled()
    expect(classic.nth(2)).not_to_have_text("none: unfinished")
    assert float(classic.nth(2).inner_text()) == pytest.approx(float(barrier), abs=0.12)
    assert calls() - before == int(classic.nth(3).inner_text()) + 3  # the ends, and the check
    assert " ".join(rows_of(page, " ")) in printed(page, "classics_in")


@pytest.mark.long
def test_the_python_of_each_tab_prints_its_numbers(page, serve, hop, tmp_path, press, printed):
    def upload(label, name, frames, **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        ase.io.write(tmp_path / name, frames, **options)
        page.get_by_label(label).set_input_files(tmp_path / name)

    def fits_a_phone():
        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= 390")
        page.set_viewport_size({"width": 1366, "height": 1100})

    page.goto(serve("mlpexplorer", "dashboard"))
    enter(page, "fmax (eV/Å)", "0.01")
    page.get_by_label("Reaction").select_option(label="Upload my own…")
    expect(page.get_by_label("fmax (eV/Å)")).to_have_value("0.05")
    press(page, "▸ Path or whole band")
    upload("A path, or alone a whole band", "both.traj", [hop[0], hop[1][[12, *range(12)]]])
    expect(page.get_by_role("alert")).to_contain_text("different order")
    press(page, "Reorder the atoms")
    page.get_by_text("The final state was renumbered").wait_for()
    expect(page.get_by_text("different order")).to_have_count(0)
    expect(page.get_by_label("Atom order").locator("option:checked")).to_have_text("Renumber the final state")
    page.locator(".remove-path").get_by_role("button").click()
    page.get_by_text("Upload the initial and the final state").wait_for()

    detour = hop[0].copy()
    detour.positions[-1] = (hop[0].positions[-1] + hop[1].positions[-1]) / 2 + (0, 0, 0.5)
    for atoms in (ends := [hop[0].copy(), hop[1].copy()]) + [detour]:
        atoms.pbc = True  # as in a file of VASP's
    upload("Initial state", "IS/CONTCAR", ends[0], format="vasp")
    page.locator(".remove-initial").wait_for()
    upload("A path, or alone a whole band", "detour.traj", detour)
    page.locator(".remove-path").wait_for()
    upload("Final state", "FS/CONTCAR", ends[1], format="vasp")
    page.get_by_text("The end points pass the checks").wait_for()
    page.get_by_text("Choose a calculator.").wait_for()
    press(page, "kcal/mol")
    press(page, "▸ Show the Python")
    assert " ".join(tiles_of(page)) in printed(page, "preview")

    page.get_by_label("Calculator").select_option(label="EMT")
    press(page, "Run")
    page.get_by_text("The final band, with the saddle").wait_for()
    assert tiles_of(page)[0].startswith("Barrier: 8.")
    assert " ".join(tiles_of(page)) in printed(page, "NEBStepper")
    fits_a_phone()

    press(page, "Rates")
    enter(page, "Temperature (K)", "500")
    enter(page, "Atoms that vibrate", "0")
    page.get_by_text("“Atoms that vibrate” names atom 0, which is fixed.").wait_for()
    enter(page, "Atoms that vibrate", "12")
    press(page, "Analyse")
    page.get_by_text("Saddle at 500 K, with the vibrations of atom 12 (Au)").wait_for()
    rows = " ".join(rows_of(page, ": "))
    assert "eV" not in rows and "cal/(mol K)" in rows
    assert rows in printed(page, "indices=[12]")
    fits_a_phone()

    press(page, "Compare")
    page.get_by_label("Example: au-on-al").check()
    press(page, "Run classic NEB")
    expect(page.locator(".scroll tr:has(td)")).to_have_count(3)
    page.get_by_text("Classic NEB has converged for this run").wait_for()
    expect(page.get_by_text("unfinished")).to_have_count(0)
    rows = rows_of(page, " ")
    assert " ".join(rows) in printed(page, "classic_neb")
    fits_a_phone()
    name, file = downloaded(page, press, "Save comparison")
    assert name == "CONTCAR-to-CONTCAR-1-vs-au-on-al.html"
    page.goto(shutil.copy(file, tmp_path / name).as_uri())
    page.locator(".compared-calls canvas").first.wait_for()
    assert rows_of(page, " ") == rows
