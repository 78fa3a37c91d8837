"""Prediction intervals for regression: around a point prediction, or around a pair of quantile models."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, insist, numbers
from confex.conformal.calibration import Calibration, calibrate
from confex.conformal.quantiles import check_alpha
from confex.conformal.scores import interval_scores
from confex.errors import ConfexError


@dataclass(frozen=True, eq=False)
class IntervalPredictor:
    """Turns the predictions for new rows into intervals. `calibrate_intervals` makes one."""

    calibrations: tuple[Calibration, ...]  # one for both ends, or the lower end's and the upper end's
    paired: bool
    scaled: bool

    def predict(
        self,
        predictions: ArrayLike,
        *,
        scale: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Floats:
        """The lower and upper end for each row, (m, 2). Where the lower end is the greater, the interval is empty."""
        lower, upper = _ends(predictions)
        if (lower is not upper) != self.paired:
            kind = "pairs of quantiles, (rows, 2)" if self.paired else "point predictions, (rows,)"
            raise ConfexError(f"This was calibrated on {kind}; got shape {np.shape(predictions)}.")
        if (scale is not None) != self.scaled:
            raise ConfexError("Pass scale both when calibrating and when predicting, or to neither.")
        reach = [each.quantiles(len(lower), groups=groups, weights=weights) for each in self.calibrations]
        if scale is not None:
            unit = _scale(scale, len(lower))
            reach = [each * unit for each in reach]
        ends = np.empty((len(lower), 2))
        np.subtract(lower, reach[0], out=ends[:, 0])
        np.add(upper, reach[-1], out=ends[:, 1])
        return ends


def _ends(predictions: ArrayLike) -> tuple[Floats, Floats]:
    values = numbers("predictions", predictions)
    if values.shape[1:] == (2,):
        return values[:, 0], values[:, 1]
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise ConfexError(f"predictions must have shape (rows,), or (rows, 2) for quantiles; got {values.shape}.")
    point = values.reshape(-1)
    return point, point


def _scale(scale: ArrayLike, rows: int) -> Floats:
    values = numbers("scale", scale, rows)
    insist("scale", values, values > 0, "must be above zero")
    return values


def calibrate_intervals(
    predictions: ArrayLike,
    y: ArrayLike,
    alpha: float = 0.1,
    *,
    scale: ArrayLike | None = None,
    each_tail: bool = False,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> IntervalPredictor:
    """Calibrate on point `predictions` (n,), or on lower and upper quantiles (n, 2), and the true `y` (n,).

    Pairs give conformalised quantile regression. `scale` (n,) is each row's expected size of error, which its interval
    is then proportional to. `each_tail` calibrates the two ends apart, so that each is passed at most `alpha / 2` of
    the time. `groups` and `weights` are those of `calibrate`.

    >>> calibrate_intervals([0, 0, 0], [1, -2, 3], 0.25).predict([10]).tolist()
    [[7.0, 13.0]]
    """
    check_alpha(alpha)
    lower, upper = _ends(predictions)
    truth = numbers("y", y, len(lower))
    unit = None if scale is None else _scale(scale, len(truth))
    endless = np.broadcast_to(np.inf, truth.shape)
    sides = [(lower, endless), (-endless, upper)] if each_tail else [(lower, upper)]
    calibrations = tuple(
        calibrate(interval_scores(low, high, truth, unit), alpha / len(sides), groups=groups, weights=weights)
        for low, high in sides
    )
    return IntervalPredictor(calibrations, lower is not upper, scale is not None)
