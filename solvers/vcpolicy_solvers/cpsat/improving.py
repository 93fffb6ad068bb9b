"""Improves the plan that greedy has made, or leaves it as it was and says why."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import inf
from time import perf_counter
from typing import Literal

from vcpolicy.api import ACTIONS, Cycle, Eviction, Job, Placement, SolverReport, faults
from vcpolicy_solvers.cpsat.adopting import RefusedError, adopt
from vcpolicy_solvers.cpsat.bound import Prospects
from vcpolicy_solvers.cpsat.budget import Budget, OutOfTimeError
from vcpolicy_solvers.cpsat.deferred import cheaper_victims, search
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.problem import SMALL, Part, Places
from vcpolicy_solvers.cpsat.reading import Reading
from vcpolicy_solvers.cpsat.standing import Standing, contenders, fewest_evictions

Status = Literal["optimal", "feasible", "fallback"]


def _is_evicting(action: str) -> bool:
    return action.endswith(("preempt", "reclaim"))


def _may_evict(cycle: Cycle) -> bool:
    return any(map(_is_evicting, cycle.policy.actions)) and any(job.placed for job in cycle.cluster.jobs.values())


def _seconds_to_act_again(cycle: Cycle) -> float:
    """After a search, evicting actions run again in full, and the others for the jobs that moved or still wait."""
    placing = 0.4 + 0.7 * sum(job.unplaced > 0 for job in cycle.tried) / max(len(cycle.tried), 1)
    return sum(seconds * (1.1 if _is_evicting(name) else placing) for name, seconds in cycle.action_seconds.items())


class Improvement:
    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle
        self.greedy = self._best = Standing(cycle, contenders(cycle))
        self._bound = sum(not job.ran_before for job in self.greedy.jobs)

    def report(self, status: Status, cause: str = "") -> SolverReport:
        figures = self._best.figures()
        bound = figures["started"] if status == "optimal" else max(self._bound, figures["started"])
        details = figures | {"bound": bound, "gap": round(1 - figures["started"] / bound, 6) if bound else 0.0}
        details |= {"greedy": self.greedy.figures()} | ({"cause": cause} if cause else {})
        return SolverReport(self.cycle.policy.solver.name, status, details)

    def is_unbeatable(self) -> bool:
        best = self._best
        return not best.unplaced and (not best.evictions or best.evictions <= fewest_evictions(self.cycle))

    def guarded(self, work: Callable[[], SolverReport]) -> SolverReport:
        """Whatever goes wrong, greedy's plan stands."""
        try:
            return work()
        except OutOfTimeError:
            cause = "the time limit was reached before the search began"
        except RefusedError as refusal:
            cause = str(refusal)
        except Exception as error:
            cause = f"the solver failed: {type(error).__name__}: {error}"
        self._best = self.greedy
        self.greedy.restore()
        return self.report("fallback", cause)

    def _withdraw_evictors(self) -> dict[Job, int]:
        """Take back what rests on an eviction. Returns the jobs, each with the evictions that it would save."""
        evictions = Counter[Job]()
        for step in self.cycle.steps if self.cycle.evicted else ():
            if isinstance(step, Eviction) and step.job:
                evictions[step.job] += 1
            elif isinstance(step, Placement) and evictions and not step.binds:
                evictions.setdefault(step.shape.job, 1)  # it lives on what another job's victims leave over
        for job in reversed(evictions):
            self.cycle.withdraw(job)
        return evictions

    def solve(self, budget: Budget) -> SolverReport:
        cycle = self.cycle
        if any(step.job is None for step in cycle.evicted.values()):
            return self.report("feasible", "a cycle in which shuffle evicts is left to greedy")
        evicting, began, reserve = _may_evict(cycle), perf_counter(), _seconds_to_act_again(cycle)
        if evicting and budget.seconds < reserve:
            raise OutOfTimeError
        reading = Reading(cycle, budget, self._withdraw_evictors())
        layout = Layout(reading.problem)
        prospects = Prospects(layout, budget)
        if reading.problem.size <= SMALL:
            reading.add_scores()
        reserve = max(reserve, perf_counter() - began)  # for turning a layout into an audited plan
        budget.deadline -= reserve
        first = budget.share(0.5 if self.greedy.evictions else 0.9 if evicting else 1)
        work, proved, end = first.work, search(layout, prospects, first), first.describe_end()
        if work < inf:
            budget.work -= work - first.work
        caveats = [*reading.caveats.values(), *(["victims are chosen for one job at a time"] if evicting else [])]
        if not caveats:
            self._bound = prospects.most_started()
        changed = layout.improved()
        if changed or evicting:
            cycle.victim_search = partial(cheaper_victims, budget)
            try:
                places = layout.places if changed else None
                self.take(reading, places, replace(budget, deadline=budget.deadline + reserve / 4))
            finally:
                cycle.victim_search = None
        if (proved and not caveats) or self.is_unbeatable():
            return self.report("optimal")
        if proved:
            return self.report("feasible", "; ".join(caveats))
        if self._best is self.greedy:
            return self.report("fallback", f"{end} with nothing better")
        return self.report("feasible", end)

    def take(self, reading: Reading, places: Mapping[Part, Places] | None, budget: Budget) -> None:
        """Make the layout the cycle's plan, if that passes the audit and is better than greedy's."""
        cycle = self.cycle
        if places is not None:
            adopt(reading, places, budget)
        # The actions fill what room is left, evict where they must, and give each job that waits its reason.
        for job in self.greedy.jobs:
            job.no_victims = ()
        for action in cycle.policy.actions:
            if action not in ("enqueue", "shuffle"):
                ACTIONS[action](cycle)
        standing = Standing(cycle, self.greedy.jobs)
        if not standing.beats(self.greedy):
            self.greedy.restore()
            if places is not None and self.greedy.beats(standing):
                raise RefusedError("with the rest of the cycle, its plan was worse than greedy's")
            return
        if queue := standing.shortchanged(self.greedy):
            raise RefusedError(f"its plan would leave queue {queue} with less than greedy's")
        for job, fault in faults(cycle):
            raise RefusedError(f"its plan failed the audit: job {job.key}: {fault}")
        self._best = standing
