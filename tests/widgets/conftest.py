import io
import os
import re
import shutil
import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlparse

import nbformat
import numpy as np
import psutil
import pytest
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms, FixedPlane
from ase.optimize import BFGS
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import mlpexplorer as mx

PATIENCE = int(os.environ.get("MLPEXPLORER_TEST_PATIENCE", 180))  # seconds; the machine may be small and busy
# `wait_for` is the cheaper way to await an element: each try of `expect` that fails describes the whole page.
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLPEXPLORER_WORK", str(tmp_path / "work"))


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture(scope="session")
def browser():
    # The first is the same engine without the browser's own interface, which takes seconds for each user.
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        webgl = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        # The rest of a page draws several times faster without the emulated GPU.
        plain = [
            "--disable-gpu-compositing",
            "--disable-gpu-rasterization",
            "--disable-accelerated-2d-canvas",
        ]
        # Unlike a route of Playwright's, this leaves the browser its cache of files and compiled scripts.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=path, args=webgl + plain + offline)


@pytest.fixture
def new_page(browser):
    """Makes pages of separate users. An outside request or a script error fails the test."""
    faults, contexts = [], []

    def check(request):
        if urlparse(request.url).hostname not in ("127.0.0.1", None):
            faults.append(request.url)

    def make():
        # The layout is that of a full window, with a quarter of the pixels for the emulated GPU to fill.
        window = {"viewport": {"width": 1366, "height": 1100}, "device_scale_factor": 0.5}
        contexts.append(browser.new_context(**window))
        contexts[-1].set_default_timeout(1000 * PATIENCE)
        contexts[-1].on("request", check)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        return page

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


@contextmanager
def running(start_python, words, port=0, **options):
    """Runs `python -m WORDS --port N` until the block ends, and gives its address."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    process = start_python(
        "-m", *(str(word).format(port=port) for word in words), f"--port={port}", **options
    )
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            assert process.is_running() and process.status() != psutil.STATUS_ZOMBIE, "the server stopped"
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        process.wait()


@pytest.fixture
def dashboard(start_python, tmp_path):
    """For a test that stops its server: `with dashboard(port) as url`."""
    return lambda port=0: running(start_python, ["mlpexplorer", "dashboard"], port=port, cwd=tmp_path)


@pytest.fixture
def serve(start_python, tmp_path):
    with ExitStack() as stack:
        yield lambda *words, **options: stack.enter_context(
            running(start_python, words, **{"cwd": tmp_path} | options)
        )


@pytest.fixture
def jupyter(serve, tmp_path):
    """Starts `mlpexplorer lab` on the test's folder, with more lines of Jupyter's configuration."""

    def start(configuration=""):
        homes = {f"JUPYTER_{name}_DIR": tmp_path / name for name in ("CONFIG", "DATA", "RUNTIME")}
        homes |= {f"JUPYTERLAB_{name}_DIR": tmp_path / name for name in ("SETTINGS", "WORKSPACES")}
        homes["JUPYTER_CONFIG_DIR"].mkdir()
        (homes["JUPYTER_CONFIG_DIR"] / "jupyter_server_config.py").write_text(configuration)
        environment = os.environ | homes | {"JUPYTER_TOKEN": "test", "IPYTHONDIR": tmp_path / "ipython"}
        return serve("mlpexplorer", "lab", ".", "--no-browser", "--allow-root", env=environment)

    return start


# JupyterLab asks this on a busy machine, when it has not started after 12 s. It is the only harmless dialog.
SLOW_START = "The loading screen is taking a long time"
# In one step, as that dialog closes by itself when JupyterLab is ready. Its first button is "Keep Waiting".
_DISMISS = """dialogs => dialogs.map((dialog) => {
  const text = dialog.innerText;
  dialog.querySelector(".jp-Dialog-button").click();
  return text;
})"""


@pytest.fixture
def notebook(jupyter, page, tmp_path):
    """Runs cells in JupyterLab, and gives a function that runs one of them by its index.

    A cell that raises fails the test, and so does any dialog but the one about a slow start.
    """
    dialogs, unexpected = page.locator(".jp-Dialog"), []

    def dismiss():
        unexpected.extend(text for text in dialogs.evaluate_all(_DISMISS) if SLOW_START not in text)

    def check_dialogs():  # not in the handler, whose errors do not reach the test
        dismiss()
        assert not unexpected, "JupyterLab opened a dialog"

    def start(*cells):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
        nbformat.write(book, tmp_path / "test.ipynb")
        page.add_locator_handler(dialogs.first, dismiss)
        page.goto(f"{jupyter()}/doc/tree/test.ipynb?token=test")
        page.get_by_text("| Idle").wait_for()  # a cell that runs any sooner asks which kernel to take

        def run(index):
            cell = page.locator(".jp-CodeCell").nth(index)
            prompt = cell.locator(".jp-InputPrompt")
            for _ in range(PATIENCE):  # while it is starting, JupyterLab takes the focus back
                cell.locator(".cm-content").click()
                page.keyboard.press("Control+Enter")
                page.wait_for_timeout(1000)
                if prompt.inner_text() != "[ ]:":
                    break
            expect(prompt).to_have_text(re.compile(r"\[\d+\]"))
            check_dialogs()
            assert "Traceback (most recent call last)" not in cell.inner_text()
            return cell

        return run

    yield start
    check_dialogs()


@pytest.fixture
def press():
    return lambda area, name: area.get_by_role("button", name=name, exact=True).click()


@pytest.fixture
def fits(until):
    """Checks that nothing in an area sticks out sideways at these widths of the window."""
    misfits = Path(__file__).with_name("misfits.js").read_text()

    def check(area, *widths):
        for width in widths:
            area.page.set_viewport_size({"width": width, "height": 1100})
            with suppress(AssertionError):  # plots follow a moment later; the next line names what does not
                until(lambda: not area.evaluate(misfits))
            assert not area.evaluate(misfits), width

    return check


@pytest.fixture
def is_dark():
    def look(part):
        """Whether most of this part of a page is dark on the screen."""
        return np.median(Image.open(io.BytesIO(part.screenshot())).convert("L")) < 64

    return look


# Where a point is on the page, once the plot is laid out and has the expected axis.
_PLACE = """([name, x, y, label]) => {
  const view = [...Bokeh.index.all_views()].find((v) => v.frame && v.model.css_classes.includes(name));
  if (!view?.el.isConnected || view.frame.bbox.width < 50) return;
  if (label && view.model.left[0].axis_label != label) return;
  return { x: view.frame.x_scale.compute(x), y: view.frame.y_scale.compute(y) };
}"""


@pytest.fixture
def tap():
    def at(page, name, x, y, label=None):
        place = page.wait_for_function(_PLACE, arg=[name, float(x), float(y), label]).json_value()
        page.locator(f".{name}").click(position=place)

    return at


@pytest.fixture
def pick_atoms():
    def click(page, positions):
        view = page.locator(".structure-view[data-frame]")
        for position in positions.tolist():
            place = """(view, position) => {
              const { viewerControls: controls, viewer } = view.stage;
              viewer.render();
              const { x, y } = controls.getPositionOnCanvas(controls.position.clone().fromArray(position));
              return { x, y: viewer.height - y };
            }"""
            view.click(position=view.evaluate(place, position))

    return click


def camera(view):
    return view.evaluate("view => view.stage.viewerControls.getOrientation().elements")


@pytest.fixture
def drag():
    def turn(page, view):
        before = camera(view)
        view.hover()
        box = view.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 0.6 * box["height"], steps=4)
        page.mouse.up()
        assert not np.allclose(camera(view), before, atol=0.1)

    return turn


@pytest.fixture
def use_stepper(drag):
    def use(page, area):
        """Steps both sliders, taps the profile and drags the molecule."""
        view = area.locator(".structure-view[data-frame]")
        area.get_by_text("The final band, with the saddle").wait_for()
        opening = camera(view)

        area.locator(".image-player input[type=range]").fill("2")
        expect(view).to_have_attribute("data-frame", "2")
        area.get_by_text("Image 2: predicted energy").wait_for()
        area.locator(".image-player button.next").click()
        expect(view).to_have_attribute("data-frame", "3")
        area.locator(".iteration-player input[type=range]").fill("1")
        area.get_by_text("Call 1 went to image 7").wait_for()

        profile = area.locator(".energy-profile")
        profile.click(position={"x": profile.bounding_box()["width"] - 20, "y": 150})
        expect(view).to_have_attribute("data-frame", "14")
        area.get_by_text("Image 14: true energy").wait_for()
        expect(area.locator(".image-player input[type=range]")).to_have_value("14")
        assert camera(view) == opening
        drag(page, view)

    return use


@pytest.fixture(scope="session")
def three_steps(tmp_path_factory):
    """Au hops into a well beside a row of Pt, over that row, and out of the well on its other side."""
    slab = fcc100("Al", size=(7, 2, 2), vacuum=6.0)
    spacing = slab.cell[0, 0] / 7
    slab.symbols[(slab.get_tags() == 1) & np.isclose(slab.positions[:, 0], 2 * spacing)] = "Pt"
    add_adsorbate(slab, "Au", 1.7, "hollow")
    slab.constraints, slab.info = [FixAtoms(range(28)), FixedPlane(28, (0, 1, 0))], {}
    ends = [slab.copy(), slab.copy()]
    ends[1].positions[-1, 0] += 3 * spacing
    for atoms in ends:
        atoms.calc = EMT()
        BFGS(atoms, logfile=None).run(fmax=0.002)
    return mx.ml_neb(*ends, EMT, verify="steps", images=7, folder=tmp_path_factory.mktemp("steps") / "run")
