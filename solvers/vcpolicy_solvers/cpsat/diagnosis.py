"""Whether one waiting gang could start beside the jobs before it and, if not, which constraints conflict."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np

from vcpolicy.api import Diagnosis, Job, counted, describe_amount, faults
from vcpolicy_solvers.cpsat.adopting import RefusedError, adopt, entangled
from vcpolicy_solvers.cpsat.bound import Prospects
from vcpolicy_solvers.cpsat.budget import Budget, OutOfTimeError
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.model import Model
from vcpolicy_solvers.cpsat.problem import MEDIUM, UNLIMITED, Gang
from vcpolicy_solvers.cpsat.reading import Reading, is_placeable
from vcpolicy_solvers.cpsat.search import Search
from vcpolicy_solvers.cpsat.standing import Standing, contenders
from vcpolicy_solvers.cpsat.variables import Scope

_NAMED_JOBS = 6
"""Up to this many earlier jobs are each a constraint of their own. More count as one."""
_WORK = 0.3


def _with_helpers(gangs: set[Gang]) -> set[Gang]:
    """Another gang's pods may be needed to satisfy an affinity, or to even out a spread."""
    while more := {part.gang for part in entangled(part for gang in gangs for part in gang.parts)} - gangs:
        gangs = gangs | more
    return gangs


class _Question:
    """The gang's constraints by name, any of which can be left out."""

    def __init__(self, reading: Reading, job: Job, budget: Budget) -> None:
        self._reading, self._budget, problem = reading, budget, reading.problem
        self._gang = gang = problem.gangs[reading.jobs.index(job)]
        self._shapes = {reading.parts[shape].kind: shape for shape in job.shapes}
        self._kinds = {kind: (kind.allowed, kind.groups) for kind in self._shapes}
        self.layout = layout = Layout(problem)
        self._earlier = [each for each in problem.gangs[: gang.rank] if each.minimums and not layout.lacking(each)]
        self.texts: dict[Hashable, str] = {}
        if len(self._earlier) > _NAMED_JOBS:
            self.texts["earlier"] = f"the {len(self._earlier)} jobs that start before it"
        else:
            self.texts |= {each: f"job {reading.jobs[each.rank].key} starts before it" for each in self._earlier}
        for limit in job.limits:
            self.texts["limit", limit.account] = f"the {limit.name} of {limit.account.name}"
        for kind, shape in self._shapes.items():
            for mask in shape.statement.masks:
                self.texts[mask] = f"it cannot use {counted(int((~mask.allowed).sum()), 'node')} {mask.reason}"
            for group in (group for group in kind.groups if kind in group.bound):
                self.texts[group] = f"it cannot use a node {group.reason}"
        for resource in sorted(problem.resources, key=lambda resource: "/" in resource):
            amounts = sorted({shape.request.amounts.get(resource, 0) for shape in job.shapes} - {0})
            each = " or ".join(describe_amount(resource, amount) for amount in amounts)
            self.texts["room", resource] = f"the nodes' free {resource}" + (f" (a pod needs {each})" if each else "")

    def _relaxed(self, kept: Collection[Hashable]) -> Layout:
        problem, accounts = self._reading.problem, self._reading.accounts
        for kind, (allowed, groups) in self._kinds.items():
            masks = self._shapes[kind].statement.masks
            kind.groups = [group for group in groups if group in kept or group not in self.texts]
            kind.allowed = allowed
            if any(mask not in kept for mask in masks):
                everywhere = np.ones_like(allowed)
                kind.allowed = np.logical_and.reduce([everywhere, *(mask.allowed for mask in masks if mask in kept)])
        free, ceilings = problem.free.copy(), problem.ceilings.copy()
        required = {each for each in self._earlier if each in kept or "earlier" in kept}
        gangs = sorted(_with_helpers({*required, self._gang}), key=lambda each: each.rank)
        parts = [part for each in gangs for part in each.parts]
        for row, resource in enumerate(problem.resources):
            if ("room", resource) not in kept:
                free[row] = sum(int(part.kind.need[row]) * part.count for part in parts)
        for account, row in accounts.items():
            if ("limit", account) in self.texts and ("limit", account) not in kept:
                ceilings[row] = UNLIMITED
        start = {part: problem.start.get(part, {}) for part in parts if part.gang in required}
        kinds, floors = list({part.kind: None for part in parts}), np.zeros_like(ceilings)
        layout = Layout(
            replace(problem, free=free, gangs=gangs, kinds=kinds, floors=floors, ceilings=ceilings, start=start)
        )
        layout.places = {part: {} for part in self._reading.parts.values()} | layout.places
        return layout

    def possible(self, kept: Collection[Hashable], search: bool = False) -> bool | None:
        """None if that is not settled. If it is possible, `layout` shows how."""
        gang, layout = self._gang, self._relaxed(kept)
        problem, prospects = layout.problem, Prospects(layout, Budget())
        self.layout = layout
        if gang in prospects.hopeless:
            return False
        if len(problem.gangs) <= _NAMED_JOBS or problem.size <= MEDIUM:
            optional = [each for each in problem.gangs if layout.lacking(each)]
            started = [each for each in problem.gangs if not layout.lacking(each)]
            model = Model(layout, Scope(problem.usable_nodes, optional, started))
            model.cp.add(model.variables.starts[gang] == 1)
            outcome = model.maximize(0, self._budget, _WORK)
            if outcome.change is not None:
                layout.apply(outcome.change)
            if outcome.change is not None or outcome.proved:
                return outcome.change is not None
        improver = Search(layout, prospects, self._budget)
        while search and not self._budget.spent:
            if improver.advance(gang, patience=8):
                return True
        return None

    def conflict(self, kept: list[Hashable]) -> list[str]:
        """Leaves out, one by one, each constraint without which the rest still conflict."""
        for each in list(kept):
            if not self._budget.spent and self.possible(fewer := [other for other in kept if other != each]) is False:
                kept = fewer
        return list(dict.fromkeys(self.texts[each] for each in kept))


def _witness(reading: Reading, job: Job, layout: Layout) -> Diagnosis:
    """A layout counts only once the audit has accepted it."""
    cycle = job.cycle
    before = Standing(cycle, contenders(cycle))
    try:
        adopt(reading, layout.places, Budget(deadline=0))
        for _, fault in faults(cycle):
            raise RefusedError(fault)
    except RefusedError as refusal:
        return Diagnosis("unknown", f"the only arrangement found was refused: {refusal}")
    finally:
        before.restore()
    parts = [reading.parts[shape] for shape in job.shapes]
    nodes = [
        cycle.nodes.names[node] for part in parts for node, count in layout.places[part].items() for _ in range(count)
    ]
    message = f"greedy missed it: {counted(len(nodes), 'pod')} fit beside the jobs before it, if placed together"
    return Diagnosis("feasible", message, nodes=tuple(sorted(nodes)))


def diagnose(job: Job, budget: Budget) -> Diagnosis | None:
    if job not in job.cycle.tried or job.blocked or job.has_started:
        return None
    try:
        reading = Reading(job.cycle, budget, {})
    except OutOfTimeError:
        return Diagnosis("unknown", "the time limit was reached before the search began")
    if job not in reading.jobs:
        return Diagnosis("unknown", "it holds room, is too far down the queue, or has a rule that is not modelled")
    if not all(map(is_placeable, job.shapes)):
        return None
    question = _Question(reading, job, budget)
    kept = [each for each in question.texts if each != "earlier" and not isinstance(each, Gang)]
    doubts = ["order", "limit", *(["pinned"] if reading.pins_bindings else [])]
    if (possible := question.possible(kept)) is not False:
        possible = question.possible(kept := list(question.texts), search=True)
        doubts.append("tiers")
    if possible:
        return _witness(reading, job, question.layout)
    if possible is None:
        return Diagnosis("unknown", f"{budget.describe_end()} with neither an arrangement nor a proof")
    if doubt := next(filter(None, map(reading.caveats.get, doubts)), None):
        return Diagnosis("unknown", f"the solver found no arrangement, but {doubt}")
    pods = counted(max(count for _, count in reading.parts[job.shapes[0]].gang.minimums), "pod")
    conflict = (f"{pods} must start together", *question.conflict(kept), *reading.caveats.values())
    return Diagnosis("infeasible", "no arrangement of the waiting pods on free room starts it", conflict)
