"""Files compressed with gzip, bzip2 or xz, unpacked within the limits."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from mlpexplorer.data import limits
from mlpexplorer.data.files import writing_to
from mlpexplorer.errors import InputError

_MODULES: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
CUT_SHORT = "the compressed file ends early"


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Path, bool]]:
    """A plain file with the same contents, and whether those are whole."""
    if path.suffix not in _MODULES:
        yield path, True
        return
    if Path(path.stem).suffix in _MODULES:
        raise InputError("It is compressed twice. Unpack it once.")
    with TemporaryDirectory() as folder:
        (plain := Path(folder, path.stem)).touch()
        try:
            for block in _blocks(path):
                with writing_to(f"{gettempdir()}, where it is unpacked"), plain.open("ab") as file:
                    file.write(block)
            whole = True
        except EOFError:
            whole = False
        yield plain, whole


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as packed, _MODULES[path.suffix].open(packed) as file:
        while block := file.read1(2**22):
            yield block
            limits.check_bytes(file.tell())
            limits.check_ratio(file.tell(), packed.tell())  # so far, which stops a bomb at its start
