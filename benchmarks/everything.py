"""Times each feature through Python, the command line and the widgets, at two sizes a factor of ten apart.

python benchmarks/everything.py [SECTION ...] [METHOD ...]

With no section it runs all of them; with methods alone, the two that time methods.
"""

import gzip
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import ase.io
import samples
from ase.build import molecule
from ase.calculators.emt import EMT
from meter import HEADING, apart, command, python, timed

import mlpexplorer as mx
from mlpexplorer.cli import COMMANDS
from mlpexplorer.data.duplicates import duplicate_groups

SCALES = 1, 10
warnings.filterwarnings("ignore", "The .* state is not a minimum")  # relaxing them would only take time


def drawn(widget: Callable[..., Any], *arguments: Any) -> Any:
    """All that the server does for a widget's view. The section `browser` has the browser's part."""
    made = widget(*arguments)
    made.__panel__().get_root()
    return made


def start() -> None:
    python("import mlpexplorer", "", "-c", "import mlpexplorer", again=True)
    command("", "--help", again=True)
    for name in COMMANDS:
        command("", name, "--help", again=True)
    for name in "NEBStepper", "SearchLauncher", "Trainer", "CurveBrowser", "ActiveLearner":
        python(f"importing mx.{name}", "", "-c", f"from mlpexplorer import {name}")


def read() -> None:
    for scale in SCALES:
        Path(str(scale)).mkdir()
    for title, kind in samples.FORMATS.items():
        for scale in SCALES:
            kind.write(samples.ethanol(scale * kind.frames), Path(str(scale), kind.name))
        apart(read_format, title)
    for scale in SCALES:
        kind = samples.FORMATS[".npz"]
        command(f"{scale * kind.frames:,} frames", "inspect", f"{scale}/{kind.name}")
    apart(read_others)


def read_format(title: str) -> None:
    kind = samples.FORMATS[title]
    for scale in SCALES:
        size = f"{scale * kind.frames:,} frames"
        timed(f"read_dataset, {title}", size, mx.read_dataset, f"{scale}/{kind.name}", **kind.options)


def read_others() -> None:
    def refuse() -> None:
        with suppress(mx.InputError):
            mx.read_dataset("bomb.xyz.gz")
            raise AssertionError("It was read.")

    kind = samples.FORMATS["extended XYZ"]
    timed("ase.io.read, extended XYZ", f"{kind.frames:,} frames", ase.io.read, f"1/{kind.name}", ":")
    Path("bomb.xyz.gz").write_bytes(gzip.compress(bytes(10**8)) * 100)
    timed("read_dataset, refusing a .gz", "10 GB", refuse)
    for frames in 50_000, 500_000:
        timed("duplicate_groups", f"{frames:,} frames", duplicate_groups, samples.ethanol(frames))
    drawn(mx.Trainer).wait()  # its imports are in `start`
    for frames in 10_000, 100_000:
        data = samples.ethanol(frames)
        timed("Trainer, opening", f"{frames:,} frames", lambda data=data: drawn(mx.Trainer, data).wait())


def fit(methods: list[str]) -> None:
    for name in methods:
        apart(fit_and_predict, name)
    name = methods[0]  # the commands and the trainer add about the same to every method
    print(f"With {name}:", flush=True)
    for scale in SCALES:
        model, data = f"{scale}.mlp", f"{scale}.npz"
        command(f"{20 * scale} frames", "train", name, "ethanol-xtb", "--frames", 20 * scale, "--out", model)
        samples.FORMATS[".npz"].write(samples.ethanol(200 * scale), Path(data))
        command(f"{200 * scale:,} frames", "predict", model, data)
        command(f"{100 * scale:,} steps", "probe", model, data, "--femtoseconds", 50 * scale)
    apart(fit_in_trainer, name)


def fit_and_predict(name: str) -> None:
    def one_by_one(frames: list[Any]) -> None:
        calculator = model.calculator()
        for atoms in frames:
            calculator.get_forces(atoms)

    data = mx.read_dataset("ethanol-xtb")
    mx.train(name, data[:5], progress=lambda step: True)  # imports all that a fit needs
    for scale in SCALES:
        model = timed(f"{name}, fit", f"{20 * scale} frames", mx.train, name, data[: 20 * scale])
    for scale in SCALES:
        timed(f"{name}, predict", f"{200 * scale:,} frames", model.predict, data[: 200 * scale])
    for scale in SCALES:
        timed(f"{name}, ASE calculator", f"{10 * scale} calls", one_by_one, list(data[: 10 * scale]))


def fit_in_trainer(name: str) -> None:
    trainer = drawn(mx.Trainer).wait()
    for size in 20, 200:
        timed(
            "Trainer, until the errors show", f"{size} frames", lambda n=size: trainer.train(name, n).wait()
        )
        assert trainer.tab == "Errors"


def atoms(methods: list[str]) -> None:
    from mlpexplorer.potentials.registry import method_class

    for name in methods:
        if method_class(name).local:
            apart(predict_crystals, name)


def predict_crystals(name: str) -> None:
    frames = [samples.copper((2, 2, 2), seed) for seed in range(10)]
    for frame in frames:
        frame.get_forces()
    # A prediction costs the same however well the model is fitted.
    model = mx.train(name, mx.Dataset.from_labelled(frames), progress=lambda step: True)
    for crystal in samples.copper((5, 5, 5)), samples.copper((10, 25, 5)):
        model.predict(crystal)  # as in dynamics, where only the first step waits for fresh memory
        timed(f"{name}, predict copper", f"{len(crystal):,} atoms", model.predict, crystal)


def search() -> None:
    for shape in (3, 3, 3), (10, 7, 4):
        ends = samples.hop(*shape)
        size, files = f"{len(ends[0])} atoms", [f"{len(ends[0])}-{end}.xyz" for end in ("initial", "final")]
        for file, end in zip(files, ends, strict=True):
            ase.io.write(file, end)
        apart(search_in_python, size, files)
        command(size, "neb", *files, "--calculator", "emt")
        command(size, "dimer", files[0], "--push", len(ends[0]) - 1, 1, 0, 0, "--calculator", "emt")
        command(size, "minimize", files[0], "--calculator", "emt")
        apart(search_in_launcher, size, files)


def search_in_python(size: str, files: list[str]) -> None:
    initial, final = map(ase.io.read, files)
    mx.ml_neb(*mx.example("au-on-al"))  # imports all that a search needs
    push = final.positions - initial.positions
    assert timed("ml_neb", size, mx.ml_neb, initial, final, EMT).converged
    assert timed("ml_dimer", size, mx.ml_dimer, initial, EMT, direction=push).converged
    assert timed("ml_minimize", size, mx.ml_minimize, initial, EMT).converged


def search_in_launcher(size: str, files: list[str]) -> None:
    from mlpexplorer.jobs.searching import SearchRequest

    def run() -> None:
        launcher.run()
        launcher.wait()

    launcher = drawn(mx.SearchLauncher)
    launcher.form.fill(SearchRequest("", *map(os.path.abspath, files)))
    timed("SearchLauncher, run and follow", size, run)
    assert launcher.search.converged


def study() -> None:
    apart(study_in_python)
    for scale in SCALES:
        fits = "--methods", "kreg", "--sizes", 10, 20, "--repeats", scale, "--out", f"study-{scale}"
        command(f"{2 * scale} fits", "curves", "ethanol-xtb", *fits)
        size, data = f"{2000 * scale:,} frames", f"{scale}.npz"
        samples.FORMATS[".npz"].write(samples.ethanol(2000 * scale), Path(data))
        command(size, "advise", data)
        command(size, "conformers", data)
        frames = "--frames", 2 * scale, "--out", f"{scale}.xyz"
        command(f"{2 * scale} frames", "sample", "CH3CH2OH", "--calculator", "emt", *frames)
    apart(study_in_browser)


def study_in_python() -> None:
    from mlpexplorer.data.sampling import Sampler

    def sample(frames: int) -> None:
        list(Sampler(frames=frames).run(molecule("CH3CH2OH"), EMT()))

    bundled = mx.read_dataset("ethanol-xtb")
    mx.advise(bundled)  # imports every method
    for scale in SCALES:
        fits = bundled, ["kreg"], [10, 20], scale
        timed(
            "learning_curves", f"{2 * scale} fits", mx.learning_curves, *fits, progress=lambda status: False
        )
        size, data = f"{2000 * scale:,} frames", samples.ethanol(2000 * scale)
        timed("advise", size, mx.advise, data)
        timed("conformers", size, mx.conformers, data)
        timed("Sampler", f"{2 * scale} frames", sample, 2 * scale)


def study_in_browser() -> None:
    from mlpexplorer.jobs.studying import StudyRequest

    def run(repeats: int) -> None:
        browser.form.fill(StudyRequest(["kreg"], [10, 20], repeats, True, None))
        browser.start()
        assert len(browser.wait().curves.succeeded()) == 2 * repeats

    browser = drawn(mx.CurveBrowser)
    for scale in SCALES:
        timed("CurveBrowser, run and follow", f"{2 * scale} fits", run, scale)


def learn() -> None:
    samples.copper((1, 1, 2)).write(start := Path("start.xyz").absolute())
    for calls in 2, 20:
        apart(learn_in_python, start, calls)
        budget = "--max-calls", calls, "--target", 0, "--out", f"learn-{calls}"
        command(f"{calls} calls", "learn", start, "--calculator", "emt", *budget)
        apart(learn_in_learner, start, calls)
    for frames in 200, 2000:
        ase.io.write("pool.xyz", [samples.copper((1, 1, 2), seed) for seed in range(frames)])
        picks = "--frames", 20, "--out", f"picks-{frames}.xyz"
        command(f"{frames:,} frames", "select", "learn-20/model.mlp", "pool.xyz", *picks)


def learn_in_python(start: Path, calls: int) -> None:
    timed("active_learn", f"{calls} calls", mx.active_learn, start, EMT, max_calls=calls, target=0)


def learn_in_learner(start: Path, calls: int) -> None:
    from mlpexplorer.jobs.learning import LearningRequest

    def run() -> None:
        learner.run()
        learner.wait()

    learner = drawn(mx.ActiveLearner)
    learner.form.fill(LearningRequest(path=str(start), calculator="emt", max_calls=calls, target=0))
    timed("ActiveLearner, run and follow", f"{calls} calls", run)
    assert learner.result.calls == calls


def runs() -> None:
    mx.ml_neb(*samples.hop(9, 7, 4), EMT, fmax=0.01, max_calls=3, folder="short")
    searches = {f"{10 * scale} calls": Path(f"search-{scale}") for scale in SCALES}
    fits = len(mx.load("ethanol-study").fits)
    studies = {f"{fits * scale:,} fits": Path(f"study-{scale}") for scale in SCALES}
    for scale, searched, studied in zip(SCALES, searches.values(), studies.values(), strict=True):
        samples.long_search(Path("short"), searched, 10 * scale)
        samples.long_study(studied, scale)
    for widget, folders in ("NEBStepper", searches), ("CurveBrowser", studies):
        apart(open_runs, widget, folders)
        for size, folder in folders.items():
            command(size, "report", folder)


def open_runs(widget: str, folders: dict[str, Path]) -> None:
    for size, folder in folders.items():
        timed("load", size, mx.load, folder)
    for size, folder in folders.items():
        run = mx.load(folder)
        timed(f"{widget}, opening", size, drawn, getattr(mx, widget), run)
        timed("write_report", size, mx.write_report, run, Path(mkdtemp(dir="."), "report.html"))


def browser() -> None:
    subprocess.run([sys.executable, Path(__file__).with_name("lab.py")], check=True)


def main(words: list[str]) -> None:
    # Here, since every row's process loads the top of this file and counts it in its peak.
    from mlpexplorer.potentials.registry import METHODS

    sections = {
        each.__name__: each for each in (start, read, fit, atoms, search, study, learn, runs, browser)
    }
    by_method = ["fit", "atoms"]
    if unknown := set(words) - {*sections, *METHODS}:
        sys.exit(f"{__doc__}\n{unknown.pop()} is none of {', '.join([*sections, *METHODS])}.")
    methods = [name for name in words if name in METHODS]
    for name in [name for name in words if name in sections] or (by_method if methods else sections):
        print(f"\n{name}, at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)
        print(HEADING * (name != "browser"), flush=True)
        with TemporaryDirectory() as scratch, chdir(scratch):
            sections[name](*[methods or list(METHODS)] * (name in by_method))


if __name__ == "__main__":
    main(sys.argv[1:])
