"""A quantitative monitor for futures that fall into distinct modes, with an interval for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from confex.conformal import Calibration, calibrate, check_alpha
from confex.conformal.arrays import Floats, Integers, blocks, numbers, positions
from confex.conformal.scores import interval_scores
from confex.errors import ConfexError
from confex.sequential.monitoring.stl import Formula
from confex.sequential.monitoring.verdicts import RobustnessForecast

Sampler = Callable[[Floats], ArrayLike]  # states (n, variables) -> futures (n, samples, time, variables)
ModePredictor = Callable[[Floats], ArrayLike]  # trajectories (n, time, variables) -> modes (n,)


@dataclass(frozen=True, eq=False)
class _SampledRanges:
    formula: Formula
    sampler: Sampler
    mode_of: ModePredictor
    modes: tuple[Any, ...]
    alpha: float
    variables: int

    def mode_numbers(self, trajectories: Floats) -> Integers:
        return positions("the answer of mode_of", self.mode_of(trajectories), len(trajectories), self.modes)

    def __call__(self, states: Floats) -> tuple[Floats, Floats]:
        """The central `1 - alpha` range of each mode's sampled robustness, (states, modes); empty if none was drawn."""
        ends = np.empty((2, len(states), len(self.modes)))
        if len(states):
            first = self._futures(states[:1])  # its size says how many states fit in a block
            ends[:, :1] = self._ends(first)
            for block in blocks(len(states) - 1, first.size):
                ends[:, 1:][:, block] = self._ends(self._futures(states[1:][block]))
        return ends[0], ends[1]

    def _futures(self, states: Floats) -> Floats:
        return numbers(
            "The sampler's futures", self.sampler(states), len(states), "samples", "time", "variables", empty=False
        )

    def _ends(self, futures: Floats) -> Floats:
        robustness = numbers("The robustness of the sampled futures", self.formula.robustness(futures))
        modes = self.mode_numbers(futures.reshape(-1, *futures.shape[2:])).reshape(robustness.shape)
        ends, rows = np.empty((2, len(futures), len(self.modes))), np.arange(len(futures))
        for mode in range(len(self.modes)):
            count = (modes == mode).sum(axis=1)
            ordered = np.sort(np.where(modes == mode, robustness, np.inf), axis=1)
            left_out = (count * self.alpha / 2).astype(int)
            ends[0, :, mode] = ordered[rows, left_out]
            ends[1, :, mode] = np.where(count > 0, ordered[rows, count - 1 - left_out], -np.inf)
        return ends


@dataclass(frozen=True, eq=False)
class MultiModalMonitor:
    """Samples futures, sorts them into modes, and conformalises each mode's range of robustness apart."""

    ranges: _SampledRanges
    calibration: Calibration

    @classmethod
    def calibrate(
        cls,
        formula: Formula,
        sampler: Sampler,
        mode_of: ModePredictor,
        trajectories: ArrayLike,
        alpha: float = 0.1,
        *,
        modes: Sequence[Any],
    ) -> "MultiModalMonitor":
        """Calibrate on real `trajectories` (n, time, variables), which neither function was learned from.

        The monitor sees the first sample of a trajectory as the state. `modes` lists what `mode_of` can answer. Among
        the futures that `mode_of` puts in a mode, `1 - alpha` or more have their robustness in that mode's interval,
        however poor the sampler is.
        """
        check_alpha(alpha)
        if not len(modes) or len(set(modes)) < len(modes):
            raise ConfexError(f"modes must list each mode once; got {modes!r}.")
        real = numbers("trajectories", trajectories, "rows", "time", "variables")
        robustness = numbers("The robustness of the trajectories", formula.robustness(real))
        ranges = _SampledRanges(formula, sampler, mode_of, tuple(modes), alpha, real.shape[2])
        taken = ranges.mode_numbers(real)
        lower, upper = (end[np.arange(len(real)), taken] for end in ranges(real[:, 0]))
        # A future in a mode that was never sampled scores infinity, so it counts as a miss at any finite quantile.
        return cls(ranges, calibrate(interval_scores(lower, upper, robustness), alpha, groups=taken))

    @property
    def modes(self) -> tuple[Any, ...]:
        return self.ranges.modes

    def predict(self, states: ArrayLike) -> RobustnessForecast:
        """An interval for each of `states` (m, variables) and each mode, in the order of `modes`.

        A mode that was not sampled from a state has an empty interval there. A mode with too few calibration
        trajectories, or one that the sampler missed for too many of them, has the whole line everywhere.
        """
        lower, upper = self.ranges(numbers("states", states, "rows", self.ranges.variables))
        reach = self.calibration.quantiles(len(self.modes), groups=np.arange(len(self.modes)))
        known = np.isfinite(reach)
        reach = np.where(known, reach, 0)
        return RobustnessForecast(np.where(known, lower - reach, -np.inf), np.where(known, upper + reach, np.inf))
