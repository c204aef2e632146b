"""`mlpexplorer report`: a run's results as one offline HTML file, or a search's figure for a paper."""

import argparse
from pathlib import Path

from mlpexplorer.cli.output import check_overwrite
from mlpexplorer.errors import InputError
from mlpexplorer.loading import load
from mlpexplorer.plots.units import FIGURE_FORMATS, FIGURE_KINDS, FIGURE_UNITS
from mlpexplorer.search.result import Search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the folder of a search, a study or active learning")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="a page (.html) or a search's figure (.pdf, .svg, .png); default: DIR's name with .html",
    )
    add("--overwrite", action="store_true", help="replace the file if it exists")
    add("--unit", choices=FIGURE_UNITS, default="eV", help="energy unit; kJ/mol is for figures (default: eV)")
    add("--kind", choices=FIGURE_KINDS, help="of a figure (default: profile)")


def run(arguments: argparse.Namespace) -> int:
    result = load(arguments.folder)
    out = arguments.out or Path(f"{Path(arguments.folder).resolve().name}.html")
    is_figure = out.suffix.lower()[1:] in FIGURE_FORMATS and isinstance(result, Search)
    if not is_figure and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out} must end in .html, or for a search's figure in .pdf, .svg or .png.")
    if arguments.kind and not is_figure:
        raise InputError("--kind is for a figure. Name one with --out, such as levels.pdf.")
    check_overwrite(out, arguments)
    if is_figure:
        from mlpexplorer.plots.export.files import save_plot  # loads HoloViews

        save_plot(result, out, kind=arguments.kind, unit=arguments.unit)
        print(f"Wrote {out}." if result.converged else f"Wrote {out}. The search has not converged.")
        return 0
    from mlpexplorer.widgets.report import write_report  # loads Panel

    write_report(result, out, arguments.unit)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). It opens in a browser, with no network.")
    return 0
