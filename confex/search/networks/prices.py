"""Where a piece has several outputs or links to satisfy: the weights and prices that make one form of them all.

They are the duals of a program with a handful of rows, solved thousands of times a second inside the sieve, where HiGHS
cannot be called. No proof rests on this: any weights and prices give a bound, which the sieve works out itself.
"""

import numpy as np

from confex.arrays import Array
from confex.compiled import inner
from confex.models.operations import FAR
from confex.models.relaxation import Ball

INSIDE = 1e-11  # by which the point aims to keep each link, so that rounding does not break it
MISSED = 4 * INSIDE  # a row that is off by less is met. The two links of an equality cannot both be kept by INSIDE.
PIVOT = 1e-9  # a smaller entry is rounding, since links are scaled to one
PIVOTS_A_ROW = 8  # far more than it takes; a limit in case the simplex cycles
RAY = 1e3  # how far the prices go along a direction that shows the links cannot all be kept


@inner
def weigh(forms: Array, links: Array, ball: Ball, duals: Array, point: Array) -> None:
    """Fill in `duals`, the outputs' weights and then the links' prices, and the `point` where the least output peaks.

        maximise first - shortfall
        where    first - shortfall <= each other output,  each link <= 0,  cost <= radius,  shortfall >= 0

    The row of the first output, which would be empty, holds the cost. Groups are left out until the end.
    """
    count, outputs, rows = len(point), len(forms), len(duals)
    slacks = count + 1  # the columns are the moves, the shortfall and the rows' slacks; the last row is the objective
    table, upper = np.zeros((rows + 1, slacks + rows)), np.empty(slacks + rows)
    value, basis = np.zeros(slacks + rows), np.empty(rows, np.int64)
    for j in range(len(upper)):
        upper[j] = ball.cap[j] if j < count else np.inf
    for k in range(count):
        table[rows, k], value[k] = forms[0, k], ball.cap[k] if forms[0, k] > 0 else 0.0
    table[rows, count] = -1.0
    for i in range(rows):
        if i >= outputs:
            spare = -links[i - outputs, count] - INSIDE
            for k in range(count):
                table[i, k] = links[i - outputs, k]
        elif i:
            spare, table[i, count] = forms[i, count] - forms[0, count], -1.0
            for k in range(count):
                table[i, k] = forms[0, k] - forms[i, k]
        else:
            spare = min(ball.radius, FAR)
            for k in range(count):
                table[i, k] = ball.cost[k]
        for k in range(count):
            spare -= table[i, k] * value[k]
        basis[i], table[i, slacks + i], value[slacks + i] = slacks + i, 1.0, spare
    _dual_simplex(table, upper, value, basis)

    total = 0.0
    for i in range(1, rows):
        duals[i] = max(-table[rows, slacks + i], 0.0)
        total += duals[i] if i < outputs else 0.0
    duals[0] = max(1 - total, 0.0)
    for i in range(1, outputs):
        duals[i] /= max(total, 1.0)
    used = 0.0
    for k in range(count):
        used = used if k and ball.group[k] == ball.group[k - 1] else 0.0
        point[k] = max(min(value[k], ball.cap[k] * (1 - used)), 0.0)
        used += point[k] / ball.cap[k]


@inner
def _dual_simplex(table: Array, upper: Array, value: Array, basis: Array) -> None:
    """From a basis whose prices are optimal, pivot until each `value` lies between zero and its `upper`."""
    rows, columns = len(basis), len(upper)
    for _ in range(PIVOTS_A_ROW * rows):
        row, worst = -1, MISSED
        for i in range(rows):
            outside = max(-value[basis[i]], value[basis[i]] - upper[basis[i]])
            if outside > worst:
                row, worst = i, outside
        if row < 0:
            return
        leaving = basis[row]
        sign, goal = (1.0, 0.0) if value[leaving] < 0 else (-1.0, upper[leaving])
        entering = _mend(table, upper, value, basis, row, sign, goal)
        if entering < 0:
            for j in range(columns):
                table[rows, j] -= RAY * sign * table[row, j]
            return
        basis[row], value[leaving], scale = entering, goal, 1 / table[row, entering]
        for j in range(columns):
            table[row, j] *= scale
        for i in range(rows + 1):
            factor = table[i, entering]
            if i != row and factor != 0:
                for j in range(columns):
                    table[i, j] -= factor * table[row, j]


@inner
def _mend(table: Array, upper: Array, value: Array, basis: Array, row: int, sign: float, goal: float) -> int:
    """Move columns outside the basis, cheapest first, from one end to the other until the row's value is at `goal`.

    Returns the one that stopped part of the way, or -1 if all of them are not enough.
    """
    rows, leaving = len(basis), basis[row]
    for _ in range(len(upper)):
        entering, least = -1, np.inf
        for j in range(len(upper)):
            mends = sign * (table[row, j] if value[j] > 0 else -table[row, j])
            if mends > PIVOT and j != leaving and abs(table[rows, j]) < least * mends:
                entering, least = j, abs(table[rows, j]) / mends
        if entering < 0:
            break
        needed = (value[leaving] - goal) / table[row, entering]
        step = min(max(needed, -upper[entering]), upper[entering])
        value[entering] += step
        for i in range(rows):
            value[basis[i]] -= step * table[i, entering]
        if step == needed:
            return entering
    return -1
