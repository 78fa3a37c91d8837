"""Answers that hold for every input within the tolerances.

A candidate is proved by searching its tolerance box, cell by cell, for a point that falls short. Each such point is
then turned into a demand on the next candidate. While every demand is one that a robust point must meet, the search
stays exact. Once a margin has to be raised by an estimate, the result is a certified upper bound.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from confex_solvers import OutOfTime

from confex.arrays import Array
from confex.features import Box, Domain
from confex.features.domain import Links
from confex.models import Ensemble, Network
from confex.models.operations import Operation, Term
from confex.search import search
from confex.search.task import Outcome, Regions, Task
from confex.search.tidy import tidied

EXACT_ROUNDS = {Network: 4, Ensemble: 40}  # demands of the exact kind on the model, before margins are raised instead
GROWTH = 1.5  # of the extra margin, each time a raised one was not enough


@dataclass(frozen=True)
class Breach:
    """A half-open box that a tolerance box must keep out of; or, with `point`, a region in which that falls short."""

    lower: Array
    upper: Array
    point: Array | None = None
    floor: float = math.inf


def search_robust(task: Task, tolerance: Array, agreed: bool) -> Outcome:
    """Where regions overlap, all their margins are demanded. That is exact only if they have `agreed` on one."""
    tolerance = np.where(task.domain.schema.missing(task.domain.values), 0.0, tolerance)
    regions, shift, bound, exact = task.regions, None, 0.0, True
    rounds, extra = EXACT_ROUNDS[type(task.model.function)], 1e-4
    while True:
        posed = replace(task, regions=regions) if shift is None else _shifted(task, shift)
        outcome = tidied(posed, search(posed))
        bound = max(bound, outcome.lower_bound) if exact else bound
        try:
            if outcome.point is None or (breach := find_breach(task, outcome.point, tolerance)) is None:
                return replace(outcome, region=-1, lower_bound=min(bound, outcome.cost))
        except OutOfTime:
            return Outcome(None, -1, math.inf, bound)
        exact &= agreed
        lower, upper, floor, shift = breach.lower, breach.upper, math.inf, None
        if breach.point is not None:
            rounds -= 1
            if rounds >= 0 and isinstance(task.model.function, Network):
                shift = breach.point - outcome.point  # a robust point holds when moved by this, too
                continue
            if rounds >= 0 and (states := task.model.states) is not None:
                at = breach.point[states.owner]
                own = (states.lower <= at) & (at < states.upper)
                lower, upper = np.maximum(lower, states.lower[own]), np.minimum(upper, states.upper[own])
            else:
                at_answer, at_breach = task.margins(np.array([outcome.point, breach.point]))
                exact, extra = False, extra * GROWTH
                floor = breach.floor + (at_answer - at_breach) * (1 + extra)
        regions = _raised(regions, lower - tolerance, upper + tolerance, floor)


def find_breach(task: Task, point: Array, tolerance: Array) -> Breach | None:
    """None only with proof that all within `tolerance` of `point` lies in regions, and has their margins."""
    regions, low, high = task.regions, point - tolerance, point + tolerance
    touched = np.flatnonzero(((regions.lower <= high) & (low < regions.upper)).all(axis=1))
    gaps = [(np.full(len(point), -np.inf), np.full(len(point), np.inf))]
    for c in touched:
        parts = (part for gap in gaps for part in _outside(*gap, regions.lower[c], regions.upper[c]))
        gaps = [(lower, upper) for lower, upper in parts if ((lower <= high) & (low < upper)).all()]
    if gaps:
        return Breach(*_widest_gap(*gaps[0], regions, np.clip(point, *gaps[0]), low, high))
    for c in touched:
        box_low, box_high = np.maximum(low, regions.lower[c]), np.minimum(high, np.nextafter(regions.upper[c], -np.inf))
        floor = regions.accept[c] - (regions.ask[c] - regions.accept[c]) / 2
        if (short := _falling_short(task, np.clip(point, box_low, box_high), box_low, box_high, floor)) is not None:
            return Breach(regions.lower[c], regions.upper[c], short, regions.ask[c])
    return None


def _widest_gap(
    lower: Array, upper: Array, regions: Regions, inner: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Cut a box down until no region meets it. It keeps a point of the tolerance box, which no region holds."""
    inner = np.clip(inner, np.maximum(lower, low), np.minimum(np.nextafter(upper, -np.inf), high))
    for c in np.flatnonzero(((regions.lower < upper) & (lower < regions.upper)).all(axis=1)):
        parts = _outside(lower, upper, regions.lower[c], regions.upper[c])
        lower, upper = next(part for part in parts if ((part[0] <= inner) & (inner < part[1])).all())
    return lower, upper


def _falling_short(task: Task, centre: Array, low: Array, high: Array, floor: float) -> Array | None:
    """A point of the closed box with a margin under `floor`: the worst corner if it is one, or else any."""
    loose = (low < high).nonzero()[0]
    corner = centre
    for _ in range(3 if len(loose) else 0):
        trials = np.tile(corner, (2, len(loose), 1))
        trials[:, np.arange(len(loose)), loose] = low[loose], high[loose]
        at_low, at_high = task.margins(trials.reshape(-1, len(centre))).reshape(2, -1)
        corner = corner.copy()
        corner[loose] = np.where(at_low < at_high, low[loose], high[loose])
    if task.margins(corner[None])[0] < floor:
        return corner
    domain, count = task.domain, task.model.function.output_count
    d, levels = len(centre), len(domain.level_cost)
    around = Domain(
        domain.schema, domain.seen(centre), centre, Box(low, high, domain.levels_within(low, high)),
        1.0 * domain.schema.is_choice, domain.cost_up, domain.cost_down, np.zeros(levels), np.zeros(d),
        Links(np.empty((0, d)), np.empty((0, levels)), np.empty(0)), gap=0.0,
    )  # fmt: skip
    everywhere = Regions(np.full((1, d), -np.inf), np.full((1, d), np.inf), np.array([-floor]), np.array([-floor]))
    for r in range(count):
        outcome = search(
            Task(task.model.then(-np.eye(count)[:, [r]]), around, everywhere, task.deadline, any_answer=True)
        )
        if outcome.point is not None:
            return outcome.point
        if math.isfinite(outcome.lower_bound):
            raise OutOfTime
    return None


def _shifted(task: Task, shift: Array) -> Task:
    """The task of making `x + shift` valid."""
    inputs = task.model.inputs
    terms = tuple(Term(t.variable, (Operation("add", shift[t.variable]), *t.operations)) for t in inputs.terms)
    regions = task.regions
    return replace(
        task,
        model=replace(task.model, inputs=replace(inputs, terms=terms)),
        regions=replace(regions, lower=regions.lower - shift, upper=regions.upper - shift),
    )


def _outside(lower: Array, upper: Array, hole_lower: Array, hole_upper: Array) -> Iterator[tuple[Array, Array]]:
    """Disjoint half-open boxes that make up one box less another."""
    if not ((hole_lower < upper) & (lower < hole_upper)).all():
        yield lower, upper
        return
    axes = np.arange(len(lower))
    for j in ((hole_lower > lower) | (hole_upper < upper)).nonzero()[0]:
        if hole_lower[j] > lower[j]:
            yield lower, np.where(axes == j, hole_lower, upper)
        if hole_upper[j] < upper[j]:
            yield np.where(axes == j, hole_upper, lower), upper
        lower, upper = (
            np.where(axes == j, np.maximum(lower, hole_lower), lower),
            np.where(axes == j, np.minimum(upper, hole_upper), upper),
        )


def _raised(regions: Regions, lower: Array, upper: Array, floor: float) -> Regions:
    """The regions, with a margin of at least `floor` in one box."""
    hit = ((lower < regions.upper) & (regions.lower < upper)).all(axis=1) & (regions.ask < floor)
    rows = [(regions.lower[c], regions.upper[c], regions.accept[c], regions.ask[c]) for c in (~hit).nonzero()[0]]
    for c in hit.nonzero()[0]:
        own = regions.lower[c], regions.upper[c]
        rows += [(*part, regions.accept[c], regions.ask[c]) for part in _outside(*own, lower, upper)]
        if math.isfinite(floor):
            accept = floor - (regions.ask[c] - regions.accept[c])
            rows.append((np.maximum(own[0], lower), np.minimum(own[1], upper), accept, floor))
    shapes = (-1, len(lower)), (-1, len(lower)), -1, -1
    return Regions(*(np.reshape([row[k] for row in rows], shape) for k, shape in enumerate(shapes)))
