"""The search under localised conformal prediction: a few good guesses, then its MILP within their cost."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from confex_solvers import Builder, OutOfTime
from confex_solvers.highs import solve_mip

from confex.arrays import Array
from confex.conformal.cells import Kernel
from confex.conformal.goals import Goal
from confex.encoding.kernel import add_kernel
from confex.encoding.moves import Moves
from confex.encoding.whole import Whole, add_disjunctions, add_model
from confex.search import search
from confex.search.task import SEARCH_GAP, Incumbent, Outcome, Task

GUESSED_MARGINS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles of the scores' sizes
GUESS_TIME = 0.3  # the share of the time that guesses may take
TOWARDS = np.linspace(0, 1, 17)[1:]
NEAREST_ROWS = 40
ROUNDS = 3  # of the MILP, in growing balls: a small one holds few faces


@dataclass(frozen=True)
class LocalTask(Task):
    """Its one region is everywhere, with the margin that every answer needs. The kernel may ask for more."""

    kernel: Kernel | None = None
    goal: Goal | None = None
    epsilon: float = 0.0

    def holds(self, points: Array, region: int) -> Array:
        assert self.kernel is not None and self.goal is not None
        needed = self.goal.required(self.kernel.at(points)[0])[0] + self.epsilon / 2
        return self.margins(points) >= np.maximum(needed, self.regions.accept[region])

    def encoded(self, radius: float = math.inf, cushion: float = 0.0) -> Whole:
        assert self.kernel is not None and self.goal is not None
        builder, moves = Builder(True, self.deadline), Moves(self.domain, self.domain.box, radius)
        margins = add_model(builder, self.model, moves, reusable=math.isinf(radius), clear=cushion > 0)
        add_disjunctions(builder, moves)
        least, epsilon = float(self.regions.ask[0]) + cushion, self.epsilon + cushion
        add_kernel(builder, self.kernel, self.goal, moves, margins, least, epsilon)
        return Whole(builder.build(), moves, np.empty(0, np.int64))


def search_localised(task: LocalTask) -> Outcome:
    incumbent = Incumbent(task)
    bound = _guess(task, incumbent)
    with suppress(OutOfTime):
        for rounds_left in range(ROUNDS, 0, -1):
            if incumbent.finished or bound >= incumbent.cutoff:
                break
            radius = incumbent.cutoff
            if rounds_left > 1:
                radius = bound + (radius - bound) / rounds_left if math.isfinite(radius) else 2 * bound + 1
            whole = task.encoded(radius)
            solution = solve_mip(whole.program, task.deadline, SEARCH_GAP / 2, radius)
            if solution.point is not None:
                incumbent.check(*whole.decode(solution.point))
            bound = max(bound, solution.lower_bound)
    return incumbent.outcome(bound)


def _guess(task: LocalTask, incumbent: Incumbent) -> float:
    """Try the nearest points of several margins, and the ways from them to calibration rows. Returns a lower bound."""
    assert task.kernel is not None and task.goal is not None
    domain, kernel, now = task.domain, task.kernel, time.perf_counter()
    needs = task.goal.required(kernel.scores)[0]
    bound, starts = 0.0, [domain.origin]
    for k, margin in enumerate([needs.min(), *np.quantile(needs, GUESSED_MARGINS)]):
        floor = np.maximum(task.regions.ask, margin + task.epsilon)
        regions = replace(task.regions, accept=floor - task.epsilon / 2, ask=floor)
        outcome = search(Task(task.model, domain, regions, now + GUESS_TIME * (task.deadline - now)))
        bound = bound if k else outcome.lower_bound
        if outcome.point is None:
            break
        starts.append(outcome.point)
    with np.errstate(invalid="ignore"):
        rows = (kernel.lower + kernel.upper) / 2
    for start in starts:
        ends = np.where(
            np.isnan(rows) | domain.schema.is_choice, start, np.clip(rows, domain.box.lower, domain.box.upper)
        )
        ends = ends[np.argsort(domain.value_cost(ends).sum(axis=1), kind="stable")[:NEAREST_ROWS]]
        points = domain.on_grid(np.vstack([start, *(start + share * (ends - start) for share in TOWARDS)]))
        costs = domain.value_cost(points).sum(axis=1)
        for some in np.array_split(costs.argsort(kind="stable"), len(TOWARDS)):  # the kernel is slow, so cheapest first
            some = points[some[costs[some] < incumbent.cutoff]]
            for point in some[task.holds(some, 0)] if len(some) and not incumbent.finished else ():
                incumbent.offer(point, 0)
    return bound
