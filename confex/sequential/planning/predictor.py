"""A small learned obstacle predictor, for when you have none of your own."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from confex.conformal.arrays import Floats, numbers
from confex.errors import ConfexError
from confex.sequential.least_squares import LeastSquares
from confex.sequential.planning.calibration import history_of


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """Least squares from an obstacle's last `memory` positions to its later ones, fitted apart for each step."""

    memory: int
    fits: dict[int, LeastSquares] = field(repr=False)  # by the number of steps ahead

    @classmethod
    def fit(cls, tracks: ArrayLike, steps: int) -> "LinearPredictor":
        """Learn from `tracks` (runs, history + steps, obstacles, d). Keep these runs out of calibration."""
        runs = numbers("tracks", tracks, "runs", "times", "obstacles", "dimensions", empty=False)
        memory = history_of(runs, steps)
        fits = {}
        for ahead in range(1, steps + 1):
            moves = runs[:, -ahead:] - runs[:, -ahead - 1, None]
            fits[ahead] = LeastSquares.fit(_rows(runs[:, -ahead - memory : -ahead]), _rows(moves))
        return cls(memory, fits)

    def __call__(self, observed: ArrayLike, ahead: int) -> Floats:
        """The next positions (runs, ahead, obstacles, d) after `observed` (runs, times, obstacles, d)."""
        dimensions = len(self.fits[1].mean)
        seen = numbers("observed", observed, "runs", "times", "obstacles", dimensions, empty=False)
        runs, times, obstacles, _ = seen.shape
        if ahead not in self.fits or times < self.memory:
            raise ConfexError(
                f"This predictor was fitted for {len(self.fits)} steps after {self.memory} times; "
                f"it was asked for {ahead} after {times}."
            )
        moves = self.fits[ahead].predict(_rows(seen[:, -self.memory :]))
        return seen[:, -1:] + moves.reshape(runs, obstacles, ahead, dimensions).swapaxes(1, 2)


def _rows(tracks: Floats) -> Floats:
    """One row for each obstacle of each run."""
    return tracks.swapaxes(1, 2).reshape(tracks.shape[0] * tracks.shape[2], -1)
