"""Text, tables, rows and columns, in one style. Every function but `html` escapes the text it is given."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any

import panel as pn
import param

_WRAP_FROM = 28  # characters; shorter cells stay on one line, and longer ones would widen the table
# Panel makes a layout at least as wide as all the fixed widths in it together, even if they can wrap.
_SHRINKING = {"min-width": "0"}
STYLE = """
.muted { color: var(--mx-muted); font-size: 12px; }
.tiles { display: flex; flex-wrap: wrap; gap: 6px 28px; align-items: end; }
.tiles b { display: block; font-size: 20px; font-variant-numeric: tabular-nums; }
.alert {
  margin-top: 6px; padding: 6px 10px; border-left: 3px solid var(--mx-warning);
  background: var(--mx-warning-tint); overflow-wrap: anywhere;
}
.alert.failure { border-color: var(--mx-failure); background: var(--mx-failure-tint); }
.note {
  margin-top: 6px; padding: 6px 10px; border-left: 3px solid var(--mx-accent); background: var(--mx-tint);
}
.reason { color: var(--mx-warning-ink); font-size: 12px; }
.note, .muted, .reason, td { overflow-wrap: anywhere; }
.empty { margin: 70px auto; max-width: 460px; text-align: center; color: var(--mx-muted); line-height: 1.5; }
.empty b { display: block; margin-bottom: 4px; font-size: 16px; color: var(--mx-ink); }
summary { color: var(--mx-accent); cursor: pointer; }
.as-plotted { filter: var(--mx-plot-filter); }
.ramp { display: inline-block; width: 90px; height: 9px; margin: 0 4px; border-radius: 2px; }
h1 { margin: 12px 0 0; font-size: 20px; }
h3 { margin: 10px 0 2px; font-size: 14px; }
.scroll { overflow: auto; max-height: 640px; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: var(--mx-paper); }
th { color: var(--mx-muted); font-size: 12px; font-weight: normal; }
th, td { padding: 5px 14px 5px 6px; border-bottom: 1px solid var(--mx-rule); }
th, td { text-align: left; vertical-align: top; }
td.short { white-space: nowrap; }
table.settings { width: auto; font-size: 12px; }
table.settings td { padding: 2px 18px 2px 0; }
table.settings td:first-child { color: var(--mx-muted); }
tr.chosen td { background: var(--mx-tint); }
tr.off td { color: var(--mx-muted); }
pre {
  margin: 0; padding: 10px 12px; overflow: auto; user-select: all; font-size: 12px; line-height: 1.45;
  background: var(--mx-panel); border: 1px solid var(--mx-rule); border-radius: 4px;
}
progress { display: block; width: 100%; height: 8px; margin: 4px 0; accent-color: var(--mx-accent); }
"""


def html(content: Any, **params: Any) -> pn.pane.HTML:
    defaults = {"stylesheets": [STYLE], "sizing_mode": "stretch_width", "margin": (2, 10)}
    return pn.pane.HTML(content, disable_math=True, **defaults | params)


def alert(text: object, failure: bool = False) -> str:
    return f'<div class="alert{" failure" * failure}" role="alert">{escape(str(text))}</div>'


def note(text: str) -> str:
    return f'<div class="note">{escape(text)}</div>'


def reason(text: str) -> str:
    """Why a button is disabled."""
    return f'<div class="reason" role="note">{escape(text)}</div>'


def muted(text: str) -> str:
    return f'<div class="muted">{escape(text)}</div>'


def heading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def placeholder(title: str, advice: str = "") -> pn.pane.HTML:
    """The message that a view shows while it has no content."""
    return html(f'<div class="empty"><b>{escape(title)}</b>{escape(advice)}</div>')


def table(titles: Sequence[str], rows: Sequence[Sequence[object]], marks: Sequence[str] = ()) -> str:
    """An HTML table. `marks` holds "chosen", "off" or "" for each row."""

    def cell(value: object) -> str:
        return f'<td class="{"short" * (len(str(value)) < _WRAP_FROM)}">{escape(str(value))}</td>'

    head = "".join(f"<th>{escape(title)}</th>" for title in titles)
    body = "".join(
        f'<tr class="{mark}">{"".join(map(cell, row))}</tr>'
        for row, mark in zip(rows, marks or [""] * len(rows), strict=True)
    )
    return f'<div class="scroll" tabindex="0"><table><tr>{head}</tr>{body}</table></div>'


def settings_table(settings: Mapping[str, Any]) -> str:
    """A small table of names and values. A nested group gives a row for each of its entries."""

    def words(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ", ".join(map(words, value))
        if value is None or isinstance(value, bool):
            return {None: "automatic", True: "yes", False: "no"}[value]
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    def rows(group: Mapping[str, Any], prefix: str) -> str:
        return "".join(
            rows(value, f"{prefix}{name}: ")
            if isinstance(value, Mapping)
            else f"<tr><td>{escape(prefix + name)}</td><td>{escape(words(value))}</td></tr>"
            for name, value in group.items()
        )

    return f'<table class="settings">{rows(settings, "")}</table>'


def column(*items: Any, **params: Any) -> pn.Column:
    params["styles"] = _SHRINKING | params.get("styles", {})
    return pn.Column(*items, **{"sizing_mode": "stretch_width"} | params)


def row(*items: Any, **styles: str) -> pn.Row:
    """A row that wraps in a narrow window."""
    # Not a FlexBox: a plot that joins the page inside one is sometimes never laid out.
    wrapping = {"flex-wrap": "wrap", "contain": "inline-size"}
    styles = _SHRINKING | wrapping | {name.replace("_", "-"): value for name, value in styles.items()}
    return pn.Row(*items, styles=styles, sizing_mode="stretch_width")


def tiles(values: dict[str, str], *remarks: str) -> str:
    """Large labelled numbers, then some lines of small print."""
    cells = [
        f'<span class="muted">{escape(name)}</span><b>{escape(text)}</b>' for name, text in values.items()
    ]
    cells.append(f'<span class="muted">{"<br>".join(map(escape, remarks))}</span>')
    return f'<div class="tiles">{"".join(f"<div>{cell}</div>" for cell in cells)}</div>'


def live_html(owner: param.Parameterized, text: Callable[[], str], *names: str) -> pn.pane.HTML:
    """A pane that calls `text` again whenever one of the owner's named parameters changes."""
    pane = html(text())
    owner.param.watch(lambda *_: setattr(pane, "object", text()), list(names), precedence=1)
    return pane


def side_by_side(*items: Any) -> pn.Row:
    """Equal columns, which stack in a narrow window."""
    for item in items:
        item.param.update(sizing_mode="stretch_width", styles=_SHRINKING | {"flex": "1 1 320px"})
    return row(*items)
