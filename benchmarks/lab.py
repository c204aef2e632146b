"""How quick the lab is: python benchmarks/lab.py [first] [step] [report] [study] [large] [crowd]

`python benchmarks/lab.py pictures` renews the screenshots in docs/images.

The browser runs on this machine and draws WebGL in software, so it competes with the server for the cores.
On a busy machine the CPU times say more than the waits.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import samples
from ase.calculators.emt import EMT
from curves import quick
from playwright.sync_api import expect, sync_playwright

import mlpexplorer as mx

VIEW, CURVES = ".structure-view[data-frame]", ".learning-curves canvas"
# WebGL alone goes through the emulated GPU. The page and the plots are drawn faster without it.
FLAGS = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
FLAGS += ["--disable-gpu-compositing", "--disable-accelerated-2d-canvas", "--disable-gpu-rasterization"]
expect.set_options(timeout=180_000)

# Milliseconds from moving a slider until the 3D view has drawn, until a caption has the given text, and until
# the last plot has been painted.
MOVE = """async ([slider, view, caption, value, text]) => {
  let painted = 0;
  const note = () => (painted = performance.now() - start);
  const plots = [...Bokeh.index.all_views()].filter((each) => each.repainted);
  plots.forEach((plot) => plot.repainted.connect(note));
  const start = performance.now();
  const drawn = new Promise((resolve) => view.stage.viewer.signals.rendered.addOnce(() => {
    view.stage.viewer.renderer.getContext().readPixels(0, 0, 1, 1, 6408, 5121, new Uint8Array(4));
    resolve(performance.now() - start);
  }));
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
  slider.dispatchEvent(new Event("change"));
  while (!caption.textContent.includes(text)) {
    if (performance.now() - start > 20000) throw new Error(caption.textContent);
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  const told = performance.now() - start;
  await new Promise((resolve) => setTimeout(resolve, 1500));
  plots.forEach((plot) => plot.repainted.disconnect(note));
  return [await drawn, told, painted];
}"""


@contextmanager
def dashboard(folder, *words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlpexplorer", "dashboard", *words, f"--port={port}"]
    server = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE)
    try:
        server.stdout.readline()
        yield f"http://127.0.0.1:{port}/", server
    finally:
        server.terminate()
        server.wait()


def clocks(server):
    """Wall time, and the CPU time of the server and of the browser."""
    browser = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            browser += sum(process.cpu_times()[:2]) * ("chrom" in process.name())
    return np.array([time.perf_counter(), sum(server.cpu_times()[:2]), browser])


def spent(differences):
    wall, server, browser = np.median(differences, axis=0)
    return f"{wall:.2f} s, with {server:.2f} CPU s in the server and {browser:.2f} in the browser"


def visit(browser, server, url, ready=VIEW):
    """As a new user, with an empty cache."""
    page = browser.new_context(viewport={"width": 1366, "height": 860}).new_page()
    page.set_default_timeout(180_000)
    start = clocks(server)
    page.goto(url, wait_until="commit")
    page.wait_for_selector(ready)
    cost = clocks(server) - start
    if page.locator(".energy-profile").count():
        page.wait_for_selector(".convergence canvas")  # or the rest of this page would count for the next
    return page, cost


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def moves(page, slider, caption, values, text):
    """The medians of MOVE's three times."""
    times = []
    page.wait_for_timeout(3000)  # the page's first drawing is over
    for value in values:
        holder = page.get_by_text(re.compile(caption)).first.evaluate_handle("text => text.getRootNode()")
        parts = [
            page.locator(f".{slider}-player input").element_handle(),
            page.locator(VIEW).element_handle(),
        ]
        times.append(page.evaluate(MOVE, [*parts, holder, value, text(value)]))
    return "3D after {:.0f} ms, caption after {:.0f} ms, plots after {:.0f} ms".format(
        *np.median(times, axis=0)
    )


def first(browser, folder):
    with dashboard(folder) as (url, server):
        for name, ready in ("barrier", VIEW), ("train", VIEW), ("curves", CURVES), ("learn", ".form"):
            times = []
            for _ in range(4):
                page, cost = visit(browser, server, f"{url}?page={name}", ready)
                page.context.close()
                times.append(cost)
            print(f"first view, {name}: {spent(times[1:])}; {times[0][0]:.1f} s at first")


def step(browser, folder):
    quiet = {"log": lambda line: None}
    runs = {
        "surfaces": mx.ml_neb(*mx.example("au-on-al"), fmax=0.01, folder=folder / "surfaces", **quiet),
        "slab": mx.ml_neb(
            *samples.hop(9, 7, 4), EMT, fmax=0.01, max_calls=3, folder=folder / "slab", **quiet
        ),
        "long": mx.ml_neb(*mx.example("keto-enol"), verify="band", folder=folder / "long", **quiet),
    }
    with dashboard(folder, ".") as (url, server):
        for run, search in runs.items():
            page, _ = visit(browser, server, url)
            page.get_by_label("Run to show").select_option(f"Folder: {run}")
            expect(page.get_by_text(search.initial.get_chemical_formula())).to_be_visible()
            page.wait_for_selector(".convergence canvas")
            size = f"{len(search.initial)} atoms, {len(search.iterations)} iterations"
            images = moves(page, "image", r"^Image \d+:", [1, 3, 5, 9, 11, 13, 2], "Image {}:".format)
            print(f"image step, {size}: {images}")
            for name, values in ("step", [3, 2, 1, 2, 3, 2, 1]), ("jump", [3, 1, 3, 1, 3]):
                calls = moves(page, "iteration", r"^(Call \d|The final band)", values, "Call {} ".format)
                print(f"iteration {name}, {size}: {calls}", flush=True)
            page.context.close()


def report(browser, folder):
    """The bundled study's, as a user waits for it. `curves.py report` has the time without any start-up."""
    times = []
    with dashboard(folder) as (url, server):
        page, _ = visit(browser, server, f"{url}?page=curves", CURVES)
        for _ in range(3):
            start = time.perf_counter()
            with page.expect_download():
                press(page, "Report")
            times.append(time.perf_counter() - start)
        page.context.close()
    print(f"a study's report, from the button to the download: {np.median(times):.1f} s")
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mlpexplorer", "report", "ethanol-study"], cwd=folder, check=True)
    print(f"a study's report, from the command line: {time.perf_counter() - start:.1f} s")


def study(browser, folder):
    quick()


def pictures(browser, folder):
    def save(name, last):
        page.wait_for_selector(last)
        page.mouse.move(0, 0)
        page.wait_for_timeout(3000)  # NGL smooths a view at rest
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "images" / name, full_page=True)

    with dashboard(folder) as (url, server):
        page, _ = visit(browser, server, url)
        save("launcher.png", ".convergence canvas")
        press(page, "Train a potential")
        page.get_by_label("Method", exact=True).select_option("sgdml")
        press(page, "Train")
        page.wait_for_selector(".force-parity")
        save("trainer.png", VIEW)
        press(page, "Compare potentials")
        save("curve-browser.png", CURVES)
        press(page, "Learn actively")
        page.get_by_label("Start from").select_option(label="Ethanol")
        expect(page.get_by_label("Calculator")).to_have_value("GFN2-xTB")
        press(page, "Run")
        expect(page.get_by_text("that it had not seen")).to_be_visible(timeout=600_000)
        save("learner.png", ".active-curve canvas")


def large(browser, folder):
    samples.FORMATS[".npz"].write(samples.ethanol(100_000), folder / "large.npz")
    frames = np.random.default_rng(0).integers(100_000, size=7).tolist()
    with dashboard(folder) as (url, server):
        page, _ = visit(browser, server, f"{url}?page=train")
        page.get_by_label("Data set").select_option(label="Upload my own…")
        start = time.perf_counter()
        page.get_by_label("Labelled frames").set_input_files(folder / "large.npz")
        expect(page.get_by_text("100,000", exact=True)).to_be_visible()
        page.wait_for_selector(VIEW)
        size = (folder / "large.npz").stat().st_size / 1e6
        print(
            f"100,000 frames, {size:.0f} MB: uploaded, read and shown in {time.perf_counter() - start:.1f} s"
        )
        expect(page.get_by_text("on one core")).to_be_visible()
        jumps = moves(page, "frame", r"^Frame \d+:", frames, "Frame {}:".format)
        print(f"100,000 frames, jump to a frame: {jumps}")
        page.context.close()


def crowd(browser, folder):
    with dashboard(folder) as (url, server):
        trainer, _ = visit(browser, server, f"{url}?page=train")
        trainer.get_by_label("Method", exact=True).select_option("physnet")
        press(trainer, "▸ Settings")
        for name in ("epochs", "patience"):
            trainer.get_by_label(name).fill("100000")
        press(trainer, "Train")
        trainer.wait_for_selector(".training-curve")
        press(trainer, "Methods")
        visit(browser, server, url)[0].context.close()  # the example is made once, for all
        memory = [server.memory_info().rss]
        for _ in range(2):
            pages, opening = zip(*(visit(browser, server, url) for _ in range(10)), strict=True)
            answers = []
            for page in pages:
                start = clocks(server)
                page.locator(".image-player input").fill("2")
                expect(page.get_by_text("Image 2: predicted")).to_be_visible()
                answers.append(clocks(server) - start)
            memory.append(server.memory_info().rss)
            for page in pages:
                page.context.close()
            trainer.wait_for_timeout(45_000)  # Bokeh keeps a closed session for up to 32 s
            memory.append(server.memory_info().rss)
            print(f"ten sessions, opening: {spent(opening)}")
            print(f"ten sessions, a step: {spent(answers)}", flush=True)
        print("server MB, before and then open and closed twice:", *(round(each / 1e6) for each in memory))
        (worker,) = server.children()
        start = time.perf_counter()
        press(trainer, "Stop")
        expect(trainer.get_by_role("status")).to_contain_text("Stopped")
        print(f"Stop: {time.perf_counter() - start:.2f} s; the process is gone: {not worker.is_running()}")


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for figure in first, step, report, study, large, crowd, pictures:
            if figure.__name__ in sys.argv[1:] or (len(sys.argv) == 1 and figure is not pictures):
                load = os.getloadavg()[0]
                with tempfile.TemporaryDirectory() as scratch:
                    figure(chromium, Path(scratch))
                print(
                    f"  load on {os.cpu_count()} cores: {load:.1f} before, {os.getloadavg()[0]:.1f} after",
                    flush=True,
                )
