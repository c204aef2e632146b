"""What the journal of a search holds."""

from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.data.structures import structure_fault
from mlpexplorer.runs.schema import Nullable, Optional, array, check

_STATUSES = {"converged", "out-of-calls", "no-barrier", "stalled", "failed"}
CALCULATOR: dict[str, Any] = {"class": str, "parameters": dict}
CALCULATOR["parts"] = [CALCULATOR]


class SearchRecords:
    """Checks each record in turn, against the header and those before it."""

    def __init__(self, header: dict[str, Any]) -> None:
        check(header, {"initial": Atoms, "choices": dict, "calculator": CALCULATOR}, "the header")
        if fault := structure_fault(header["initial"]):
            raise ValueError(fault)
        self._atoms, self._ends = len(header["initial"]), 1 + (header["kind"] == "neb")
        check(header, {"waypoints": array(None, self._atoms, 3)}, "the header")
        self._calls = 0
        self._start: dict[str, Any] = {}

    def __call__(self, record: dict[str, Any]) -> None:
        kinds = {"call", "failure", "request", "check", "calculator", "guide", "relax", "start"}
        kinds |= {"step", "result"} if self._start else set()
        check(record, {"record": kinds}, "a record")
        check(record, self._template(record), "a record")
        self._calls += record["record"] == "call" and "replaces" not in record
        if record["record"] == "start":
            self._start = record
            if len(record["ends"]) != self._ends:
                raise ValueError(f"it has {len(record['ends'])} end points")

    def _template(self, record: dict[str, Any]) -> dict[str, Any]:
        vectors, path = array(self._atoms, 3), array(None, self._atoms, 3)
        match record["record"]:
            case "request":
                return {"positions": vectors, "check": Optional(CALCULATOR)}
            case "calculator":
                return {"calculator": CALCULATOR}
            case "guide":
                return {"name": Nullable(str)}
            case "failure":
                return {"positions": vectors, "message": str}
            case "call" | "check":
                optional = {"replaces": Optional(range(self._calls)), "folder": Optional(str)}
                optional["seconds"] = Optional(float)
                return {"positions": vectors, "energy": float, "forces": vectors} | optional
            case "start":
                plane = {
                    "atoms": self._is_pair,
                    "directions": array(2, 3),
                    "x": array(None),
                    "y": array(None),
                }
                return {
                    "ends": [range(self._calls)],
                    "calls": int,
                    "notes": [str],
                    "fmax": float,
                    "path": path if self._ends == 2 else Nullable(path),
                    "plane": Nullable(plane),
                }
        shared: dict[str, Any] = {"fmax": float, "guide_calls": Optional(int)}
        if record.get("guided") is not None:
            check(record, {"guided": {"name": str, "zero": float, "energies": array(None)}}, "a record")
            shared["guided"] = dict.fromkeys(
                ("positions", "forces"), array(len(record["guided"]["energies"]), self._atoms, 3)
            )
        if record.get("stations") is not None:
            calls = range(self._calls)
            shared["stations"] = {"minima": [calls], "saddles": [range(-1, self._calls)], "resolved": [bool]}
            check(record, shared, "a record")
            minima, saddles, resolved = (len(record["stations"][key]) for key in shared["stations"])
            if not minima + 1 == saddles == resolved:
                raise ValueError("its minima and saddles do not make a path")
        if record["record"] != "result" or self._start.get("settled", True):
            check(record, {"band": {"positions": path}}, "a record")
            grid = None if record["record"] == "relax" else self._start["plane"]
            shared["band"] = self._band(len(record["band"]["positions"]), grid)
        else:
            shared["band"] = type(None)
        if record["record"] == "result":
            return shared | {"status": _STATUSES, "message": str, "notes": [str]}
        return shared | {"memory": dict} | ({"end": range(2)} if record["record"] == "relax" else {})

    def _band(self, images: int, plane: dict[str, Any] | None) -> dict[str, Any]:
        index = range(images)
        return {
            "energies": array(images),
            "sigmas": array(images),
            "forces": array(images, self._atoms, 3),
            "true": [index],
            "asked": [index],
            "image": index,
            "reason": str,
            "surface": array(len(plane["y"]), len(plane["x"])) if plane else type(None),
        }

    def _is_pair(self, atoms: Any) -> bool:
        return array(2, kinds="i")(atoms) and bool(np.isin(atoms, range(self._atoms)).all())


def check_calls(record: dict[str, Any]) -> None:
    """A record of an analysis or of a classic NEB. Only an analysis of format 2 has plans and requests."""
    check(record, {"record": {"call", "failure", "request", "plan"}}, "a record")
    if record["record"] == "plan":
        check(record, {"name": str, "geometries": [array(None, 3)]}, "a record")
        return
    check(record, {"positions": array(None, 3)}, "a record")
    call = {"energy": float, "forces": array(len(record["positions"]), 3), "replaces": Optional(int)}
    check(record, {"call": call, "failure": {"message": str}, "request": {}}[record["record"]], "a record")
