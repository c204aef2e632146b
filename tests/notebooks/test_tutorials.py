import stat

import nbformat
import pytest
from nbclient import NotebookClient

from mlpexplorer.cli import main
from mlpexplorer.cli.lab import TUTORIALS

BOOKS = sorted(TUTORIALS.glob("*.ipynb"))
OFFLINE = """
import socket, sys
def refuse(event, arguments):
    to_a_host = event == "socket.connect" and arguments[0].family != socket.AF_UNIX  # unlike the fork server
    if to_a_host or event == "socket.getaddrinfo":
        raise OSError("A tutorial must run offline.")
sys.addaudithook(refuse)
"""
# In kB. On Linux, ru_maxrss would start from the peak of the process that launched the kernel.
# Mapped libraries are left out. The system drops them under pressure, and those of torch's CUDA build,
# which Binder does not have, take a varying 250 MB.
PEAK = """
import re, resource
if sys.platform == "linux":
    peak, files = map(int, re.findall(r"(?:VmHWM|RssFile):\\s*(\\d+)", open("/proc/self/status").read()))
    print(peak - files)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
# What each tutorial's text tells the reader to see.
CLAIMS = {
    "1-first-potential": "assert 5 * rmse(from_forces, test) < rmse(from_energies, test)",
    "2-neb-on-a-surface": "assert abs(search.barrier - classic.barrier) < 2e-3\n"
    "assert 3 * search.calls < classic.calls",
    "3-your-own-reaction": "assert stopped.barrier is None and analysis.connects\n"
    "assert analysis.zero_point_barrier < search.barrier",
    "4-learning-curves": "assert with_forces.summary()['mean'].is_monotonic_decreasing",
    "5-conformer-trap": "gap, gauche = table['error in the gap'].abs(), table['gauche RMSE']\n"
    "assert gap['gauche only'] > 3 * gap['balanced'] and gauche['gauche only'] < 1.5 * gauche.min()",
    "6-the-original-ml-neb": "for found, classic in (search, classic), *whole_band.values():\n"
    "    assert abs(found.barrier - classic.barrier) < 2e-3 and found.calls < classic.calls\n"
    "    assert not any(image.info['predicted'] for image in found.images)\n"
    "for (name, _), (found, classic) in whole_band.items():\n"
    "    assert abs(one_image[name].barrier - classic.barrier) < 2e-3\n"
    "    assert 2 * one_image[name].calls < found.calls",
    "7-active-learning": "assert check.stable and run.fell_short and learner.result.calls == run.calls\n"
    "assert 1 / 4 < run.force_rmse / separate < 4",
}
# Changes to the code of a tutorial that would take too long here. benchmarks/tutorials.py runs it in full.
SHORTER = {
    "4-learning-curves": {"sizes=[50, 200, 800]": "sizes=[50, 100]"},
    "7-active-learning": {
        "max_calls=24": "max_calls=8",
        '"steps": 150': '"steps": 20',
        "femtoseconds=2000": "femtoseconds=100",
        "[:200]": "[:30]",
    },
}
LONG = {"3-your-own-reaction", "4-learning-curves", "5-conformer-trap", "6-the-original-ml-neb"}


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.long] * (path.stem in LONG)) for path in BOOKS],
)
def test_a_tutorial_runs_offline_and_shows_what_it_says(path, tmp_path, monkeypatch):
    book = nbformat.read(path, 4)
    code = [cell for cell in book.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    if any("tblite" in cell.source for cell in code):
        pytest.importorskip("tblite")
    for full, short in SHORTER.get(path.stem, {}).items():
        (cell,) = (cell for cell in code if full in cell.source)
        cell.source = cell.source.replace(full, short)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    first, *last = map(nbformat.v4.new_code_cell, [OFFLINE, CLAIMS[path.stem], PEAK])
    book.cells = [first, *book.cells, *last]
    NotebookClient(
        book, timeout=900, startup_timeout=180, resources={"metadata": {"path": tmp_path}}
    ).execute()
    assert int(last[-1].outputs[0].text) * 1024 < 0.8e9  # of 1 GB, which the Jupyter server shares
    outputs = [output for cell in code for output in cell.outputs]
    assert not [output for output in outputs if "Warning" in output.get("text", "")]


def test_lab_makes_writable_copies_and_keeps_the_readers_work(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    copies = sorted(tmp_path.iterdir())
    assert [copy.name for copy in copies] == [book.name for book in BOOKS] and len(copies) == len(CLAIMS)
    assert all(copy.stat().st_mode & stat.S_IWUSR for copy in copies)
    copies[0].write_text("my answers")
    copies[1].unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (copies[0].read_text(), copies[1].read_bytes()) == ("my answers", BOOKS[1].read_bytes())
    assert "Copied 1 tutorials" in capsys.readouterr().out
