"""The colours of the pages, as CSS variables that follow a light or a dark theme."""

_COLOURS = {  # light, dark
    "ink": ("#111827", "#e5e7eb"),
    "muted": ("#5b6470", "#a3abb6"),
    "paper": ("#ffffff", "#141414"),
    "panel": ("#f6f7f9", "#1f2226"),
    "rule": ("#e3e6ea", "#33383f"),
    "border": ("#cfd4da", "#4b525b"),
    "accent": ("#2563a8", "#6ea6e6"),
    "tint": ("#f0f5fb", "#1b2839"),
    "pressed": ("#dde8f5", "#28405e"),
    "true": ("#c2410c", "#f08a5d"),
    "warning": ("#d97706", "#e0a030"),
    "warning-ink": ("#92400e", "#e8b95e"),
    "warning-tint": ("#fffbeb", "#31280f"),
    "failure": ("#b91c1c", "#f28b82"),
    "failure-tint": ("#fef2f2", "#381c1c"),
}
_VARIABLES = "".join(f"--mx-{name}: light-dark({light}, {dark});" for name, (light, dark) in _COLOURS.items())
# A plot is a canvas, which no variable reaches. This turns its lightness over and keeps its hues.
_DARK_PLOTS = "--mx-plot-filter: invert(0.92) hue-rotate(180deg);"

PLOT_STYLE = ".bk-Canvas { filter: var(--mx-plot-filter); }"  # among the style sheets of every Bokeh figure

# These go in the document's head, from where every component inherits them.
NOTEBOOK_STYLE = f"body {{ {_VARIABLES} }} body[data-jp-theme-light=false] {{ {_DARK_PLOTS} }}"
_PAGE_HEAD = f"""
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root {{ {_VARIABLES} color-scheme: light dark; --design-background-text-color: var(--mx-ink); }}
@media (prefers-color-scheme: dark) {{ :root {{ {_DARK_PLOTS} }} }}
html, html body {{ background: var(--mx-paper); color: var(--mx-ink); }}
</style>
"""


def page_template(head: str = "") -> str:
    """Panel's page, with the theme and some more HTML in its head."""
    return f"{{% block postamble %}}{_PAGE_HEAD}{head}{{% endblock %}}"
