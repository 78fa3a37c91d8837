"""The linear regression behind the default predictors."""

from dataclasses import dataclass

import numpy as np

from confex.conformal.arrays import Floats


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Unlike scikit-learn's, it checks no input, which would cost more than predicting one step of a control loop."""

    centre: Floats
    slopes: Floats  # (inputs, targets)
    mean: Floats

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats) -> "LeastSquares":
        centre, mean = inputs.mean(axis=0), targets.mean(axis=0)
        return cls(centre, np.linalg.lstsq(inputs - centre, targets - mean)[0], mean)

    def predict(self, inputs: Floats) -> Floats:
        return (inputs - self.centre) @ self.slopes + self.mean
