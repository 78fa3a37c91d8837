"""Logged episodes, and how much likelier another policy makes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, Integers, insist, numbers, whole
from confex.conformal.scores import read_probabilities
from confex.errors import ConfexError

# States (n, variables) -> each ego agent's probability of each action (n, egos, choices). Given the state, the ego
# agents choose independently; agents that choose together count as one, with their joint actions as its choices.
Policy = Callable[[Floats], ArrayLike]


@dataclass(frozen=True, eq=False, init=False)
class Episodes:
    """Independent runs of the whole system.

    `states` is (n, steps + 1, variables). `actions` is (n, steps, egos): the number of the action that each ego agent
    took in each state but the last. The policy changes at step `switch`, so the states up to and including that one are
    the prefix, and the rest are the future to predict.
    """

    states: Floats
    actions: Integers
    switch: int

    def __init__(self, states: ArrayLike, actions: ArrayLike, switch: int = 0) -> None:
        visited = numbers("states", states, "episodes", "steps + 1", "variables")
        if not visited.size or visited.shape[1] < whole("switch", switch, 0) + 2:
            raise ConfexError(f"Episodes need a state after step {switch}, the switch; got states of {visited.shape}.")
        taken = numbers("actions", actions, len(visited), visited.shape[1] - 1, "egos")
        insist("actions", taken, (taken >= 0) & (taken == np.floor(taken)), "must be whole numbers from 0")
        for name, value in ("states", visited), ("actions", taken.astype(np.intp)), ("switch", switch):
            object.__setattr__(self, name, value)

    def __len__(self) -> int:
        return len(self.states)

    @property
    def prefixes(self) -> Floats:
        """(n, switch + 1, variables)"""
        return self.states[:, : self.switch + 1]

    @property
    def futures(self) -> Floats:
        """(n, horizon, variables)"""
        return self.states[:, self.switch + 1 :]


def action_probabilities(behaviour: Policy, target: Policy, states: Floats, egos: int) -> tuple[Floats, Floats]:
    """Both policies' probabilities in `states`, (n, egos, choices)."""
    old = read_probabilities("The behaviour policy's probabilities", behaviour(states), len(states), egos, "choices")
    return old, read_probabilities("The target policy's probabilities", target(states), *old.shape)


def log_ratios(old: Floats, new: Floats) -> Floats:
    """`log(new / old)`, which is minus infinity for an action that the new policy never takes."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(new > 0, np.log(new / old), -np.inf)


def of_actions(values: Floats, actions: Integers) -> Floats:
    """Of `values` (n, egos, choices), those (n, egos) of `actions` (n, egos)."""
    return np.take_along_axis(values, actions[:, :, None], axis=2)[:, :, 0]


def density_ratios(episodes: Episodes, behaviour: Policy, target: Policy) -> Floats:
    """Each future's probability under `target` over that under `behaviour`, (n,).

    The dynamics and the other agents' policies are the same in both and cancel, which leaves the product over steps and
    ego agents of `target(action | state) / behaviour(action | state)`.
    """
    return weigh(episodes, behaviour, target)[0]


def weigh(episodes: Episodes, behaviour: Policy, target: Policy) -> tuple[Floats, float]:
    """The `density_ratios`, and a ratio that some possible future is sure to reach.

    A future can follow a logged one up to any step, and from there take the action of the largest ratio. No later step
    need lower its ratio, since in every state some action is at least as likely under `target`.
    """
    logs, reached = np.zeros(len(episodes)), 0.0
    for step in range(episodes.switch, episodes.actions.shape[1]):
        actions = episodes.actions[:, step]
        old, new = action_probabilities(behaviour, target, episodes.states[:, step], actions.shape[1])
        name = f"The actions at step {step}"
        insist(name, actions, actions < old.shape[2], f"must be among the policies' 0 to {old.shape[2] - 1}")
        insist(name, actions, of_actions(old, actions) > 0, "must be possible under the behaviour policy")
        options, possible = log_ratios(old, new), logs > -np.inf
        reached = (logs[possible] + options[possible].max(axis=2).sum(axis=1)).max(initial=reached)
        logs += of_actions(options, actions).sum(axis=1)
    return np.exp(logs), float(np.exp(reached))
