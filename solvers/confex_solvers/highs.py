"""HiGHS through highspy: loading a program, and solving it with HiGHS's own MIP search."""

import math
import threading
import time
from typing import Any

import highspy
import numpy as np

from confex_solvers.program import Program, Solution, SolverError, Status

STATUSES = {
    highspy.HighsModelStatus.kOptimal: Status.OPTIMAL,
    highspy.HighsModelStatus.kInfeasible: Status.INFEASIBLE,
    highspy.HighsModelStatus.kUnboundedOrInfeasible: Status.INFEASIBLE,  # every column is bounded
    highspy.HighsModelStatus.kObjectiveBound: Status.INFEASIBLE,
}
# The default of 1e-6 lets a binary that multiplies a large bound leak through a row; 1e-9 gives false infeasibility.
MIP_TOLERANCE = 1e-7
GRACE = 0.05  # the share of its time by which a MIP search may overrun, before it is left to end by itself
_kept = threading.local()


def set_options(highs: Any, **options: Any) -> None:
    for name, value in options.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise SolverError(f"HiGHS refused the option {name}={value!r}.")


def new_highs(**options: Any) -> Any:
    """The number of HiGHS's threads is fixed by the first solve in each of ours, which may have been the user's."""
    highs = highspy.Highs()
    set_options(highs, output_flag=False, parallel="off", **options)
    return highs


def kept_highs() -> Any:
    """This thread's LP solver. Making one costs more than solving a small LP."""
    if not hasattr(_kept, "highs"):
        _kept.highs = new_highs(presolve="off", solver="simplex", simplex_scale_strategy=0)
    return _kept.highs


def load(highs: Any, program: Program, scale: float, integral: bool) -> None:
    """Hand over the program, with its cost multiplied by `scale` and no offset."""
    integrality = (program.step > 0 if integral else np.zeros(len(program.cost))).astype(np.int32)
    status = highs.passModel(
        len(program.cost), len(program.row_lower), len(program.entries),
        int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize), 0.0,
        program.cost * scale, program.lower, program.upper, program.row_lower, program.row_upper,
        program.starts, program.indices, program.entries, integrality,
    )  # fmt: skip
    if status == highspy.HighsStatus.kError:
        raise SolverError("HiGHS refused the program: a coefficient is too large or not finite.")


def cost_scale(program: Program) -> float:
    """What brings the costs near one, where the solver's absolute tolerances suit them."""
    costs = program.cost[program.cost > 0]
    return float(np.exp(-np.log(costs).mean())) if len(costs) else 1.0


def solve_mip(program: Program, deadline: float, gap: float, cutoff: float = math.inf) -> Solution:
    """Solve an integral program by `deadline` (on `time.perf_counter`), looking only below `cutoff`.

    Presolve has called feasible programs infeasible, so that verdict is confirmed without it.
    """
    solution = _solve(program, deadline, gap, cutoff, "on")
    return _solve(program, deadline, gap, cutoff, "off") if solution.status is Status.INFEASIBLE else solution


def _ran_within(highs: Any, seconds: float) -> bool:
    """HiGHS can go for seconds without a look at its clock or at Ctrl-C, so it runs in a thread of its own."""

    def run() -> None:
        highs.run()
        highs.resetThreadScheduler(False)  # as highspy does in its own threads, against a deadlock on Windows

    thread = threading.Thread(target=run)
    thread.start()
    try:
        thread.join(seconds if math.isfinite(seconds) else None)
    finally:
        if running := thread.is_alive():
            highs.cancelSolve()
    return not running


def _solve(program: Program, deadline: float, gap: float, cutoff: float, presolve: str) -> Solution:
    if (seconds := deadline - time.perf_counter()) <= 0:
        return Solution(Status.STOPPED, None, program.offset)
    scale = cost_scale(program)
    highs = new_highs(
        threads=1,
        presolve=presolve,
        time_limit=seconds,
        mip_rel_gap=gap,
        mip_abs_gap=gap * program.offset * scale,
        mip_feasibility_tolerance=MIP_TOLERANCE,
        objective_bound=(cutoff - program.offset) * scale,
    )
    load(highs, program, scale, integral=True)
    so_far: list[tuple[Any, float]] = [(None, 0.0)]  # points, each with the bound when it was found
    highs.HandleUserInterrupt = True
    highs.cbMipImprovingSolution += lambda event: so_far.append(
        (np.array(event.data_out.mip_solution), event.data_out.mip_dual_bound)
    )
    if not _ran_within(highs, seconds * (1 + GRACE)):
        return Solution(Status.STOPPED, so_far[-1][0], min(max(so_far[-1][1], 0.0) / scale + program.offset, cutoff))
    status, info = STATUSES.get(highs.getModelStatus(), Status.STOPPED), highs.getInfo()
    if status is Status.INFEASIBLE:
        return Solution(status, None, cutoff)
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    if program.step.any():
        bound = info.mip_dual_bound
    else:
        bound = info.objective_function_value if status is Status.OPTIMAL else 0.0
    point = np.array(highs.getSolution().col_value) if found else None
    return Solution(status, point, min(max(bound, 0.0) / scale + program.offset, cutoff))
