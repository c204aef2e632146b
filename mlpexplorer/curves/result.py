"""The result of a study: one row for each fit, and the frames behind it."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mlpexplorer.curves.export import export_study
from mlpexplorer.curves.scores import OUT_OF_TIME
from mlpexplorer.curves.splits import caveat
from mlpexplorer.curves.store import KEY, KIND, Store, StoredStudy
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.diagnostics.conformers import Conformers, conformers, gaps
from mlpexplorer.diagnostics.dihedrals import DihedralChoice
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record, read_journal

BUNDLED = {"ethanol-study": Path(__file__).with_name("ethanol-study")}  # made by benchmarks/curves.py
ERRORS = [
    "energy_rmse",
    "energy_mae",
    "energy_rmse_per_atom",
    "energy_mae_per_atom",
    "force_rmse",
    "force_mae",
    "stress_rmse",
    "stress_mae",
]
TIMES = ["train_seconds", "predict_seconds", "train_cpu_seconds", "predict_cpu_seconds"]
_UNITS = ["energy_unit", "force_unit", "test_frames"]
_FIT_COLUMNS = [*KEY, "status", *ERRORS, *TIMES, "peak_memory_mb", *_UNITS]
_FIT_COLUMNS += ["settings", "hardware", "threads", "family", "version", "reason"]
_STABILITY_TYPES = {"stable_femtoseconds": float, "stable_to_end": "boolean", "stability_reason": object}
_REFERENCE_COLUMNS = ["dataset", "reference", "status", *ERRORS, "shifted", *_UNITS, "reason"]
_REFERENCE_COLUMNS += ["predict_seconds", "predict_cpu_seconds"]


class LearningCurves(StoredStudy):
    """The result of a study, as `learning_curves` and `load` return it.

    Errors are in eV, eV/Å and eV/Å³. Frames are counted as in the data set that the study was given.

    Attributes:
        folder: Where the study is stored, or None if it is only in memory.
        seed: The seed of its splits and fits.
        stability: The `temperature`, `femtoseconds` and `timestep` of its dynamics, or None without any.
    """

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a study, which may still be running.

        Args:
            folder: Its folder, or "ethanol-study" for the bundled one.

        Returns:
            The fits that have ended so far.
        """
        folder = folder if Path(folder).exists() else BUNDLED.get(str(folder), folder)
        records = read_journal(folder)
        if not records or records[0].get("kind") != KIND:
            raise InputError(f"{folder} holds no study of learning curves.")
        try:
            curves = cls(records[0], records[1:], Store(Path(folder)))
            curves.table  # noqa: B018 (read now, so that damage shows here)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The study in {folder} is damaged: {type(error).__name__}: {error}") from error
        return curves

    def __repr__(self) -> str:
        methods = ", ".join(self.table.method.unique()) or "no method"
        return f"<LearningCurves of {methods} on {', '.join(self.subjects)}: {len(self.table)} fits>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each fit. One whose `status` is not "ok" has a `reason`, and no errors."""
        rows = [row | {"settings": json.dumps(row.get("settings", row["given"]))} for row in self.fits]
        types = dict.fromkeys(TIMES, float) | {"forces": bool, "size": int}
        dynamics = _STABILITY_TYPES if self.stability else {}
        return self._tabulate(rows, [*_FIT_COLUMNS, *dynamics]).astype(types | dynamics)

    @cached_property
    def references(self) -> pd.DataFrame:
        """One row for each fixed model. `shifted` says that its zero of energy was moved onto the data's."""
        return self._tabulate(self.fixed, _REFERENCE_COLUMNS)

    def _tabulate(self, records: list[Record], columns: list[str]) -> pd.DataFrame:
        rows = []
        for record in records:
            dataset = self.subjects[record["dataset"]]
            units = f"eV per {dataset['whole']}", "eV/Angstrom per component", dataset["counts"]["test"]
            rows.append({"reason": ""} | record | dict(zip(_UNITS, units, strict=True)))
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(ERRORS, float))

    @property
    def datasets(self) -> list[str]:
        """The names of the data sets."""
        return list(self.subjects)

    @cached_property
    def cpu_clock(self) -> bool:
        """Whether plots and advice use CPU time, which for one thread is the time on an idle machine."""
        return all(row["threads"] == 1 and row["given"]["device"] == "cpu" for row in self.fits)

    def timing(self, stage: str) -> str:
        """The column of `table` that plots and advice take a time from.

        Args:
            stage: "train" or "predict".

        Returns:
            The name of the CPU time's column if `cpu_clock` is true, and else that of the wall time's.
        """
        return f"{stage}_cpu_seconds" if self.cpu_clock else f"{stage}_seconds"

    @property
    def warnings(self) -> list[str]:
        """Sentences on what limits the results: short trajectories, failed fits and mixed hardware."""
        caveats = (caveat(name, record["gap"], record["memory"]) for name, record in self.subjects.items())
        notes = list(filter(None, caveats))
        for (method, status), rows in self.table[self.table.status != "ok"].groupby(["method", "status"]):
            notes.append(
                f"{method}: {len(rows)} × {status}, from size {rows['size'].min()}. {rows.reason.iloc[0]}"
            )
        notes += ["Call again to run the lost fits."] * bool((self.table.status == "lost").any())
        notes += [f"{r['reference']} on {r['dataset']}: {r['reason']}" for r in self.fixed if "reason" in r]
        if self.stability:
            cut = self.table[self.table.stability_reason.eq(OUT_OF_TIME)]
            notes += [f"{name}: the time budget cut its dynamics short." for name in cut.method.unique()]
            unrun = self.table[self.table.stability_reason.notna() & self.table.stable_femtoseconds.isna()]
            for row in unrun.drop_duplicates("method").itertuples():
                notes.append(f"{row.method}: its dynamics could not run. {row.stability_reason}")
        if len(machines := self.table[["hardware", "threads"]].dropna().drop_duplicates()) > 1:
            listed = "; ".join(f"{name} × {threads}" for name, threads in machines.to_numpy())
            notes.append(f"The times are from different hardware or thread counts: {listed}.")
        return notes

    def choose(self, dataset: str | None = None) -> str:
        """Check the name of a data set.

        Args:
            dataset: The data set's name; by default the first.

        Returns:
            A name that the study has.
        """
        if dataset is not None and dataset not in self.subjects:
            raise InputError(f"The study has no data set {dataset!r}. It has {', '.join(self.subjects)}.")
        return dataset or self.datasets[0]

    def succeeded(self, **equal: Any) -> pd.DataFrame:
        """Select among the fits that succeeded.

        Args:
            **equal: The value that a column must have, as in `method="kreg"`. None stands for any value.

        Returns:
            Those rows of `table`.
        """
        rows = self.table[self.table.status == "ok"]
        for column, value in equal.items():
            rows = rows if value is None else rows[rows[column] == value]
        return rows

    def summary(self, column: str = "energy_rmse", **equal: Any) -> pd.DataFrame:
        """Average a column over the repeats.

        Args:
            column: A numeric column of `table`.
            **equal: Selects the fits, as for `succeeded`.

        Returns:
            One row for each point of each curve, with the `mean`, `std` and `count`.
        """
        groups = self.succeeded(**equal).dropna(subset=column).groupby([*KEY[:-1], "family"], sort=False)
        return groups[column].agg(["mean", "std", "count"]).reset_index()

    def train_frames(self, row: int) -> np.ndarray:
        """The frames that one fit was trained on.

        Args:
            row: A row of `table`.

        Returns:
            Indices into the data set, without the isolated atoms that join every fit.
        """
        fit = self._fit(row)
        return self.order(fit["dataset"], fit["sampling"], fit["repeat"])[: fit["size"]]

    def test_frames(self, dataset: str | None = None) -> np.ndarray:
        """The frames that all fits are tested on.

        Args:
            dataset: The data set's name; by default the first.

        Returns:
            Indices into the data set.
        """
        return self.store.get(self.subjects[self.choose(dataset)]["test"])

    def test_data(self, dataset: str | None = None) -> Dataset:
        """The study's own copy of the test frames.

        Args:
            dataset: The data set's name; by default the first.

        Returns:
            The labelled structures, in the order of `test_frames`.
        """
        record = self.subjects[self.choose(dataset)]
        frames = self.store.get_frames(record["frames"])
        return frames if record["origin"] else frames[self.test_frames(dataset)]

    def errors(self, row: int) -> pd.DataFrame:
        """One fit's errors on each test frame.

        Args:
            row: A row of `table`.

        Returns:
            The `frame`, its signed `energy_error` (eV) and `force_rmse` (eV/Å), indexed as `test_data`.
        """
        fit = self._fit(row)
        if "errors" not in fit:
            raise InputError(f"Row {row} has no errors. {fit['reason']}")
        energies, forces = self.store.get(fit["errors"]).astype(float)
        frames = self.test_frames(fit["dataset"])
        return pd.DataFrame({"frame": frames, "energy_error": energies, "force_rmse": forces})

    def stress_errors(self, row: int) -> np.ndarray | None:
        """One fit's signed errors in the stress of each test frame.

        Args:
            row: A row of `table`.

        Returns:
            Six components for each frame of `test_data`, in eV/Å³, and NaN where a frame has no stress. It is
            None if the fit has no stress error.
        """
        place = self._fit(row).get("stress_errors")
        return self.store.get(place).astype(float) if place else None

    def _fit(self, row: int) -> Record:
        if row not in range(len(self.fits)):
            raise InputError(f"The table has the rows 0 to {len(self.fits) - 1}, and no row {row!r}.")
        return self.fits[row]

    def conformers(self, dihedral: DihedralChoice = 0, dataset: str | None = None) -> Conformers:
        """Cluster the test frames by a dihedral.

        Args:
            dihedral: Four atoms, or a position in the list of `rotatable_dihedrals`.
            dataset: The data set's name; by default the first.

        Returns:
            The clusters, and the gaps between their mean energies.
        """
        return conformers(self.test_data(dataset), dihedral)

    def gap_errors(self, dihedral: DihedralChoice = 0, dataset: str | None = None) -> pd.DataFrame:
        """Each fit's error in the energy gaps between conformers.

        Args:
            dihedral: Four atoms, or a position in the list of `rotatable_dihedrals`.
            dataset: The data set's name; by default the first.

        Returns:
            For each fit and `cluster`, the `gap_error` of its mean energy above that of cluster 0, and the
            standard error of that as `uncertainty`, both in eV.
        """
        members, rows = self.conformers(dihedral, dataset).members, []
        for index in self.succeeded(dataset=self.choose(dataset)).index:
            fit = self.fits[index]
            errors, uncertainties = gaps(self.store.get(fit["errors"])[0], members)
            about = [fit[name] for name in [*KEY, "family"]]
            for cluster in range(1, len(errors)):
                rows.append([*about, cluster, errors[cluster], uncertainties[cluster]])
        return pd.DataFrame(rows, columns=[*KEY, "family", "cluster", "gap_error", "uncertainty"])

    def export(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the tables as CSV, and a script that runs the study again.

        Args:
            folder: Where to write them. An earlier export there is replaced.

        Returns:
            The files: `curves.csv`, `reproduce.py`, any `references.csv`, and any data that the script needs.
        """
        return export_study(self, self.table, self.references, Path(folder))
