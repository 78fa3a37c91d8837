import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from confex.conformal import quantile
from confex.errors import ConfexError
from confex.sequential.planning import RiskBudget, calibrate

margins = st.lists(st.floats(-0.2, 1.5), min_size=6, max_size=6).map(np.array)


@pytest.fixture(scope="module")
def weighted(walk):
    def ratio(histories):
        return np.exp(histories[:, 0, 0, 0])

    first, second = (walk.tracks(runs, runs) + np.linspace(-1, 1, runs)[:, None, None, None] for runs in (400, 900))
    return calibrate(walk.predictor, first, second, walk.steps, ratio), first, second


def test_radii_are_order_statistics_of_the_largest_error(walk, calibration):
    tracks, risks = walk.tracks(400, 1), [0.01, 0.2, 0.05, 0.5]
    radii = RiskBudget(calibration, 0.1, spent=(0.0, 0.0)).radii(risks)
    for ahead, risk in enumerate(risks):
        errors = sorted(max(map(math.dist, run[3 + ahead], run[2])) for run in tracks)
        assert radii[ahead] == pytest.approx(errors[math.ceil(401 * (1 - risk)) - 1])


def test_a_risk_too_small_gives_infinity_not_the_largest_error(calibration):
    budget = RiskBudget(calibration, 0.1)
    assert budget.least == 1 / 401
    assert np.isinf(budget.radii([1 / 401, 1 / 402, 0, -0.1, 0.1, 0.1])).tolist() == [0, 1, 1, 1, 0, 0]


@given(x=st.floats(0, 1), y=st.floats(-1, 1))
def test_posterior_counts_violations_one_by_one(walk, calibration, x, y):
    forecast, tracks = np.array([[0.0, 0.0], [1.2, 0.5]]), walk.tracks(900, 2)
    count = sum(min(math.dist((x, y), place) for place in forecast + run[2] - run[1]) < 0.5 for run in tracks)
    after = RiskBudget(calibration, 0.1, spent=(0.01,)).charge((x, y), forecast, 0.5)
    assert after.spent == (0.01, (1 + count) / 901)
    assert after.remaining == pytest.approx(0.09 - (1 + count) / 901)
    assert after.even() == pytest.approx([after.remaining / 4] * 4)


def test_posterior_agrees_with_the_exact_probability(calibration):
    exact = stats.ncx2.cdf((0.5 / 0.1) ** 2, 2, (0.6 / 0.1) ** 2)
    found = RiskBudget(calibration, 0.1).posterior((0.6, 0), [(0, 0), (9, 9)], 0.5)
    assert found == pytest.approx(exact, abs=3 * math.sqrt(exact * (1 - exact) / 900))


def test_an_overdraft_is_not_clipped(calibration):
    assert RiskBudget(calibration, 0.1).charge((0, 0), [(0, 0), (9, 9)], 0.5).remaining == pytest.approx(-0.9)


@given(room=margins, use_weights=st.booleans())
def test_needed_is_the_smallest_risk_that_fits(calibration, weighted, room, use_weights):
    budget = RiskBudget(weighted[0], 0.1, 1.7) if use_weights else RiskBudget(calibration, 0.1)
    needed = budget.needed(room)
    possible = needed < 1 - 1e-9
    needed[~possible] = 0.5
    assert (budget.radii(needed) <= room)[possible].all()
    assert (budget.radii(needed - 1e-6) > room)[possible].all()


@given(room=margins, eta=st.floats(0.05, 1))
def test_reallocation_keeps_the_total_and_the_plan(calibration, room, eta):
    budget = RiskBudget(calibration, 0.2)
    before, radii = budget.even(), budget.radii(budget.even())
    after = budget.reallocate(before, room, eta)
    assert (before == budget.even()).all()
    assert after.sum() == pytest.approx(0.2)
    assert (budget.radii(after) <= np.maximum(room, radii)).all()


def test_reallocation_by_hand(calibration):
    budget = RiskBudget(calibration, 0.12)
    room = np.where([0, 0, 1, 1, 0, 0], budget.radii(budget.even()), 99)
    idle = 0.75 * 0.02 + 0.25 / 401
    busy = (0.12 - 4 * idle) / 2
    assert budget.reallocate(budget.even(), room, eta=0.25) == pytest.approx([idle, idle, busy, busy, idle, idle])


def test_weighted_radii_and_posterior(weighted):
    calibration, first, second = weighted
    own = calibration.weight(first[-1])
    assert own == pytest.approx(math.e)
    budget = RiskBudget(calibration, 0.3, own)
    errors = np.linalg.norm(first[:, 1] - first[:, 0], axis=-1).max(axis=1)
    assert budget.radii(budget.even())[0] == pytest.approx(quantile(errors, 0.05, np.exp(first[:, 0, 0, 0]), own))
    weights = np.exp(second[:, 0, 0, 0])
    hits = np.linalg.norm(second[:, 1, 0] - second[:, 0, 0] - (0.6, 0), axis=1) < 0.5
    expected = (own + weights[hits].sum()) / (own + weights.sum())
    assert budget.posterior((0.6, 0), [(0, 0), (9, 9)], 0.5) == pytest.approx(expected)


def test_weights_restore_coverage_under_shift(walk):
    def mixture(runs, seed, erratic):
        calm = walk.tracks(runs - erratic, seed)
        return np.vstack([walk.tracks(erratic, seed + 1, at=((5, 0), (1, 3)), noise=0.3), calm])

    def coverage(ratio):
        calibration = calibrate(walk.predictor, mixture(3000, 0, 600), mixture(10, 2, 2), walk.steps, ratio)
        radius = RiskBudget(calibration, 0.1, calibration.weight(test[0])).radii([0.1] * 6)[0]
        return np.mean(np.linalg.norm(test[:, 1] - test[:, 0], axis=-1).max(axis=1) <= radius)

    test = mixture(3000, 4, 3000)
    assert coverage(None) < 0.6
    assert coverage(lambda histories: 5.0 * (histories[:, 0, 0, 0] > 2)) == pytest.approx(0.9, abs=0.04)


def test_mistakes_are_named(calibration, weighted):
    budget = RiskBudget(calibration, 0.1)
    for message, mistake in {
        "alpha must be": lambda: RiskBudget(calibration, 10),
        "is weighted": lambda: RiskBudget(weighted[0], 0.1),
        "needs a calibration made with": lambda: RiskBudget(calibration, 0.1, 2.0),
        "likelihood ratio must be": lambda: RiskBudget(weighted[0], 0.1, 0.0),
        r"risks must have shape \(6,\)": lambda: budget.radii([0.1]),
        "under 1": lambda: budget.radii([1] * 6),
        "only 0.1 remains": lambda: budget.reallocate([0.1] * 6, [1] * 6),
        "at most 1": lambda: budget.reallocate(budget.even(), [1] * 6, eta=2),
        "have been charged": lambda: RiskBudget(calibration, 0.1, spent=(0,) * 6).charge((0, 0), np.eye(2), 1),
    }.items():
        with pytest.raises(ConfexError, match=message):
            mistake()


def test_the_budget_works_without_casadi_and_the_planner_says_what_to_install():
    script = """
import sys
sys.modules["casadi"] = None
from confex.sequential.planning import *
runs = arena.crossings(60)
calibration = calibrate(LinearPredictor.fit(runs[:20], 20), runs[20:40], runs[40:], 20)
print(RiskBudget(calibration, 0.1).remaining)
arena.bicycle()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "0.1\n"
    assert 'pip install ".[planning]"' in result.stderr
