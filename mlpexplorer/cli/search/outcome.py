"""What a search found, as the commands print it."""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.cli.output import print_table
from mlpexplorer.runs.journal import read_header, read_journal
from mlpexplorer.search.external import jobs_in
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.levels import Level

if TYPE_CHECKING:
    from mlpexplorer.search.analysis import Analysis
    from mlpexplorer.search.result import Search


def command_line(*words: object) -> str:
    """An mlpexplorer command, quoted as the user would type it."""
    return shlex.join([os.environ.get("MLPEXPLORER_COMMAND", "mlpexplorer"), *map(str, words)])


def finished_jobs(folder: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The energy and the largest force on a free atom of each submitted job, or why it failed."""
    header, *records = read_journal(folder)
    run = read_header(Path(folder).parent) if header["kind"] == "analysis" else header

    def force_at(call: SinglePoint) -> float:
        return FreeCoordinates(call.structure or run["initial"]).force_at(call)

    return [
        {"job": job.number, "energy": outcome.energy, "force": force_at(outcome), "check": bool(job.check)}
        if isinstance(outcome, SinglePoint)
        else {"job": job.number, "failure": outcome.message}
        for job in jobs_in(records)
        if (outcome := job.outcome)
    ]


def print_jobs(jobs: list[dict[str, Any]]) -> None:
    rows = [
        [job["job"], "failed", "", job["failure"]]
        if "failure" in job
        else [job["job"], f"{job['energy']:.4f}", f"{job['force']:.3f}", "template check" * job["check"]]
        for job in jobs
    ]
    if rows:
        print_table(["Job", "Energy (eV)", "Force (eV/Å)", ""], rows)


def print_levels(levels: list[Level]) -> None:
    """Each saddle is shown with the number that `--step` takes."""
    rows, step = [], -1
    for level in levels:
        step += not level.is_saddle
        gap = "" if level.joined else "there may be lesser steps before it"
        rows.append([level.name, f"{level.energy:z8.4f}", step if level.is_saddle else "", gap])
    print_table(["State", "Energy (eV)", "Step", ""], rows)


def print_result(search: "Search", as_json: bool, analysis: "Analysis | None" = None, **more: Any) -> int:
    """Prints the result, and returns the exit code."""
    files = {Path(name).stem: str(Path(str(search.folder), name)) for name in search.structures()}
    if as_json:
        more |= {"analysis": analysis.summary()} if analysis else {}
        print(json.dumps(search.summary() | {"folder": str(search.folder), "saddle": None} | files | more))
        return int(not search.converged)
    shown = search.confirmed or search
    when = f", at fmax {shown.fmax:g} eV/Å" * (shown is not search)
    rows = {name: f"{value:z.4f} eV{when}" for name, value in shown.energies().items() if value is not None}
    if search.charge is not None or search.multiplicity is not None:
        rows["State"] = str(ElectronicState(search.charge, search.multiplicity))
    rows["True calls"] = (
        f"{search.calls}, and {search.end_point_calls} for the {'end points' if search.final else 'start'}"
    )
    if search.guide:
        rows["Guide"] = search.guide
    if search.guide_calls:
        rows["Guide calls"] = str(search.guide_calls)
    rows |= {name.title(): path for name, path in files.items()}
    if "band" in files:
        rows["Band"] += (
            f" ({sum(image.info['predicted'] for image in shown.images)} of its images are predicted)"
        )
    rows |= analysis.rows() if analysis else {}
    rows["View it with"] = command_line("dashboard", search.folder)
    verdict = "Converged." if search.converged else "Not converged, so there is no result to report."
    if when:
        verdict = f"Not converged at fmax {search.fmax:g}, so the result confirmed earlier is kept."
    if search.saddle and search.barrier is None:
        verdict = "Converged on a saddle, with no barrier to report."
    print(f"\n{verdict} {search.message}", *(f"  {key:22} {value}" for key, value in rows.items()), sep="\n")
    if shown.intermediates:
        print()
        print_levels(shown.levels)
    for note in analysis.notes if analysis else ():
        print(f"Warning: {note}")
    return int(not search.converged)
