"""Which methods to try before any fit: the flowchart with its path marked, and each method's cost."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from html import escape
from itertools import pairwise
from typing import Any

import pandas as pd
import panel as pn

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.plots.units import added_time, choice_words, estimated_memory, estimated_time
from mlpexplorer.potentials.registry import method_class
from mlpexplorer.widgets.common.layout import STYLE, html, muted, table
from mlpexplorer.widgets.training.background import Background

_CHART = """
.tree, .tree ul { display: flex; justify-content: center; margin: 0; padding: 0; list-style: none; }
.tree li {
  --line: 1px solid var(--mx-border);
  position: relative; flex: 1 1 auto; padding: 14px 3px 0; text-align: center;
}
.tree > li { padding-top: 4px; }
.tree li.on { --line: 2px solid var(--mx-accent); }
.tree ul { position: relative; margin-top: 14px; }
.tree ul li::before {
  content: ""; position: absolute; inset: 0 0 auto; border-top: 1px solid var(--mx-border);
}
.tree ul li:first-child::before { left: 50%; }
.tree ul li:last-child::before { right: 50%; }
.tree ul li::after, .tree ul::before {
  content: ""; position: absolute; top: 0; left: 50%; height: 14px; border-left: var(--line);
}
.tree ul::before { top: -14px; }
.node {
  display: inline-block; padding: 4px 8px; border: var(--line); border-radius: 5px;
  color: var(--mx-muted); font-size: 12px;
}
.on > .node { background: var(--mx-tint); color: var(--mx-ink); }
.node b { color: var(--mx-accent); }
.flowchart { container-type: inline-size; }
/* A narrow page has room for the marked path alone. */
@container (width < 640px) { .tree li:not(.on), .tree ul li::before { display: none; } }
"""
# On a narrow page, each method's reason has a line of its own.
_TABLE = """
.scroll { container-type: inline-size; max-height: none; }
@container (width < 560px) {
  tr { display: grid; grid-template-columns: 4fr 4fr 5fr 4fr 4fr; }
  tr > :not(:last-child) { border: 0; padding: 5px 4px 0 6px; white-space: normal; }
  tr > :last-child { grid-column: 1 / -1; padding-top: 0; color: var(--mx-muted); }
}
"""


def flowchart_pane(forces: bool, size: int, advised: Collection[str]) -> pn.pane.HTML:
    from mlpexplorer.advice.flowchart import FLOWCHART

    def node(text: str, on: bool, children: str = "") -> str:
        mark = ' class="on" aria-current="step"' * on
        return f'<li{mark}><span class="node">{text}</span>{children and f"<ul>{children}</ul>"}</li>'

    def leaf(labels: bool, low: float, high: float) -> str:
        on = labels == forces and low < size <= high
        branches = [b for b in FLOWCHART if b.forces == labels and b.frames[0] <= low and high <= b.frames[1]]
        lines = []
        for source, opening in (
            ("measured", "most accurate: "),
            ("paper", ""),
            ("fallback", "if they cannot: "),
        ):
            names = dict.fromkeys(name for b in branches if b.source == source for name in b.methods)
            words = [f"<b>{escape(n)}</b>" if on and n in advised else escape(n) for n in names]
            lines += [opening + ", ".join(words)] if words else []
        frames = f"over {low:,} frames" if math.isinf(high) else f"up to {high:,} frames"
        return node(frames, on, node("<br>".join(lines), on))

    def side(labels: bool) -> str:
        edges = sorted({edge for branch in FLOWCHART if branch.forces == labels for edge in branch.frames})
        leaves = "".join(leaf(labels, low, high) for low, high in pairwise(edges))
        return node("Energies and forces" if labels else "Energies only", labels == forces, leaves)

    root = node(f"{size:,} training frames", True, side(False) + side(True))
    return html(f'<div class="flowchart"><ul class="tree">{root}</ul></div>', stylesheets=[STYLE, _CHART])


_SOURCE = (
    "After Pinheiro et al., Chem. Sci. 12, 14396 (2021), who compared small molecules. Times are estimates "
    "for one core and the default settings, and memory is the least that a fit needs. A baseline is called "
    "in every prediction, which adds its time for one frame."
)


class Advisor(Background[pd.DataFrame]):
    """Runs `advise` in the background."""

    def advise(
        self, data_key: Any, data: Callable[[], Dataset], size: int, forces: bool, planned: bool = False
    ) -> None:
        """`data_key` tells this data from other data. A `planned` size is more than the data has yet."""

        def work() -> pd.DataFrame:
            from mlpexplorer.advice.flowchart import advise

            return advise(data(), size if planned else None, forces)

        self.ask((data_key, size, forces), work)

    @property
    def key(self) -> Any:
        return self.question, self.working

    @property
    def table(self) -> pd.DataFrame | None:
        """None while there is no advice. If it has failed, `chart` raises why."""
        with suppress(Exception):
            return self.answer()
        return None

    def chart(self) -> pn.viewable.Viewable:
        if (advice := self.answer()) is None:
            return html(muted("Sizing up the methods…"), height=170)
        _, size, forces = self.question
        return flowchart_pane(forces, size, set(advice.method[advice.advice == "try"]))

    def costs(
        self, plain: Callable[[str], str], chosen: tuple[str, str | None] = ("", None)
    ) -> pn.viewable.Viewable:
        """`plain` puts a reason in the form's words. `chosen` is a method and its baseline."""
        advice = self.table
        if advice is None:
            return html("")
        listing = _method_table(advice.assign(reason=advice.reason.map(plain)), chosen)
        return html(listing + muted(_SOURCE), stylesheets=[STYLE, _TABLE])


def _method_table(advice: pd.DataFrame, chosen: tuple[str, str | None]) -> str:
    rows, marks = [], []
    for row in advice.itertuples():
        costs = [estimated_time(row), estimated_memory(row), added_time(row)]
        costs = [""] * len(costs) if row.advice == "no" else costs
        verdict = {"try": "try first", "no": "does not apply"}.get(str(row.advice), row.advice)
        reason = str(row.reason)
        if reason and row.advice != "no":  # a phrase, where the others are sentences
            reason = f"{reason[0].upper()}{reason[1:].rstrip('.')}."
        reason = reason or (method_class(str(row.method)).__doc__ or "").partition("\n")[0]
        rows.append([choice_words(row), verdict, *costs, reason])
        marks.append(
            "chosen" if (row.method, row.baseline) == chosen else "off" if row.advice == "no" else ""
        )
    return table(["Method", "Advice", "Time", "Memory", "Baseline’s call", "Why, or what it is"], rows, marks)
