"""Which methods to try before any fit: the flowchart's choice, and each method's cost."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pandas as pd
import panel as pn

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.plots.wording import estimated_memory, estimated_time
from mlpexplorer.potentials.registry import method_class
from mlpexplorer.widgets.flowchart import flowchart
from mlpexplorer.widgets.parts import html, muted, table

_SOURCE = (
    "After Pinheiro et al., Chem. Sci. 12, 14396 (2021), who compared small molecules. Times are estimates "
    "for one core and the default settings, and memory is the least that a fit needs."
)
_thinker = ThreadPoolExecutor(1, "advice")  # it loads torch and sizes up every method, which takes seconds


def _advise(data: Callable[[], Dataset], size: int | None, forces: bool) -> pd.DataFrame:
    from mlpexplorer.benchmark.flowchart import advise

    return advise(data(), size, forces)


class Advisor:
    """Works out `advise` beside the page, for the latest question alone."""

    def __init__(self) -> None:
        self._question: Any = None
        self._answer: Future[pd.DataFrame] | None = None

    def ask(self, about: Any, data: Callable[[], Dataset], size: int, forces: bool, planned: bool) -> None:
        """`about` tells this data from other data. A `planned` size is not the data's own."""
        if (about, size, forces) != self._question:
            self.forget()
            self._question = about, size, forces
            self._answer = _thinker.submit(_advise, data, size if planned else None, forces)

    def forget(self) -> None:
        if self._answer:
            self._answer.cancel()
        self._question = self._answer = None

    @property
    def thinking(self) -> bool:
        return self._answer is not None and not self._answer.done()

    @property
    def key(self) -> Any:
        return self._question, self.thinking

    @property
    def table(self) -> pd.DataFrame | None:
        return self._answer.result() if self._answer and not self.thinking and not self.failure else None

    @property
    def failure(self) -> BaseException | None:
        return self._answer.exception() if self._answer and not self.thinking else None

    def chart(self) -> pn.viewable.Viewable:
        if self._answer is None or self.thinking:
            return html(muted("Sizing up the methods…"), height=170)
        advice, (_, size, forces) = self._answer.result(), self._question
        return flowchart(forces, size, set(advice.method[advice.advice == "try"]))

    def costs(self, chosen: str = "") -> pn.viewable.Viewable:
        return html("" if self.table is None else method_table(self.table, chosen) + muted(_SOURCE))


def method_table(advice: pd.DataFrame, chosen: str) -> str:
    rows, marks = [], []
    for row in advice.itertuples():
        costs = ["", ""] if row.advice == "no" else [estimated_time(row), estimated_memory(row)]
        summary = (method_class(str(row.method)).__doc__ or "").partition("\n")[0]
        verdict = {"try": "try first", "no": "does not apply"}.get(str(row.advice), row.advice)
        reason = str(row.reason)
        if reason and row.advice != "no":  # a phrase, where the others are sentences
            reason = f"{reason[0].upper()}{reason[1:].rstrip('.')}."
        rows.append([row.method, verdict, *costs, reason or summary])
        marks.append("chosen" if row.method == chosen else "off" if row.advice == "no" else "")
    return table(["Method", "Advice", "Time", "Memory", "Why, or what it is"], rows, marks)
