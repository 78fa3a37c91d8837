import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from confex.conformal import quantile, rank, rows_needed
from confex.errors import ConfexError

percents = st.integers(1, 99)
weighted = st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), max_size=30)


def exact_quantile(pairs, percent, own):
    needed = Fraction(100 - percent, 100) * (sum(weight for _, weight in pairs) + own)
    reached = [s for s, _ in pairs if 0 < sum(w for t, w in pairs if t <= s) >= needed]
    return min(reached, default=math.inf)


def test_rank_equals_integer_arithmetic():
    n = np.r_[0:2000, 999_990:1_000_010, 99_999_999]
    for percent in range(1, 100):
        np.testing.assert_array_equal(rank(n, percent / 100), -(-(n + 1) * (100 - percent) // 100))


@given(st.lists(st.integers(-5, 5), max_size=40), percents)
def test_unweighted_equals_exact_arithmetic(scores, percent):
    assert quantile(scores, percent / 100) == exact_quantile([(s, 1) for s in scores], percent, 1)


@given(weighted, percents, st.integers(0, 6), st.sampled_from([1, 0.1, 1e-200, 1e200]))
def test_weighted_equals_exact_arithmetic_at_any_scale(pairs, percent, own, unit):
    scores, weights = np.reshape(pairs, (-1, 2)).T
    assert quantile(scores, percent / 100, weights * unit, own * unit) == exact_quantile(pairs, percent, own)


@given(weighted, percents)
def test_many_test_points_at_once(pairs, percent):
    scores, weights = np.reshape(pairs, (-1, 2)).T
    own = [0, 1, 5]
    assert quantile(scores, percent / 100, weights, own).tolist() == [exact_quantile(pairs, percent, w) for w in own]
    rows = np.array([weights, weights[::-1], 0 * weights])
    expected = [exact_quantile(list(zip(scores, r, strict=True)), percent, w) for r, w in zip(rows, own, strict=True)]
    assert quantile(scores, percent / 100, rows, own).tolist() == expected


def test_an_infinite_test_weight_gives_an_infinite_quantile():
    assert quantile(range(100), 0.1, test_weight=math.inf) == math.inf


@given(percents)
def test_rows_needed_is_the_fewest(percent):
    n = rows_needed(percent / 100)
    assert quantile(range(n), percent / 100) < math.inf == quantile(range(n - 1), percent / 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], 0), "alpha"),
        (([1], 10), "alpha"),
        (([1], "0.1"), "alpha"),
        (([1], math.nan), "alpha"),
        (([1, math.nan], 0.1), "missing, but row 1"),
        (([[1]], 0.1), r"shape \(rows,\)"),
        ((["a"], 0.1), "array of numbers"),
        (([1, 2], 0.1, [1]), "one for each score"),
        (([1], 0.1, [-1]), "zero or more"),
        (([1], 0.1, [1], math.nan), "test_weight must not be missing, but it is nan"),
        (([1], 0.1, [[1], [1]], [1, 1, 1]), "each row of weights"),
        (([1, 2], 0.1, [1e308, 1e308]), "overflows"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ConfexError, match=message):
        quantile(*arguments)


def test_the_import_is_light():
    code = "import sys, confex.conformal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "confex.conformal" in loaded
    assert not {"torch", "numba", "pandas", "sklearn", "highspy", "pyomo"} & set(loaded)
