"""The last check before a plan leaves the engine.

It replays the cycle's steps on fresh copies of the room and the accounts, so it trusts neither the solver nor the
cycle's own bookkeeping.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from vcpolicy.cluster.nodes import IntArray
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.cluster.quantity import Amounts, add_to
from vcpolicy.engine.allotting import Allotment
from vcpolicy.engine.checks import Check
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.eviction.audit import eviction_faults
from vcpolicy.engine.sub_groups import sub_group_fault
from vcpolicy.engine.together import Together
from vcpolicy.engine.vocabulary import Account, Reason
from vcpolicy.engine.work import Eviction, Job, Placement, Shape
from vcpolicy.engine.world import Load, Room

Fault = tuple[Job, str]


def _copies(nodes: Sequence[int]) -> int | IntArray:
    """For each pod, its number among those that go to its node."""
    if len(set(nodes)) == len(nodes):
        return 1
    seen, numbers = dict[int, int](), []
    for node in nodes:
        seen[node] = number = seen.get(node, 0) + 1
        numbers.append(number)
    return np.array(numbers)


class _Replay:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._room = cycle, Room(cycle.cluster)
        self._used: dict[Account, Amounts] = {}
        self._bound = Counter[Shape]()

    def _charge(self, job: Job, amounts: Amounts, times: int) -> None:
        for account in job.accounts:
            add_to(self._used.get(account) or self._used.setdefault(account, dict(account.initial)), amounts, times)

    def evict(self, step: Eviction) -> None:
        self._room.worlds(False)[0].move(step.pod, (step.node,), -1)
        self._charge(step.victim, step.pod.request.amounts, -1)

    def _allot(self, step: Placement, nodes: Sequence[int], prepared: list[Preparation | None]) -> str | None:
        """Check that the pods just moved in got their shares, and note what must be written for each that is bound."""
        shape, first = step.shape, len(prepared)
        prepared += [None] * len(nodes)
        pods = shape.pods[self._bound[shape] : self._bound[shape] + len(nodes)] if step.binds else []
        self._bound[shape] += len(pods)
        for rule in shape.statement.allotments:
            shares = rule.ledger.latest(self._room)
            if None in shares:
                return f"{self._cycle.nodes.names[nodes[shares.index(None)]]} is a node {rule.reason}"
            for at, more in enumerate(map(rule.ledger.preparation, pods, nodes, shares), first):
                if more:
                    prepared[at] = known.joined(more) if (known := prepared[at]) else more
        return None

    def place(self, step: Placement) -> str | None:
        """Apply the step, and say what it breaks."""
        shape, nodes, names = step.shape, step.nodes, self._cycle.nodes.names
        job, statement, request, worlds = shape.job, shape.statement, shape.request, self._room.worlds(step.binds)
        if statement.refusal:
            return statement.refusal.message
        for mask in statement.masks:
            allowed = mask.allowed.data
            for node in nodes:
                if not allowed[node]:
                    return f"{names[node]} is a node {mask.reason}"
        for rule in statement.rules:
            if isinstance(rule, Together) and rule.hard and not rule.admits(self._room.later, nodes):
                return f"its pods would not lie in one {rule.limit.name}"
            if isinstance(rule, Check) and not all(map(rule.accepts, nodes)):
                return f"it would use a node {rule.reason}"
        rules = [r for r in statement.rules if not isinstance(r, Allotment | Together)] if statement.rules else ()
        prepared: list[Preparation | None] = []
        for usage_mask in statement.usage_masks:
            for world in worlds:
                verdicts = usage_mask.allowed(Load(world, request, np.array(nodes), _copies(nodes))).tolist()
                if not all(verdicts):
                    return f"{names[nodes[verdicts.index(False)]]} is a node {usage_mask.reason}"
        for batch in [(node,) for node in nodes] if rules and len(nodes) > 1 else (nodes,):
            for rule in rules:
                for world in worlds:
                    if (verdict := rule.allowed(world)) is not None and not verdict[batch[0]]:
                        return f"{names[batch[0]]} is a node {rule.reason}"
            self._room.move(shape.pod, batch, 1, step.binds)
            if statement.allotments and (fault := self._allot(step, batch, prepared)):
                return fault
        step.prepared = prepared
        for world in worlds:
            if resource := world.lacks(request, nodes):
                return f"a node would run out of {resource}"
        self._charge(job, request.amounts, len(nodes))
        for limit in job.limits:
            used, ceiling = self._used[limit.account], limit.ceiling
            for resource in request.amounts:
                if resource in ceiling and used[resource] > ceiling[resource]:
                    return f"{limit.account.name} would exceed its {limit.name} of {resource}"
        return None


def _unready(job: Job) -> Reason | None:
    try:
        return job.cycle.hooks.objection("job_unready", job)
    except Exception as error:
        return job.cycle.hooks.blame(error)


def _gang_fault(job: Job) -> str | None:
    if job.blocked or not job.admitted:
        return "it may not be placed at all"
    bound: dict[str | None, int] = {None: 0}
    for step in job.steps:
        if type(step) is Placement:
            if step.shape.placed > len(step.shape.pods):
                return "it has fewer pods than were placed"
            if step.binds:
                role = step.shape.pod.role
                bound[None] += len(step.nodes)
                bound[role] = bound.get(role, 0) + len(step.nodes)
    if bound[None]:
        record, evicted = job.record, job.cycle.evicted
        there = []
        if record.placed or record.succeeded:
            there = [
                p for p in record.pods.values() if p.state in ("bound", "running", "succeeded") and p not in evicted
            ]
        for minimum in job.minimums:
            role_or_all = minimum.role
            have = bound.get(role_or_all, 0) + (sum(role_or_all in (None, pod.role) for pod in there) if there else 0)
            if have < minimum.count and minimum.policy is None:
                return f"it would start with {have} of the {minimum.count} pods that it needs"
        if job.cycle.hooks.by_name["job_unready"] and (reason := _unready(job)):
            return reason.message
        if job.sub_groups:
            binds = [(step.shape.pod, len(step.nodes)) for step in job.steps if type(step) is Placement and step.binds]
            return sub_group_fault(job.sub_groups, job.minimums, there, binds)
    return None


def faults(cycle: Cycle) -> Iterator[Fault]:
    """Jobs whose steps break a promise. Stops at a bad placement, since what follows it may rest on it."""
    replay = _Replay(cycle)
    jobs: dict[Job, None] = {}
    for step in cycle.steps:
        if isinstance(step, Eviction):
            replay.evict(step)
            continue
        job = step.shape.job
        jobs[job] = None
        try:
            fault = replay.place(step)
        except Exception as error:
            fault = cycle.hooks.blame(error).message
        if fault:
            yield job, fault
            return
    for job in jobs:
        if fault := _gang_fault(job):
            yield job, fault
    if cycle.evicted:
        yield from eviction_faults(cycle)


def audit(cycle: Cycle) -> None:
    """Drop the steps of each job at fault, loudly, and keep the rest."""
    while found := list(faults(cycle)):
        for job, fault in found:
            for step in [step for step in cycle.evicted.values() if step.victim is job and step.job is None]:
                cycle.undo(step)
            cycle.block(job, Reason("error", f"the audit refused its placement by {cycle.policy.solver.name}: {fault}"))
