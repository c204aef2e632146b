import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from ase.units import kB

from mlpexplorer import read_dataset
from mlpexplorer.data.units import ENERGY


@pytest.fixture
def mirror(ethanol, tmp_path, monkeypatch):
    """A loopback server that has ethanol, drops the connection on toluene, and has nothing else."""
    unit, buffer, requests = ENERGY["kcal/mol"], io.BytesIO(), []
    positions = ethanol.positions.reshape(-1, 9, 3)
    np.savez(buffer, z=ethanol[0].numbers, R=positions, E=ethanol.energies / unit, F=ethanol.forces / unit)
    body = buffer.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            reply = {"/md17_ethanol.npz": body, "/md17_toluene.npz": body[:999]}.get(self.path)
            if reply is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(reply)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MLPEXPLORER_MD17_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLPEXPLORER_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def test_md17_is_downloaded_once_with_progress(mirror, ethanol, same, capsys):
    for _ in range(2):
        same(read_dataset("md17-ethanol"), ethanol)
    assert mirror == ["/md17_ethanol.npz"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["md17-toluene", "md17-uracil"])
def test_a_failed_download_leaves_nothing(mirror, tmp_path, refusal, name):
    assert "Could not download" in refusal(name)
    assert not list(tmp_path.iterdir())


def test_an_unknown_name_lists_the_known(refusal):
    assert "ethanol-xtb, md17-aspirin" in refusal("md17-water")


def test_the_bundled_set_is_thermal_and_decorrelated():
    data = read_dataset("ethanol-xtb")
    assert len(data) == 2000
    assert "GFN2-xTB" in data.source.description
    assert "500 K" in data.source.description
    # Each of the 21 vibrations adds (kT)²/2 to the variance of the potential energy.
    assert data.energies.std() / np.sqrt(21 / 2) / kB == pytest.approx(500, rel=0.1)
    assert abs(np.corrcoef(data.energies[1:], data.energies[:-1])[0, 1]) < 0.25


def test_the_bundled_labels_are_gfn2():
    tblite = pytest.importorskip("tblite.ase")
    stored = read_dataset("ethanol-xtb")[1234]
    atoms = stored.copy()
    atoms.calc = tblite.TBLite(method="GFN2-xTB", verbosity=0)
    assert atoms.get_potential_energy() == pytest.approx(stored.get_potential_energy(), abs=1e-4)
    np.testing.assert_allclose(atoms.get_forces(), stored.get_forces(), atol=5e-3)
