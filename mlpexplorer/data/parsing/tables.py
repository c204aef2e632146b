"""Numbers from lines of text, with errors that name the line."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mlpexplorer.data.parsing.contents import open_text
from mlpexplorer.errors import InputError

Row = list[tuple[str, str, tuple[int]]]  # the name, type and width of each group of columns

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")


class CutShortError(InputError):
    """The file ends inside a frame. The frames before it are sound."""


@contextmanager
def in_frame(index: int) -> Iterator[None]:
    """Name the frame in any message from the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"In frame {index} (counting from 0): {error}") from None


def plain_numbers(text: str) -> str:
    """Rewrite Fortran's exponents and the typographic minus in the form that `float` takes."""
    return _FORTRAN_EXPONENT.sub("e", text).replace("−", "-")


def parse_rows(lines: Sequence[str], row: Row, place: Callable[[int], str]) -> np.ndarray:
    """Parse one record from each line. `place` names a line by its index, for the error message."""

    def parse(part: Sequence[str]) -> np.ndarray | None:
        try:
            # loadtxt skips blank lines, and warns if it finds nothing else.
            rows = np.loadtxt(part, row, ndmin=1) if part[0].partition("#")[0].strip() else ()
        except ValueError:
            return None
        return np.asarray(rows) if len(rows) == len(part) else None

    if (rows := parse(lines)) is None:
        rows = parse(plain := list(map(plain_numbers, lines)))
    if rows is not None:
        return rows
    low, high = 0, len(lines)  # bisect for the first bad line
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if parse(plain[low:middle]) is None else (middle, high)
    hint = ", with a decimal point and no commas" if "," in lines[low] else ""
    count = sum(width for _, _, (width,) in row)
    columns = "one number" if count == 1 else f"{count} columns"
    raise InputError(f"{place(low)} should have {columns}{hint}, but is {quoted(lines[low])}.")


def occurrences(text: bytes, words: bytes, start: int = 0, stop: int | None = None) -> list[int]:
    """List where the words stand. This is several times as fast as a regular expression."""
    found = []
    while (start := text.find(words, start, stop)) >= 0:
        found.append(start)
        start += len(words)
    return found


def lines_after(text: bytes, at: int, skip: int, count: int) -> bytes:
    """Return so many whole lines, after skipping some. The first line is taken to start at `at`."""
    found = (
        re.compile(rb"(?:.*+\n){%d}((?:.*+\n){0,%d}+)" % (skip, count)).match(text, at) if at >= 0 else None
    )
    return found[1] if found else b""


def numbers_in(text: bytes, count: int, name: str) -> np.ndarray:
    """Parse exactly so many numbers. They may touch at a minus, and Fortran's asterisks become NaN."""
    try:
        values = np.array(list(map(float, text.split())))
    except ValueError:
        plain = re.sub(r"(?<=[\d.])-", " -", plain_numbers(text.decode(errors="replace")))
        values = np.array([_number(word, name) for word in re.sub(r"\*+", " nan ", plain).split()])
    if len(values) != count:
        raise InputError(f"It should have {count:,} numbers in its {name}, but has {len(values):,}.")
    return values


def _number(word: str, name: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"It has {quoted(word)} for a number in its {name}.") from None


def named_columns(words: list[bytes], names: list[bytes], wanted: Sequence[bytes]) -> np.ndarray | None:
    """Return these columns of a table whose words run row by row, or None if it lacks one."""
    if not set(wanted) <= set(names):
        return None
    columns = b" ".join(b" ".join(words[names.index(name) :: len(names)]) for name in wanted)
    rows = len(words) // len(names)
    return (
        numbers_in(columns, rows * len(wanted), f"column {wanted[0].decode(errors='replace')}")
        .reshape(len(wanted), rows)
        .T
    )


def read_table(path: Path) -> np.ndarray:
    """Read a (frames, columns) array from a file with a line of numbers for each frame."""
    with open_text(path) as file:
        lines = [line for line in file if line.partition("#")[0].strip()]
    if not lines:
        return np.empty((0, 1))
    row = [("values", "f8", (len(lines[0].partition("#")[0].split()),))]
    table = parse_rows(lines, row, lambda index: f"Frame {index} (counting from 0) of {path.name}")["values"]
    if ends_mid_number(lines):
        raise InputError(f"{path.name} is cut short in frame {len(lines) - 1} (counting from 0).")
    return table


def ends_mid_number(lines: Sequence[str]) -> bool:
    """Return whether the last line lacks its newline, and has fewer decimals than all those before it."""
    if len(lines) < 5 or lines[-1].endswith("\n"):
        return False
    *before, last = (len(line.split()[-1].partition(".")[2]) for line in lines[-30:] if line.strip())
    return len(set(before)) == 1 and last < before[0]


def ends_mid_row(text: bytes) -> bool:
    """Return whether the text stops in a number that has fewer decimals than the two before it."""
    decimals = [len(word.partition(b".")[2]) for word in text[-200:].split()[-3:]]
    return not text[-1:].isspace() and len(decimals) == 3 and decimals[0] == decimals[1] > decimals[2]


def quoted(line: str) -> str:
    """Quote the start of a line for a message."""
    words = " ".join(line[:400].split())
    return repr(words if len(words) < 100 else words[:100] + "...") if words else "blank"
