"""A replay gives what the function itself does."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mlpexplorer.descriptors import replay
from mlpexplorer.descriptors.replay import PATIENCE, Replay


def numbers(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def tangle(seed):
    """A random chain of square matrices, in which values are reused, overwritten and seen through views."""
    choices = torch.randint(1000, (40, 3), generator=torch.Generator().manual_seed(seed)).tolist()
    operations = [
        torch.add,
        lambda a, b: (a @ b).tanh(),
        lambda a, b: a.sin() * a.T,
        lambda a, b: (a + 1) * b.cos()[:1],
        lambda a, b: (1 - a).add_(b.T),
        lambda a, b: torch.cat([a[2:], b[:2]]),
        lambda a, b: a.new_zeros(5, 5).index_add_(0, torch.tensor([0, 0, 3, 1, 3]), b.sigmoid()),
        lambda a, b: a.T.contiguous() - b[3],
        lambda a, b: a.T,
    ]

    def function(x):
        values = [x := x.detach().requires_grad_()]
        for operation, a, b in choices:
            values.append(
                operations[operation % len(operations)](
                    values[a % len(values)], values[-1 - b % 2 % len(values)]
                )
            )
        total = torch.stack(values[-5:]).sum()
        return values[20].detach(), total.detach(), *torch.autograd.grad(total, x)

    return function


@pytest.mark.parametrize("seed", range(15))
def test_random_functions_and_their_gradients_are_replayed_exactly(seed):
    function, player = tangle(seed), Replay()
    inputs = [numbers(call, 5, 5) for call in range(PATIENCE + 3)]
    found = [player(function, x) for x in inputs]  # a later call must leave these as they are
    torch.testing.assert_close(found, list(map(function, inputs)), rtol=0, atol=0)


def test_each_shape_and_setting_has_its_own_tape_and_the_function_then_rests():
    calls, player = [], Replay()

    def function(pair, power):
        calls.append(power)
        return pair[0] ** power - pair[1]

    for seed in range(PATIENCE + 5):
        for size, power in (3, 2), (3, 3), (4, 2):
            x = numbers(seed, size)
            y = x if seed <= PATIENCE else 2 * x  # one tensor in both places, while it is recorded
            assert torch.equal(player(function, (x, y), power), x**power - y)
    assert len(calls) == 3 * (PATIENCE + 1)


def test_changing_weights_are_followed_also_by_several_threads():
    weights = numbers(0, 2, 50, 50)
    matrix, player = weights[1], Replay(weights)
    with ThreadPoolExecutor(2) as pool:
        for seed in range(3):
            inputs = list(numbers(seed, 40, 50, 50))
            found = list(pool.map(lambda x: player(lambda x: (2 * matrix) @ x.sin(), x), inputs))
            torch.testing.assert_close(found, [(2 * matrix) @ x.sin() for x in inputs])
            weights.add_(1)


@pytest.mark.parametrize("function", [lambda x: x if x.sum() > 0 else -x, lambda x: torch.zeros(3).add_(x)])
def test_what_a_tape_would_get_wrong_is_refused(function):
    player = Replay()
    with pytest.raises(TypeError, match="cannot be replayed"):
        for _ in range(PATIENCE + 1):
            player(function, torch.ones(3))


@pytest.mark.parametrize("limit", ["_MOST_TAPES", "_MOST_BYTES", "_MOST_SHAPES"])
def test_beyond_its_limits_it_still_answers_and_can_be_copied(monkeypatch, limit):
    monkeypatch.setattr(replay, limit, 2)
    player = Replay()
    for size in range(1, 6):
        for x in numbers(size, PATIENCE + 2, size):
            assert torch.equal(player(torch.sin, x), x.sin())
    assert torch.equal(copy.deepcopy(player)(torch.sin, x), x.sin())


def test_a_callers_inference_mode_hides_no_copy():
    player = Replay()
    with torch.inference_mode():
        for x in numbers(0, PATIENCE + 2, 3, 4):
            assert torch.equal(player(lambda x: x.T.reshape(-1) + 1, x), x.T.reshape(-1) + 1)
