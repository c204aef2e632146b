"""What a run has come to, as HTML and as the Python that prints it."""

from collections.abc import Callable

from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.plots.learning import call_table, curve_table, headline
from mlpexplorer.widgets.common.layout import alert, heading, muted, note, table, tiles

_MOST_WARNINGS = 3  # that stand open; more would push the plots off the screen


def headline_html(
    run: LearningRun,
    target: float | None,
    unit: str,
    running: bool = False,
    reword: Callable[[str], str] = str,
) -> str:
    """While a resumed run is `running`, the verdict of its last ending no longer holds."""
    remarks = [f"{run.method} at {' to '.join(f'{each:g}' for each in run.temperature)} K"]
    remarks[0] += "" if run.pressure is None else f" and {run.pressure:g} GPa"
    remarks[0] += f", on top of {run.choices['baseline']}" * bool(run.choices["baseline"])
    if run.curve and (running or not run.converged):  # or else the verdict says so
        last = run.curve[-1]
        tests = f"{last.tests} test frame{'s' * (last.tests > 1)}"
        remarks.append(f"The error is that of the model of {last.frames} frames, on {tests}.")
    if running or run.status == "unfinished":
        goal = "The target has not been reached" if target else "The run has not finished"
        verdict = "" if running else alert(f"{goal} so far, and its error is provisional.")
        if run.curve and run.curve[-1].restarts:
            verdict += alert("The last dynamics had to restart, so the true error may be larger.")
    elif run.fell_short:
        verdict = alert(reword(run.message), failure=run.status == "failed")
    else:
        verdict = note(reword(run.message))
    warnings = "".join(alert(reword(text)) for text in run.warnings)
    if len(run.warnings) > _MOST_WARNINGS:
        warnings = f"<details><summary>Many calls failed or were left out</summary>{warnings}</details>"
    return tiles(headline(run, target, unit), *remarks) + verdict + warnings


def tables_html(run: LearningRun, unit: str) -> str:
    blind = "Each error is of the model that asked for the call, before it knew the answer."
    curve = heading("Learning curve") + table(*curve_table(run, unit))
    return curve * bool(run.curve) + heading("True calls") + muted(blind) + table(*call_table(run, unit))


def printing_code(unit: str, calls: bool) -> str:
    """Prints the numbers of the variable `run`."""
    summary = call("learning_summary", Code("run"), unit, calls=calls or None)
    return f"from mlpexplorer.plots.learning import learning_summary\nprint({summary})"


def loading_code(folder: object) -> str:
    return call("run = mx.load", str(folder)) if folder else "# run is from mx.active_learn"
