"""Times `read_dataset` on large files, with ASE's reader on the same text as the peer.

Run: python benchmarks/reading.py
"""

import gzip
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import ase.io
import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError


def ethanol(frames: int) -> Dataset:
    """The bundled frames over and over, jittered so that they compress as badly as real ones."""
    data = read_dataset("ethanol-xtb")
    data = data[np.arange(frames) % len(data)]
    noise = np.random.default_rng(0).normal(0, 1e-4, data.positions.shape)
    return replace(data, positions=data.positions + noise, flat_forces=data.flat_forces + noise)


def report(title: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        start = process_time()
        work()
        times.append(process_time() - start)
    print(f"{title:<48}{np.median(times):6.2f} s", flush=True)


def refuse(path: Path) -> None:
    with suppress(InputError):
        read_dataset(path)
        raise AssertionError(f"{path} was read")


def main(folder: Path) -> None:
    large = ethanol(500_000)
    write_dataset(large, folder / "compressed.npz")
    np.savez(folder / "plain.npz", **np.load(folder / "compressed.npz"))
    for name in ("plain", "compressed"):
        report(f"500,000 frames, {name} .npz", partial(read_dataset, folder / f"{name}.npz"))
    report("500,000 frames, duplicate_groups", partial(duplicate_groups, large))

    ase.io.write(folder / "text.xyz", list(large[:50_000]))
    report("50,000 frames, extxyz", partial(read_dataset, folder / "text.xyz"))
    report("50,000 frames, extxyz, ase.io.read", partial(ase.io.read, folder / "text.xyz", ":"))

    (folder / "bomb.xyz.gz").write_bytes(gzip.compress(bytes(10**8)) * 100)
    report("refusing a .gz that unpacks to 10 GB", partial(refuse, folder / "bomb.xyz.gz"))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
