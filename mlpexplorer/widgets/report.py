"""Writing a search, a study or a run of active learning as one HTML file."""

import os
from pathlib import Path

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.data.files import replacing
from mlpexplorer.errors import InputError
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.plots.units import energy_scale
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.curves.report import study_report
from mlpexplorer.widgets.learning.report import learning_report
from mlpexplorer.widgets.search.report import search_report


def write_report(
    subject: Search | LearningCurves | LearningRun, path: str | os.PathLike[str], unit: str = "eV"
) -> None:
    """Writes a result as one interactive HTML file, which needs no server and no network.

    Args:
        subject: A search, a study or a run of active learning.
        path: The file. An existing one is replaced.
        unit: The unit of the energies on the page, "eV" or "kcal/mol".
    """
    energy_scale(unit)  # refuses any other unit
    if isinstance(subject, Search):
        content = search_report(subject, unit)
    elif isinstance(subject, LearningCurves):
        content = study_report(subject, unit)
    elif isinstance(subject, LearningRun):
        content = learning_report(subject, unit)
    else:
        raise InputError(
            f"A report is of a search, a study or active learning, not of a {type(subject).__name__}."
        )
    with replacing(Path(path)) as draft:
        draft.write_bytes(content)
