"""The linear bound on one piece of the sieve, and what it says of where to narrow and to split."""

import numpy as np

from confex.arrays import Array
from confex.compiled import inner
from confex.models.relaxation import Ball, Relaxation, knapsack
from confex.search.networks.prices import weigh

ROUNDING = 1e-10  # in the sum that makes a bound
NARROWEST = 1e-6  # spreads; a move with less room is not split
IDLE_SHARE = 0.2  # in choosing a move to split: the weight of room that the bound does not use,
STABLE_SHARE = 0.3  # and of a stable neuron that may feed undecided ones


@inner
def on_step(amount: float, step: float, up: bool) -> float:
    if step == 0:
        return amount
    return step * (np.ceil(amount / step - 1e-7) if up else np.floor(amount / step + 1e-7))


@inner
def _summit(form: Array, rate: float, ball: Ball, point: Array, gains: Array) -> float:
    """The bound with cost priced at `rate`, and a point of the ball that comes near it.

    `gains` gets, for each move, the most that its group adds to the bound.
    """
    count, begin = len(point), 0
    total, left, partial = form[count] + (rate * ball.radius if rate else 0.0), ball.radius, -1
    while begin < count:
        end, best, gain = begin, -1, 0.0
        while end < count and ball.group[end] == ball.group[begin]:
            point[end], own = 0.0, (form[end] - rate * ball.cost[end]) * ball.cap[end]
            if own > gain + 1e-13:
                best, gain = end, own
            elif rate and own > -1e-13:
                partial = end
            end += 1
        if best >= 0:
            point[best] = min(ball.cap[best], left / max(ball.cost[best], 1e-100))
            total, left = total + gain, max(left - point[best] * ball.cost[best], 0.0)
            partial = -1 if partial >= begin else partial
        for k in range(begin, end):
            gains[k] = gain
        begin = end
    if partial >= 0:
        point[partial] = min(ball.cap[partial], left / max(ball.cost[partial], 1e-100))
    return total


@inner
def value_at(forms: Array, row: int, point: Array) -> float:
    value = forms[row, len(point)]
    for k in range(len(point)):
        value += forms[row, k] * point[k]
    return value


@inner
def blended(
    forms: Array, links: Array, ball: Ball, items: Array, point: Array, gains: Array
) -> tuple[Array, float, float]:
    """One form that a valid point must lift to the floor, its rate, and its bound. Fills in `point` and `gains`.

    Every output must reach the floor, so any mean of them must. A link that is kept is at most zero, so any multiple of
    it may be taken off.
    """
    count, outputs = len(point), len(forms)
    if outputs == 1:
        rate = knapsack(forms, 0, 1.0, ball, items)[1]
        height, kept = _summit(forms[0], rate, ball, point, gains), True
        for link in range(len(links)):
            kept &= value_at(links, link, point) <= 0
        if kept:
            return forms[0], rate, height
    duals, mean = np.empty(outputs + len(links)), np.zeros((1, count + 1))
    weigh(forms, links, ball, duals, point)
    for i in range(len(duals)):
        for k in range(count + 1):
            mean[0, k] += duals[i] * (forms[i, k] if i < outputs else -links[i - outputs, k])
        mean[0, count] += duals[i] * ROUNDING * (i >= outputs)
    rate = knapsack(mean, 0, 1.0, ball, items)[1]
    return mean[0], rate, _summit(mean[0], rate, ball, np.empty(count), gains)


@inner
def narrow(
    form: Array, rate: float, slack: float, ball: Ball, gains: Array, live: Array, step: Array, ranges: Array
) -> None:
    """Cut from each move's range what would lower the bound by more than its `slack`."""
    for k in range(len(live)):
        move, net = live[k], form[k] - rate * ball.cost[k]
        if net * ball.cap[k] < gains[k] - slack:
            room = max(slack - gains[k], 0.0) / -net if net < 0 else 0.0
            ranges[1, move] = min(ranges[1, move], on_step(ranges[0, move] + room, step[move], False))
    for k in range(len(live)):
        move, net, alone = live[k], form[k] - rate * ball.cost[k], True
        if gains[k] > slack and net > 0 and ranges[1, move] > ranges[0, move]:
            for other in range(len(live)):
                if (
                    other != k
                    and ball.group[other] == ball.group[k]
                    and ranges[1, live[other]] > ranges[0, live[other]]
                ):
                    alone = False
            if alone:
                ranges[0, move] = min(
                    on_step(ranges[0, move] + (gains[k] - slack) / net, step[move], True), ranges[1, move]
                )


@inner
def adapt(known: Relaxation, first_width: int, hidden: int, point: Array, z: Array, share: float) -> None:
    """Move each relu's floor and ceiling a `share` of the way to those that are tightest at `point`."""
    for n in range(hidden):
        if known.low[n] < 0 < known.high[n]:
            known.floor[n] += share * ((z[n] > 0) - known.floor[n])
            if n < first_width:
                lowest, height = 0, np.inf
                for plane in range(3):
                    own = known.ceilings[n, plane, -1]
                    for k in range(len(point)):
                        own += known.ceilings[n, plane, k] * point[k]
                    if own < height:
                        lowest, height = plane, own
                for plane in range(3):
                    known.mix[n, plane] += share * ((plane == lowest) - known.mix[n, plane])


@inner
def loosest_move(first: Array, known: Relaxation, hidden: int, ball: Ball, typical: Array) -> int:
    """The move to split: one that the bound leans on, and that swings the undecided neurons most. -1 if none."""
    best, best_worth, deeper = -1, 0.0, 0.0
    for n in range(len(first), hidden):
        deeper += known.low[n] < 0 < known.high[n]
    for k in range(len(typical)):
        swing = 1e-12
        for n in range(min(len(first), hidden)):
            swing += abs(first[n, k] * known.pull[n]) * (
                1.0 if known.low[n] < 0 < known.high[n] else STABLE_SHARE * (deeper > 0)
            )
        worth = swing * (typical[k] + IDLE_SHARE * ball.cap[k])
        if worth > best_worth and ball.cap[k] > NARROWEST:
            best, best_worth = k, worth
    return best
