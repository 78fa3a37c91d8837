"""Sparse mixed-integer programs and the back ends that solve them."""

from confex_solvers.program import Builder, OutOfTime, Program, Solution, SolverError, Status, check_clock

__all__ = ["Builder", "OutOfTime", "Program", "Solution", "SolverError", "Status", "check_clock"]
