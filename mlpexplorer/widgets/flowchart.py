"""The flowchart as a tree in HTML, with one path marked."""

import math
from collections.abc import Collection
from html import escape
from itertools import pairwise

import panel as pn

from mlpexplorer.widgets.parts import STYLE, html

_CHART = """
.tree, .tree ul { display: flex; justify-content: center; margin: 0; padding: 0; list-style: none; }
.tree li {
  --line: 1px solid #cfd4da; position: relative; flex: 1 1 auto; padding: 14px 3px 0; text-align: center;
}
.tree > li { padding-top: 4px; }
.tree li.on { --line: 2px solid #2563a8; }
.tree ul { position: relative; margin-top: 14px; }
.tree ul li::before { content: ""; position: absolute; inset: 0 0 auto; border-top: 1px solid #cfd4da; }
.tree ul li:first-child::before { left: 50%; }
.tree ul li:last-child::before { right: 50%; }
.tree ul li::after, .tree ul::before {
  content: ""; position: absolute; top: 0; left: 50%; height: 14px; border-left: var(--line);
}
.tree ul::before { top: -14px; }
.node {
  display: inline-block; padding: 4px 8px; border: var(--line); border-radius: 5px; color: #5b6470;
  font-size: 12px;
}
.on > .node { background: #f0f5fb; color: #111827; }
.node b { color: #2563a8; }
"""


def flowchart(forces: bool, size: int, advised: Collection[str]) -> pn.pane.HTML:
    from mlpexplorer.benchmark.flowchart import FLOWCHART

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
    return html(f'<ul class="tree">{root}</ul>', stylesheets=[STYLE, _CHART])
