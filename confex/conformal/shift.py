"""Weights for a shifted population, estimated from its unlabelled rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, numbers
from confex.conformal.calibration import read_weights
from confex.errors import ConfexError

# The default model holds each column inside the middle 99% of either sample, so one wild value cannot take all the
# weight.
TRIMMED = 0.005
# A classifier's probability of exactly 0 or 1 would give a weight of 0 or infinity. This keeps the odds within 1e12.
SUREST = 1e-12
LARGEST_LOG_ODDS = -math.log(SUREST)
ITERATIONS = 1000
# Each term that is fitted adds about 1 / n + 1 / m to the variance of a log weight. Past this much in all, and past a
# few terms, the fit would memorise the rows, so only the terms that have clearly shifted are kept.
MOST_NOISE, FEW_TERMS = 0.1, 40


@dataclass(frozen=True, eq=False)
class _Terms:
    """Each column, trimmed and standardised, and its square."""

    lower: Floats
    upper: Floats
    centre: Floats
    spread: Floats
    kept: Any = field(default_factory=lambda: slice(None))

    def __call__(self, rows: Floats) -> Floats:
        standard = (np.clip(rows, self.lower, self.upper) - self.centre) / self.spread
        return np.hstack([standard, standard**2])[:, self.kept]


@dataclass(frozen=True, eq=False)
class _QuadraticOdds:
    terms: _Terms
    coefficients: Floats
    intercept: float

    def __call__(self, rows: Floats) -> Floats:
        log_odds = self.terms(rows) @ self.coefficients + self.intercept
        return np.exp(np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))


@dataclass(frozen=True, eq=False)
class _ClassifierOdds:
    classifier: Any

    def __call__(self, rows: Floats) -> Floats:
        old, new = np.maximum(np.asarray(self.classifier.predict_proba(rows), dtype=float), SUREST).T
        return new / old


@dataclass(frozen=True, eq=False)
class DensityRatio:
    """Called on rows (m, columns), gives their weights (m,): finite and above zero. `density_ratio` makes one."""

    odds: Callable[[Floats], Floats]  # that a row is from the new sample
    balance: float  # the size of the old sample over that of the new
    columns: int

    def __call__(self, rows: ArrayLike) -> Floats:
        values = numbers("rows", rows, "rows", self.columns)
        return self.balance * self.odds(values) if len(values) else np.empty(0)


def density_ratio(rows: ArrayLike, new_rows: ArrayLike, *, classifier: Any = None) -> DensityRatio:
    """Estimate the density of `new_rows` (m, columns) over that of `rows` (n, columns), by telling the two apart.

    The default is a logistic regression on each column and its square, which follows changes of mean and spread. For
    other shifts pass an unfitted scikit-learn `classifier`. A flexible one memorises `rows` and gives them too little
    weight, so fit that on rows of the old population other than the calibration rows, such as the training rows.
    Coverage with estimated weights is only as good as the estimate.
    """
    from sklearn.base import clone
    from sklearn.linear_model import LogisticRegression

    old = numbers("rows", rows, "rows", "columns")
    new = numbers("new_rows", new_rows, "rows", old.shape[1])
    if min(len(old), len(new)) < 2 or not old.shape[1]:
        raise ConfexError(f"A density ratio needs a column and two rows of each sample; got {old.shape}, {new.shape}.")
    pooled, is_new = np.vstack([old, new]), np.arange(len(old) + len(new)) >= len(old)
    odds: Callable[[Floats], Floats]
    if classifier is None:
        terms = _screened(_terms(old, new), old, new)
        fitted = LogisticRegression(max_iter=ITERATIONS).fit(terms(pooled), is_new)
        odds = _QuadraticOdds(terms, fitted.coef_[0], float(fitted.intercept_[0]))
    elif hasattr(classifier, "predict_proba"):
        odds = _ClassifierOdds(clone(classifier).fit(pooled, is_new))
    else:
        raise ConfexError(f"classifier needs a predict_proba method, and {type(classifier).__name__} has none.")
    return DensityRatio(odds, len(old) / len(new), old.shape[1])


def _terms(old: Floats, new: Floats) -> _Terms:
    lower = np.minimum(*(np.quantile(sample, TRIMMED, axis=0) for sample in (old, new)))
    upper = np.maximum(*(np.quantile(sample, 1 - TRIMMED, axis=0) for sample in (old, new)))
    trimmed = np.clip(np.vstack([old, new]), lower, upper)
    return _Terms(lower, upper, trimmed.mean(axis=0), np.where(upper > lower, trimmed.std(axis=0), 1))


def _screened(terms: _Terms, old: Floats, new: Floats) -> _Terms:
    before, after = terms(old), terms(new)
    count, noise = before.shape[1], 1 / len(old) + 1 / len(new)
    if count <= FEW_TERMS or count * noise <= MOST_NOISE:
        return terms
    spread = np.maximum(np.vstack([before, after]).std(axis=0), SUREST)
    z = np.abs(before.mean(axis=0) - after.mean(axis=0)) / (spread * math.sqrt(noise))
    return replace(terms, kept=z >= min(math.sqrt(2 * math.log(count)), z.max()))  # the most that chance gives


def effective_sample_size(weights: ArrayLike) -> float:
    """How many equally weighted rows carry as much information as these weights (n,): `sum(w)^2 / sum(w^2)`.

    >>> effective_sample_size([2, 2, 0, 0])
    2.0
    """
    values = read_weights(weights, "rows")
    if not values.any():
        return 0.0
    values = values / values.max()
    return float(values.sum() ** 2 / (values @ values))
