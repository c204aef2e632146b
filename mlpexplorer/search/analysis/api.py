"""`analyse`: its checks, its folder and its files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.evaluators import evaluator_for
from mlpexplorer.calculators.folders import CALCULATIONS, remove_if_empty
from mlpexplorer.calculators.identity import differences, identity
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.calculators.true_calculator import TrueCalculator, is_at
from mlpexplorer.data.structures import write_frames
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record, open_journal
from mlpexplorer.runs.ranks import is_first_rank, on_first_rank
from mlpexplorer.search.analysis.bonding import is_molecule
from mlpexplorer.search.analysis.passage import passage_of
from mlpexplorer.search.analysis.result import Analysis
from mlpexplorer.search.analysis.rounds import Rounds
from mlpexplorer.search.analysis.separation import checked_reactants, relax_reactants
from mlpexplorer.search.analysis.survey import Survey, call_of
from mlpexplorer.search.analysis.verdict import Verdict
from mlpexplorer.search.external import ANALYSIS, External, JobRequests
from mlpexplorer.search.folder.checks import check_calculator, repeated
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search

MODE_FILE, DESCENT_FILE = "imaginary-mode.traj", "descents.traj"


def analyse(
    search: Search,
    calculator: CalculatorSource,
    temperature: float = 298.15,
    indices: Iterable[int] | None = None,
    *,
    step: int | None = None,
    reactants: Sequence[Atoms] | None = None,
    executor: Any = None,
    log: Callable[[str], None] | None = None,
) -> Analysis:
    """Get a saddle's true frequencies, the minima on its two sides, its free energy and its rate.

    This costs about 6 true calls for each vibrating atom, and a few for each descent. One more call at most
    checks that the calculator is the search's. In a run folder it resumes, so another temperature is free.

    Args:
        search: A converged search with a saddle.
        calculator: The search's calculator, or a function of no arguments that makes it.
        temperature: That of the free energies and rates, in K.
        indices: The atoms that vibrate, counted from 0. By default, all that may move.
        step: The step to analyse on its own, counted from 0 as in `search.steps`. By default, the rate is
            that over `search.effective_barrier`.
        reactants: For the second-order rate, two structures with their own calculators attached. Ions,
            radicals and a gas over a surface need them; two neutral molecules are pulled apart without.
        executor: A `concurrent.futures.Executor` or a Dask client that makes the calls.
        log: Gets a line of text for each round of calls, as `print` would.

    Returns:
        The barriers and rates, with notes on any that cannot be had or are in doubt.
    """
    return analysis_of(search, calculator, temperature, indices, step, executor, log, True, reactants)


def analysis_of(
    search: Search,
    calculator: CalculatorSource,
    temperature: float,
    indices: Iterable[int] | None,
    step: int | None,
    executor: Any,
    log: Callable[[str], None] | None,
    check: bool,
    reactants: Sequence[Atoms] | None = None,
) -> Analysis:
    """No `check` is needed by a caller that has just run the search with this very calculator."""
    passage = passage_of(search, step)
    saddle = passage.saddle.atoms
    molecule, members = is_molecule(saddle), vibrating_atoms(saddle, indices)
    survey = Survey(search, passage, FreeCoordinates(saddle, molecule), members, molecule)
    if not survey.vibrator(saddle).size:
        raise InputError("The atoms that vibrate have no motion that changes the energy. Name more indices.")
    check_temperature(temperature)
    if reactants is not None and len(members) < survey.space.moving.sum():
        raise InputError(
            "reactants and indices do not go together. Fix the same atoms in each search instead."
        )
    own = [] if reactants is None else checked_reactants(search, reactants)
    say = log if log and is_first_rank() else lambda line: None
    with _rounds_in(search, calculator, saddle, executor, say, check) as rounds:
        folder, calls = rounds.true.journal.folder, 0
        if own:
            given = relax_reactants(own, search.fmax, folder, executor, say)
            survey, calls = replace(survey, given=given), given.calls
        findings = rounds.run(survey.findings(rounds))
        analysis = Verdict(survey, findings, temperature).analysis(calls + len(rounds.true.calls))
        if folder:
            # The plain names are for the search's own saddle, which the stepper shows.
            plain = search.saddle is not None and is_at(call_of(saddle), search.saddle.positions)
            prefix = "" if plain else f"step-{analysis.step}-"
            for name, frames in (MODE_FILE, analysis.animation), (DESCENT_FILE, analysis.descents):
                on_first_rank(write_frames, folder / f"{prefix}{name}", frames)
    return analysis


@contextmanager
def _rounds_in(
    search: Search,
    calculator: CalculatorSource,
    saddle: Atoms,
    executor: Any,
    log: Callable[[str], None],
    check: bool,
) -> Iterator[Rounds]:
    """Opens the analysis in the folder of `search`. The calculator is checked on the `saddle`."""
    made, template, known = resolve_calculator(calculator), saddle.copy(), call_of(saddle)
    check_settings(made)
    template.info = {key: value for key, value in template.info.items() if key not in ("predicted", "sigma")}
    if external := isinstance(made, External):
        made.read_template(template)
    settle_state(template, made, strict=False)  # the check shows a state that does not arrive
    folder = search.folder and search.folder / ANALYSIS
    first = search.evaluated[0].get_potential_energy()  # tells this search from an earlier one in its folder
    header = {"kind": "analysis", "calculator": search.calculator, "first_energy": first}
    whose = "The saddle belongs to"
    with ExitStack() as stack:
        for each in (folder, folder / CALCULATIONS) if folder else ():
            stack.callback(remove_if_empty, each)
        if not external:
            evaluator = evaluator_for(calculator, made, template, executor, folder)
            if check:
                check_calculator(
                    search.calculator, made, known, lambda: repeated(evaluator, known), whose, folder
                )
        elif differences(search.calculator, identity(made)):
            raise InputError(f"{whose} another calculator or template. Analyse it with its own.")
        journal = stack.enter_context(open_journal(folder, header))
        if journal.header["kind"] != "analysis" or not _is_of(journal, header):
            raise InputError(f"{folder} holds something else. Nothing in it was changed.")
        true = TrueCalculator(JobRequests(made, template, journal) if external else evaluator, journal)
        yield Rounds(true, log, retry=not external)


def vibrating_atoms(atoms: Atoms, indices: Iterable[int] | None) -> np.ndarray:
    """The checked `indices` in order, or else all atoms that may move."""
    moving = np.flatnonzero(FreeCoordinates(atoms).moving)
    if indices is None:
        return moving
    given = list(indices) if isinstance(indices, Iterable) else []
    if not given or any(isinstance(each, bool) or not isinstance(each, Integral) for each in given):
        raise InputError(f"indices takes a list of atoms by their numbers, such as [0, 3], not {indices!r}.")
    if beyond := [each for each in given if not -len(atoms) <= each < len(atoms)]:
        raise InputError(f"indices names atom {beyond[0]}, and the atoms are 0 to {len(atoms) - 1}.")
    members = np.unique(np.array(given) % len(atoms))
    if len(fixed := np.setdiff1d(members, moving)):
        raise InputError(f"indices names atom {fixed[0]}, which is fixed, so it cannot vibrate.")
    return members


def _is_of(journal: Journal, header: Record) -> bool:
    """Whether a stored analysis can be of this search, whose calculator may have been mended since."""
    stored, energy = journal.header.get("calculator"), header["first_energy"]
    return (
        isinstance(stored, dict)
        and not any(differences(stored, header["calculator"]).values())
        and journal.header.get("first_energy", energy) == energy
    )


def check_temperature(temperature: float) -> None:
    if not (isinstance(temperature, Real) and 0 < float(temperature) < np.inf):
        raise InputError(f"The temperature must be a positive number of kelvin, not {temperature!r}.")
