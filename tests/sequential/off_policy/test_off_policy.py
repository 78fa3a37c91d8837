"""On a walk that is small enough to enumerate: the ego steps down or up, and a second agent follows it with noise."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from confex.conformal import quantile
from confex.errors import ConfexError
from confex.sequential.off_policy import Episodes, Forecaster, OffPolicyPredictor, SyntheticProcess, density_ratios

OUTPUTS, HORIZON = [[0], [1]], 5


def policy(up, pull=0.0):
    def probabilities(states):
        chance = up - pull * np.tanh(states[:, :1])
        return np.stack([1 - chance, chance], axis=2)

    return probabilities


BEHAVIOUR, TARGET = policy(0.3), policy(0.55)


def advance(states, up, noise):
    return np.column_stack([states[:, 0] + 2 * up - 1, states.mean(axis=1) + noise])


def record(count, ego, rng, noise=0.3):
    """One step under the behaviour policy, then the switch."""
    states, actions = [rng.normal(size=(count, 2))], []
    for each in [BEHAVIOUR] + [ego] * HORIZON:
        actions.append(rng.random(count) < each(states[-1])[:, 0, 1])
        states.append(advance(states[-1], actions[-1], rng.normal(0, noise, count)))
    return Episodes(np.stack(states, axis=1), np.stack(actions, axis=1)[:, :, None], switch=1)


def every_future(prefix):
    ups = np.array(list(itertools.product([0, 1], repeat=HORIZON)))
    states = [np.tile(state, (len(ups), 1)) for state in prefix]
    for up in ups.T:
        states.append(advance(states[-1], up, 0))
    return Episodes(np.stack(states, axis=1), np.pad(ups, ((0, 0), (1, 0)))[:, :, None], switch=1)


def calibrated(count, target, rng, behaviour=BEHAVIOUR, noise=0.3):
    train = record(500, behaviour, rng, noise)
    models = Forecaster.fit(train, OUTPUTS), SyntheticProcess.fit(train)
    return OffPolicyPredictor.calibrate(*models, record(count, behaviour, rng, noise), behaviour, target)


@given(st.floats(0.25, 0.75), st.floats(-0.2, 0.2))
def test_ratios_turn_one_policys_probabilities_into_the_others(up, pull):
    futures, target = every_future([[0, 0], [0.5, 0]]), policy(up, pull)

    def chances(ego):
        steps = [ego(futures.states[:, t])[np.arange(32), 0, futures.actions[:, t, 0]] for t in range(1, HORIZON + 1)]
        return np.prod(steps, axis=0)

    np.testing.assert_allclose(density_ratios(futures, BEHAVIOUR, target) * chances(BEHAVIOUR), chances(target))


def test_several_egos_multiply():
    episodes = Episodes(np.zeros((1, 3, 1)), [[[0, 1], [1, 1]]])
    ratios = density_ratios(episodes, lambda _: [[[0.5, 0.5], [0.75, 0.25]]], lambda _: [[[0.1, 0.9], [0.5, 0.5]]])
    assert ratios == pytest.approx([0.2 * 2 * 1.8 * 2])


def test_the_search_finds_the_ratio_that_enumeration_does():
    rng = np.random.default_rng(0)
    predictor = calibrated(4000, policy(0.4, 0.1), rng, noise=0)
    prefixes = record(10, BEHAVIOUR, rng, noise=0).prefixes
    regions, left_out = predictor.predict(prefixes, samples=5000, rng=rng), 0
    for prefix, ratio, radii in zip(prefixes, regions.ratios, regions.radii, strict=True):
        futures = every_future(prefix)
        ratios = density_ratios(futures, BEHAVIOUR, predictor.target)
        limits = np.array([quantile(predictor.scores, 0.1, predictor.ratios, each) for each in ratios])
        inside = predictor.forecaster.scores(futures) <= limits
        assert ratio == pytest.approx(ratios[inside].max())
        np.testing.assert_allclose(radii, limits[inside].max() * predictor.forecaster.scales)
        left_out += ratio < 0.99 * ratios.max()
    assert left_out  # else the plain maximum over all futures would pass too


def test_covers_under_the_target_where_plain_calibration_fails():
    rng, shares = np.random.default_rng(0), []
    for _ in range(10):
        predictor, test = calibrated(3000, TARGET, rng), record(400, TARGET, rng)
        searched = predictor.predict(test.prefixes, samples=50, rng=rng)
        bounded = predictor.predict(test.prefixes, largest_ratio=(0.55 / 0.3) ** HORIZON)
        assert bounded.bounded.all()
        assert (searched.radii <= bounded.radii).all()
        plain = predictor.forecaster.scores(test) <= quantile(predictor.scores, 0.1)
        shares.append([plain.mean(), searched.contains(test.futures).mean()])
    plain, weighted = np.mean(shares, axis=0)
    assert plain < 0.8 < 0.89 < weighted < 0.94


def test_equal_policies_give_plain_calibration():
    rng = np.random.default_rng(0)
    predictor, test = calibrated(200, BEHAVIOUR, rng), record(200, BEHAVIOUR, rng)
    regions = predictor.predict(test.prefixes, samples=1, rng=rng)
    expected = predictor.forecaster.scores(test) <= np.sort(predictor.scores)[180]
    np.testing.assert_array_equal(regions.contains(test.futures), expected)
    assert predictor.effective_sample_size == pytest.approx(200)
    assert set(regions.reasons) == {""}
    assert predictor.predict(test.prefixes[:0]).radii.shape == (0, HORIZON, 2)


@pytest.mark.parametrize(
    ("count", "behaviour", "target", "cause"),
    [
        (200, BEHAVIOUR, policy(0.95), "overlap too little"),
        (200, policy(0.0), TARGET, "never does"),
        (200, policy(0.0), policy(1.0), "never does"),
        (5, BEHAVIOUR, BEHAVIOUR, "need 9 calibration episodes"),
    ],
)
def test_an_unbounded_region_says_why(count, behaviour, target, cause):
    rng = np.random.default_rng(0)
    predictor, test = calibrated(count, target, rng, behaviour), record(3, target, rng)
    regions = predictor.predict(test.prefixes, rng=rng)
    assert not regions.bounded.any()
    assert regions.contains(test.futures).all()
    assert cause in regions.reasons[0]
    assert f"effective sample size is {predictor.effective_sample_size:.1f}" in regions.reasons[0]


def test_futures_on_a_grid_that_score_exactly_the_quantile_are_covered():
    rng = np.random.default_rng(0)

    def walks(count, stride):
        up = rng.random((count, 1, 1)) < 0.3
        return Episodes(np.hstack([0 * up, stride * (2 * up - 1)]), up)

    for stride in rng.uniform(0.1, 3, 100):
        train, logged = walks(50, stride), walks(100, stride)
        models = Forecaster.fit(train, [[0]]), SyntheticProcess.fit(train)
        regions = OffPolicyPredictor.calibrate(*models, logged, BEHAVIOUR, BEHAVIOUR).predict(
            logged.prefixes, largest_ratio=1
        )
        assert regions.contains(logged.futures).all()


def test_a_largest_ratio_that_the_policies_refute_is_refused():
    rng = np.random.default_rng(0)
    prefixes = record(1, BEHAVIOUR, rng).prefixes
    with pytest.raises(ConfexError, match="do not overlap"):
        calibrated(200, TARGET, rng, policy(0.0)).predict(prefixes, largest_ratio=10)
    rare = calibrated(200, policy(0.1), rng, policy(1e-6))  # no logged episode takes the rare action
    with pytest.raises(ConfexError, match=r"reaches at least 100000\."):
        rare.predict(prefixes, largest_ratio=10)


@pytest.mark.parametrize(("alpha", "samples"), [(0.1, 200), (0.05, 200), (0.001, 10_000)])
def test_the_default_search_costs_at_most_a_tenth_of_alpha(alpha, samples):
    rng, asked = np.random.default_rng(0), []
    predictor = replace(calibrated(50, TARGET, rng), alpha=alpha, target=lambda s: asked.append(len(s)) or TARGET(s))
    predictor.predict(record(1, TARGET, rng).prefixes)
    assert set(asked) == {samples}


def test_a_regressor_that_memorises_still_gets_honest_errors():
    train = record(1000, BEHAVIOUR, np.random.default_rng(0))
    memoriser = DecisionTreeRegressor(random_state=0)
    assert Forecaster.fit(train, [[0]], memoriser).scales.min() > 0.9  # one step of the ego has a deviation of 0.92
    assert Forecaster.fit(train, [[0]], memoriser).predict(train.prefixes[:0]).shape == (0, HORIZON, 1, 1)
    assert SyntheticProcess.fit(train, memoriser).errors[:, 1].std() > 0.3


def test_the_process_reproduces_the_targets_futures():
    rng = np.random.default_rng(0)
    process, truth = SyntheticProcess.fit(record(2000, BEHAVIOUR, rng)), record(20_000, TARGET, rng)
    *_, (states, logs) = itertools.islice(process.run(truth.prefixes[:, -1], BEHAVIOUR, TARGET, rng), HORIZON)
    np.testing.assert_allclose(states.mean(axis=0), truth.futures[:, -1].mean(axis=0), atol=0.06)
    np.testing.assert_allclose(np.cov(states.T), np.cov(truth.futures[:, -1].T), rtol=0.05)
    assert np.exp(-logs).mean() == pytest.approx(1, abs=0.03)


def test_bad_input():
    rng = np.random.default_rng(0)
    predictor, logged = calibrated(100, TARGET, rng), record(20, BEHAVIOUR, rng)
    states, actions = logged.states, logged.actions
    mistakes = {
        r"actions must have shape \(20, 6, egos\)": lambda: Episodes(states, actions[:, :, 0]),
        "whole numbers": lambda: Episodes(states, actions + 0.5),
        "a state after step 6": lambda: Episodes(states, actions, switch=6),
        "among the policies' 0 to 1": lambda: density_ratios(Episodes(states, actions + 1), BEHAVIOUR, TARGET),
        "possible under the behaviour": lambda: density_ratios(logged, policy(0.0), TARGET),
        "target policy's probabilities must sum": lambda: density_ratios(logged, BEHAVIOUR, lambda s: 2 * TARGET(s)),
        "variables from 0 to 1": lambda: Forecaster.fit(logged, [[2]]),
        "at least 5 episodes": lambda: Forecaster.fit(Episodes(states[:2], actions[:2]), OUTPUTS),
        "5 future steps": lambda: predictor.forecaster.scores(Episodes(states[:, :-1], actions[:, :-1], 1)),
        "prefixes must have shape": lambda: predictor.predict(states),
        "samples": lambda: predictor.predict(logged.prefixes, samples=0),
        "reaches at least": lambda: predictor.predict(logged.prefixes, largest_ratio=1),
        "whole states": lambda: predictor.predict(logged.prefixes).contains(logged.futures[:, :, :1]),
    }
    for message, call in mistakes.items():
        with pytest.raises(ConfexError, match=message):
            call()
