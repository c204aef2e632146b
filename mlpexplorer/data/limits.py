"""How much is read into memory. Larger input is refused from its headers, before it is loaded."""

from mlpexplorer.errors import InputError

MAX_BYTES = 2 * 10**9
MAX_ATOMS = 50_000_000  # over all frames
# Real coordinates shrink about threefold. Beyond this size and ratio, a file is a compression bomb.
SAFE_BYTES = 250 * 10**6
MAX_RATIO = 100


def check_bytes(unpacked: int, packed: int | None = None) -> None:
    if unpacked > MAX_BYTES:
        raise InputError(f"It holds more than the limit of {MAX_BYTES / 1e9:g} GB. Read a part of it.")
    if packed is not None and unpacked > max(SAFE_BYTES, MAX_RATIO * packed):
        raise InputError(
            f"It unpacks to more than the limit of {MAX_RATIO} times its size. "
            "If it is real data, store it uncompressed."
        )


def check_atoms(atoms: int) -> None:
    if atoms > MAX_ATOMS:
        raise InputError(f"Its frames hold more than the limit of {MAX_ATOMS:,} atoms. Read a part of it.")
