"""What is learned from the training episodes: a forecast of the future, and a process to sample futures from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, Integers, insist, numbers
from confex.errors import ConfexError
from confex.sequential.geometry import lengths
from confex.sequential.least_squares import LeastSquares
from confex.sequential.off_policy.episodes import Episodes, Policy, action_probabilities, log_ratios, of_actions

HELD_OUT = 5  # one row in this many is kept from a regressor, whose errors on its own rows would be too small
# A step that the prefix determines has errors of rounding only. Its scale is raised to this share of the agent's
# largest, so that rounding does not decide the score.
SMALLEST_SCALE = 1e-3


def _regress(inputs: Floats, targets: Floats, regressor: Any) -> tuple[Any, Floats]:
    """A fitted regressor, and its errors on rows that it has not seen."""
    if len(inputs) < HELD_OUT:
        raise ConfexError(f"Learning needs at least {HELD_OUT} episodes, and works better with thousands.")
    held, seen = np.split(np.random.default_rng(0).permutation(len(inputs)), [len(inputs) // HELD_OUT])
    if regressor is None:
        fitted: Any = LeastSquares.fit(inputs[seen], targets[seen])
    else:
        from sklearn.base import clone

        fitted = clone(regressor).fit(inputs[seen], targets[seen, 0] if targets.shape[1] == 1 else targets[seen])
    return fitted, targets[held] - fitted.predict(inputs[held]).reshape(len(held), -1)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A point forecast of every agent's future, and the usual size of its error at each step."""

    regressor: Any
    outputs: Integers  # (agents, dimensions)
    scales: Floats  # (horizon, agents)
    prefix_shape: tuple[int, ...]

    @classmethod
    def fit(cls, train: Episodes, outputs: ArrayLike, regressor: Any = None) -> "Forecaster":
        """`outputs` (agents, dimensions) numbers the variables to predict, such as `[[0, 1], [4, 5]]` for two agents.

        `regressor` is an unfitted scikit-learn regressor of several outputs. The default is least squares.
        """
        columns, count = numbers("outputs", outputs, "agents", "dimensions", empty=False), train.states.shape[2]
        insist("outputs", columns, np.isin(columns, range(count)), f"must be variables from 0 to {count - 1}")
        chosen = columns.astype(np.intp)
        moves = train.futures[:, :, chosen] - train.prefixes[:, -1:, chosen]
        fitted, errors = _regress(train.prefixes.reshape(len(train), -1), moves.reshape(len(train), -1), regressor)
        scales = np.sqrt((errors.reshape(-1, *moves.shape[1:]) ** 2).sum(axis=3).mean(axis=0))
        largest = np.maximum(scales.max(axis=0), SMALLEST_SCALE * (scales.max() or 1))
        return cls(fitted, chosen, np.maximum(scales, SMALLEST_SCALE * largest), train.prefixes.shape[1:])

    def predict(self, prefixes: ArrayLike) -> Floats:
        """The outputs (m, horizon, agents, dimensions) that follow `prefixes` (m, switch + 1, variables)."""
        past = numbers("prefixes", prefixes, "rows", *self.prefix_shape)
        moves = self.regressor.predict(past.reshape(len(past), -1)) if len(past) else np.empty(0)
        return moves.reshape(len(past), len(self.scales), *self.outputs.shape) + past[:, -1:, self.outputs]

    def errors(self, centres: Floats, states: Floats, step: int) -> Floats:
        """The worst agent's distance from its forecast at one step, in units of its scale."""
        return (lengths(states[..., self.outputs] - centres) / self.scales[step]).max(axis=-1)

    def scores(self, episodes: Episodes) -> Floats:
        """Each episode's largest error over the steps and the agents, (n,)."""
        centres, futures = self.predict(episodes.prefixes), episodes.futures
        if futures.shape[1] != len(self.scales):
            raise ConfexError(f"The training episodes have {len(self.scales)} future steps; these {futures.shape[1]}.")
        return np.max([self.errors(centres[:, t], futures[:, t], t) for t in range(len(self.scales))], axis=0)


def _inputs(states: Floats, actions: Integers, choices: int) -> Floats:
    return np.hstack([states, (actions[:, :, None] == np.arange(choices)).reshape(len(states), -1)])


@dataclass(frozen=True, eq=False)
class SyntheticProcess:
    """The next state as a regression on the state and the ego actions, plus a resampled error.

    The other agents' choices are part of what it learns, so their policies need not be known.
    """

    regressor: Any
    errors: Floats  # (rows, variables)
    egos: int
    choices: int

    @classmethod
    def fit(cls, train: Episodes, regressor: Any = None) -> "SyntheticProcess":
        """`regressor` is an unfitted scikit-learn regressor of several outputs. The default is least squares."""
        variables, egos, choices = train.states.shape[2], train.actions.shape[2], int(train.actions.max()) + 1
        inputs = _inputs(train.states[:, :-1].reshape(-1, variables), train.actions.reshape(-1, egos), choices)
        return cls(*_regress(inputs, np.diff(train.states, axis=1).reshape(-1, variables), regressor), egos, choices)

    def run(
        self, states: Floats, behaviour: Policy, target: Policy, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Floats]]:
        """Step `states` (n, variables) under `target` without end, yielding them and the log density ratio so far."""
        logs = np.zeros(len(states))
        while True:
            old, new = action_probabilities(behaviour, target, states, self.egos)
            below = new.cumsum(axis=2)
            actions = (below > rng.random((len(states), self.egos, 1)) * below[:, :, -1:]).argmax(axis=2)
            logs = logs + of_actions(log_ratios(old, new), actions).sum(axis=1)
            change = self.regressor.predict(_inputs(states, actions, self.choices)).reshape(states.shape)
            states = states + change + self.errors[rng.integers(len(self.errors), size=len(states))]
            yield states, logs
