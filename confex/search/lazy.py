"""Leave out the rules that need a choice between boxes, until the nearest point breaks them.

Each such rule multiplies the boxes to be searched, and most say nothing about the few features that an answer changes.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from confex.search.task import Incumbent, Outcome, Task

FEW_BOXES = 2  # a choice between this many costs no more than one search too many
TIME_SHARE = 0.75  # for a search without some rules, whose point may be of no use


def with_lazy_rules(task: Task, search: Callable[[Task], Outcome]) -> Outcome:
    """A search with fewer rules gives a lower bound, and the answer too if its point keeps them all."""
    domain, incumbent, bound = task.domain, Incumbent(task), 0.0
    kept, left = list(domain.disjunctions[: domain.binding]), list(domain.disjunctions[domain.binding :])
    while True:
        if math.prod(map(len, left)) <= FEW_BOXES:
            kept, left = kept + left, []
        deadline = TIME_SHARE * task.deadline + (1 - TIME_SHARE) * time.perf_counter() if left else task.deadline
        own = replace(domain, disjunctions=tuple(kept)) if left else domain
        outcome = search(replace(task, domain=own, deadline=deadline, ceiling=incumbent.cost))
        bound, point = max(bound, outcome.lower_bound), outcome.point
        if point is not None:
            incumbent.offer(point, outcome.region)
        if not left or bound >= incumbent.cutoff or incumbent.finished:
            return incumbent.outcome(bound)
        holds = [point is not None and domain.contains(boxes, point).any() for boxes in left]
        if all(holds) or time.perf_counter() >= deadline:
            holds = [False] * len(left)
        kept += [boxes for boxes, held in zip(left, holds, strict=True) if not held]
        left = [boxes for boxes, held in zip(left, holds, strict=True) if held]
