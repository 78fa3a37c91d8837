"""Local evidence: how often the calibration cases near a point, with a margin like its own, reached the target."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from confex.arrays import Array
from confex.conformal.goals import TIE
from confex.conformal.partition import Partition

COMPARED_CASES = 120  # a neighbourhood grows until it has this many; with fewer, the interval says little
POOLED_CASES = 5  # the fewest in a bin of margins, so that no one's own margin or outcome is stored
# The study of known truth, examples/benchmarks/truth.py, chose the rest on its development set-ups.
RUNGS = 8
TRIMMED = 0.2  # of the cases at or above a rung, the share that may lie beyond a telling face of its box
TELLING = 2.5  # standard errors by which more of the other cases must lie beyond such a face
LEAST_KEPT = 0.7  # of the Venn-Abers lower end, however little the cases bear a point out


@dataclass(frozen=True)
class Tally:
    """Bins of margins, each from its entry of `edges` on, with its cases and those of them that reached the target."""

    edges: Array
    cases: Array
    hits: Array

    @classmethod
    def of(cls, margins: Array, reached: Array) -> "Tally":
        """For sorted margins. An edge lies halfway between two cases."""
        starts = [0]
        for start in ((np.diff(margins) > 4 * TIE).nonzero()[0] + 1).tolist():
            if start - starts[-1] >= POOLED_CASES and len(margins) - start >= POOLED_CASES:
                starts.append(start)
        inner = np.array(starts[1:], dtype=np.int64)
        edges = np.append(-np.inf, (margins[inner - 1] + margins[inner]) / 2)
        return cls(edges, np.diff([*starts, len(margins)]), np.add.reduceat(reached.astype(np.int64), starts))

    def bin(self, margin: float) -> int:
        return int(self.edges.searchsorted(margin + TIE, side="right")) - 1

    @cached_property
    def _fits(self) -> dict[tuple[int, bool], float]:
        return {}

    def fitted(self, i: int, reached: bool) -> float:
        """The isotonic fit at bin i, with one more case in it. The two outcomes give the Venn-Abers interval."""
        if i >= 0 and (i, reached) not in self._fits:
            more = np.arange(len(self.cases)) == i
            cases = self.cases + more
            self._fits[i, reached] = float(
                isotonic_regression((self.hits + more * reached) / cases, weights=cases).x[i]
            )
        return self._fits.get((i, reached), 0.0)

    @cached_property
    def modest(self) -> Array:
        """For each bin, the one that twice as many cases reach; -1 if there is none.

        A large bin is one of equal margins, which do not count against each other.
        """
        ends = np.cumsum(self.cases)
        reaching = ends[-1] - ends + np.minimum(self.cases, 2 * POOLED_CASES)
        return np.searchsorted(ends - self.cases, ends[-1] - 2 * reaching, side="right") - 1

    def least_margin(self, probability: float, modest: bool) -> float:
        """From where the lower end, at a bin or its modest one, is at least `probability`. That end only rises."""
        low, high = -1, len(self.edges)
        while high - low > 1:
            middle = (low + high) // 2
            enough = self.fitted(int(self.modest[middle]) if modest else middle, False) >= probability
            low, high = (low, middle) if enough else (middle, high)
        return float(self.edges[high]) if high < len(self.edges) else np.inf


@dataclass(frozen=True)
class Neighbourhoods:
    """Leaf c is compared with the cases of neighbourhood `place[c]`: its own, or those of an enclosing node.

    The tallies of the G neighbourhoods lie end to end, each at its row of `spans` (G, 2). A search finds the points
    where the model is most mistaken, so a margin counts only as far as real cases bear it out. Each neighbourhood has a
    ladder of margins (G, K), and for each rung a half-open box (G, K, d) in which cases that reach it typically lie. A
    point is credited with no more than the highest rung whose box it is in, and the lower end is read at the modest
    version of that.
    """

    partition: Partition
    edges: Array
    cases: Array
    hits: Array
    place: Array
    spans: Array
    rungs: Array
    lower: Array
    upper: Array

    @classmethod
    def of(
        cls, partition: Partition, points: Array, movable: Array, margins: Array, reached: Array
    ) -> "Neighbourhoods":
        """`movable` (d,) marks the ordered features that a search may change, on which boxes are drawn."""
        leaf = partition.leaf(points)
        counts, order = np.bincount(leaf, minlength=len(partition.lower)), np.argsort(leaf, kind="stable")
        before = np.concatenate([[0], np.cumsum(counts)])
        members, place = np.unique(before[partition.enclosing(counts, COMPARED_CASES)], axis=0, return_inverse=True)
        tallies, ladders = [], []
        for first, last in members:
            rows = order[first:last][np.argsort(margins[order[first:last]], kind="stable")]
            tallies.append(Tally.of(margins[rows], reached[rows]))
            ladders.append(_ladder(points[rows], movable, tallies[-1]))
        ends = np.cumsum([0, *(len(tally.edges) for tally in tallies)])
        edges, cases, hits = (
            np.concatenate([getattr(t, name) for t in tallies]) for name in ("edges", "cases", "hits")
        )
        rungs, lower, upper = map(np.array, zip(*ladders, strict=True))
        return cls(
            partition, edges, cases, hits, place.ravel(), np.column_stack([ends[:-1], ends[1:]]), rungs, lower, upper
        )

    @cached_property
    def _tallies(self) -> list[Tally]:
        return [Tally(self.edges[a:b], self.cases[a:b], self.hits[a:b]) for a, b in self.spans]

    def interval(self, point: Array, margin: float, searched: bool = True) -> tuple[int, float, float]:
        """The number of cases compared, and the interval's ends: Venn-Abers, widened for a point found by a search."""
        g = int(self.place[self.partition.leaf(point[None])[0]])
        tally = self._tallies[g]
        lower = tally.fitted(own := tally.bin(margin), False)
        if searched:
            typical = ((self.lower[g] <= point) & (point < self.upper[g])).all(axis=1)
            credited = min(own, tally.bin(self.rungs[g, typical].max(initial=-np.inf)))
            lower = max(LEAST_KEPT * lower, tally.fitted(int(tally.modest[credited]), False))
        return int(tally.cases.sum()), lower, tally.fitted(own, True)

    def supported(self, probability: float) -> tuple[Array, Array, Array]:
        """For each leaf, the ways for the interval's lower end to reach `probability`: margins (K + 1, C) and boxes
        (K + 1, C, d). The margin is infinite where a way is closed, or adds nothing to another.

        The first K are within a high enough rung's box. The last is anywhere, with a margin that makes up for the
        discount.
        """
        ways = (probability, True), (probability / LEAST_KEPT, False)
        boxed, anywhere = np.array([[tally.least_margin(*way) for tally in self._tallies] for way in ways])
        everywhere = np.full_like(self.lower[:, :1], np.inf)
        lower, upper = np.hstack([self.lower, -everywhere]), np.hstack([self.upper, everywhere])
        floors = np.column_stack([np.where(self.rungs >= boxed[:, None], boxed[:, None], np.inf), anywhere])
        for k in range(RUNGS - 1, -1, -1):
            covers = (lower <= lower[:, [k]]).all(axis=2) & (upper >= upper[:, [k]]).all(axis=2)
            floors[(covers & (floors <= floors[:, [k]])).sum(axis=1) > 1, k] = np.inf
        return floors[self.place].T, lower[self.place].swapaxes(0, 1), upper[self.place].swapaxes(0, 1)


def _ladder(points: Array, movable: Array, tally: Tally) -> tuple[Array, Array, Array]:
    """Rungs at equal shares of the cases, which come in order of margin. A box is of those above the rung before."""
    steps = (np.arange(RUNGS) * len(points)) // RUNGS
    boxes = np.tile([[[-np.inf]], [[np.inf]]], (1, RUNGS, points.shape[1]))
    signed = np.hstack([points, -points])[:, np.tile(movable, 2)]  # an upper face is a lower one of -x
    for k, step in enumerate(steps):
        if step and movable.any() and len(points) - step >= POOLED_CASES:
            boxes[0, k, movable], boxes[1, k, movable] = _peeled(signed[:step], signed[step:]).reshape(2, -1) * [
                [1],
                [-1],
            ]
    rungs = tally.edges[np.searchsorted(np.cumsum(tally.cases), steps[1:])]
    return np.append(rungs, np.inf), boxes[0], np.nextafter(boxes[1], np.inf)


def _peeled(rest: Array, higher: Array) -> Array:
    """Lower faces (k,) at the edge of the `higher` cases, or further in where that leaves out clearly more of the
    `rest` than of them. The most telling face is taken first, and the cases beyond it no longer count."""
    cut = int(TRIMMED * len(higher))
    faces, chosen = np.partition(higher, cut, axis=0)[cut], higher.min(axis=0)
    rest, higher = rest < faces, higher < faces
    while len(rest) and len(higher):
        out_of_rest, out_of_higher = rest.sum(axis=0), higher.sum(axis=0)
        share = (out_of_rest + out_of_higher) / (len(rest) + len(higher))
        noise = np.sqrt(share * (1 - share) * (1 / len(rest) + 1 / len(higher)))
        contrast = (out_of_rest / len(rest) - out_of_higher / len(higher)) / np.maximum(noise, 1e-9)
        if contrast[best := contrast.argmax()] < TELLING:
            break
        chosen[best], rest, higher = faces[best], rest[~rest[:, best]], higher[~higher[:, best]]
    return chosen
