"""Split a box of moves until linear bounds rule each piece out, or it is simple enough for an LP. Compiled by Numba.

A bound takes microseconds and an LP milliseconds, so only the pieces around the optimum reach the solver.
"""

from typing import NamedTuple

import numpy as np

from confex.arrays import Array
from confex.compiled import inner, kernel
from confex.models.relaxation import COST_BALL, Ball, Layers, Relaxation, forward, knapsack, substitute, tighten
from confex.search.networks.bounds import ROUNDING, adapt, blended, loosest_move, narrow, on_step, value_at

DONE, PAUSED, SIMPLE = range(3)
MOST_WAITING = 160  # pieces; a deeper one goes to the LP as it is
BISECTIONS = 14
UNKNOWN = np.array([[-np.inf], [np.inf], [-1.0]])  # a neuron's low, high and floor, before any bound
TURNS = 4  # of bounding a piece, each with floors and ceilings fitted to where the last bound peaked
FEW_UNDECIDED = 1  # neurons, at which a piece is simple
NARROWED = 0.6  # a move whose range has just shrunk to this share is bounded again before it is split


class Problem(NamedTuple):
    """Over `M` moves: the first layer's forms (n, M + 1), and those (k, M + 1) of links, which must be at most zero."""

    layers: Layers
    first: Array
    links: Array
    cost: Array
    step: Array
    group: Array
    fresh: Array  # whether a move would be one more changed feature
    changes_left: int


class Pieces(NamedTuple):
    """A stack of pieces, each with its range of every move and what is known of its neurons."""

    size: Array
    ranges: Array  # (pieces, 2, M)
    neurons: Array  # (pieces, 3, N): low, high and floor
    mix: Array  # (pieces, n, 3)
    floor: Array  # the margin that a point must have; in a search, all are the same
    bound: Array  # nothing valid in the piece costs less
    least: Array  # the least size of each move in the whole box
    best: Array  # the best moves found
    limits: Array  # their cost, and the radius


def stacked(problem: Problem, least: Array, cap: Array, floors: Array | float) -> Pieces:
    """One box, with the ranges (M,) of its moves, or several (B, M)."""
    ranges, neurons = (
        np.empty((MOST_WAITING, 2, len(problem.cost))),
        np.empty((MOST_WAITING, 3, problem.layers.starts[-1])),
    )
    mix, floor, least = np.empty((MOST_WAITING, len(problem.first), 3)), np.empty(MOST_WAITING), np.atleast_2d(least)
    own = slice(len(least))
    ranges[own, 0], ranges[own, 1], neurons[own], mix[own], floor[own] = least, cap, UNKNOWN, 0.0, floors
    return Pieces(
        np.array([len(least)], np.int64),
        ranges,
        neurons,
        mix,
        floor,
        np.zeros(MOST_WAITING),
        least[0].copy(),
        least[0].copy(),
        np.array([np.inf, np.inf]),
    )


@inner
def _is_valid(problem: Problem, floor: float, point: Array, z: Array) -> bool:
    for link in range(len(problem.links)):
        if value_at(problem.links, link, point) > 0:
            return False
    return forward(problem.layers, problem.first, point, z) >= floor


@inner
def _offer(problem: Problem, pieces: Pieces, point: Array, z: Array, base: float, gap: float) -> None:
    """Keep a valid point, after taking back as much of each move as it can spare."""
    changes, total, floor = 0, 0.0, pieces.floor[0]
    for k in range(len(point)):
        point[k] = on_step(point[k], problem.step[k], False)
        changes += point[k] > 0 and problem.fresh[k]
    if changes > problem.changes_left or not _is_valid(problem, floor, point, z):
        return
    for k in range(len(point)):
        low, high = pieces.least[k], point[k]
        for attempt in range(BISECTIONS if high > low else 0):
            point[k] = on_step((low + high) / 2, problem.step[k], False) if attempt else low
            if high <= low or (attempt and point[k] <= low):
                break
            if _is_valid(problem, floor, point, z):
                high = point[k]
            else:
                low = point[k]
        point[k] = high
        total += problem.cost[k] * high
    if total < pieces.limits[1]:
        for k in range(len(point)):
            pieces.best[k] = point[k]
        pieces.limits[0], pieces.limits[1] = total, (base + total) * (1 - gap) - base


@inner
def _live_moves(problem: Problem, lower: Array, upper: Array, radius: float) -> tuple[Array, Ball]:
    """The moves that still have room, and their ball around `lower`. Its radius is below zero if the piece is empty."""
    cost, group, count = problem.cost, problem.group, len(lower)
    left = problem.changes_left
    for k in range(count):
        if lower[k] > 0:
            radius, left = radius - cost[k] * lower[k], left - problem.fresh[k]
            for other in range(count):
                if other != k and group[other] == group[k]:
                    upper[other] = 0.0
    live, caps, costs, groups, size = (
        np.empty(count, np.int64),
        np.empty(count),
        np.empty(count),
        np.empty(count, np.int64),
        0,
    )
    for k in range(count):
        if left == 0 and problem.fresh[k] and lower[k] == 0:
            upper[k] = 0.0
        if cost[k] > 0 and radius >= 0:
            upper[k] = min(upper[k], on_step(lower[k] + radius / cost[k], problem.step[k], False))
        if left < 0 or upper[k] < lower[k] - ROUNDING * (1 + lower[k]):
            radius = -1.0
        if upper[k] > lower[k]:
            live[size], caps[size], costs[size], groups[size] = k, upper[k] - lower[k], cost[k], group[k]
            size += 1
    return live[:size], Ball(caps[:size], costs[:size], groups[:size], radius, COST_BALL)


@inner
def _restricted(forms: Array, lower: Array, live: Array) -> Array:
    """The forms around `lower`, in the live moves alone."""
    result = np.empty((len(forms), len(live) + 1))
    for i in range(len(forms)):
        result[i, -1] = forms[i, -1]
        for k in range(len(live)):
            result[i, k] = forms[i, live[k]]
    for k in range(len(lower)):
        if lower[k] > 0:
            for i in range(len(forms)):
                result[i, -1] += forms[i, k] * lower[k]
    return result


@kernel
def sift(problem: Problem, pieces: Pieces, budget: int, start_cost: float, gap: float, searching: bool) -> int:
    """Work through at most `budget` pieces. On SIMPLE, the piece just above the stack is for the caller to solve.

    Without `searching`, each piece is only given its bound, which is infinite where it is ruled out.
    """
    layers, starts = problem.layers, problem.layers.starts
    hidden, outputs = starts[-2], starts[-1] - starts[-2]
    z, whole, output = np.empty(starts[-1]), np.empty(len(problem.cost)), np.empty(outputs, np.int64)
    ones = np.ones(outputs)
    for r in range(outputs):
        output[r] = hidden + r
    pull = np.zeros(starts[-1])
    for _ in range(budget):
        if pieces.size[0] == 0:
            return DONE
        pieces.size[0] -= 1
        top = pieces.size[0]
        ranges, neurons = pieces.ranges[top], pieces.neurons[top]
        live, ball = _live_moves(problem, ranges[0], ranges[1], pieces.limits[1])
        bound, pieces.bound[top] = pieces.bound[top], np.inf
        if ball.radius <= 0 or bound >= pieces.limits[1]:
            continue
        count, base = len(live), 0.0
        for k in range(len(whole)):
            base += problem.cost[k] * ranges[0, k]
        first, links, items = (
            _restricted(problem.first, ranges[0], live),
            _restricted(problem.links, ranges[0], live),
            np.empty((2, count)),
        )
        point, typical, gains = np.zeros(count), np.zeros(count), np.empty(count)
        slack = np.inf
        for link in range(len(links)):
            slack = min(slack, knapsack(links, link, -1.0, ball, items)[0] + ROUNDING)
        if slack < 0:
            continue
        known = Relaxation(
            neurons[0], neurons[1], neurons[2], pieces.mix[top], np.empty((len(first), 3, count + 1)), pull
        )
        undecided = tighten(layers, first, ball, known, len(starts) - 2)
        for turn in range(TURNS if undecided else 1):
            forms = substitute(layers, first, known, len(starts) - 2, output, ones)
            form, rate, slack = blended(forms, links, ball, items, point, gains)
            slack += ROUNDING - pieces.floor[top]
            if slack < 0:
                break
            if rate:
                bound = max(bound, base, base + ball.radius - slack / rate)
            if forward(layers, first, point, z) >= pieces.floor[top] and searching:
                for k in range(len(whole)):
                    whole[k] = ranges[0, k]
                for k in range(count):
                    whole[live[k]] += point[k]
                _offer(problem, pieces, whole, z, start_cost, gap)
                forward(layers, first, point, z)
            for k in range(count):
                typical[k] += (point[k] - typical[k]) / (turn + 1)
            adapt(known, len(first), hidden, point, z, 1 / (turn + 2))
        if slack < 0:
            continue
        pieces.bound[top] = bound
        if not searching:
            continue
        narrow(form, rate, slack, ball, gains, live, problem.step, ranges)
        k = loosest_move(first, known, hidden, ball, typical)
        if undecided <= FEW_UNDECIDED or k < 0 or top + 2 >= len(pieces.bound):
            return SIMPLE
        move = live[k]
        low, high = ranges[0, move], ranges[1, move]
        pieces.size[0] += 1
        if high - low < NARROWED * ball.cap[k]:  # it has just been narrowed, so bound it again first
            continue
        _duplicate(pieces, top)
        middle = on_step((low + high) / 2, problem.step[move], False)
        far = top + 1 if typical[k] > ball.cap[k] / 2 else top  # the side that the bound points to is taken first
        pieces.ranges[far, 0, move], pieces.ranges[2 * top + 1 - far, 1, move] = middle + problem.step[move], middle
    return PAUSED if pieces.size[0] else DONE


@inner
def _duplicate(pieces: Pieces, top: int) -> None:
    for stack in (pieces.ranges, pieces.neurons, pieces.mix):
        for i in range(stack.shape[1]):
            for k in range(stack.shape[2]):
                stack[top + 1, i, k] = stack[top, i, k]
    pieces.floor[top + 1], pieces.bound[top + 1] = pieces.floor[top], pieces.bound[top]
    pieces.size[0] += 1
