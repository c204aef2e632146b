"""The journal's plans, each with the outcomes that have come in for it."""

from dataclasses import dataclass, field

from mlpexplorer.runs.journal import Record
from mlpexplorer.search.true_calculator import Outcome, is_at, outcomes_in


@dataclass
class Step:
    record: Record
    outcomes: dict[int, Outcome] = field(default_factory=dict)  # by image, in the order of their arrival
    closed: bool = False  # a result was written after it


def steps_in(records: list[Record]) -> list[Step]:
    steps: list[Step] = []
    for record in records:
        if record["record"] == "step":
            steps.append(Step(record))
        elif record["record"] == "result":
            for step in steps:
                step.closed = True
        for outcome in outcomes_in([record]):
            for step in reversed(steps):  # a submitted job may come in after the search has gone on
                band = step.record["band"]
                if images := [index for index in band["asked"] if is_at(outcome, band["positions"][index])]:
                    step.outcomes[images[0]] = outcome
                    break
    return steps
