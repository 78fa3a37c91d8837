import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from confex.conformal import adaptive_scores, calibrate_intervals, margin_scores, probability_scores
from confex.conformal.scores import interval_scores
from confex.errors import ConfexError

tied_rows = arrays(int, st.tuples(st.integers(0, 4), st.integers(2, 6)), elements=st.integers(1, 4))


@given(tied_rows)
def test_adaptive_scores_follow_the_definition_with_ties(counts):
    p = counts / counts.sum(axis=1, keepdims=True)
    expected = (p[:, None, :] * (p[:, None, :] >= p[:, :, None])).sum(axis=2)
    np.testing.assert_allclose(adaptive_scores(p, randomise=False), expected)


@given(tied_rows)
def test_margin_scores_follow_the_definition_with_ties(outputs):
    expected = [np.delete(outputs, y, axis=1).max(axis=1) - outputs[:, y] for y in range(outputs.shape[1])]
    np.testing.assert_array_equal(margin_scores(outputs), np.transpose(expected))


def test_a_single_logit_counts_as_zero_and_itself():
    assert margin_scores([2.0]).tolist() == margin_scores([[2.0]]).tolist() == margin_scores([[0, 2.0]]).tolist()


@pytest.mark.parametrize("score", [probability_scores, adaptive_scores])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[0.5, 0.5], [2, -1]], "softmax.*row 1"),
        ([[0.9, 0.9]], "sum to 1"),
        ([0.2, 0.8], "shape"),
        ([["a"]], "numbers"),
    ],
)
def test_only_probabilities_pass(score, values, message):
    with pytest.raises(ConfexError, match=message):
        score(values)


@pytest.mark.parametrize("scaled", [False, True])
def test_an_interval_widened_by_a_rows_score_holds_its_outcome(scaled):
    rng = np.random.default_rng(0)
    lower, upper, y = rng.normal(size=(3, 40_000)) * 10.0 ** rng.integers(-3, 4, (3, 40_000))
    scale = rng.uniform(0.1, 9, len(y)) if scaled else np.ones(len(y))
    reach = interval_scores(lower, upper, y, scale if scaled else None) * scale
    assert ((lower - reach <= y) & (y <= upper + reach)).all()
    np.testing.assert_allclose(reach, np.maximum(lower - y, y - upper), rtol=1e-14)


@pytest.mark.parametrize("options", [{}, {"each_tail": True}, {"scale": np.full(40, 1.7)}])
def test_rounding_does_not_uncover_an_outcome_that_many_rows_share(options):
    y = np.tile([0.1, 1.3, 3.4, 7.7], 10)
    for guess in np.random.default_rng(0).uniform(0, 4, (50, 1)).repeat(40, axis=1):
        lower, upper = calibrate_intervals(guess, y, **options).predict(guess, scale=options.get("scale")).T
        assert ((lower <= y) & (y <= upper)).all()
