"""The fitted model of `auto`."""

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.ace.fitted import FittedExpansion
from mlpexplorer.potentials.base import Potential
from mlpexplorer.potentials.linear.fitting import Tuning
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.offsets import check_bonded
from mlpexplorer.potentials.prediction import Prediction

PREFIX = "expansion/"  # of the expansion's arrays in the model file


class AutoPotential(Potential):
    """Predicts `trust` times the network, plus the expansion, whose draws give the uncertainty."""

    tuning: Tuning | None = None  # which a later fit can take over. A model file does not keep it

    def __init__(self, network: Potential, arrays: Arrays, cutoff: float) -> None:
        self.method, self.network, self.trust = network.method, network, float(arrays["trust"])
        self.fitted = FittedExpansion(arrays, cutoff, self.method.device)

    def _predict(self, dataset: Dataset) -> Prediction:
        check_bonded(self.method.name, dataset, self.fitted.expansion.densities.elements)
        if not self.trust:
            return self.fitted.predict(dataset)
        predicted = self.network._predict(dataset)  # first, since it refuses a frame that is too large
        return self.fitted.predict(dataset).plus(predicted, self.trust)

    def arrays(self) -> Arrays:
        return self.network.arrays() | {PREFIX + name: array for name, array in self.fitted.arrays.items()}
