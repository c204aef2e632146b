"""The shape of the first prior, chosen by the marginal likelihood of small fits.

In an alloy the elements are nearly alike and angles matter little. In a molecule it is the other way round.
"""

from collections.abc import Callable
from dataclasses import replace

from mlpexplorer.potentials.ace.posterior import AcePosterior
from mlpexplorer.potentials.ace.prior import AcePrior, PriorShape

_MOVES = {"contrast": 1 / 3, "degree": 1 / 4, "fading": 1 / 6, "wave": 2.0}  # the factor of one step
_STEPS = 3  # along one of them, at most
# Gains in the loss, where 0.1 is 5% in the errors: that of one step, and that of all together. Small fits
# favour plainer shapes than suit a large one, so it takes this much to leave the usual shape.
_GAIN, _TOTAL_GAIN = 0.1, 0.4
_FIRST_UPDATES, _UPDATES = 10, 3  # of the amplitudes and the noise, which each fit takes over from the best


def likeliest_shape(
    prior: AcePrior, noise: float, trial: Callable[[AcePrior, float], AcePosterior]
) -> tuple[AcePrior, float]:
    """Return the prior in its best shape, and that fit's noise. `trial` sets a fit up, with its frames."""
    shape, best = PriorShape(), trial(prior, noise)
    best.optimise(0, _FIRST_UPDATES)
    densities, usual = prior.densities, best.loss()
    for name, factor in _MOVES.items():
        if name == "contrast" and densities.kinds.shape[1] == densities.blocks:
            continue  # no channel mixes elements
        for _ in range(_STEPS):
            moved = shape._replace(**{name: getattr(shape, name) * factor})
            fit = trial(replace(prior.reshaped(moved), amplitudes=best.amplitudes), best.noise)
            fit.optimise(0, _UPDATES)
            if fit.loss() > best.loss() - _GAIN:
                break
            shape, best = moved, fit
    if best.loss() > usual - _TOTAL_GAIN:
        return prior, best.noise
    return replace(prior.reshaped(shape), amplitudes=best.amplitudes), best.noise
