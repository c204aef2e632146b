"""Lists, patterns, trees of jobs, archives and run folders as one data set."""

import gzip
import io
import json
import shutil
import sqlite3
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.units import kcal, mol

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data import limits
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.runs.journal import open_journal, read_journal

STORED = Path(__file__).parents[1] / "stored"
SEARCHES = sorted(run.parent.name for run in STORED.glob("*/journal.jsonl") if "study" not in run.parent.name)


def outcar(frames, iterations=3):
    """The least of VASP's OUTCAR. At 60 iterations its SCF has failed."""
    element, lines = frames[0][0].symbol, [" vasp.6.4.1"]
    lines += [f" POTCAR:    PAW_PBE {element} 01Jan2000"] * 2 + [f"   ions per type = {len(frames[0])}"]
    lines += ["   NELM   =     60;   NELMIN=  2", "   EDIFF  = 0.1E-05   stopping"]
    for step, atoms in enumerate(frames, 1):
        lines += [f"------- Iteration {step:6}({n + 1:4})  -------" for n in range(iterations)]
        lines += [" direct lattice vectors", *(" {:.9f} {:.9f} {:.9f}".format(*row) for row in atoms.cell)]
        lines += [" POSITION                                       TOTAL-FORCE (eV/Angst)", " " + "-" * 83]
        table = np.hstack([atoms.positions, atoms.get_forces()])
        lines += [("{:13.5f}" * 3 + "{:14.6f}" * 3).format(*row) for row in table] + [" " + "-" * 83]
        energy = f"{atoms.get_potential_energy():.8f}"
        lines += [
            "  FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)",
            "  ---",
            f"  free  energy   TOTEN  = {energy} eV",
        ]
        lines += ["", f"  energy  without entropy= {energy}  energy(sigma->0) = {energy}", ""]
    return "\n".join(lines) + "\n"


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def jobs(copper):
    """Ten jobs of two steps each, with all that lies about in a job folder."""
    for number in range(1, 11):
        put(f"jobs/{number}/OUTCAR", outcar(copper[2 * number - 2 : 2 * number]))
        for name in "POSCAR", "CONTCAR", "start.xyz":
            ase.io.write(f"jobs/{number}/{name}", copper[0].copy())
        for name, text in [("INCAR", "ENCUT = 400"), ("slurm-1.out", "done"), ("custodian.json", "[{}]")]:
            put(f"jobs/{number}/{name}", text + "\n")
    return [f"jobs/{number}/OUTCAR" for number in range(1, 11)]


def check(data, copper, files):
    np.testing.assert_allclose(data.energies, copper.energies, atol=1e-7)
    np.testing.assert_allclose(data.flat_forces, copper.flat_forces, atol=1e-6)
    assert list(data.files) == [file for file in files for _ in range(2)]
    assert list(data.steps) == [0, 1] * len(files)


@pytest.mark.parametrize(
    "path", ["jobs", "jobs/*", "jobs/*/OUTCAR", "jobs/**", "**/OUTCAR", "jobs/*/*", None]
)
def test_every_way_to_name_the_jobs_gives_them_in_natural_order(jobs, copper, path, monkeypatch):
    data = mx.read_dataset(path or jobs)
    check(data, copper, jobs)
    assert data.place([3, 19]) == "frame 1 of jobs/2/OUTCAR; frame 1 of jobs/10/OUTCAR"
    assert not data.source.warnings
    monkeypatch.chdir("/")
    assert mx.fingerprint(mx.read_dataset(**data.origin)) == mx.fingerprint(data)


def test_a_file_counts_once_under_all_its_names(jobs, copper):
    Path("jobs/latest").symlink_to("10")
    Path("jobs/1/loop").symlink_to(Path("jobs").absolute())
    Path("jobs/2/up").symlink_to(Path.cwd())
    Path("jobs/3/POTCAR").symlink_to("nowhere")
    Path("jobs/4/self").symlink_to("self")
    put("neighbour/OUTCAR", outcar(copper[:1]))
    Path("jobs/5/OUTCAR.gz").write_bytes(gzip.compress(Path(jobs[4]).read_bytes()))
    check(mx.read_dataset(["jobs", "./jobs/1/OUTCAR", "jobs/[23]/OUTCAR"]), copper, jobs)


def test_equal_files_of_two_jobs_both_count(copper):
    for name in "a/OUTCAR", "b/OUTCAR", "b/OUTCAR.1":
        put(name, outcar(copper[:2]))
    assert len(mx.read_dataset(".")) == 6


def test_vasprun_counts_only_if_it_is_another_run(test_data, copper):
    shutil.copytree(test_data / "formats/vasp/h2o_md", "job", copy_function=shutil.copyfile)
    Path("job").chmod(0o755)
    frames = len(mx.read_dataset("job/OUTCAR"))
    assert len(mx.read_dataset("job")) == len(mx.read_dataset(["job/vasprun.xml", "job/OUTCAR"])) == frames
    assert set(mx.read_dataset("job", format="vasp-xml").files) == {"job/vasprun.xml"}
    put("job/OUTCAR", outcar(copper[:1]))
    assert len(mx.read_dataset("job")) == frames + 1


def test_a_converted_copy_beside_its_output_does_not_revive_a_failed_scf(copper):
    put("job/OUTCAR", outcar(copper[:1], iterations=60))
    write_dataset(copper[:6], "job/all.xyz")
    data = mx.read_dataset("job")
    assert list(data.steps) == [1, 2, 3, 4, 5]
    assert "rame 0 of job/all.xyz" in data.source.warnings[0]


def test_jobs_without_results_are_named(jobs, copper):
    put("jobs/11/OUTCAR", outcar(copper[:1], iterations=60))
    put("jobs/12/OUTCAR", "")
    put("jobs/13/INCAR", "ENCUT = 400\n")
    put("jobs/1/out/pwscf.save/charge-density.hdf5", "a density")
    put("jobs/2/out/pwscf.xml", "<qes/>")
    np.savez("jobs/3/bands.npz", levels=np.ones(3))
    shutil.make_archive("jobs/backup", "zip", "jobs/1")
    sqlite3.connect("jobs/1/queue.db").execute("create table queue (job)").connection.close()
    before = Path("jobs/1/queue.db").read_bytes()
    data = mx.read_dataset("jobs")
    check(data, copper, jobs)
    said = " ".join(data.source.warnings)
    assert "jobs/11/OUTCAR: No frame has a converged SCF" in said
    assert "jobs/3/bands.npz: " in said and "pwscf" not in said
    assert "found in jobs/12/, jobs/13/, jobs/backup.zip. To read an archive, name it." in said
    assert Path("jobs/1/queue.db").read_bytes() == before


def test_crashed_jobs_stop_the_reading_and_are_all_named(jobs, copper):
    text = Path(jobs[2]).read_text()
    put(jobs[2], text[: text.rindex("POSITION") + 200])
    put(jobs[6], text[: text.index("POSITION")])
    with pytest.raises(mx.InputError, match="--skip-incomplete") as caught:
        mx.read_dataset("jobs")
    data = mx.read_dataset("jobs", skip_incomplete=True)
    for said in str(caught.value), " ".join(data.source.warnings):
        assert jobs[2] in said and jobs[6] in said
    np.testing.assert_allclose(data.energies, np.delete(copper.energies, [5, 12, 13]), atol=1e-7)


def test_a_named_file_must_be_readable(jobs):
    put("notes.txt", "to do\n")
    with pytest.raises(mx.InputError, match=r"^notes.txt: Its format is not recognised"):
        mx.read_dataset([*jobs, "notes.txt"])
    for path, message in [([], "is empty"), ("*.xyz", "none matches"), ([jobs[0], 3], "not a int")]:
        with pytest.raises(mx.InputError, match=message):
            mx.read_dataset(path)


def test_a_bad_job_is_found_among_the_others(jobs, copper):
    put(jobs[3], outcar(replace(copper, flat_forces=-copper.flat_forces)[6:8]))
    with pytest.raises(mx.InputError, match="frames 0, 1 of jobs/4/OUTCAR"):
        mx.read_dataset("jobs")
    data = mx.read_dataset("jobs", skip_suspect=True)
    assert len(data) == 18
    assert [each.place for each in data.source.suspects] == [f"frame {n} of jobs/4/OUTCAR" for n in (0, 1)]


def test_formats_and_units_mix_and_keep_their_order(ethanol, xyz, same):
    write_dataset(ethanol[:20], "1.npz")  # in kcal/mol
    write_dataset(ethanol[20:40], "2.xyz")
    write_dataset(ethanol[40:], "3.npz")
    data = mx.read_dataset(".")
    same(data, ethanol)
    assert data.source.units.energy == "kcal/mol or eV"
    assert main(["inspect", "."]) == 0


def test_a_unit_is_for_the_files_that_do_not_state_theirs(jobs, copper):
    arrays = {"z": copper[0].numbers, "R": copper.positions.reshape(20, -1, 3), "cell": copper.cells}
    np.savez("bare.npz", **arrays, E=copper.energies / (kcal / mol), F=copper.forces / (kcal / mol))
    with pytest.raises(mx.InputError, match=r"^bare.npz: .*energy.unit"):
        mx.read_dataset(["jobs", "bare.npz"])
    data = mx.read_dataset(["jobs", "bare.npz"], energy_unit="kcal/mol")
    np.testing.assert_allclose(data.energies, np.tile(copper.energies, 2), atol=1e-7)


@pytest.mark.parametrize("other", ["ethanol", "copper"])
@pytest.mark.parametrize("fault", [{"energy": 23.06, "forces": 23.06}, {"forces": -1}])
def test_a_file_that_is_refused_alone_is_refused_in_company(ethanol, xyz, other, fault, request):
    xyz(ethanol[:40], name="a.xyz")
    xyz(request.getfixturevalue(other)[-20:], name="b.xyz", **fault)
    with pytest.raises(mx.InputError):
        mx.read_dataset("b.xyz")
    with pytest.raises(mx.InputError, match=r"b\.xyz"):
        mx.read_dataset(["a.xyz", "b.xyz"])


def test_no_one_remedy_is_offered_for_files_that_need_different_ones(ethanol, xyz):
    xyz(ethanol[:30], "{}", name="a.xyz")
    xyz(ethanol[30:], "{}", name="b.xyz", energy=1000, forces=1000)
    with pytest.raises(mx.InputError, match=r"^a\.xyz: .*Not all of the other files need the same"):
        mx.read_dataset("*.xyz")


def test_files_of_different_kinds_are_compared(jobs, copper):
    write_dataset(replace(copper, energies=copper.energies - 4 * 44_000)[:2], "all-electron.xyz")
    with pytest.raises(mx.InputError, match=r"frames 0, 1 of all-electron\.xyz"):
        mx.read_dataset(".")
    check(mx.read_dataset(".", skip_suspect=True), copper, jobs)


def test_a_unit_that_suits_only_some_files_is_refused(ethanol, xyz):
    xyz(ethanol[:30], name="a.xyz")
    xyz(ethanol[30:], name="b.xyz", energy=23.06, forces=23.06)
    with pytest.raises(mx.InputError, match=r"^a\.xyz"):
        mx.read_dataset("*.xyz", energy_unit="kcal/mol")


def test_files_without_forces_are_never_dropped_in_silence(ethanol, xyz):
    xyz(ethanol[:30], name="a.xyz")
    xyz(ethanol[30:], name="b.xyz", forces=None)
    put("atom.xyz", "1\nProperties=species:S:1:pos:R:3 energy=-10.7\nH 0 0 0\n")
    with pytest.raises(mx.InputError, match=r"no forces in b\.xyz, but.*--forces-key none"):
        mx.read_dataset(".")
    assert len(mx.read_dataset(".", forces_key="none")) == 61
    data = mx.read_dataset(".", skip_incomplete=True)
    assert len(data) == 31 and not data.forces[30].any()
    assert "b.xyz: It has no forces" in data.source.warnings[0]


def test_structures_without_labels(jobs):
    assert len(mx.read_dataset("jobs/*/POSCAR")) == 10
    data = mx.read_dataset([jobs[0], "jobs/2/POSCAR"])
    assert list(np.isnan(data.energies)) == [False, False, True]
    assert len(data.labelled().flat_forces) == 8


def test_deepmd_systems_keep_the_order_that_stored_studies_know(copper, same):
    for number, frames in (10, copper[:10]), (2, copper[10:]):
        put(f"sys{number}/type.raw", "0 0 0 0")
        put(f"sys{number}/type_map.raw", "Cu")
        arrays = {
            "coord": frames.positions,
            "box": frames.cells,
            "energy": frames.energies,
            "force": frames.forces,
        }
        for name, array in arrays.items():
            np.savetxt(f"sys{number}/{name}.raw", array.reshape(10, -1))
    same(data := mx.read_dataset("."), copper)
    assert data.place(12) == "frame 2 of sys2"


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_tree(jobs, copper, kind):
    put("__MACOSX/jobs/1/._OUTCAR", "junk")
    name = Path(shutil.make_archive("all", kind, ".", "jobs")).name
    check(mx.read_dataset(name), copper, [f"{name}/{file}" for file in jobs])
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) // 2048 * 1024 or len(whole) // 2])
    with pytest.raises(mx.InputError, match=f"^{name}: It is cut short"):
        mx.read_dataset(name)


def test_an_archive_reaches_nothing_outside_and_loses_no_member(copper, tmp_path):
    put("private/OUTCAR", outcar(copper[:1]))
    with tarfile.open("odd.tar", "w") as archive:
        for frame, name in enumerate(["../up/OUTCAR", f"{tmp_path}/made/OUTCAR", "a/OUTCAR", "a/OUTCAR"], 1):
            text, member = outcar(copper[[frame]]).encode(), tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private")
        archive.addfile(link)
    np.testing.assert_allclose(
        np.sort(mx.read_dataset("odd.tar").energies), np.sort(copper.energies[1:5]), atol=1e-7
    )
    assert not Path("made").exists()


def test_an_archive_keeps_to_the_limits(jobs, monkeypatch):
    with zipfile.ZipFile("zeros.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("OUTCAR", bytes(10**6))
    shutil.make_archive("jobs", "zip", "jobs")
    for name, limit, path in (
        ("SAFE_BYTES", 10**5, "zeros.zip"),
        ("MAX_FILES", 9, "jobs.zip"),
        ("MAX_FILES", 9, "jobs"),
    ):
        monkeypatch.setattr(limits, name, limit)
        with pytest.raises(mx.InputError, match="limit"):
            mx.read_dataset(path)


@pytest.mark.parametrize("name", [name for name in SEARCHES if name != "waiting-1"])
def test_a_run_folder_of_any_release_gives_its_true_calls(name):
    data, run = mx.read_dataset(STORED / name), mx.load(STORED / name)
    expected = run.data if isinstance(run, mx.LearningRun) else mx.Dataset.from_labelled(run.evaluated)
    assert np.array_equal(data.energies, expected.energies)
    assert np.array_equal(data.flat_forces, expected.flat_forces)


def test_a_call_whose_energy_jumps_is_left_out_of_a_run_folder():
    header, *records = read_journal(STORED / "unguided-3")
    calls = [record for record in records if record["record"] == "call"]
    with open_journal("run", header) as journal:
        for record in [*records, calls[-1] | {"energy": calls[-1]["energy"] + 0.5}]:
            journal.append(record)
    shutil.copytree(STORED / "study-1", "study")
    data = mx.read_dataset(".")
    assert list(data.steps) == list(range(len(calls)))
    assert "jumps by +0.50 eV" in data.source.warnings[0]
    with pytest.raises(mx.InputError, match="folder of a study"):
        mx.read_dataset("study")


@pytest.mark.parametrize(
    ("path", "name"),
    [("a/train.xyz", "train"), ("a/b.tar.gz", "b"), ("a/b/*/OUTCAR", "b"), (["a/1/x", "a/2/x"], "a")],
)
def test_names_for_models_and_studies(path, name):
    assert data_name(path) == name


def test_inspect_shows_files_and_suspects(jobs, copper, capsys):
    put(jobs[3], outcar(replace(copper, flat_forces=-copper.flat_forces)[6:8]))
    assert main(["inspect", *jobs]) == 0
    shown = capsys.readouterr().out
    assert (
        "9, from jobs/1/OUTCAR to jobs/10/OUTCAR" in shown
        and "frame 1 of jobs/4/OUTCAR: the forces have the opposite" in shown
    )
    assert main(["inspect", "jobs", "--json", "--no-skip-suspect"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["frames"], len(summary["suspects"]), list(summary["files"])) == (20, 2, jobs)
    assert main(["inspect", "jobs", "--out", "all.xyz"]) == 2
    assert main(["inspect", "jobs", "--out", "all.xyz", "--skip-suspect"]) == 0
    assert len(mx.read_dataset("all.xyz")) == 18


def test_inspect_shows_stresses_and_states(copper, capsys):
    write_dataset(replace(copper, charges=np.full(20, -1.0)), "charged.xyz")
    assert main(["inspect", "charged.xyz"]) == 0
    shown = capsys.readouterr().out
    assert "charge -1 (20)" in shown
    assert f"{copper.stresses.max() * 160.21766:.4f} GPa" in shown


def test_a_study_of_many_files_outlives_them(jobs, copper, capsys, monkeypatch):
    monkeypatch.setattr("mlpexplorer.curves.study._run", lambda *_: None)  # the fits take seconds
    study = ["--methods", "gp", "--sizes", "4", "--repeats", "1", "--plots"]
    assert main(["curves", *jobs, *study]) == 2
    assert "--join" in capsys.readouterr().err
    first = mx.learning_curves([jobs], ["gp"], [4], 1, folder="study")
    assert mx.learning_curves("jobs/*/OUTCAR", ["gp"], [4], 1, folder="study").subjects == first.subjects
    shutil.rmtree("jobs")
    reopened = mx.load("study")
    check(reopened.store.get_frames(reopened.subjects["jobs"]["frames"]), copper, jobs)
    copy = mx.read_dataset(reopened.export("exported")[-1])
    assert mx.fingerprint(copy) == reopened.subjects["jobs"]["fingerprint"]
