"""What the journal of a study holds."""

from numbers import Integral, Real
from typing import Any

from mlpexplorer.runs.schema import Nullable, Optional, check

KINDS = ("curves",)


def _is_place(value: Any) -> bool:
    check(value, [int], "a place")
    return len(value) == 3


def _is_order(key: Any) -> bool:
    return isinstance(key, list) and list(map(type, key)) == [str, str, int]


_FRAMES = dict.fromkeys(["sizes", "numbers", "positions", "cells", "pbc", "energies"], _is_place)
_MORE_ARRAYS = ["flat_forces", "stresses", "charges", "multiplicities", "steps", "file_names", "file_numbers"]
_DATASET = {
    "name": str,
    "fingerprint": str,
    "origin": Nullable({"path": str}),
    "frames": _FRAMES | dict.fromkeys(_MORE_ARRAYS, Optional(_is_place)),
    "baseline": {"energy_rmse": float, "energy_rmse_per_atom": float}
    | dict.fromkeys(["force_rmse", "stress_rmse"], Optional(float)),
    "whole": str,
    "counts": dict.fromkeys(["test", "pool", "isolated"], int),
    **dict.fromkeys(["test", "pool", "isolated"], _is_place),
    **dict.fromkeys(["duplicates", "gap", "memory"], int),
    "given_gap": Nullable(int),
}
_LIMITS = {"threads": int, "max_seconds": Nullable(Real), "max_memory": Nullable(Real)}
_STABILITY = {"stability": Optional(dict.fromkeys(["temperature", "femtoseconds", "timestep"], float))}
_CALL = {"labels": [str], "methods": list, "sizes": [int], "sampling": [str], "repeats": int, **_LIMITS}
_CALL |= _STABILITY
_FIT = {"family": str, "given": {"device": str}, "forces": bool, "sampling": str, "size": int, "repeat": int}
_FIT |= {"hardware": Optional(str), "settings": Optional(dict), **_LIMITS, **_STABILITY}
_FIT |= {"stable_femtoseconds": Optional(float), "stable_to_end": Optional(bool)}
_FIT |= {"stability_reason": Optional(str)}
_SCORES = {  # those of a wild fit may be infinite
    "errors": _is_place,
    **dict.fromkeys(["energy_rmse", "energy_mae", "energy_rmse_per_atom", "energy_mae_per_atom"], Real),
    **dict.fromkeys(["force_rmse", "force_mae"], Nullable(Real)),
    **dict.fromkeys(["stress_rmse", "stress_mae"], Optional(Nullable(Real))),
    "stress_errors": Optional(_is_place),
}
_TIMES = dict.fromkeys(
    ["train_seconds", "predict_seconds", "train_cpu_seconds", "predict_cpu_seconds"], float
)


class StudyRecords:
    """Checks each record in turn, against those before it."""

    def __init__(self, header: dict[str, Any]) -> None:
        check(header, {"seed": Integral}, "the header")
        self._datasets: set[str] = set()
        self._called: set[str] = set()
        self._labels: set[str] = set()

    def __call__(self, record: dict[str, Any]) -> None:
        check(record, {"record": {"dataset", "order", "call", "reference", "fit"}}, "a record")
        check(record, self._template(record), "a record")
        if record["record"] == "dataset":
            self._datasets.add(record["name"])
        elif record["record"] == "call":
            self._called.update(record["datasets"])
            self._labels.update(record["labels"])

    def _template(self, record: dict[str, Any]) -> dict[str, Any]:
        match record["record"]:
            case "dataset":
                return _DATASET
            case "order":
                return {"key": _is_order, "frames": _is_place}
            case "call":
                return _CALL | {"datasets": [self._datasets]}
        check(record, {"status": str}, "a record")
        outcome = _SCORES if record["status"] == "ok" else {"reason": str}
        if record["record"] == "reference":
            facts = dict.fromkeys(["first_energy", "predict_seconds", "predict_cpu_seconds"], Optional(float))
            facts["calculator"] = Optional(str)
            return {"dataset": self._datasets, "reference": str, **facts, **outcome}
        times = _TIMES if record["status"] == "ok" else {}
        return {"dataset": self._called, "method": self._labels, **_FIT, **outcome, **times}
