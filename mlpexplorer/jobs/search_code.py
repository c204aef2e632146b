"""The Python that does what a `SearchRequest` asks for. It keeps no run folder, so it overwrites nothing."""

from typing import Any

from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.snippets import Code, call, script


def preview_code(request: SearchRequest) -> str:
    shown = _with_ends(request, "images, notes = preview", "", **request.state | request.remedies)
    return script(
        "from mlpexplorer.plots.stepped.measures import path_facts",
        "from mlpexplorer.search.preview import preview",
        shown,
        printing_rows("path_facts(images)", "notes"),
    )


def search_code(request: SearchRequest) -> str:
    """Makes the variables `calculator` and `search`. A user's own calculator is left for them to make."""
    made = request.calculator_code()
    calculator = ", calculator=calculator" if request.is_band else ", calculator"
    return f"{made}\n{_with_ends(request, 'search = mx.ml_neb', calculator, **request.options)}"


def printing_rows(rows: str, notes: str) -> str:
    """Prints a dict and then a list, which are given as code."""
    return (
        f'for name, value in {rows}.items():\n    print(f"{{name}}: {{value}}")\nprint(*{notes}, sep="\\n")'
    )


def _with_ends(request: SearchRequest, function: str, more: str, **options: Any) -> str:
    """Names the end points and calls `function`. Most default options are left out."""
    # A browser tells no folders, and IS/CONTCAR and FS/CONTCAR differ in nothing else. So name the copies.
    ends = "# These are the copies of your uploads.\n"
    if request.example:
        ends = f"initial, final, _ = mx.example({request.example!r})"
    elif request.is_band:
        ends += f"band = {request.path!r}"
    else:
        ends += f"initial = {request.initial!r}\nfinal = {request.final!r}"
    given = {
        name: Code("None") if value is None else value  # which `call` would leave out
        for name, value in options.items()
        if name in ("fmax", "max_calls") or value != getattr(SearchRequest(), name)
    }
    arguments = Code(("band" if request.is_band else "initial, final") + more)
    path = None if request.is_band else request.path or None
    return f"{ends}\n{call(function, arguments, **given, path=path)}"
