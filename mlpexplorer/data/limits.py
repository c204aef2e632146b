"""Limits on how much is read into memory. Larger input is refused from its headers, before it is loaded."""

from mlpexplorer.errors import InputError

MAX_BYTES = 2 * 10**9  # after unpacking
MAX_ATOMS = 50_000_000  # over all frames
MAX_FILES = 1_000_000  # that are looked at for one data set, in folders and archives
MAX_STRUCTURE = 100_000  # atoms of a frame that is read as an ase.Atoms
# Real coordinates shrink about threefold. Beyond this size and ratio, a file is a compression bomb.
SAFE_BYTES = 250 * 10**6
MAX_RATIO = 100
LARGEST = 1e30  # no length, energy or force is this large in any unit, and its powers overflow


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"It holds more than the limit of {MAX_BYTES / 1e9:g} GB. Read a part of it.")


def most_unpacked(packed: int) -> int:
    """Return how many bytes this many compressed bytes may unpack to."""
    return max(SAFE_BYTES, MAX_RATIO * packed)


def check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > most_unpacked(packed):
        raise InputError(
            f"It unpacks to more than the limit of {MAX_RATIO} times its size. "
            "If it is real data, store it uncompressed."
        )


def check_atoms(atoms: int) -> None:
    if atoms > MAX_ATOMS:
        raise InputError(f"Its frames hold more than the limit of {MAX_ATOMS:,} atoms. Read a part of it.")


def check_files(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"It holds more than the limit of {MAX_FILES:,} files. Read a part of it.")
