"""Random damage to a file: to its bytes, or to its structure with the container left valid."""

import json
import re

import h5py
import numpy as np

_NUMBERS = [0, -1, 0.5, 119, 10**6, 10**12, 10**30, 1e-300, 1e200, float("nan"), float("inf")]
_VALUES = [*_NUMBERS, None, True, "", "x", [], {}, [[]], [0], {"x": 0}]
_WORDS = [*map(str, _NUMBERS), "", "x", "²", "1,5", "=", '"', "\0", "#", "\n", "Lattice=1", "pbc=T", "VEC1"]
_WORDS += [text * 50_000 for text in ("9", "x", "x_", "[", ' "', ' x="', " x={", " x=[", "1 ")]
_WORDS += ["9" * 50_000 + "!", "x" + " " * 50_000 + "!"]


def pick(random, options):
    return options[random.integers(len(options))]


def damage_bytes(path, random):
    data = bytearray(path.read_bytes())
    # Headers and indices sit at the two ends, and are a small part of the whole.
    near = int(random.integers(min(len(data), 400)))
    at, length = pick(random, [near, len(data) - 1 - near, *random.integers(len(data), size=2)]), 2**near % 61
    match how := pick(random, ["flip", "flip", "cut", "overwrite", "zero", "delete", "repeat"]):
        case "flip":
            data[at] ^= 1 << int(random.integers(8))
        case "cut":
            del data[at:]
        case "overwrite":
            data[at : at + length] = random.bytes(length)
        case "zero":
            data[at : at + length] = bytes(length)
        case "delete":
            del data[at : at + length]
        case "repeat":
            data[at:at] = data[at : at + length]
    path.write_bytes(data)
    return f"{how} at byte {at}"


def damage_structure(path, random):
    by_suffix = {".npz": _archive, ".mlp": _archive, ".npy": _npy, ".h5": _hdf5, ".jsonl": _json_lines}
    return by_suffix.get(path.suffix, _words)(path, random)


def changed_array(array, random):
    """The new array, or None for a missing one, and what was done."""
    value, kind = pick(random, _NUMBERS), pick(random, ["bool", "i1", "u8", "f2", ">f8", "c16", "U3", "S3"])

    def poked():
        copy = array.astype(float if isinstance(value, float) or value > 1e18 else np.result_type(array, int))
        copy.flat[random.integers(copy.size)] = value
        return copy

    changes = {
        "missing": lambda: None,
        "empty": lambda: array[:0],
        "shorter": lambda: array[1:],
        "narrower": lambda: array[..., 1:],
        "longer": lambda: np.concatenate([array, array]),
        "flat": lambda: array.ravel(),
        "transposed": lambda: array.T,
        "deeper": lambda: array[..., None],
        "scalar": lambda: np.array(array.flat[0]),
        "records": lambda: np.zeros(array.shape, "f8,i4"),
        f"as {kind}": lambda: array.astype(kind),
        f"all {value}": lambda: np.full(array.shape, value if value < 1e18 else float(value)),
        f"one {value}": poked,
        f"an item {value}": poked,
    }
    how = pick(random, list(changes))
    try:
        with np.errstate(all="ignore"):
            return changes[how](), how
    except (ValueError, TypeError, IndexError):  # this change does not apply to such an array
        return changed_array(array, random)


def changed_json(node, random):
    """Changes one place somewhere below `node`, and says which."""
    key = pick(random, list(node) if isinstance(node, dict) else range(len(node)))
    child = node[key]
    if isinstance(child, dict) and "__ndarray__" in child and random.random() < 0.7:
        shape, kind, values = child["__ndarray__"]
        array, how = changed_array(np.array(values, kind).reshape(shape), random)
        if array is not None and array.dtype.kind in "biufU":
            child["__ndarray__"] = [array.shape, str(array.dtype), array.ravel().tolist()]
            return f"{key}: {how}"
    if isinstance(child, dict | list) and child and random.random() < 0.8:
        return f"{key}/{changed_json(child, random)}"
    if random.random() < 0.2:
        del node[key]
        return f"{key}: missing"
    node[key] = pick(random, _VALUES)
    return f"{key}: {node[key]!r}"


def _archive(path, random):
    with np.load(path) as file:
        arrays = dict(file)
    if "header" in arrays and random.random() < 0.3:
        header = json.loads(str(arrays["header"]))
        key, how = "header", changed_json(header["settings"] if random.random() < 0.8 else header, random)
        arrays[key] = json.dumps(header)
    else:
        key = pick(random, list(arrays))
        arrays[key], how = changed_array(arrays[key], random)
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return f"{key} {how}"


def _npy(path, random):
    array, how = changed_array(np.load(path), random)
    path.unlink()
    if array is not None:
        np.save(path, array)
    return how


def _hdf5(path, random):
    with h5py.File(path, "r+") as file:
        group = file[pick(random, list(file))]
        while isinstance(inner := group[pick(random, list(group))], h5py.Group):
            group = inner
        key = pick(random, list(group))
        array, how = changed_array(group[key][()], random)
        del group[key]
        if array is None:
            group[key] = h5py.Empty("f8")
        else:
            group[key] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
    return f"{key} {how}"


def _json_lines(path, random):
    lines = path.read_text().splitlines()
    at = int(random.integers(len(lines)))
    if (how := pick(random, ["dropped", "repeated", "moved", *["changed"] * 12])) == "changed":
        how = changed_json(record := json.loads(lines[at]), random)
        lines[at] = json.dumps(record)
    else:
        line = lines[at] if how == "repeated" else lines.pop(at)
        if how != "dropped":
            lines.insert(random.integers(len(lines) + 1), line)
    path.write_text("\n".join(lines) + "\n")
    return f"line {at + 1} {how}"


def _words(path, random):
    text = path.read_text()
    words = list(re.finditer(pick(random, [r"\S+", r"[\w.-]+", r".*\n"]), text))
    word, new = pick(random, pick(random, [words, words[:5], words[:25]])), pick(random, _WORDS)
    path.write_text(text[: word.start()] + new + text[word.end() :])
    return f"{word[0][:20]!r} at {word.start()} becomes {new[:12]!r} of {len(new)}"
