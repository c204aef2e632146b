"""`active_learn`: from structures and a calculator to a potential."""

import os
import warnings
import zlib
from functools import partial
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.electrons import checked_state, settle_state
from mlpexplorer.calculators.identity import identity
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, display_name, resolve_calculator
from mlpexplorer.calculators.true_calculator import fields_at, same_system
from mlpexplorer.data.dataset import stored_results
from mlpexplorer.data.parsing.journal_lines import LEARNING
from mlpexplorer.data.structures import Elements
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.learning.loop import Learner, LearningLoop
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.learning.result import FILES, MODEL_FILE, LearningRun
from mlpexplorer.learning.seeds import Seeds, Sources, check_seeds, read_seeds
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.registry import on_baseline
from mlpexplorer.runs.journal import Record
from mlpexplorer.runs.ranks import agreed, is_first_rank, log_once
from mlpexplorer.search.external import External
from mlpexplorer.search.folder.checks import check_folder, difference, header_for, storable
from mlpexplorer.search.folder.opening import check_same_calculator, true_calculator
from mlpexplorer.search.loop import Log, run_loops
from mlpexplorer.settings import changed_settings

_LEAST_BATCH, _POOLED_BATCH = 3, 6  # true calls in a round: one after another, and side by side
_GIVEN_ATOMS = 20_000  # in one record


def active_learn(
    structures: Sources,
    calculator: CalculatorSource,
    temperature: float | tuple[float, float] = 500,
    max_calls: int = 100,
    folder: str | os.PathLike[str] | None = None,
    *,
    target: float = 0.02,
    pressure: float | None = None,
    method: str | Method | type[Method] = "auto",
    baseline: CalculatorSource | str | None = None,
    data: Any = None,
    batch: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    charge: float | None = None,
    multiplicity: int | None = None,
    format: str | None = None,
    elements: Elements = None,
    executor: Any = None,
    log: Log | None = None,
) -> LearningRun:
    """Train a potential that collects its own data, by dynamics on itself and true calls where it is unsure.

    Args:
        structures: Where the dynamics start: `ase.Atoms`, a file, or a list of them. A converged search or
            its folder gives its minima, saddles, path and results. Constraints hold. Nothing is changed.
        calculator: An ASE calculator, or a function of no arguments that makes one.
        temperature: In K, or the lowest and the highest of a range.
        max_calls: The most true calls, those of earlier runs in `folder` included.
        folder: Keeps every call, the data and the model on disk. Calling again with the same folder resumes.
        target: The force RMSE in eV/Å at which to stop. With 0, every call is spent.
        pressure: In GPa, for bulk, whose cell then swells and shrinks. By default the cell stays fixed.
        method: A method's name, or a `Method` with its settings.
        baseline: What to learn on top of, as for `train`.
        data: Earlier results of the same calculator: a Dataset, files, a search or a run. One call checks
            the first of them.
        batch: The true calls in each round. By default a round adds 30% to the calls so far.
        steps: The steps of dynamics for each true call. By default 400, or fewer for a large structure.
        seed: The seed of every random choice.
        charge: The total charge in e, in place of what the structures say.
        multiplicity: 2S + 1, in place of what the structures say.
        format: The structure files' format, where they do not tell it.
        elements: The elements of atom types that the files only number, such as "Cu,Ag".
        executor: A `concurrent.futures.Executor` or a Dask client that makes the calls.
        log: Gets a line of text for each call, as `print` would.

    Returns:
        The run, with its `model`, `data` and `calls`. `converged` says whether it reached the target.

    Raises:
        InputError: If the input has a mistake, or `folder` holds another run.
        CalculatorError: If the calculator fails before there is a model.
    """
    options = LearningOptions(
        temperature=temperature,  # type: ignore[arg-type]
        pressure=pressure,
        max_calls=max_calls,
        target=target,
        batch=batch,
        steps=steps,
        seed=seed,
    )
    learner = Learner(*on_baseline(method, baseline, **{} if isinstance(method, Method) else {"seed": seed}))
    seeds = read_seeds(
        structures, data, checked_state(charge, multiplicity), format=format, elements=elements
    )
    if max_calls < (least := len(seeds.starts) + bool(seeds.given)):
        raise InputError(f"The first model of these structures takes {least} true calls. Raise max_calls.")
    made, starts = resolve_calculator(calculator), [start.atoms for start in seeds.starts]
    check_settings(made)
    say = partial(log_once, log)
    if isinstance(made, External):
        made.read_template(starts[0])
        if made.writer.settings and (
            pressure is not None or not all(same_system(s, starts[0]) for s in starts)
        ):
            raise InputError(
                "A template holds one list of atoms in one cell, and these jobs will differ in those. "
                "Give only a name for each job's file, such as geometry.vasp or geometry.xyz."
            )
        for note in made.writer.notes:
            say(f"Note: {note}")
    states = dict.fromkeys([settle_state(atoms, made) for atoms in starts])
    given = _given_records(seeds, made)
    check_seeds(seeds._replace(given=[each["structure"] for each in given]), learner.method, options.pressure)

    header = _header(starts, given, made, options, learner)
    check = partial(check_folder, differs=_difference, files=FILES)
    with true_calculator(calculator, made, starts[0], executor, folder, header, check) as true:
        for state in states:
            say(state.announcement())
        check_same_calculator(true, made, say)
        parallel = executor is not None or isinstance(made, External)
        loop = LearningLoop(true, seeds, options, learner, _POOLED_BATCH if parallel else _LEAST_BATCH)
        size = max(_GIVEN_ATOMS // max((len(each["forces"]) for each in given), default=1), 1)
        for first in range(len(loop.run().history.given), len(given), size):
            true.journal.append({"record": "given", "frames": given[first : first + size]})
        if not _stands(loop.run(), options):
            (verdict,) = run_loops([loop], say)
            true.journal.append(verdict)
        loop.model = agreed(loop.model)
        run = loop.run()
    if not run.history.fits:
        raise CalculatorError(run.message if run.status == "failed" else " ".join(run.warnings))
    for text in run.warnings:
        say(f"Warning: {text}")
    if not log and is_first_rank():
        for text in run.warnings + [run.message] * run.fell_short:
            warnings.warn(text, stacklevel=2)
    return run


def _given_records(seeds: Seeds, calculator: Any) -> list[Record]:
    """A data set keeps no magnetic moments or tags, so a frame takes those of a start with its atoms."""
    like = {start.atoms.numbers.tobytes(): start.atoms for start in seeds.starts}
    records: list[Record] = []
    for frame in seeds.given:
        atoms = storable(like.get(frame.numbers.tobytes(), frame))
        # Reading takes a molecule out of its box, which the calculator may need.
        if frame.pbc.any() or not np.allclose(atoms.cell, frame.cell):
            atoms.pbc = frame.pbc
        atoms.positions, atoms.cell = frame.positions, frame.cell
        atoms.info |= {key: frame.info[key] for key in frame.info.keys() & {"charge", "multiplicity"}}
        if not records:
            settle_state(atoms, calculator)
        results = stored_results(frame)
        records.append(fields_at(atoms) | results | {"energy": float(results["energy"])})
    return records


def _header(
    starts: list[Atoms], given: list[Record], calculator: Any, options: LearningOptions, learner: Learner
) -> Record:
    method, baseline = learner
    choices = {
        "temperature": list(options.temperature),
        "pressure": options.pressure,
        "method": method.name,
        "settings": {
            name: repr(value) for name, value in changed_settings(method).items() if name != "device"
        },
        "baseline": method.baseline if baseline is None else display_name(resolve_calculator(baseline)),
    }
    return {
        "kind": LEARNING,
        "initial": storable(starts[0]),
        "starts": list(map(storable, starts)),
        "given": zlib.crc32(np.array([each["energy"] for each in given]).tobytes()),
        "choices": choices,  # which the calls so far and the measured errors rest on
        "calculator": identity(calculator),
    }


def _difference(stored: Record, header: Record) -> str | None:
    if stored.get("kind") != LEARNING:
        return "another kind of run"
    if len(stored["starts"]) != len(header["starts"]) or any(
        difference(
            *(
                header_for(LEARNING, [atoms], each["calculator"], {})
                for atoms, each in zip(pair, (stored, header), strict=True)
            )
        )
        for pair in zip(stored["starts"], header["starts"], strict=True)
    ):
        return "a run from other structures"
    if stored["given"] != header["given"]:
        return "a run with other earlier data"
    old, new = (
        {name: value for name, value in each["choices"].items() if name != "settings"}
        | each["choices"]["settings"]
        for each in (stored, header)
    )
    changed = [name for name in new | old if not np.array_equal(old.get(name), new.get(name))]
    return f"a run with another choice of {changed[0]}" if changed else None


def _stands(run: LearningRun, options: LearningOptions) -> bool:
    """Whether the journal ends on a verdict that this run could not change."""
    if run.target != options.target or not (run.folder and (run.folder / MODEL_FILE).exists()):
        return False
    return run.converged or (run.status == "out-of-calls" and run.calls >= options.max_calls)
