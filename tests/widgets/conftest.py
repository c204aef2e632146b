import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlparse

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 90  # seconds; the machine may be small and busy
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        webgl = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        yield playwright.chromium.launch(executable_path=path, args=webgl)


@pytest.fixture
def new_page(browser):
    """Makes pages of separate users. An outside request or a script error fails the test."""
    faults, contexts = [], []

    def block(route):
        faults.append(route.request.url)
        route.abort()

    def make():
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 1100}))
        contexts[-1].set_default_timeout(1000 * PATIENCE)
        contexts[-1].route(lambda url: urlparse(url).hostname not in ("127.0.0.1", None), block)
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
def running(words, python=sys.executable, **options):
    """Runs `python -m WORDS --port N` until the block ends, and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen(
        [python, "-m", *(str(word).format(port=port) for word in words), f"--port={port}"], **options
    )
    try:
        deadline = time.monotonic() + PATIENCE
        while True:
            assert process.poll() is None, "the server stopped"
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda *words, **options: stack.enter_context(running(words, **{"cwd": tmp_path} | options))


@pytest.fixture
def notebook(serve, page, tmp_path):
    """Runs cells in JupyterLab, and gives a function that runs one of them by its index."""

    def start(*cells):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel)
        nbformat.write(book, tmp_path / "test.ipynb")
        homes = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
        offline = ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        local = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--IdentityProvider.token=test"]
        url = serve(
            "jupyterlab", *offline, *local, "--LabApp.extension_manager=readonly", env=os.environ | homes
        )
        page.goto(f"{url}/doc/tree/test.ipynb?token=test")
        page.locator('.jp-Notebook-ExecutionIndicator[data-status="idle"]').wait_for()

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
            return cell

        return run

    return start
