"""Frames that are cut short, did not converge, or whose numbers are missing or not finite."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.limits import LARGEST
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import NONE, spell
from mlpexplorer.errors import InputError


def require_whole_file(contents: Contents, skip: bool) -> None:
    """Refuse a file that is cut short, or with `skip` only warn of it."""
    if not contents.cut_short:
        return
    fault = f"Frame {len(contents.geometry)} (counting from 0) is cut short or damaged: {contents.cut_short}."
    if not skip:
        raise InputError(f"{fault} Pass {spell(skip_incomplete=True)} to read the frames before it.")
    contents.warnings.append(f"{fault} Only the frames before it are read.")


def unconverged_frames(contents: Contents, frames: Dataset) -> np.ndarray:
    """Return a mask of the frames whose SCF failed, and add a warning that names them."""
    failed = np.isin(np.arange(len(contents.geometry)), list(contents.unconverged))
    if failed.any():
        reason = next(iter(contents.unconverged.values()))
        if failed.all():
            raise InputError(f"No frame of it has a converged SCF: {reason}. Run the calculation again.")
        named = _capitalised(frames.place(np.flatnonzero(failed)))
        contents.warnings.append(
            f"{named} (counting from 0) did not converge: {reason}. "
            f"Such frames are left out: {failed.sum():,} of {len(failed):,}."
        )
    return failed


def complete_frames(
    frames: Dataset, keys: tuple[str, str], failed: np.ndarray, skip: bool, warnings: list[str]
) -> Dataset:
    """Keep bare geometries with NaN labels, and refuse any other gap. With `skip`, leave both out.

    The `failed` frames are left out, whatever they lack.
    """
    bare = np.zeros(len(frames), bool) if frames.energies is None else np.isnan(frames.energies)
    faults: dict[str, Any] = {
        "positions": _any_in_frame(_invalid(frames.positions), frames),
        "cell": _invalid(frames.cells).any((1, 2)),
    }
    if frames.flat_forces is not None:
        if bare.any():
            bare &= ~_any_in_frame(~np.isnan(frames.flat_forces), frames)
        frames = _zero_missing_forces(frames, frames.starts[(frames.sizes == 1) & ~bare])
    if frames.energies is not None:
        faults[f"energy ({keys[0]})"] = _invalid(frames.energies) & ~bare
    if frames.flat_forces is not None:
        faults[f"forces ({keys[1]})"] = _any_in_frame(_invalid(frames.flat_forces), frames) & ~bare
    bad, bare = np.any(list(faults.values()), axis=0) & ~failed, bare & ~failed
    if bad.any() and (not skip or (bad | bare | failed).all()):
        raise InputError(_describe(frames, faults, bad))
    if skip and (incomplete := bad | bare).any():
        named = frames.place(np.flatnonzero(incomplete))
        warnings.append(
            f"Incomplete frames left out: {incomplete.sum():,} of {len(frames):,}, namely {named}."
        )
        return frames[np.flatnonzero(~incomplete & ~failed)]
    if bare.any():
        warnings.append(
            f"{_capitalised(frames.place(int(bare.argmax())))} (counting from 0) has no {keys[0]}, and stays "
            f"as a bare geometry. Such frames: {bare.sum():,} of {len(frames):,}. "
            f"Pass {spell(skip_incomplete=True)} to leave them out."
        )
    return frames[np.flatnonzero(~failed)] if failed.any() else frames


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _invalid(values: np.ndarray) -> np.ndarray:
    return ~((values > -LARGEST) & (values < LARGEST))


def _describe(frames: Dataset, faults: dict[str, np.ndarray], bad: np.ndarray) -> str:
    first = int(bad.argmax())
    what = next(name for name, at_fault in faults.items() if at_fault[first])
    fixes = [] if bad.all() else [f"{spell(skip_incomplete=True)} to leave them out"]
    if what.startswith("forces"):
        fixes.append(f"{spell(forces_key=NONE)} for the energies alone")
    return (
        f"In {frames.place(first)} (counting from 0), a value of the {what} is missing, NaN or too large. "
        f"Such frames: {bad.sum():,} of {len(bad):,}." + (f" Pass {', or '.join(fixes)}." if fixes else "")
    )


def _zero_missing_forces(frames: Dataset, rows: np.ndarray) -> Dataset:
    """Fill in the forces on lone atoms, which are zero, and which files often leave out."""
    if frames.flat_forces is None or not len(rows):
        return frames
    forces = frames.flat_forces.copy()
    forces[rows] = np.where(np.isnan(forces[rows]), 0.0, forces[rows])
    return replace(frames, flat_forces=forces)


def _any_in_frame(mask: np.ndarray, frames: Dataset) -> np.ndarray:
    return np.logical_or.reduceat(mask.ravel(), 3 * frames.starts)
