"""Which saddle of a search is analysed, and the minima around it."""

from dataclasses import dataclass
from numbers import Integral

from mlpexplorer.errors import InputError
from mlpexplorer.search.levels import Level
from mlpexplorer.search.result import Search

DEEPER = 0.01  # eV; a well that is lower by less is as good as the nearer one


@dataclass(frozen=True, eq=False)
class Passage:
    """One saddle, and the states that it is judged against."""

    saddle: Level
    before: Level
    after: Level | None  # None for a search from one structure
    reactant: Level  # which the rate counts from
    step: int
    notes: list[str]


def passage_of(search: Search, step: int | None) -> Passage:
    """That of one `step`, or else the one with the largest rise from any earlier minimum."""
    if search.saddle is None:
        earlier = " To analyse the one that it had confirmed before it was resumed, give `search.confirmed`."
        raise InputError(
            "This search has no saddle to analyse."
            + earlier * bool(search.confirmed and search.confirmed.saddle)
        )
    height = search.saddle.get_potential_energy() - search.initial.get_potential_energy()
    levels = search.levels or [
        Level("Initial", search.initial, 0.0),
        Level("Saddle", search.saddle, height, True),
    ]
    steps = saddles_by_step(levels)
    if step is not None and (isinstance(step, bool) or not isinstance(step, Integral) or step not in steps):
        raise InputError(
            f"This search has no saddle in step {step!r}. Steps count from 0, and those with a saddle are: "
            f"{', '.join(map(str, steps))}."
        )

    def floor(place: int) -> Level:
        minima = [level for level in levels[:place] if not level.is_saddle]
        lowest = min(level.energy for level in minima)
        return next(level for level in reversed(minima) if level.energy < lowest + DEEPER)

    chosen = step
    if chosen is None:
        chosen = max(steps, key=lambda each: levels[steps[each]].energy - floor(steps[each]).energy)
    place = steps[chosen]
    notes: list[str] = []
    before, lowest = levels[place - 1], floor(place)
    if step is not None and lowest is not before:
        notes.append(
            f"The rate is that of step {step} alone, from {before.name}. {lowest.name} comes earlier, and "
            f"lies {before.energy - lowest.energy:.3f} eV lower."
        )
    after = levels[place + 1] if search.levels else None
    return Passage(levels[place], before, after, lowest if step is None else before, int(chosen), notes)


def saddles_by_step(levels: list[Level]) -> dict[int, int]:
    """The place of each saddle among the levels, by the number of its step from one minimum to the next."""
    return {
        sum(not each.is_saddle for each in levels[:place]) - 1: place
        for place, level in enumerate(levels)
        if level.is_saddle
    }
