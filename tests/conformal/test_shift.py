import pickle

import numpy as np
import pytest
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from confex.conformal import calibrate_intervals, density_ratio, effective_sample_size
from confex.errors import ConfexError


def test_the_estimate_follows_a_known_change_of_mean_and_spread():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(20_000, 2)), rng.normal([0.5, 0], [1, 0.7], (5000, 2))
    units, x = np.array([1e6, 1e-6]), rng.uniform(-1.5, 1.5, (50, 2))
    truth = np.exp((x**2).sum(axis=1) / 2 - (x[:, 0] - 0.5) ** 2 / 2 - (x[:, 1] / 0.7) ** 2 / 2) / 0.7
    ratio = pickle.loads(pickle.dumps(density_ratio(old * units, new * units)))
    np.testing.assert_allclose(ratio(x * units), truth, rtol=0.15)


def test_a_wild_value_or_a_constant_column_does_not_take_the_weight():
    rng = np.random.default_rng(0)
    old, new = (np.column_stack([rng.normal(mean, size=2000), np.full(2000, 0.1)]) for mean in (0, 0.5))
    old[0, 0] = 1e9
    weights = density_ratio(old, new)(old)
    assert effective_sample_size(weights) == pytest.approx(2000 * np.exp(-0.25), rel=0.1)


def test_a_classifier_gives_the_ratio_of_frequencies_and_stays_finite():
    old, new = np.repeat([0, 1], [30, 10])[:, None], np.repeat([0, 1, 2], [5, 10, 5])[:, None]
    weights = density_ratio(old, new, classifier=DecisionTreeClassifier())([[0], [1], [2]])
    np.testing.assert_allclose(weights[:2], [1 / 3, 2])
    assert 1e6 < weights[2] < np.inf


def test_weights_restore_the_coverage_that_a_shift_takes():
    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        old, new = rng.normal(size=(1000, 1)), rng.normal(1, size=(1000, 1))
        y, new_y = (np.exp(x[:, 0] / 2) * rng.normal(size=1000) for x in (old, new))
        ratios = [lambda x: None, lambda x: np.exp(x[:, 0]), density_ratio(old, new)]
        ends = [calibrate_intervals(0 * y, y, weights=w(old)).predict(0 * y, weights=w(new)) for w in ratios]
        shares.append([np.mean(abs(new_y) <= end[:, 1]) for end in ends])
    plain, known, estimated = np.mean(shares, axis=0)
    assert plain < 0.8
    assert 0.89 < known < 0.92
    assert 0.885 < estimated < 0.92


def test_hundreds_of_columns_are_not_memorised():
    rng, shares = np.random.default_rng(0), []
    for _ in range(5):
        old, new = rng.normal(size=(2, 1000, 500))
        new[:, 0] += 1
        y, new_y = (np.exp(x[:, 0] / 2) * rng.normal(size=1000) for x in (old, new))
        ratio = density_ratio(old, new)
        upper = calibrate_intervals(0 * y, y, weights=ratio(old)).predict(0 * y, weights=ratio(new))[:, 1]
        assert np.isfinite(upper).mean() > 0.95
        shares.append(np.mean(abs(new_y) <= upper))
    assert 0.87 < np.mean(shares) < 0.93


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: density_ratio(np.eye(3), np.eye(2)), r"new_rows must have shape \(rows, 3\)"),
        (lambda: density_ratio(np.eye(3), np.empty((0, 3))), "two rows"),
        (lambda: density_ratio([[0], [np.nan]], [[0], [1]]), "row 1 has nan"),
        (lambda: density_ratio(np.eye(3), np.eye(3), classifier=LinearSVC()), "predict_proba"),
        (lambda: density_ratio(np.eye(3), np.eye(3))([[1]]), "shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ConfexError, match=message):
        call()
