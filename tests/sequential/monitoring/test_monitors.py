import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

from confex.conformal import arrays
from confex.errors import ConfexError
from confex.sequential.monitoring import (
    Eventually,
    MultiModalMonitor,
    NeighbourSampler,
    QuantitativeMonitor,
    ReachabilityMonitor,
    RobustnessForecast,
    at_least,
    crossroads,
)
from confex.sequential.monitoring.crossroads import KEEPS_CLEAR, MODES, mode_of

NEXT_VALUE = Eventually(at_least(0, 0), 1, 1)


def drive(count, rng):
    return crossroads.simulate(crossroads.states(count, rng), rng)


@given(st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6)), min_size=1, max_size=4))
def test_a_union_equals_its_points(ends):
    forecast = RobustnessForecast(*np.array([ends], dtype=float).transpose(2, 0, 1))
    points = {value / 2 for lower, upper in ends for value in range(2 * lower, 2 * upper + 1)}
    assert forecast.width == sum(point % 1 > 0 for point in points)
    assert {value / 2 for value in range(-14, 15) if forecast.contains([value / 2])} == points
    signs = set(np.sign(list(points)))
    assert forecast.verdict == ("safe" if signs == {1} else "unsafe" if signs == {-1} else "unsure")


def test_the_reachability_monitor_covers_the_rare_unsafe_states():
    rng, missed = np.random.default_rng(0), {True: [], False: []}
    train = drive(1000, rng)
    surrogate = LogisticRegression(C=0.01).fit(train[:, 0], KEEPS_CLEAR.satisfied(train))
    for _ in range(20):
        runs = drive(2000, rng)
        states, safe = runs[:, 0], KEEPS_CLEAR.satisfied(runs)
        for by_class, shares in missed.items():
            monitor = ReachabilityMonitor.calibrate(surrogate, states[:1000], safe[:1000], by_class=by_class)
            forecast = monitor.predict(states[1000:])
            wrong = ~forecast.sets[np.arange(1000), safe[1000:].astype(int)]
            shares.append([wrong.mean(), np.mean(forecast.verdict[~safe[1000:]] == "safe")])
            answered = (forecast.confidence >= 0.9 - 1e-9) & (forecast.credibility > 0.1)
            np.testing.assert_array_equal(forecast.verdict != "unsure", answered)
    assert (np.mean(missed[True], axis=0) < 0.115).all()
    overall, among_unsafe = np.mean(missed[False], axis=0)
    assert overall < 0.11 < 0.3 < among_unsafe


def test_the_quantitative_monitor_covers_with_poor_crossed_models():
    rng = np.random.default_rng(0)
    train, calibration, test = (drive(count, rng) for count in (200, 5000, 5000))
    models = [LinearRegression().fit(train[:, 0], KEEPS_CLEAR.robustness(train) + shift) for shift in (1, -1)]
    monitor = QuantitativeMonitor.calibrate(*models, calibration[:, 0], KEEPS_CLEAR.robustness(calibration))
    forecast = monitor.predict(test[:, 0])
    assert forecast.contains(KEEPS_CLEAR.robustness(test)).mean() == pytest.approx(0.9, abs=0.015)
    assert KEEPS_CLEAR.satisfied(test)[forecast.verdict == "safe"].mean() > 0.95


def test_each_mode_is_covered_by_less_than_the_blind_interval():
    rng = np.random.default_rng(0)
    train, calibration, test = (drive(3000, rng) for _ in range(3))
    sampler = NeighbourSampler.fit(train, mode_of(train), samples=50)
    aware = MultiModalMonitor.calibrate(KEEPS_CLEAR, sampler, mode_of, calibration, modes=MODES).predict(test[:, 0])
    blind = MultiModalMonitor.calibrate(KEEPS_CLEAR, sampler, lambda runs: [0] * len(runs), calibration, modes=[0])
    robustness = KEEPS_CLEAR.robustness(test)
    for column, mode in enumerate(MODES):
        inside = aware.in_mode(column).contains(robustness)
        assert inside[mode_of(test) == mode].mean() == pytest.approx(0.9, abs=0.035)
    assert aware.width.mean() < 0.7 * blind.predict(test[:, 0]).width.mean()


@pytest.mark.parametrize("falls", [0, 30])
def test_a_mode_that_is_never_logged_or_never_sampled_is_not_ruled_out(falls):
    logged = np.array([[[0], [5]]] * 30 + [[[0], [-5]]] * falls)
    monitor = MultiModalMonitor.calibrate(
        NEXT_VALUE,
        lambda states: [[[[0], [4]]]] * len(states),
        lambda runs: runs[:, 1, 0] > 0,
        logged,
        modes=[True, False],
    )
    forecast = monitor.predict([[0]])
    assert (forecast.lower.tolist(), forecast.upper.tolist()) == ([[3, -np.inf]], [[5, np.inf]])
    assert (forecast.verdict, forecast.width) == ("unsure", np.inf)


def test_a_mode_that_cannot_follow_a_state_drops_out():
    logged = np.array([[[1], [5]], [[-1], [-5]]] * 20)
    sampler = NeighbourSampler.fit(logged, samples=5)
    monitor = MultiModalMonitor.calibrate(NEXT_VALUE, sampler, lambda runs: runs[:, 1, 0] > 0, logged, modes=[0, 1])
    assert monitor.predict([[1], [-1]]).verdict.tolist() == ["safe", "unsafe"]


def test_large_futures_are_sampled_a_few_states_at_a_time(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", 100)
    asked, logged = [], np.arange(20.0)[:, None, None] + [[0], [0.1]]

    def sampler(states):
        asked.append(len(states))
        return np.broadcast_to(states[:, None, None], (len(states), 15, 2, 1))

    monitor = MultiModalMonitor.calibrate(NEXT_VALUE, sampler, lambda runs: [0] * len(runs), logged, modes=[0])
    assert monitor.predict(logged[:, 0]).upper == pytest.approx(logged[:, 1])
    assert max(asked) == 3
    assert monitor.predict(logged[:0, 0]).verdict.shape == (0,)
    with pytest.raises(ConfexError, match=r"states must have shape \(rows, 1\)"):
        monitor.predict([[0, 0]])


def test_the_sampler_recovers_linear_modes_exactly():
    rng = np.random.default_rng(0)
    first, gain = np.column_stack([rng.normal(size=200), np.full(200, 0.1)]), rng.choice([-2, 3], 200)
    sampler = NeighbourSampler.fit(np.stack([first, first * gain[:, None]], axis=1), gain, samples=20)
    (futures,) = sampler([[0.5, 0.1]])
    assert (futures[:, 0] == [0.5, 0.1]).all()
    assert set(futures[:, 1, 0].round(9)) == {-1, 1.5}


@pytest.mark.parametrize("mode", MODES)
def test_the_car_goes_the_given_way_at_its_speed(mode):
    runs = crossroads.simulate(np.tile([2, -10, 6], (300, 1)), 0, mode=mode)
    assert (mode_of(runs) == mode).all()
    step = np.linalg.norm(np.diff(runs.mean(axis=0)[:, :2], axis=0), axis=1)
    np.testing.assert_allclose(step, 6 * crossroads.SECONDS_A_STEP, rtol=0.05)


def test_bad_input():
    runs = drive(30, 0)
    states, sampler = runs[:, 0], NeighbourSampler.fit(runs, samples=5)
    named = LogisticRegression().fit(states, ["safe", "unsafe"] * 15)
    mistakes = {
        "True for safe": lambda: ReachabilityMonitor.calibrate(named, states, np.ones(30)),
        "predict method": lambda: QuantitativeMonitor.calibrate(None, None, states, np.ones(30)),
        "mode_of, 'right'": lambda: MultiModalMonitor.calibrate(KEEPS_CLEAR, sampler, mode_of, runs, modes=MODES[:2]),
        "each mode once": lambda: MultiModalMonitor.calibrate(KEEPS_CLEAR, sampler, mode_of, runs, modes=[]),
        "21 samples": lambda: MultiModalMonitor.calibrate(KEEPS_CLEAR, sampler, mode_of, runs[:, :9], modes=MODES),
        "sampler's": lambda: MultiModalMonitor.calibrate(KEEPS_CLEAR, crossroads.simulate, mode_of, runs, modes=MODES),
        "as many trajectories": lambda: NeighbourSampler.fit(runs),
        r"shape \(rows, 3\)": lambda: sampler(states[0]),
    }
    for message, call in mistakes.items():
        with pytest.raises(ConfexError, match=message):
            call()
