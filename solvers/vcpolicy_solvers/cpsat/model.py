"""Builds one model and has CP-SAT solve it."""

from dataclasses import dataclass

from ortools.sat.python import cp_model

from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.constraints import CONSTRAINTS
from vcpolicy_solvers.cpsat.layout import Change, Layout
from vcpolicy_solvers.cpsat.variables import Scope, Term, Variables

WORK_TO_BUILD = 0.002
"""Charged for each model, so that a work limit also ends a run of trivial ones."""


@dataclass(frozen=True)
class Outcome:
    change: Change | None
    proved: bool
    """The change is the best there is or, without one, there is no solution."""


def run(
    model: cp_model.CpModel, budget: Budget, work: float, quick: bool = False
) -> tuple[cp_model.CpSolver | None, bool]:
    """The solver, if it found a solution, and whether it finished. `quick` suits a model that is one of thousands."""
    if budget.spent:
        return None, False
    solver = cp_model.CpSolver()
    parameters = solver.parameters
    parameters.num_workers = 1  # the same steps on every run
    parameters.catch_sigint_signal = False
    parameters.max_time_in_seconds = max(budget.seconds, 0)
    parameters.max_deterministic_time = min(work, budget.work)
    parameters.cp_model_probing_level = 0
    if quick:
        parameters.symmetry_level = 0
        parameters.max_presolve_iterations = 1
    status = solver.solve(model)
    if status == cp_model.MODEL_INVALID:
        raise ValueError(f"CP-SAT refused the model: {model.validate().partition(':')[0]}")
    budget.work -= solver.deterministic_time + WORK_TO_BUILD
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return solver if found else None, status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)


class Model:
    def __init__(self, layout: Layout, scope: Scope) -> None:
        self.cp = cp_model.CpModel()
        self.variables = Variables(self.cp, layout, scope)
        for add_family in CONSTRAINTS:
            add_family(self.cp, self.variables)

    def maximize(self, objective: Term, budget: Budget, work: float, quick: bool = False) -> Outcome:
        if type(objective) is not int:
            self.cp.maximize(objective)
        solver, proved = run(self.cp, budget, work, quick)
        return Outcome(self.variables.change(solver) if solver else None, proved)
