"""What a change of policy is, and what it would do to a cluster in one cycle."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.quantity import PODS, format_amount, format_amounts
from vcpolicy.cluster.requests import total_of
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import schedule
from vcpolicy.policy.changes import Change, policy_changes

JobMove = Literal["starts", "stops", "changes"]


class Totals(Struct, rename="camel"):
    pods_bound: int
    pods_pipelined: int
    pods_evicted: int
    jobs_waiting: int
    nodes_used: int
    """Nodes that get a pod."""
    resources_bound: dict[str, str]


class JobState(Struct):
    bound: int = 0
    pipelined: int = 0
    admitted: bool = True
    reason: str | None = None

    @property
    def placed(self) -> int:
        return self.bound + self.pipelined


class JobChange(Struct):
    job: str
    queue: str
    change: JobMove
    old: JobState
    new: JobState


class Losses(Struct):
    pods: list[str] = []
    causes: list[str] = []
    """Such as `preempt for ns/job`."""


class EvictionChange(Struct):
    job: str
    old: Losses
    new: Losses


class QueueChange(Struct):
    queue: str
    resource: str
    deserved: tuple[str | None, str | None]
    """Old and new. None where no plugin grants the queue a share of the resource."""
    allocated: tuple[str, str]


class Effects(Struct, rename="camel"):
    old: Totals
    new: Totals
    jobs: list[JobChange]
    evictions: list[EvictionChange]
    queues: list[QueueChange]
    pods_moved: int
    """Bound under both policies, but to different nodes."""
    notices: list[str]
    """What only the new plan reports."""


class Diff(Struct):
    policy: list[Change]
    effects: Effects | None


def diff(old: Policy, new: Policy, snapshot: Snapshot | None = None, now: float | None = None) -> Diff:
    changes = policy_changes(old, new)
    if snapshot is None:
        return Diff(changes, None)
    now = next(clock for clock in (now, snapshot.taken_at, time.time()) if clock is not None)
    before = schedule(snapshot, old, now)
    # A solver with a time limit need not give the same plan twice, and that is no effect of the policy.
    after = schedule(snapshot, new, now) if changes else before
    return Diff(changes, plan_effects(before, after))


def plan_effects(old: Plan, new: Plan) -> Effects:
    nodes = {bind.pod.key: bind.node for bind in old.binds}
    losses = _losses(old), _losses(new)
    evictions = [
        EvictionChange(job, losses[0][job], losses[1][job])
        for job in sorted({*losses[0], *losses[1]})
        if losses[0][job] != losses[1][job]
    ]
    known = set(old.notices)
    return Effects(
        old=_totals(old),
        new=_totals(new),
        jobs=sorted(_job_changes(old, new), key=lambda each: ("stops", "starts", "changes").index(each.change)),
        evictions=evictions,
        queues=list(_queue_changes(old, new)),
        pods_moved=sum(nodes.get(bind.pod.key, bind.node) != bind.node for bind in new.binds),
        notices=[notice for notice in new.notices if notice not in known],
    )


def _totals(plan: Plan) -> Totals:
    amounts = total_of([bind.pod.request for bind in plan.binds])
    return Totals(
        pods_bound=len(plan.binds),
        pods_pipelined=len(plan.pipelined),
        pods_evicted=len(plan.evictions),
        jobs_waiting=sum(outcome.reason is not None for outcome in plan.pod_groups),
        nodes_used=len({bind.node for bind in plan.binds}),
        resources_bound=format_amounts({name: amount for name, amount in amounts.items() if amount and name != PODS}),
    )


def _states(plan: Plan) -> defaultdict[str, JobState]:
    bound = Counter(job_key_of(each.pod) for each in plan.binds)
    pipelined = Counter(job_key_of(each.pod) for each in plan.pipelined)
    states = defaultdict[str, JobState](JobState)
    for job in plan.pod_groups:
        reason = job.reason.message if job.reason else None
        states[job.name] = JobState(bound[job.name], pipelined[job.name], job.phase != "Pending", reason)
    return states


def _job_changes(old: Plan, new: Plan) -> Iterator[JobChange]:
    before, after = _states(old), _states(new)
    for job, queue in sorted({each.name: each.queue for each in (*old.pod_groups, *new.pod_groups)}.items()):
        was, now = before[job], after[job]
        if bool(was.placed) != bool(now.placed):
            yield JobChange(job, queue, "starts" if now.placed else "stops", was, now)
        elif (was.bound, was.pipelined, was.admitted) != (now.bound, now.pipelined, now.admitted):
            yield JobChange(job, queue, "changes", was, now)


def _losses(plan: Plan) -> defaultdict[str, Losses]:
    losses = defaultdict[str, Losses](Losses)
    for each in plan.evictions:
        lost = losses[job_key_of(each.pod)]
        lost.pods.append(each.pod.key)
        lost.causes.append(f"{each.action} for {each.for_job}" if each.for_job else each.action)
    for lost in losses.values():
        lost.pods, lost.causes = sorted(lost.pods), sorted(set(lost.causes))
    return losses


def _queue_changes(old: Plan, new: Plan) -> Iterator[QueueChange]:
    def amounts(plan: Plan, part: str) -> dict[tuple[str, str], str]:
        return {
            (queue.name, resource): format_amount(resource, amount)
            for queue in plan.queues
            for resource, amount in getattr(queue, part).items()
            if resource != PODS
        }

    deserved = amounts(old, "deserved"), amounts(new, "deserved")
    allocated = amounts(old, "allocated"), amounts(new, "allocated")
    for key in sorted({*deserved[0], *deserved[1], *allocated[0], *allocated[1]}):
        shares = deserved[0].get(key), deserved[1].get(key)
        held = allocated[0].get(key, "0"), allocated[1].get(key, "0")
        if (shares[0] or "0") != (shares[1] or "0") or held[0] != held[1]:
            yield QueueChange(*key, shares, held)
