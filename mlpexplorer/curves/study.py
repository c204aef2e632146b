"""`learning_curves`: methods × sizes × repeats, each fit stored as it ends."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import product
from typing import Any, Literal

import numpy as np
from tqdm.auto import tqdm

from mlpexplorer.curves.datasets import Data, SplitDataset, named_datasets, split_dataset, stored_names
from mlpexplorer.curves.execution.dispatch import run_fits
from mlpexplorer.curves.execution.progress import Forecast, Status
from mlpexplorer.curves.limits import Limits
from mlpexplorer.curves.method_specs import MethodSpec, resolve_methods
from mlpexplorer.curves.plan import Fit, Orders, StudyPlan, checked_sizes, checked_stability
from mlpexplorer.curves.references import is_unchanged, resolve_references, score_reference
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.curves.selection import training_order
from mlpexplorer.curves.store import KEY, KIND, Store, StoredStudy
from mlpexplorer.diagnostics.stability import starting_frames
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.resources import check_device
from mlpexplorer.runs.journal import Journal, Record, open_journal
from mlpexplorer.settings import positive, whole

_log = logging.getLogger(__name__)

_Datasets = list[SplitDataset]
_Progress = Callable[[Status], bool | None]


def learning_curves(
    data: Data | Sequence[Data] | Mapping[str, Data],
    methods: MethodSpec | Iterable[MethodSpec],
    sizes: Iterable[int],
    repeats: int = 3,
    *,
    forces: bool | Literal["both"] = True,
    folder: str | os.PathLike[str] | None = None,
    references: Mapping[str, Any] | Sequence[str] | None = None,
    stability: bool | Mapping[str, float] | None = None,
    sampling: str | Sequence[str] = "random",
    seed: int = 0,
    test_size: int | None = None,
    gap: int | None = None,
    max_seconds: float | None = None,
    max_memory: float | None = None,
    threads: int = 1,
    executor: Any = None,
    retry: bool = False,
    progress: Callable[[Status], bool | None] | None = None,
) -> LearningCurves:
    """Train every method on the same nested training sets, and test all on the same frames.

    Args:
        data: A data set, or its file or name; or a list of them, or a dict by name.
        methods: Names, names with settings such as "sgdml:sigma=20", `file.py:Class`, or `Method` objects.
        sizes: The numbers of training frames.
        repeats: The training sets to draw for each size.
        forces: True trains on forces where the data has them, False on energies only, and "both" does both.
        folder: Where to store each fit as it ends. Calling again with it runs only what it lacks.
        references: Fixed models to test too, by name: calculators or their names, trained models or files of
            predictions. A list takes calculators' names alone, such as "sevennet".
        stability: Whether to score the time for which each model holds a structure together in dynamics.
            A dict sets the `temperature`, `femtoseconds` or `timestep` of the run, as in `stability`.
        sampling: How training frames are chosen: one or more of "random", "farthest" and "balanced".
        seed: The seed of the split, the training sets and the fits.
        test_size: The number of test frames; by default a fifth of the data, and 20,000 at most.
        gap: The frames of a trajectory to leave out beside each block of test frames; by default measured.
        max_seconds: The time budget of each fit, in seconds. Its prediction gets as much again, and so
            does its dynamics.
        max_memory: The memory budget of each fit, in GB.
        threads: The cores for each fit.
        executor: A `concurrent.futures.Executor` or a Dask client; by default this machine's cores.
        retry: Whether to run again the fits that failed before.
        progress: Called after each fit in place of the progress bar. Returning True stops the study.

    Returns:
        All that the study holds, with the fits of earlier calls and those that failed.
    """
    samplings = [sampling] if isinstance(sampling, str) else list(dict.fromkeys(sampling))
    by_label = resolve_methods(methods)
    plan = StudyPlan(by_label, checked_sizes(sizes), whole("repeats", repeats), forces, samplings)
    limits = Limits(
        whole("threads", threads),
        None if max_seconds is None else positive("max_seconds", max_seconds),
        None if max_memory is None else positive("max_memory", max_memory),
    )
    seed = whole("seed", seed, 0)
    test_size = None if test_size is None else whole("test_size", test_size)
    gap = None if gap is None else whole("gap", gap, 0)
    if executor is None:
        for method in plan.methods.values():
            check_device(method.device)
    elif not hasattr(executor, "submit"):
        raise InputError(f"executor is a concurrent.futures.Executor or a Dask client, not {executor!r}.")
    checked_stability(stability)  # a mistake in it should leave no folder
    fixed = resolve_references(references)
    by_name = named_datasets(data)
    if forces == "both" and all(each.flat_forces is None for each in by_name.values()):
        raise InputError('forces="both" needs data with forces, and this has none.')

    with open_journal(folder, {"kind": KIND, "seed": seed}) as journal:
        store = Store(journal.folder)
        try:
            _check_header(journal.header, seed)
            before = StoredStudy(journal.header, journal.records, store)
            by_name = stored_names(by_name, before.subjects, named=isinstance(data, Mapping))
            wanted = plan.sizes[-1], test_size, gap
            datasets = [split_dataset(before, name, each, *wanted) for name, each in by_name.items()]
            plan = replace(plan, stability=checked_stability(stability, before))
        except InputError as error:
            if not journal.resumed:
                raise
            raise InputError(f"{folder}: {error} Nothing in it was changed; use another folder.") from error
        if plan.stability:
            for test in (each.data[each.split.test] for each in datasets):
                plan.stability.check(test[starting_frames(test)[0]])
        orders = _orders(plan, datasets, before)
        _store_splits(journal, before, datasets, orders)
        if (call := plan.record(datasets, limits)) not in before.calls:
            journal.append(call)
        _score_references(journal, before, datasets, fixed)
        rows = {tuple(row[name] for name in KEY): row for row in before.fits}
        fits = [f for f in plan.fits(datasets, orders, seed) if not f.is_done(rows.get(f.key), limits, retry)]
        if fits:
            _run(journal, store, fits, limits, executor, progress)
        curves = LearningCurves(journal.header, journal.records, store)
    for note in curves.warnings:
        _log.warning("%s", note)
    return curves


def _check_header(header: Record, seed: int) -> None:
    if header.get("kind") != KIND:
        raise InputError("It holds a search, not a study of learning curves.")
    if header["seed"] != seed:
        raise InputError(f"The study has the seed {header['seed']}, not {seed}.")


def _orders(plan: StudyPlan, datasets: _Datasets, before: StoredStudy) -> Orders:
    """Each repeat's training frames. Stored ones keep their places, whatever a later NumPy would draw."""
    orders, largest = {}, plan.sizes[-1]
    for dataset, sampling, repeat in product(datasets, plan.samplings, range(plan.repeats)):
        order = before.order(dataset.name, sampling, repeat)
        if len(order) < largest:
            drawn = training_order(dataset.data, dataset.split.pool, sampling, largest, before.seed, repeat)
            order = np.concatenate([order, drawn[~np.isin(drawn, order)]])[:largest]
        orders[dataset.name, sampling, repeat] = order
    return orders


def _store_splits(journal: Journal, before: StoredStudy, datasets: _Datasets, orders: Orders) -> None:
    """Store the data sets and the training orders that the journal lacks."""
    store = before.store
    for dataset in datasets:
        if dataset.name not in before.subjects:
            journal.append(dataset.record(store))
    for key, order in orders.items():
        if len(order) > len(before.order(*key)):
            journal.append({"record": "order", "key": list(key), "frames": store.put(order.astype(np.int32))})


def _score_references(journal: Journal, before: StoredStudy, datasets: _Datasets, models: dict) -> None:
    """Test each fixed model on each data set, unless its stored row still holds."""
    stored = {(row["dataset"], row["reference"]): row.get("first_energy") for row in before.fixed}
    for dataset, (name, source) in product(datasets, models.items()):
        test = dataset.data[dataset.split.test]
        if not is_unchanged(source, test, stored.get((dataset.name, name))):
            about = {"record": "reference", "dataset": dataset.name, "reference": name}
            _append(journal, before.store, about | score_reference(source, test))


def _run(
    journal: Journal, store: Store, fits: list[Fit], limits: Limits, executor: Any, progress: _Progress | None
) -> None:
    forecast, release = Forecast(fits, limits.max_seconds), {"version": version("mlpexplorer")}
    shape = "{n} of {total} fits |{bar}| {elapsed}{postfix}"
    with (
        closing(run_fits(fits, limits, executor, journal.folder)) as outcomes,
        tqdm(total=len(fits), bar_format=shape, disable=True if progress else None) as bar,
    ):
        for fit, outcome in outcomes:
            status = forecast.after(fit, _append(journal, store, fit.record(limits) | release | outcome))
            if status.seconds_left is not None:
                bar.set_postfix_str(f"about {tqdm.format_interval(status.seconds_left)} left", refresh=False)
            bar.update()
            if progress and progress(status):
                break


def _append(journal: Journal, store: Store, row: Record) -> Record:
    """Store a row. Its arrays of each frame's errors go to the store, and the rest to the journal."""
    row = row | {name: store.put(row[name]) for name in ("errors", "stress_errors") if name in row}
    journal.append(row)
    return row
