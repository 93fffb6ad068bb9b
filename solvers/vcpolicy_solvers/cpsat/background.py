"""The search beside a live scheduler: cycles stay greedy, and only the placements that compete wait for it."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from vcpolicy.api import Cycle, Job, Placement, Reason, Shape, SolverReport, counted
from vcpolicy_solvers.cpsat.adopting import RefusedError
from vcpolicy_solvers.cpsat.bound import Prospects
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.deferred import search
from vcpolicy_solvers.cpsat.improving import Improvement
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.reading import Reading
from vcpolicy_solvers.cpsat.standing import contenders

_GRACE_SECONDS = 0.25
"""How long after its deadline a search that has not reported is given up."""


def _name(shape: Shape) -> Hashable:
    """The same in every cycle in which the shape has the same pods."""
    return shape.job.key, shape.pod.key, shape.pod.uid, len(shape.pods)


def _version(job: Job) -> Hashable:
    return job.group.created, job.group.min_member, len(job.record.pending)


class _Run:
    """One search in a thread of its own. It keeps names and numbers only, nothing of the cycle."""

    def __init__(self, reading: Reading, gangs: list[Job], contested: set[str], budget: Budget) -> None:
        self.gangs, self.contested, self.budget = [job.key for job in gangs], contested, budget
        self.jobs = {job.key for job in reading.jobs}
        self.parts = {_name(shape): part for shape, part in reading.parts.items()}
        self.node_names = reading.cycle.nodes.names
        self.layout = Layout(reading.problem)
        self.error: Exception | None = None
        self.done = False

    def work(self, wake: Callable[[], object]) -> None:
        try:
            search(self.layout, Prospects(self.layout, self.budget), self.budget)
        except Exception as error:
            self.error = error
        self.done = True
        with suppress(RuntimeError):  # the scheduler's event loop has closed
            wake()


class Background:
    def __init__(self, new_budget: Callable[[], Budget], wake: Callable[[], object]) -> None:
        self._new_budget, self._wake = new_budget, wake
        self._run: _Run | None = None
        self._hopeless: dict[str, Hashable] = {}
        """Waiting jobs that a search did not start. Nothing waits for their sake again, until they change."""

    def cancel(self) -> None:
        if self._run:
            self._run.budget.deadline, self._run = 0, None

    def improve(self, improvement: Improvement) -> SolverReport:
        run = self._run
        if run is None:
            return improvement.guarded(partial(self._begin, improvement))
        if not run.done and run.budget.seconds > -_GRACE_SECONDS:
            return improvement.guarded(lambda: self._withhold(improvement, self._read(improvement.cycle, run), run))
        self.cancel()
        report = improvement.guarded(partial(self._finish, improvement, run))
        waiting = improvement.cycle.cluster.waiting
        self._hopeless = {key: version for key, version in self._hopeless.items() if key in waiting}
        for job in improvement.greedy.jobs:
            if job.key in run.jobs and not job.has_started:
                self._hopeless[job.key] = _version(job)
        return report

    def _begin(self, improvement: Improvement) -> SolverReport:
        cycle, budget = improvement.cycle, self._new_budget()
        fresh = {job for job in cycle.tried if not job.has_started and self._hopeless.get(job.key) != _version(job)}
        if not fresh:
            return improvement.report("feasible")
        reading = Reading(cycle, budget, {})
        prospects = Prospects(Layout(reading.problem), budget)
        gangs = [g for g in prospects.waiting() if reading.jobs[g.rank] in fresh and g not in prospects.crowded_out]
        if not gangs:
            return improvement.report("feasible")
        kinds = {part.kind for gang in gangs for part in gang.parts}
        contested = {cycle.nodes.names[node] for kind in kinds for node in reading.problem.capacity(kind)[0].tolist()}
        jobs = [reading.jobs[gang.rank] for gang in gangs]
        if bystanders := self._bystanders(cycle, contested):
            reading = Reading(cycle, budget, {}, bystanders)
        run = _Run(reading, jobs, contested, budget)
        report = self._withhold(improvement, reading, run)
        self._run = run
        threading.Thread(target=run.work, args=(self._wake,), name="cpsat", daemon=True).start()
        return report

    @staticmethod
    def _bystanders(cycle: Cycle, contested: set[str]) -> frozenset[Job]:
        """Gangs that are bound in part, and jobs placed only on nodes that the waiting gangs could not use anyway."""
        names = cycle.nodes.names
        return frozenset(
            job
            for job in contenders(cycle)
            if job.steps
            if (job.record.placed and not job.ran_before)
            or not any(names[n] in contested for step in job.steps if type(step) is Placement for n in step.nodes)
        )

    def _read(self, cycle: Cycle, run: _Run) -> Reading:
        bystanders = self._bystanders(cycle, run.contested)
        return Reading(cycle, Budget(), {}, frozenset(job for job in bystanders if job.key not in run.jobs))

    @staticmethod
    def _withhold(improvement: Improvement, reading: Reading, run: _Run) -> SolverReport:
        cycle, others = improvement.cycle, len(run.gangs) - 1
        gangs = run.gangs[0] + (f" and {counted(others, 'other job')}" if others else "")
        reason = Reason("solving", f"the solver is arranging {counted(len(run.jobs), 'job')} to make room for {gangs}")
        awaited = set(run.gangs)
        for job in reversed(reading.jobs):
            if job.steps or job.key in awaited:
                cycle.withdraw(job)
                job.reason, job.no_victims, job.restless = reason, (), True
        cycle.wake_at(cycle.now + max(run.budget.seconds, 0) + 2 * _GRACE_SECONDS)
        return SolverReport(cycle.policy.solver.name, "feasible", {"cause": reason.message})

    @staticmethod
    def _finish(improvement: Improvement, run: _Run) -> SolverReport:
        cycle = improvement.cycle
        if run.error:
            raise run.error
        if not (run.done and run.layout.improved()):
            return improvement.report("fallback", "the search ended with nothing better")
        # A job that came meanwhile gets no place here. It has its turn afterwards, on the room that is left.
        reading, places = Reading(cycle, Budget(), {}), {}
        for shape, part in reading.parts.items():
            found = run.layout.places[known] if (known := run.parts.get(_name(shape))) else {}
            if any(run.node_names[node] not in cycle.nodes.index for node in found):
                raise RefusedError("a node left during the search")
            places[part] = {cycle.nodes.index[run.node_names[node]]: count for node, count in found.items()}
        improvement.take(reading, places, Budget())
        return improvement.report("optimal" if improvement.is_unbeatable() else "feasible")
