"""Scheduling rules as data, in CEL."""

from collections.abc import Hashable, Sequence
from datetime import timedelta
from math import isnan
from typing import Any

import numpy as np

from vcpolicy.api import (
    Cycle,
    Filter,
    Job,
    Limit,
    Plugin,
    Pod,
    Reason,
    Running,
    Score,
    Shape,
    VictimRule,
    hookimpl,
)
from vcpolicy.plugins.rules.bound import Bound
from vcpolicy.plugins.rules.expressions import Failure
from vcpolicy.plugins.rules.fields import Subject, together
from vcpolicy.plugins.rules.limits import Cap
from vcpolicy.plugins.rules.model import RulesArguments
from vcpolicy.plugins.rules.placement import NodeRule

_SWITCHES = {
    "filter": ("enablePredicate",),
    "score": ("enableNodeOrder",),
    "order": ("enableJobOrder",),
    "protect": ("enablePreemptable", "enableReclaimable", "enabledVictim"),
    "limit": ("enabledAllocatable",),
}
_SHARED = ("pod.requests", "pod.role", "pod.namespace")
"""The same for all pods of a shape."""
_PARTIAL = ("job.name", "job.labels", "job.age", "pod.name", "pod.priority", "pod.age", "pod.runtime", "now")
"""What may differ, or come to, between waiting jobs that the engine takes to be alike."""


class Rules(Plugin[RulesArguments]):
    """Filters, scores, orders, admits, protects and limits by CEL expressions."""

    def __init__(self, arguments: RulesArguments) -> None:
        super().__init__(arguments)
        self._filters = [NodeRule(rule) for rule in arguments.filter]
        self._scores = [NodeRule(rule) for rule in arguments.score]
        self._caps = [Cap(rule) for rule in arguments.limit]
        self._orders = [(each := Bound(rule, rule.by), each.asker(0)) for rule in arguments.order]
        self._admits = [(admit := Bound(rule, rule.require), admit.asker(True)) for rule in arguments.admit]
        self._protects = [(protect := Bound(rule), protect.asker(False)) for rule in arguments.protect]
        reads = dict.fromkeys(read for rule in self._filters + self._scores for read in rule.reads)
        traits = [read.getter() for read in reads if read.variable.startswith("pod.") and read.variable not in _SHARED]
        self._traits = together(traits)
        of_jobs: list[Bound[Any]] = [*self._caps, *dict(self._orders), *dict(self._admits)]
        unshaped = [read for rule in of_jobs for read in rule.reads if read.variable not in _SHARED]
        by_pod = any(read.variable.startswith("pod.") for read in unshaped)
        self.impartial = not (by_pod or any(read.variable in _PARTIAL for read in (*reads, *unshaped)))
        needed_for = {
            "shape_traits": traits,
            "node_filters": self._filters,
            "node_scores": self._scores,
            "job_barred": self._admits or self._orders,
            "job_key": self._orders,
            "job_limits": self._caps,
            "protections": self._protects,
        }
        for hook, needed in needed_for.items():
            if not needed:
                setattr(self, hook, None)  # hides it from the engine, which then has nothing to call

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cycle, self._ranks = cycle, dict[Job, tuple[float, ...]]()
        for rule in self._filters + self._scores:
            rule.open(cycle)
        for cap in self._caps:
            cap.open(cycle)
        for kind, switches in _SWITCHES.items():
            for switch in switches:
                if getattr(self.arguments, kind) and not self.switches[switch]:
                    cycle.notice(f"the policy has {kind} rules, and turns them off with {switch}: false")

    @hookimpl
    def job_barred(self, job: Job) -> Reason | None:
        subject = Subject(job.cycle, job.record)
        if not job.record.placed:
            for bound, ask in self._admits:
                if (verdict := ask(subject)) is not True:
                    if verdict is False:
                        return Reason("not-admitted", f"it is refused by {bound.rule.signature}")
                    return bound.failed(verdict, job.cycle)
        ranks = []
        for order, ask in self._orders:
            value = ask(subject)
            if type(value) is timedelta:
                value = value.total_seconds()
            elif type(value) is Failure:
                return order.failed(value, job.cycle)
            ranks.append(0 if isnan(value) else -value)
        self._ranks[job] = tuple(ranks)
        return None

    @hookimpl
    def job_key(self, job: Job) -> tuple[float, ...]:
        return self._ranks.get(job) or (0,) * len(self._orders)

    @hookimpl
    def job_limits(self, job: Job) -> Sequence[Limit] | Reason:
        subject, limits = Subject(job.cycle, job.record), []
        for cap in self._caps:
            for key in cap.keys_of(subject):
                if isinstance(limit := cap.limits[key], Limit):
                    limits.append(limit)
                elif job.record.waits:
                    return limit
        return limits

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return self._traits(Subject(self._cycle, None, pod))  # type: ignore[arg-type]

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        job = shape.job
        said: tuple[Filter, ...] = ()
        subject = Subject(job.cycle, job.record, shape.pod)
        for rule in self._filters:
            if more := rule.statements[rule.inputs(subject)]:
                said += more
                # Unlike room, "is half full" can come true through another job's bind.
                job.restless |= rule.moves
        return said

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        subject = Subject(shape.job.cycle, shape.job.record, shape.pod)
        said: tuple[Score, ...] = ()
        for rule in self._scores:
            said += rule.statements[rule.inputs(subject)]
        return said

    @hookimpl
    def protections(self, running: Running) -> tuple[VictimRule, ...]:
        cycle, records = running.cycle, running.records
        subjects = [
            Subject(cycle, records[j], pod) for j, pod in zip(running.job_of.tolist(), running.pods, strict=True)
        ]
        said = []
        for bound, ask in self._protects:
            verdicts = list(map(ask, subjects))
            for failure in {verdict for verdict in verdicts if type(verdict) is Failure}:
                bound.failed(failure, cycle)
            allowed = np.array([verdict is False for verdict in verdicts], bool)
            said.append(VictimRule(f"protected by {bound.rule.signature}", allowed, always=True))
        return tuple(said)
