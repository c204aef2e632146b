"""A study as CSV files, and as a script that runs it again."""

import keyword
from pathlib import Path
from typing import Any

import pandas as pd

from mlpexplorer.curves.store import StoredStudy
from mlpexplorer.data.files import replacing
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record

_TITLE = '"""Runs a study of learning curves again, on the same frames with the same seeds."""'
AS_EXPORTED = {"energy_unit": "eV", "length_unit": "Angstrom", "gradients": False, "skip_suspect": False}
_OPENING = 80  # characters of a first line, which all exports of every version share
_FORMULA = tuple("=+-@\t\r\n")  # what a spreadsheet's formula can start with


def export_study(study: StoredStudy, fits: pd.DataFrame, fixed: pd.DataFrame, folder: Path) -> list[Path]:
    """Write the tables of fits and fixed models, the script, and any data that came from no file."""
    texts = {"curves.csv": as_csv(fits), "reproduce.py": as_script(study)}
    if len(fixed):
        texts["references.csv"] = as_csv(fixed)
    for name, text in texts.items():
        _check_ours(folder / name, text)
    for name, text in texts.items():
        with replacing(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
    files = [folder / name for name in texts]
    for record in study.subjects.values():
        if not record["origin"]:
            files.append(folder / _data_file(record))
            if not files[-1].exists():
                write_dataset(study.store.get_frames(record["frames"]), files[-1])
    return files


def _check_ours(path: Path, text: str) -> None:
    """Refuse to replace a file unless it starts as an export does. A table's later columns vary."""
    if path.is_file() and not path.read_bytes().startswith(text[:_OPENING].encode()):
        raise InputError(f"{path} exists, and is not an earlier export. Move it, or use another folder.")


def as_csv(table: pd.DataFrame) -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    safe = table.map(lambda cell: f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell)
    return safe.to_csv(index=False, lineterminator="\r\n")


def as_script(study: StoredStudy) -> str:
    """The script that repeats each call of the study. Users keep it, so it may use only `mx.` names.

    Whatever came from the user goes in through `repr`, or has been checked to be a plain name.
    """
    own = [method for call in study.calls for method in call["methods"] if not isinstance(method, str)]
    lines = [_TITLE, "", "from pathlib import Path", "", "import mlpexplorer as mx"]
    lines += dict.fromkeys(map(_import_line, own))
    lines += ["", "here = Path(__file__).parent", "data = {"]
    lines += [f"    {name!r}: {_read_call(record)}," for name, record in study.subjects.items()]
    fingerprints = {name: record["fingerprint"] for name, record in study.subjects.items()}
    lines += ["}", f"for name, expected in {fingerprints!r}.items():"]
    lines += ["    if mx.fingerprint(data[name]) != expected:"]
    lines += ['        raise SystemExit(f"{name} has changed since the study was made.")', ""]
    names = {row["reference"]: row.get("calculator") for row in study.fixed}
    if unnamed := [name for name, calculator in names.items() if not calculator]:
        lines.append(f"# A study does not store its fixed models. Add {unnamed!a} here.")
    if names:
        lines += [f"references = { {name: each for name, each in names.items() if each}!r}", ""]
    for call in study.calls:
        for name in call["datasets"]:
            lines += _call_lines(call, study.subjects[name], study.seed, bool(names))
    lines += ['curves.export(here / "reproduced")', 'print("Energy RMSE in eV:")']
    lines += ["print(curves.summary().to_string())", ""]
    return "\n".join(lines)


def _call_lines(call: Record, dataset: Record, seed: int, references: bool) -> list[str]:
    methods = [repr(each) if isinstance(each, str) else _instance(each) for each in call["methods"]]
    keys = ("sizes", "repeats", "forces", "sampling", "threads", "max_seconds", "max_memory")
    options = {key: call[key] for key in keys} | {"seed": seed, "test_size": dataset["counts"]["test"]}
    options |= {"gap": dataset["given_gap"], "stability": call.get("stability")}
    return [
        "curves = mx.learning_curves(",
        f"    {{{dataset['name']!r}: data[{dataset['name']!r}]}},",
        f"    [{', '.join(methods)}],",
        *(f"    {key}={value!r}," for key, value in options.items() if value is not None),
        *["    references=references,"] * references,
        '    folder=here / "reproduced",',
        ")",
    ]


def _read_call(record: Record) -> str:
    options = dict(record["origin"] or AS_EXPORTED)
    path = repr(options.pop("path")) if record["origin"] else f"here / {_data_file(record)!r}"
    return f"mx.read_dataset({', '.join([path, *_keywords(options)])})"


def _data_file(record: Record) -> str:
    return f"data-{int(record['fingerprint'], 16):016x}.xyz"


def _import_line(method: Record) -> str:
    if method["module"] == "__main__" or not all(map(_is_name, method["module"].split("."))):
        return f"# Paste your class {_name(method['class'])} here."
    return f"from {method['module']} import {_name(method['class'])}"


def _instance(method: Record) -> str:
    return f"{_name(method['class'])}({', '.join(_keywords(method['settings']))})"


def _keywords(options: dict[str, Any]) -> list[str]:
    return [f"{_name(key)}={value!r}" for key, value in options.items()]


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _name(text: str) -> str:
    if not _is_name(text):
        raise InputError(f"The study cannot be written as a script: {text!r} is not a Python name.")
    return text
