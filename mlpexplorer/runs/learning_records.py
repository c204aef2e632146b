"""What the journal of active learning holds."""

from typing import Any

from ase import Atoms

from mlpexplorer.data.structures import structure_fault
from mlpexplorer.runs.schema import Nullable, Optional, array, check
from mlpexplorer.runs.search_records import CALCULATOR

_VECTORS, _CELL = array(None, 3), array(3, 3)


def _is_structure(value: Any) -> bool:
    return isinstance(value, Atoms) and len(value) > 0 and not structure_fault(value)


def _check_labelled(record: dict[str, Any]) -> None:
    check(record, {"structure": _is_structure}, "a record")
    vectors = array(len(record["structure"]), 3)
    labels = {"positions": vectors, "energy": float, "forces": vectors, "stress": Optional(array(6))}
    check(record, labels, "a record")


class LearningRecords:
    """Checks each record in turn, against the header and those before it."""

    def __init__(self, header: dict[str, Any]) -> None:
        choices = {"temperature": [float], "pressure": Nullable(float), "method": str}
        template = {"starts": [_is_structure], "choices": choices, "calculator": CALCULATOR}
        check(header, template | {"initial": _is_structure, "given": int}, "the header")
        self._sizes, self._calls = list(map(len, header["starts"])), 0

    def __call__(self, record: dict[str, Any]) -> None:
        place = {"structure": _is_structure, "positions": _VECTORS}
        templates: dict[str, dict[str, Any]] = {
            "call": {"replaces": Optional(range(self._calls))},
            "check": {},
            "failure": place | {"message": str},
            "request": place | {"check": Optional(CALCULATOR)},
            "calculator": {"calculator": CALCULATOR},
            "given": {"frames": [dict]},
            "fit": {"frames": int, "fresh": bool, "seconds": float},
            "round": {"frames": int, "walks": [dict], "requests": [{"structure": _is_structure}]},
            "verdict": {"status": {"converged", "out-of-calls", "failed"}, "message": str, "target": float},
        }
        check(record, {"record": set(templates), "target": Optional(float)}, "a record")
        check(record, templates[kind := record["record"]], "a record")
        self._calls += kind == "call" and "replaces" not in record
        if kind == "round":
            self._check_round(record)
        for frame in record["frames"] if kind == "given" else [record] * (kind in ("call", "check")):
            _check_labelled(frame)

    def _check_round(self, record: dict[str, Any]) -> None:
        check(record, {"places": [{"walker": int, "positions": _VECTORS, "cell": _CELL}]}, "a record")
        for walk in record["walks"]:
            check(walk, {"start": range(len(self._sizes)), "energies": array(None)}, "a walk")
            frames, atoms = len(walk["energies"]), self._sizes[walk["start"]]
            template = {"temperature": float, "hot": bool, "calibrated": bool, "restarts": int}
            shapes = {"femtoseconds": (), "positions": (atoms, 3), "cells": (3, 3), "uncertainties": (atoms,)}
            check(walk, template | {name: array(frames, *rest) for name, rest in shapes.items()}, "a walk")
        for request in record["requests"]:
            fields = {
                "role": {"repeat", "start", "pick", "test"},
                "walk": Nullable(range(len(record["walks"]))),
                "weight": Optional(range(1, 2**63)),
                "energy": Nullable(float),
                "forces": Nullable(array(len(request["structure"]), 3)),
            }
            check(request, fields, "a request")
            if request["walk"] is not None:
                frames = len(record["walks"][request["walk"]]["energies"])
                check(request, {"frame": range(frames)}, "a request")
