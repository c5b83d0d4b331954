"""The estimators by name."""

from collections.abc import Callable

from armid.errors import ArmidError, suggestion
from armid.estimation.linear import (
    Solution,
    instrumental_variables,
    least_squares,
    textbook_least_squares,
    uninstrumented,
)
from armid.estimation.problem import Problem

Solver = Callable[[Problem], Solution]

METHODS: dict[str, Solver] = {"ols": least_squares, "iv": instrumental_variables}


def estimator(method: str, intervals: str, problem: Problem) -> tuple[str, Solver]:
    """The method that `method` stands for on this problem, and its solver."""
    if method != "auto" and method not in METHODS:
        raise ArmidError(f"there is no method '{method}'. {suggestion(str(method), ['auto', *METHODS])}")
    if intervals == "textbook":
        if method not in ("auto", "ols"):
            raise ArmidError(f"textbook intervals belong to method ols, not {method}. Ask for ols.")
        return "ols", textbook_least_squares
    if intervals != "jackknife":
        raise ArmidError(f"intervals cannot be {intervals!r}. Choose 'jackknife' or 'textbook'.")
    if method == "auto":
        method = "ols" if uninstrumented(problem) else "iv"
    return method, METHODS[method]
