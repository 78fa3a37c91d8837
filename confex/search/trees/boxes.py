"""Depth-first branch and bound on boxes of states. It runs for a set amount of work, and can then be resumed."""

import numpy as np

from confex.arrays import Array
from confex.compiled import inner, kernel, lean
from confex.search.trees.dual import (
    SPLITS,
    Scratch,
    begin,
    blended,
    keep_prices,
    knapsack,
    passing_shares,
    step,
    trees_and_earnings,
    weigh,
)
from confex.search.trees.frames import (
    DEPTH,
    NODES,
    SIDE,
    STAGE,
    STATES,
    TEST,
    Stack,
    keep_nodes,
    keep_states,
    margins_within,
    windows,
)
from confex.search.trees.grid import Grid, assign, cost_of, least, margin_at
from confex.search.trees.local import trim

DONE, PAUSED, FULL = range(3)
ROUNDING = 1e-11  # in the sum that makes a bound
FIRST_STEPS, STEPS = 100, 36  # on the prices, from zero and from a parent's
REVIEW, PROGRESS = 6, 0.8  # a frame is split once this many steps no longer cut its excess to this share
PATIENCE = 4  # steps without a better bound, before they are halved
OVERSHOOT = 0.03  # steps aim this share of a tree's range below the bound that would rule the frame out
LEAST_BLEND = 0.1  # the newest solution's weight in the average that guides branching
# With several margins, a weighted mean of them is bounded. The worst one at the bound's own point gains SHIFT of the
# weight if it trails the mean by LAG of the bound's excess. A frame does so at most SHIFTS times.
SHIFT, LAG, SHIFTS = 0.25, 0.4, 2
LEAST_WEIGHT = 0.08  # a margin with less is left out, and its trees cost no time
LEAST_DOUBT = 0.02  # in branching, how undecided a split counts that the average puts wholly on one side


@inner
def _offer(grid: Grid, stack: Stack, point: Array, margins: Array, gap: float) -> None:
    """Keep a point that is cheaper and valid. Its rough `margins` spare most points the walk down every tree."""
    hopeful = margins[least(margins)] >= grid.floor - ROUNDING and cost_of(grid, point) < stack.limits[1]
    if hopeful and margin_at(grid, point) >= grid.floor:
        assign(stack.best, point)
        trim(grid, stack.best)
        stack.limits[0] = cost_of(grid, stack.best)
        stack.limits[1] = stack.limits[0] * (1 - gap)


@lean
def _drop_states(grid: Grid, stack: Stack, f: int, work: Scratch, rate: float, slack: float) -> None:
    """Take out the states that would cost the bound more than its `slack`."""
    size = stack.ends[f, 0]
    for j in range(len(work.low)):
        first, best = stack.ends[f, j], work.hull[work.place[j]]
        stack.ends[f, j] = size
        for i in range(first, stack.ends[f, j + 1]):
            s = stack.states[i]
            loss = work.earned[work.class_of[best]] - work.earned[work.class_of[s]]
            if loss - rate * (grid.cost[best] - grid.cost[s]) <= slack:
                stack.states[size] = s
                size += 1
    stack.ends[f, len(work.low)] = stack.frames[f, STATES] = size


@inner
def _choose_test(grid: Grid, stack: Stack, f: int, work: Scratch) -> None:
    """Branch on the variable whose undecided splits carry most price, at their weighted median.

    A split that is dear to cross counts for more, since the ball on its far side is small.
    """
    first, weights, totals = stack.frames[f - 1, NODES], work.sides[0], np.zeros(len(work.low))
    for j in range(len(totals)):
        for s in range(work.low[j], work.high[j]):
            weights[s] = 0.0
    heaviest, tests = np.full(len(totals), -1.0), np.full(len(totals), stack.test[first])  # for a blend with no splits
    for k in range(work.counts[SPLITS]):
        i = work.splits[k] - first
        t, passing = stack.test[i + first], work.usually[work.slot[i]]
        weight = (work.price[i, 0] + work.price[i, 1] + 1e-9) * (max(min(passing, 1 - passing), 0.0) + LEAST_DOUBT)
        j = grid.variable[t]
        paid, far = grid.cost[stack.states[stack.ends[f, j]]], 0.0
        for s in (grid.cut[t] - 1, grid.cut[t]):
            far = max(far, grid.cost[s] - paid if grid.mask[t] < 0 else np.inf)
        weight *= np.sqrt(np.sqrt(min(far, stack.limits[1], 1e100) + 1e-9))
        totals[j] -= weight
        if grid.mask[t] < 0:
            weights[grid.cut[t]] += weight
            work.sides[1, grid.cut[t]] = t
        if weight > heaviest[j]:
            heaviest[j], tests[j] = weight, t
    j = least(totals)
    t, running = tests[j], 0.0
    for s in range(work.low[j], work.high[j]):
        running += weights[s]
        if running >= -totals[j] / 2 > 0:
            t = int(work.sides[1, s])
            break
    passing = work.usually[work.class_of[grid.cut[t]] if grid.mask[t] < 0 else len(grid.cost) + t]
    stack.frames[f, TEST], stack.frames[f, SIDE], stack.frames[f, STAGE] = t, passing >= 0.5, 0


@lean
def _lean_towards(blend: Array, row: int, share: float) -> None:
    """Give one margin a `share` more of the weight, and drop those that are left with little."""
    total = 0.0
    for r in range(len(blend)):
        weight = blend[r] * (1 - share) + share * (r == row)
        blend[r] = weight if weight > LEAST_WEIGHT else 0.0
        total += blend[r]
    for r in range(len(blend)):
        blend[r] /= total


@inner
def _survives(grid: Grid, stack: Stack, f: int, work: Scratch, base: float, gap: float) -> tuple[bool, int]:
    """Whether frame f may still hold a valid point after some steps on its prices, and how many were taken.

    `work.margins` arrive as those of its cheapest point.
    """
    point, blend, margins = np.empty(len(work.low), np.int64), stack.blend[f], work.margins
    begin(grid, stack, f, work)
    assign(blend, stack.blend[f - 1])
    swing = weigh(grid, stack, f, work)
    if work.counts[SPLITS] == 0:
        _lean_towards(blend, least(margins), 1.0)
        swing = weigh(grid, stack, f, work)
    steps, shifts = (FIRST_STEPS, FIRST_STEPS) if f == 1 else (STEPS, SHIFTS)
    lowest, earlier, boldness, worse = np.inf, np.inf, 1.0, 0
    for i in range(steps):
        needed = grid.floor - blended(stack.base[f], blend) - trees_and_earnings(grid, stack, f, work) - ROUNDING
        earned, rate, extra = knapsack(grid, stack, f, work, stack.limits[1] - base, needed, point)
        stack.bound[f] = max(stack.bound[f], base + extra)
        looked = earned >= needed and i % REVIEW == REVIEW // 2
        if looked:
            margins_within(grid, stack, f, point, margins)
            _offer(grid, stack, point, margins, gap)
        if earned < needed or stack.bound[f] >= stack.limits[1]:
            return False, i + 1
        passing_shares(grid, stack, f, work, max(1 / (i + 1), LEAST_BLEND))
        worse = 0 if earned - needed < lowest else worse + 1
        lowest = min(lowest, earned - needed)
        if worse >= PATIENCE:
            boldness, worse = boldness / 2, 0
        if looked and shifts and i + 1 < steps and blended(margins, blend) - margins[least(margins)] > LAG * lowest:
            keep_prices(stack, f, work)
            _lean_towards(blend, least(margins), SHIFT)
            swing, shifts, lowest, earlier = weigh(grid, stack, f, work), shifts - 1, np.inf, np.inf
            continue
        if i % REVIEW == 0:
            if f > 1 and lowest > earlier * PROGRESS:
                break
            earlier = lowest
        if i + 1 < steps:
            step(grid, stack, f, work, boldness * (lowest + OVERSHOOT * swing))
    keep_prices(stack, f, work)
    _choose_test(grid, stack, f, work)
    _drop_states(grid, stack, f, work, rate, earned - needed)
    return True, i + 1


@kernel
def advance(grid: Grid, stack: Stack, work: Scratch, budget: int, gap: float) -> int:
    """Search until about `budget` nodes have been visited. A better point goes to `stack.best`."""
    anchor = np.empty(len(work.low), np.int64)
    while stack.frames[0, DEPTH] >= 0:
        f = stack.frames[0, DEPTH]
        stage = stack.frames[f, STAGE]
        if stage == (2 if f else 1) or stack.bound[f] >= stack.limits[1]:
            stack.frames[0, DEPTH] -= 1
            continue
        if budget <= 0:
            return PAUSED
        if f + 1 == len(stack.frames):
            return FULL
        stack.frames[f, STAGE] += 1
        budget -= 50
        base = keep_states(grid, stack, f + 1, bool(stack.frames[f, SIDE]) != bool(stage), anchor)
        if base == np.inf:
            continue
        windows(stack, f + 1, work.low, work.high)
        if not keep_nodes(grid, stack, f + 1, work.low, work.high, stack.limits[1] - base, work.sides, work.path):
            stack.frames[f, STAGE] -= 1
            return FULL
        margins_within(grid, stack, f + 1, anchor, work.margins)
        _offer(grid, stack, anchor, work.margins, gap)
        size = stack.frames[f + 1, NODES] - stack.frames[f, NODES]
        if size and base < stack.limits[1]:
            stack.bound[f + 1] = max(stack.bound[f], base)
            alive, steps = _survives(grid, stack, f + 1, work, base, gap)
            states = stack.frames[f + 1, STATES] - stack.frames[f, STATES]
            budget -= 2 * size + steps * (2 * work.counts[SPLITS] + states)
            stack.frames[0, DEPTH] += alive
    return DONE


def open_bound(stack: Stack) -> float:
    """The least that a valid point can cost in what is not searched yet."""
    depth = stack.frames[0, DEPTH]
    waiting = [f for f in range(depth + 1) if stack.frames[f, STAGE] < (2 if f else 1)]
    return float(stack.bound[waiting].min(initial=stack.limits[1]))
