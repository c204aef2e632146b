"""`analyse` on a path of two hops, whose states are found one by one and put together here."""

from types import SimpleNamespace

import pytest
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.cli.search.outcome import print_levels
from mlpexplorer.search.levels import ElementaryStep, levels_of


@pytest.fixture(scope="module")
def hops(long_hop, relaxed):
    """Two searches that lead gold through three hollows. Copper makes the middle one the deepest."""
    states = [*long_hop(1, 0), long_hop(2, 0)[1]]
    for atoms in states:
        atoms.symbols[[16, 22]] = "Cu"
    states = list(map(relaxed, states))
    return [mx.ml_neb(*states[n : n + 2], EMT) for n in (0, 1)]


def joined(legs, hops):
    """What `analyse` reads of a search with these legs."""
    known = {name: getattr(hops[0], name) for name in ("fmax", "calculator", "folder", "barrier")}
    return SimpleNamespace(
        levels=levels_of(legs, [True] * len(legs)),
        initial=legs[0].initial,
        saddle=legs[0].saddle,
        evaluated=hops[0].evaluated + hops[1].evaluated,
        **known,
    )


def leg_of(search):
    return ElementaryStep(search.initial, search.final, search.saddle)


def test_the_rate_counts_from_the_well_that_the_search_knows(hops, capsys):
    search, alone = joined(list(map(leg_of, hops)), hops), [mx.analyse(each, EMT) for each in hops]
    assert hops[0].reaction_energy < -0.06
    analysis = mx.analyse(search, EMT)
    assert (analysis.step, analysis.reactant, analysis.connects) == (1, "Intermediate", True)
    assert analysis.free_energy_barrier == pytest.approx(alone[1].free_energy_barrier, abs=1e-3)
    first = mx.analyse(search, EMT, step=0)
    assert first.free_energy_barrier == pytest.approx(alone[0].free_energy_barrier, abs=1e-3)
    print_levels(search.levels)
    assert capsys.readouterr().out.splitlines()[4].split()[::3] == ["Saddle", "1"]


def test_the_rate_counts_from_a_well_that_only_the_descent_finds(hops):
    search = joined([ElementaryStep(hops[0].initial, hops[1].final, hops[1].saddle)], hops)
    analysis = mx.analyse(search, EMT)
    assert not analysis.connects and "Neither side leads down to the initial state" in analysis.notes[0]
    assert "count from the well before the saddle" in analysis.notes[1]
    assert analysis.free_energy_barrier == pytest.approx(
        mx.analyse(hops[1], EMT).free_energy_barrier, abs=5e-3
    )
    assert analysis.descents[0].positions == pytest.approx(hops[1].initial.positions, abs=0.1)


def test_a_saddle_of_a_longer_path_does_not_connect(hops):
    analysis = mx.analyse(joined([ElementaryStep(hops[0].initial, hops[1].final, hops[0].saddle)], hops), EMT)
    assert not analysis.connects and analysis.reactant == "Initial"
    (note,) = analysis.notes
    assert "final state" in note
