"""An integral program as a Pyomo model, for export and for any solver that Pyomo drives."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.appsi.base import PersistentBase
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.opt import TerminationCondition

from confex_solvers.highs import MIP_TOLERANCE, Overrun, cost_scale, run_within, set_options
from confex_solvers.program import Array, Program, Solution, SolverError, Status, check_clock

STATUSES = {
    TerminationCondition.optimal: Status.OPTIMAL,
    TerminationCondition.infeasible: Status.INFEASIBLE,
    TerminationCondition.infeasibleOrUnbounded: Status.INFEASIBLE,  # every column is bounded
}
BATCH = 200  # rows between looks at the clock
# Each solver's names for its time limit and its relative gap.
OPTIONS = {
    "highs": ("time_limit", "mip_rel_gap"),
    "gurobi": ("TimeLimit", "MIPGap"),
    "cplex": ("timelimit", "mip_tolerances_mipgap"),
    "scip": ("limits/time", "limits/gap"),
    "cbc": ("sec", "ratioGap"),
    "glpk": ("tmlim", "mipgap"),
    "xpress": ("maxtime", "miprelstop"),
}


class Mirror:
    """One Pyomo model that follows a series of programs. Rows that a program shares with the last one are kept."""

    def __init__(self) -> None:
        self.model = pyo.ConcreteModel()
        self.model.x = pyo.Var(pyo.NonNegativeIntegers, dense=False)
        self.model.rows = pyo.ConstraintList()
        self.model.distance = pyo.Objective(expr=0.0)
        self.listener: Any = None  # a persistent solver, which is told of each change as it is made
        self._rows: dict[tuple[Any, ...], Any] = {}

    def follow(self, program: Program, scale: float = 1.0, deadline: float = math.inf) -> Any:
        """A large program takes seconds. After `OutOfTime`, the next call goes on from where this one stopped."""
        model, listener, x = self.model, self.listener, list[Any]()
        for low, high, step in _timed(deadline, program.lower.tolist(), program.upper.tolist(), program.step):
            x.append(model.x[len(x)])
            x[-1].domain, x[-1].bounds = pyo.Integers if step else pyo.Reals, (low, high)

        def linear(columns: Array, entries: Array) -> Any:
            terms = [MonomialTermExpression((a, x[i])) for i, a in zip(columns.tolist(), entries.tolist(), strict=True)]
            return LinearExpression(terms or [MonomialTermExpression((0.0, x[0]))])

        wanted = {}
        limits = program.row_lower.tolist(), program.row_upper.tolist()
        for low, high, start, end in _timed(deadline, *limits, program.starts[:-1], program.starts[1:]):
            columns, entries = program.indices[start:end], program.entries[start:end]
            wanted[low, high, columns.tobytes(), entries.tobytes()] = columns, entries
        for keys in _batches(deadline, [key for key in self._rows if key not in wanted]):
            rows = [self._rows.pop(key) for key in keys]
            if listener:
                listener.remove_constraints(rows)
            for row in rows:
                del model.rows[row.index()]
        for keys in _batches(deadline, [key for key in wanted if key not in self._rows]):
            for key in keys:
                (low, high), body = key[:2], linear(*wanted[key])
                ranged = (None if low == -math.inf else low, body, None if high == math.inf else high)
                self._rows[key] = model.rows.add(body == low if low == high else ranged)
            if listener:
                listener.add_constraints([self._rows[key] for key in keys])
        costly = program.cost.nonzero()[0]
        model.distance.set_value(linear(costly, program.cost[costly] * scale) + program.offset * scale)
        return model


def _timed(deadline: float, *columns: Any) -> Iterator[Any]:
    for entry in zip(*columns, strict=True):
        check_clock(deadline)
        yield entry


def _batches(deadline: float, keys: list[Any]) -> Iterator[list[Any]]:
    for start in range(0, len(keys), BATCH):
        check_clock(deadline)
        yield keys[start : start + BATCH]


class PyomoSolver:
    """A solver by its Pyomo name. The model, and the solver's copy where it keeps one, last from call to call."""

    def __init__(self, name: str) -> None:
        self.family = next((family for family in OPTIONS if family in name), None)
        if self.family is None:
            raise SolverError(f"Unknown solver {name!r}. The time limit can be passed to: {', '.join(OPTIONS)}.")
        self.name = name
        self._start()

    def _start(self) -> None:
        log = logging.getLogger("pyomo.opt")
        log.disabled, was_disabled = True, log.disabled  # Pyomo logs a traceback for a solver that is absent
        try:
            self.solver = pyo.SolverFactory("appsi_highs" if self.name == "highs" else self.name)
            if not self.solver.available(exception_flag=False):
                raise SolverError(f"Pyomo cannot find the solver {self.name!r}. Install it, or use solver='highs'.")
        finally:
            log.disabled = was_disabled
        self.mirror = Mirror()
        if isinstance(self.solver, PersistentBase):
            self.solver.set_instance(self.mirror.model)
            self.mirror.listener = self.solver
        if self.name == "highs":
            highs = self.solver._solver_model
            set_options(highs, output_flag=False, threads=1)  # Pyomo catches what it prints only within a solve
            highs.run = lambda: run_within(highs, self._deadline - time.perf_counter())

    def solve(self, program: Program, deadline: float, gap: float, fine: bool = False) -> Solution:
        """`fine` asks HiGHS for a tenth of the usual feasibility tolerance."""
        self._deadline, scale = deadline, cost_scale(program)
        options = {"mip_abs_gap": 0.0, "mip_feasibility_tolerance": MIP_TOLERANCE / 10 if fine else MIP_TOLERANCE}
        try:
            self.mirror.follow(program, scale, deadline)
            if self.family != "highs":
                return self._solve(program, gap, scale, {})
            solution = self._solve(program, gap, scale, options | {"presolve": "on"})
            if solution.status is Status.INFEASIBLE:  # see solve_mip
                return self._solve(program, gap, scale, options | {"presolve": "off"})
            return solution
        except Overrun as left:
            point = None if left.point is None else self._in_order(left.point, program)
            self._start()
            return Solution(Status.STOPPED, point, max(left.bound / scale, program.offset))
        except KeyboardInterrupt:
            self._start()
            raise

    def _in_order(self, point: Array, program: Program) -> Array:
        """HiGHS's columns, in the program's order. It has none for a column that nothing reads."""
        x, column = self.mirror.model.x, self.solver._pyomo_var_to_solver_var_map
        values = np.append(point, 0.0)[[column.get(id(x[i]), -1) for i in range(len(program.cost))]]
        return np.clip(values, program.lower, program.upper)

    def _solve(self, program: Program, gap: float, scale: float, options: Mapping[str, Any]) -> Solution:
        if (seconds := self._deadline - time.perf_counter()) <= 0:
            return Solution(Status.STOPPED, None, program.offset)
        time_option, gap_option = OPTIONS[str(self.family)]
        limits = {time_option: math.ceil(seconds) if self.family == "glpk" else seconds, gap_option: gap}
        model = self.mirror.model
        results = self.solver.solve(model, load_solutions=False, options={**limits, **options})
        status = STATUSES.get(results.solver.termination_condition, Status.STOPPED)
        if status is Status.INFEASIBLE:
            return Solution(status, None, math.inf)
        point = None
        if len(results.solution) and results.solution(0).variable:
            for variable in model.x.values():
                variable.set_value(None)
            results.solver.status = pyo.SolverStatus.ok  # or Pyomo warns that a point found in time may be bad
            model.solutions.load_from(results)
            values = [model.x[i].value or 0.0 for i in range(len(program.cost))]
            point = np.clip(values, program.lower, program.upper)
        bound = results.problem.lower_bound
        bound = float(bound) / scale if bound is not None and math.isfinite(float(bound)) else program.offset
        if status is Status.OPTIMAL and point is not None:
            objective = float(program.cost @ point) + program.offset
            bound = min(max(bound, objective * (1 - gap)), objective)
        return Solution(status, point, max(bound, program.offset))
