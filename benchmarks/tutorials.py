"""Does what each tutorial's text says, in a fresh JupyterLab: python benchmarks/tutorials.py [1] [2] ... [7]

Each takes a minute or two. A step that does not work ends the run with an error.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from lab import FLAGS, VIEW, press
from playwright.sync_api import expect, sync_playwright

from mlpexplorer.cli.lab import TUTORIALS

PATIENCE = 900_000  # ms
# Where the last marker of a plot is drawn.
LAST_MARKER = """(element) => {
  const plot = [...Bokeh.index.all_views()].find((view) => view.el === element);
  const { x, y } = plot.model.renderers.find((each) => each.name === "Points").data_source.data;
  return { x: plot.frame.x_scale.compute(x.at(-1)), y: plot.frame.y_scale.compute(y.at(-1)) };
}"""


@contextmanager
def jupyterlab(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    homes = "JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"
    environment = (
        os.environ | {f"{name}_DIR": f"{folder}/.{name}" for name in homes} | {"JUPYTER_TOKEN": "try"}
    )
    words = ["lab", folder, "--no-browser", "--allow-root", f"--port={port}"]
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, "-m", "mlpexplorer", *words], env=environment, **quiet) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def run_all(page):
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    last = page.locator(".jp-CodeCell .jp-InputPrompt").last
    expect(last).to_have_text(re.compile(r"\[\d+\]"), timeout=PATIENCE)
    expect(page.get_by_text("Traceback (most recent call last)")).to_have_count(0)


def output(page, code):
    """What the cell with this code shows, once that has been scrolled into view."""
    cell = page.locator(".jp-CodeCell").filter(has=page.locator(".cm-content", has_text=code)).first
    cell.scroll_into_view_if_needed()
    return cell.locator(".jp-OutputArea")


def tap_last_marker(plot):
    plot.locator("canvas").first.wait_for()
    plot.page.wait_for_timeout(1000)  # it is laid out
    plot.click(position=plot.evaluate(LAST_MARKER))


def step_from_the_start(stepper):
    stepper.locator(".iteration-player input").fill("1")
    expect(stepper.locator(".iteration-player input")).to_have_value("1")
    first = stepper.get_by_text(re.compile(r"^Calls? 1\b"))
    expect(first).to_be_visible()
    stepper.locator(".iteration-player button.next").click()
    expect(first).to_be_hidden()


def first_potential(page):
    trainer = output(page, "mx.Trainer")
    press(trainer, "Train")
    caption = trainer.get_by_text(re.compile(r"^Frame \d+: energy error"))
    expect(caption).to_be_visible(timeout=PATIENCE)
    worst = caption.inner_text()
    tap_last_marker(trainer.locator(".energy-parity"))
    expect(caption).not_to_have_text(worst)
    press(trainer, "▸ Show the Python")
    expect(trainer.locator("pre.python")).to_contain_text("mx.train")


def neb_on_a_surface(page):
    step_from_the_start(output(page, "mx.NEBStepper"))
    expect(output(page, "mx.show").locator(".plot canvas").first).to_be_visible()


def your_own_reaction(page):
    stepper = output(page, "mx.NEBStepper")
    expect(stepper.locator(".along-path canvas").first).to_be_visible()
    stepper.get_by_label("Imaginary mode").check()
    expect(stepper.locator(".phase-player")).to_be_visible()
    launcher = output(page, "mx.SearchLauncher")
    launcher.get_by_label("Calculator").select_option(label="my calculator")
    expect(launcher.get_by_text("The final band")).to_be_visible()


def learning_curves(page):
    browser = output(page, "mx.CurveBrowser")
    tap_last_marker(browser.locator(".learning-curves"))
    expect(browser.locator(VIEW)).to_be_visible()
    press(browser, "Curves")
    for title in browser.get_by_label("Plot", exact=True).locator("option").all_inner_texts():
        browser.get_by_label("Plot", exact=True).select_option(label=title)
        page.wait_for_timeout(1000)
        expect(browser.get_by_text("This view failed")).to_have_count(0)
    press(browser, "Advice")
    expect(browser.get_by_text("training frames").first).to_be_visible()
    press(browser, "▸ Run more fits")
    browser.get_by_label("Training sizes").fill("30")
    page.keyboard.press("Enter")
    expect(browser.get_by_role("button", name="Add to this study")).to_be_enabled()


def conformer_trap(page):
    browser = output(page, "mx.CurveBrowser")
    caption = browser.get_by_text("from the mean")
    before = caption.inner_text()
    histogram = browser.locator(".dihedral-histogram")
    histogram.click(position={"x": 0.8 * histogram.bounding_box()["width"], "y": 150})
    expect(caption).not_to_have_text(before)


def original_ml_neb(page):
    step_from_the_start(output(page, "mx.NEBStepper"))


def active_learning(page):
    expect(output(page, "mx.stability")).to_contain_text("Stable for 2000 fs.")
    learner = output(page, "mx.ActiveLearner")
    expect(learner.get_by_text("was not reached in 24 true calls")).to_be_visible()
    expect(learner.locator(VIEW)).to_be_visible()
    trace = learner.locator(".uncertainty-trace")
    trace.click(position={"x": 0.5 * trace.bounding_box()["width"], "y": 15})
    expect(learner.get_by_text(re.compile(r"Call \d+: uncertain pick"))).to_be_visible()
    press(learner, "Run")
    expect(learner.get_by_text(re.compile(r"least sure of Cu\d+"))).to_be_visible(timeout=PATIENCE)
    press(learner, "Stop")
    expect(learner.get_by_role("button", name="Resume")).to_be_enabled()


STEPS = [first_potential, neb_on_a_surface, your_own_reaction, learning_curves, conformer_trap]
STEPS += [original_ml_neb, active_learning]

if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for book, steps in zip(sorted(TUTORIALS.glob("*.ipynb")), STEPS, strict=True):
            if book.name[0] in sys.argv[1:] or len(sys.argv) == 1:
                start = time.perf_counter()
                with tempfile.TemporaryDirectory() as folder, jupyterlab(folder) as url:
                    page = chromium.new_page(viewport={"width": 1440, "height": 900})
                    page.set_default_timeout(180_000)
                    page.add_locator_handler(page.get_by_text("Keep Waiting"), lambda button: button.click())
                    page.goto(f"{url}/lab/tree/{book.name}?token=try")
                    run_all(page)
                    steps(page)
                    page.close()
                print(f"{book.stem}: all steps work, in {time.perf_counter() - start:.0f} s", flush=True)
