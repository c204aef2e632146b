"""From what a reader found to checked frames in eV and Å."""

from dataclasses import replace

import numpy as np

from mlpexplorer.data.checks.infer_units import infer_units
from mlpexplorer.data.dataset import Dataset, Source
from mlpexplorer.data.parsing.completeness import complete_frames, require_whole_file, unconverged_frames
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.labels import choose_labels
from mlpexplorer.data.parsing.options import ReadOptions, names_gradients, units_in


def interpret(contents: Contents, options: ReadOptions) -> Dataset:
    """Choose the labels, deal with incomplete frames, and convert to eV and Å."""
    require_whole_file(contents, options.skip_incomplete)
    failed = unconverged_frames(contents)
    frames, energy_key, forces_key = choose_labels(contents, options)
    frames, keys = replace(frames, steps=np.arange(len(frames))), (energy_key, forces_key)
    frames = complete_frames(frames, keys, failed, options.skip_incomplete, contents.warnings)
    stated = contents.stated_units(*keys, options.given).otherwise(units_in(*keys))
    gradients = names_gradients(forces_key) or (contents.gradients and "force" not in forces_key.lower())
    frames, inferred = infer_units(frames, options, stated, contents.convention, gradients)
    contents.warnings += inferred.warnings
    source = Source(
        format=contents.format,
        description=contents.description,
        energy_key=energy_key,
        forces_key=forces_key,
        units=inferred.units,
        gradients=inferred.gradients,
        forces_match_energies=inferred.confirmed,
        unused_keys=tuple(key for key in contents.keys if key not in keys),
        warnings=tuple(contents.warnings),
    )
    return replace(frames, source=source)
