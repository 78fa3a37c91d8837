"""A sampler of futures, learned from logged trajectories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, Integers, distinct, members, numbers, whole
from confex.errors import ConfexError
from confex.sequential.least_squares import LeastSquares


@dataclass(frozen=True, eq=False)
class NeighbourSampler:
    """The futures of a state are the logged trajectories that began nearest to it, each moved to begin there.

    A trajectory is moved by its mode's linear regression of whole trajectories on first states. This suits states of a
    few variables. For more, give the monitor a simulator or a generative model.
    """

    trajectories: Floats  # (n, time, variables)
    modes: Integers  # (n,)
    slopes: Floats  # (modes, variables, time * variables), for each unit of `spread`
    spread: Floats  # (variables,)
    tree: Any
    samples: int

    @classmethod
    def fit(cls, trajectories: ArrayLike, modes: ArrayLike | None = None, *, samples: int = 100) -> "NeighbourSampler":
        """Learn from `trajectories` (n, time, variables) and, if known, the mode of each (n,)."""
        from scipy.spatial import KDTree

        logged = numbers("trajectories", trajectories, "rows", "time", "variables").copy()
        if len(logged) < whole("samples", samples, 1) or not logged.size:
            raise ConfexError(f"{samples} samples need as many trajectories, none empty; got shape {logged.shape}.")
        labels, codes = distinct("modes", np.zeros(len(logged)) if modes is None else modes, len(logged))
        spread = np.where(np.ptp(logged[:, 0], axis=0) > 0, logged[:, 0].std(axis=0), np.inf)
        starts, flat = logged[:, 0] / spread, logged.reshape(len(logged), -1)
        slopes = [LeastSquares.fit(starts[among], flat[among]).slopes for among in members(codes, len(labels))]
        return cls(logged, codes, np.array(slopes), spread, KDTree(starts), samples)

    def __call__(self, states: ArrayLike) -> Floats:
        """Futures (m, samples, time, variables) for `states` (m, variables)."""
        given = numbers("states", states, "rows", len(self.spread))
        near = self.tree.query(given / self.spread, self.samples)[1].reshape(len(given), self.samples)
        futures = self.trajectories[near]
        gaps = (given[:, None] - futures[:, :, 0]) / self.spread
        for mode, slope in enumerate(self.slopes):
            among = self.modes[near] == mode
            futures[among] += (gaps[among] @ slope).reshape(-1, *futures.shape[2:])
        futures[:, :, 0] = given[:, None]
        return futures
