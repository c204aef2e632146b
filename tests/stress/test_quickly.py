"""A short seeded run of what `benchmarks/stress.py` does at length."""

import pytest

from .bombs import BOMBS, detonate
from .fuzzing import TARGETS, fuzz
from .interruptions import Trials
from .workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_kill_or_a_full_disk_loses_nothing(name, tmp_path):
    trials = Trials(WORKLOADS[name], tmp_path)
    trials.kill(4)
    assert max(trials.fill(4)) > 0, "no disk filled up after the first piece of work"


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_file_is_read_right_or_refused(name, tmp_path):
    outcomes = fuzz(name, 20, tmp_path)
    assert not [outcome.message for outcome in outcomes if outcome.verdict == "fault"]
    assert any(outcome.verdict == "refused" for outcome in outcomes)


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_the_caps(name, tmp_path):
    outcome = detonate(name, tmp_path / "bomb")
    assert outcome.verdict == "refused", outcome.message
