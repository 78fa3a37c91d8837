"""What a monitor answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from confex.conformal.arrays import Booleans, Floats, numbers


def verdicts(may_be_safe: Booleans, may_be_unsafe: Booleans) -> NDArray[np.str_]:
    """Each is "safe" or "unsafe" where only that is possible, and "unsure" where both are, or neither."""
    return np.where(may_be_safe == may_be_unsafe, "unsure", np.where(may_be_safe, "safe", "unsafe"))


@dataclass(frozen=True, eq=False)
class RobustnessForecast:
    """Intervals for the robustness of what follows each state: (states,), or (states, modes) for a union.

    An interval whose lower end is the greater is empty.
    """

    lower: Floats
    upper: Floats

    def _by_mode(self) -> tuple[Floats, Floats]:
        return (self.lower, self.upper) if self.lower.ndim == 2 else (self.lower[:, None], self.upper[:, None])

    def in_mode(self, column: int) -> "RobustnessForecast":
        """One mode's intervals alone, for its own verdict. `column` is its place in the monitor's `modes`."""
        lower, upper = self._by_mode()
        return RobustnessForecast(lower[:, column], upper[:, column])

    @property
    def verdict(self) -> NDArray[np.str_]:
        """Each is "safe" if every value in the union is positive, "unsafe" if all are negative, or "unsure"."""
        lower, upper = self._by_mode()
        present = lower <= upper
        return verdicts(*np.any([present & (upper >= 0), present & (lower <= 0)], axis=2))

    @property
    def width(self) -> Floats:
        """The total length of each union, with overlaps counted once."""
        lower, upper = self._by_mode()
        order = np.argsort(lower, axis=1)
        total, reached = np.zeros(len(lower)), np.full(len(lower), -np.inf)
        for start, end in zip(*(np.take_along_axis(ends, order, axis=1).T for ends in (lower, upper)), strict=True):
            start = np.maximum(start, reached)
            adds = end > start
            total[adds] += end[adds] - start[adds]
            reached[adds] = end[adds]
        return total

    def contains(self, robustness: ArrayLike) -> Booleans:
        """Whether each state's union holds its value of `robustness` (states,)."""
        lower, upper = self._by_mode()
        values = numbers("robustness", robustness, len(lower), infinite=True)[:, None]
        return np.logical_or.reduce((lower <= values) & (values <= upper), axis=1)
