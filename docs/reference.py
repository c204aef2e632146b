"""The MkDocs hook that writes the API reference. A name added to `mlpexplorer.__all__` needs no edit here."""

import inspect
from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any, get_args

from mkdocs.structure.files import File

import mlpexplorer as mx

# Each page's title, and the parts of the package whose names it holds. The last page takes all others.
PAGES = {
    "search": ("Searches", ["search", "calculators"]),
    "learning": ("Active learning", ["learning"]),
    "data": ("Data sets", ["data"]),
    "potentials": ("Potentials", ["potentials", "settings"]),
    "curves": ("Studies, advice and checks", ["curves", "advice", "diagnostics"]),
    "widgets": ("Widgets and reports", ["widgets"]),
    "plots": ("Plots", ["plots"]),
    "general": ("Loading and errors", []),
}

# What the manual, the tutorials and "Show the Python" import from a module.
MODULE_NAMES = {
    "calculators.named": ["named_calculator"],
    "curves.references": ["reference_errors"],
    "data.duplicates": ["duplicate_groups"],
    "data.structures": ["read_structure", "read_frames", "read_band"],
    "data.writing": ["write_dataset"],
    "diagnostics.distributions": ["distance_shares", "dihedral_shares"],
    "diagnostics.stability": ["Snapshot"],
    "learning.records": ["LearningRound", "Request", "Walk"],
    "learning.result": ["Score"],
    "plots.advice": ["Advice"],
    "plots.browsing": ["only", "plotted_points", "with_chemical_accuracy"],
    "plots.conformers": ["dihedral_histogram"],
    "plots.curves": [
        "error_against_size",
        "error_against_time",
        "time_against_size",
        "stability_against_size",
        "across_datasets",
        "boxes_by_size",
        "error_against_cost",
        "gap_against_size",
    ],
    "plots.paths": ["compare_barriers", "compare_profiles", "compare_calls"],
    "plots.search": ["search_summary"],
    "plots.probes": ["scan_profile", "stability_trace"],
    "potentials.accuracy": ["Accuracy"],
    "potentials.base": ["Step"],
    "potentials.registry": ["make_method"],
    "search.classic": ["classic_neb"],
    "search.levels": ["ElementaryStep", "Level"],
    "search.preview": ["preview"],
}


@cache
def public_names() -> dict[str, Any]:
    """Return each function and class of the reference, by the name that a user types."""
    names = {f"mx.{name}": getattr(mx, name) for name in sorted(mx.__all__)}
    for module, members in MODULE_NAMES.items():
        for path in (f"mlpexplorer.{module}.{member}" for member in members):
            names[path] = resolve_name(path)
    for function in filter(inspect.isfunction, list(names.values())):
        for result in _own_classes(inspect.signature(function).return_annotation):
            if result not in names.values():
                names[result.__name__] = result
    return names


def _own_classes(annotation: Any) -> Iterator[type]:
    """Yield the package's classes in an annotation such as `list[Dihedral]`."""
    if inspect.isclass(annotation) and annotation.__module__.startswith("mlpexplorer."):
        yield annotation
    for argument in get_args(annotation):
        yield from _own_classes(argument)


def _names_on(page: str) -> list[str]:
    """List a page's names: first the functions of `mx`, then its classes, then all others."""
    homes = {part: home for home, (_, parts) in PAGES.items() for part in parts}
    names = public_names()
    found = [name for name in names if homes.get(names[name].__module__.split(".")[1], "general") == page]
    return sorted(found, key=lambda name: (not name.startswith("mx."), inspect.isclass(names[name])))


def _definition(name: str) -> str:
    """Return the dotted path at which a public name is defined."""
    member = public_names()[name]
    return f"{member.__module__}.{member.__qualname__}"


def on_files(files: Any, config: Any) -> None:
    """Add the generated pages to the site."""
    for page, (title, _) in PAGES.items():
        blocks = [f"# {title}"]
        for name in _names_on(page):
            label = name.removeprefix("mlpexplorer.")
            blocks.append(f"::: {_definition(name)}\n    options: {{heading: {name}, toc_label: {label}}}")
        files.append(File.generated(config, f"reference/{page}.md", content="\n\n".join(blocks)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Add a table of all names to the reference's first page."""
    if page.file.src_uri != "reference.md":
        return markdown
    rows = ["| Page | Names |", "|---|---|"]
    for each, (title, _parts) in PAGES.items():
        links = (f"[`{name}`](reference/{each}.md#{_definition(name)})" for name in _names_on(each))
        rows.append(f"| [{title}](reference/{each}.md) | {', '.join(links)} |")
    return "\n".join([markdown, "", *rows])
