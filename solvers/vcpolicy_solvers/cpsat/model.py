"""Builds one model and has CP-SAT solve it."""

import atexit
import time
from dataclasses import dataclass

from ortools.sat.python import cp_model

from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.constraints import CONSTRAINTS
from vcpolicy_solvers.cpsat.layout import Change, Layout
from vcpolicy_solvers.cpsat.variables import Scope, Term, Variables

WORK_TO_BUILD = 0.002
"""Charged for each model, so that a work limit also ends a run of trivial ones."""

_solving: set[cp_model.CpSolver] = set()


@atexit.register
def _stop_solving() -> None:
    """A daemon thread that is inside CP-SAT when the interpreter ends can abort the process."""
    while solvers := list(_solving):
        for solver in solvers:
            solver.stop_search()
        time.sleep(0.005)


class _CpModel(cp_model.CpModel):
    def _add_pre_pep8_methods(self) -> None:
        """These aliases make each model refer to itself. A cycle pauses the collector, so none would be freed."""


@dataclass(frozen=True)
class Outcome:
    change: Change | None
    proved: bool
    """The change is the best there is or, without one, there is no solution."""


def run(
    model: cp_model.CpModel, budget: Budget, work: float, quick: bool = False
) -> tuple[cp_model.CpSolver | None, bool]:
    """The solver, if it found a solution, and whether it finished. `quick` suits a model that is one of thousands."""
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers = 1  # the same steps on every run
    parameters.catch_sigint_signal = False
    parameters.max_time_in_seconds = max(budget.seconds, 0)
    parameters.max_deterministic_time = min(work, budget.work)
    parameters.cp_model_probing_level = 0
    if quick:  # go straight to branching on the whole linear relaxation
        parameters.cp_model_presolve = parameters.add_lp_constraints_lazily = False
        parameters.symmetry_level = parameters.cut_level = parameters.hint_conflict_limit = 0
    _solving.add(solver)
    try:
        if budget.spent:
            return None, False
        status = solver.solve(model)
    finally:
        _solving.remove(solver)
    if status == cp_model.MODEL_INVALID:
        raise ValueError(f"CP-SAT refused the model: {model.validate().partition(':')[0]}")
    budget.work -= solver.deterministic_time + WORK_TO_BUILD
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return solver if found else None, status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)


class Model:
    def __init__(self, layout: Layout, scope: Scope) -> None:
        self.cp = _CpModel()
        self.variables = Variables(self.cp, layout, scope)
        for add_family in CONSTRAINTS:
            add_family(self.cp, self.variables)

    def maximize(self, objective: Term, budget: Budget, work: float, quick: bool = False) -> Outcome:
        if type(objective) is not int:
            self.cp.maximize(objective)
        solver, proved = run(self.cp, budget, work, quick)
        return Outcome(self.variables.change(solver) if solver else None, proved)
