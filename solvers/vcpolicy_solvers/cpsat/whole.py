"""Solves a problem in one piece, level by level."""

from vcpolicy_solvers.cpsat import objective
from vcpolicy_solvers.cpsat.bound import Prospects
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.model import Model, Outcome
from vcpolicy_solvers.cpsat.variables import Scope

_GANGS_AT_ONCE = 12
"""Their weights double from one to the next."""


class Whole:
    def __init__(self, layout: Layout, prospects: Prospects, budget: Budget) -> None:
        self._layout, self._prospects, self._budget = layout, prospects, budget
        self._gangs = [gang for gang in layout.problem.gangs if gang not in prospects.hopeless]
        self._settled = 0
        """Gangs of a lower rank are proved to start, or to wait, in the best layout."""

    def _model(self, first_optional: int) -> Model:
        layout = self._layout
        optional = [gang for gang in self._gangs if gang.minimums and gang.rank >= first_optional]
        growing = [gang for gang in self._gangs if not layout.lacking(gang)]
        return Model(layout, Scope(layout.problem.usable_nodes, optional, growing))

    def _take(self, outcome: Outcome) -> bool:
        if outcome.change and self._layout.gain(outcome.change) > (0, 0, 0):
            self._layout.apply(outcome.change)
        return outcome.proved and outcome.change is not None

    def solve(self, work: float) -> bool:
        """Whether the layout is now proved to be the best. No one step takes more than `work`."""
        gangs = self._layout.problem.gangs
        while waiting := [g for g in self._prospects.waiting() if g.rank >= self._settled and not g.evictions]:
            if self._budget.spent:
                return False
            model = self._model(waiting[0].rank)
            chunk = [gang for gang in model.variables.starts if not gang.evictions][:_GANGS_AT_ONCE]
            if not self._take(model.maximize(objective.earliest_start(model.variables, chunk), self._budget, work)):
                return False
            self._settled = chunk[-1].rank + 1
            # A gang that cannot start beside those before it never will, for they are settled.
            self._prospects.hopeless.update(gang for gang in chunk if self._layout.lacking(gang))
        if any(gang.evictions for gang in self._prospects.waiting()):
            model = self._model(next(gang.rank for gang in gangs if gang.evictions))
            if not self._take(model.maximize(objective.evictions_saved(model.variables), self._budget, work)):
                return False
        if self._prospects.elastic():
            model = self._model(len(gangs))
            return self._take(model.maximize(objective.pods_placed(model.variables), self._budget, work))
        return True

    def follow_scores(self, work: float) -> None:
        """Among layouts with as many pods of each part, move to the one that the policy scores highest."""
        model = self._model(len(self._layout.problem.gangs))
        for part, pods in model.variables.pods.items():
            model.cp.add(pods == self._layout.pods[part])
        if change := model.maximize(objective.node_scores(model.variables), self._budget, work).change:
            self._layout.apply(change)
