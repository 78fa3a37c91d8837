"""Scores: how badly a label or a value fits a model's output. Higher is worse."""

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, Seed, blocks, insist, numbers
from confex.errors import ConfexError

# Probabilities printed to three decimals, or held in half precision, miss 1 by less than this. Logits miss it by more.
SUM_TOLERANCE = 1e-2
LAST_BITS = 4 * np.finfo(float).eps  # more than the relative error of a subtraction, a division and a product
CACHED = 64  # a row counts as this many numbers, which keeps a block's temporary arrays in the processor's cache


def read_probabilities(name: str, values: ArrayLike, *shape: int | str) -> Floats:
    """`values` as floats, if they are probabilities along the last axis."""
    array = numbers(name, values, *shape)
    insist(name, array, array >= 0, "must be zero or more (apply a softmax to logits)")
    total = array @ np.ones(array.shape[-1])
    insist(name, total, np.abs(total - 1) <= SUM_TOLERANCE, "must sum to 1")
    return array


def probability_scores(probabilities: ArrayLike) -> Floats:
    """One minus each class's probability, (n, classes). It gives the smallest sets when the probabilities are right."""
    return 1 - read_probabilities("probabilities", probabilities, "rows", "classes")


def margin_scores(outputs: ArrayLike) -> Floats:
    """How far the best other class is ahead of each class, (n, classes). A single logit `z` counts as `(0, z)`.

    >>> margin_scores([[3.0, 1.0, 0.0]])
    array([[-2.,  2.,  3.]])
    """
    values = numbers("outputs", outputs)
    values = numbers("outputs", values[:, None] if values.ndim == 1 else values, "rows", "classes")
    if not values.shape[1]:
        raise ConfexError("outputs must have a column for each class; it has none.")
    if values.shape[1] == 1:
        return np.hstack([values, -values])
    second, best = np.partition(values, -2, axis=1)[:, -2:].T
    return np.where(values == best[:, None], second[:, None], best[:, None]) - values


def adaptive_scores(probabilities: ArrayLike, *, randomise: bool = True, rng: Seed = None) -> Floats:
    """The scores of adaptive prediction sets, (n, classes): the probability of all classes at least as likely.

    `randomise` takes off a uniform share of the class's own probability, with one draw for each row. Without it, the
    rows that the model is surest of score near 1, which makes their sets empty and the others' large. Pass one
    generator as `rng` to the calibration and the test call, so that their draws differ.

    >>> adaptive_scores([[0.4, 0.3, 0.1, 0.2], [0.55, 0.1, 0.05, 0.3]], randomise=False).round(2).tolist()
    [[0.4, 0.7, 1.0, 0.9], [0.55, 0.95, 1.0, 0.85]]
    """
    values = read_probabilities("probabilities", probabilities, "rows", "classes")
    scores = np.empty(values.shape)
    for block in blocks(*values.shape):
        order = np.argsort(-values[block], axis=1)
        falling = np.take_along_axis(values[block], order, axis=1)
        mass = np.cumsum(falling, axis=1)
        tied = falling[:, :-1] == falling[:, 1:]
        if tied.any():  # equal classes share the sum at the end of their run, whatever their order
            mass[:, :-1][tied] = np.inf
            mass = np.minimum.accumulate(mass[:, ::-1], axis=1)[:, ::-1]
        np.put_along_axis(scores[block], order, mass, axis=1)
    if randomise:
        scores -= np.random.default_rng(rng).random((len(values), 1)) * values
    return scores


def interval_scores(lower: Floats, upper: Floats, y: Floats, scale: Floats | None = None) -> Floats:
    """How far `y` lies outside `[lower, upper]`, negative inside, in units of `scale`. All are (n,).

    With equal ends it is the absolute residual. An interval widened by a row's score holds its `y` in floating point
    too. With few distinct outcomes, many rows score exactly the quantile, and one last bit would uncover them all.
    """
    scores = np.empty(len(y))
    for block in blocks(len(y), CACHED):
        low, high, truth = lower[block], upper[block], y[block]
        reach = score = np.maximum(low - truth, truth - high, out=scores[block])
        if scale is not None:
            score /= scale[block]
            reach = score * scale[block]
        with np.errstate(invalid="ignore"):  # an empty interval has infinite ends and an infinite score
            short = np.flatnonzero((low - reach > truth) | (high + reach < truth))
        score[short] += LAST_BITS * np.abs(score[short])
    return scores
