"""From a finished cycle to its plan."""

from collections.abc import Iterable
from itertools import chain, repeat
from operator import attrgetter

from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.objects import Phase, Pod
from vcpolicy.cluster.quantity import nonzero
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.plan import Assignment, Evicted, JobOutcome, Plan, QueueOutcome, SolverReport
from vcpolicy.engine.vocabulary import Reason, counted
from vcpolicy.engine.work import Eviction, Job, Placement, QueueState, Shape


def _phase(record: JobRecord, admitted: bool, stuck: bool) -> Phase:
    """As Volcano's controllers expect it. Pods that this plan binds do not count yet."""
    group = record.group
    if group is None:
        return "Pending"
    if stuck and any(pod.state == "running" for pod in record.placed):
        return "Unknown"
    scheduled = record.started + record.failed
    if scheduled and scheduled >= group.min_member:
        return "Running" if record.placed or record.pending or record.gated else "Completed"
    return "Inqueue" if admitted or group.phase == "Inqueue" else "Pending"


def _reason(job: Job, waiting: int) -> Reason:
    """For a job that waits although nothing has refused it."""
    record, actions = job.record, job.cycle.policy.actions
    if not job.admitted:
        return Reason(
            "no-action", f"it is not admitted, and none of the policy's {counted(len(actions), 'action')} admits"
        )
    if job.promised:
        return Reason("room-being-freed", f"room is kept for {counted(job.promised, 'pod')} until other pods have left")
    if record.gated:
        gates = ", ".join(sorted({gate for pod in record.gated for gate in pod.gates}))
        return Reason("gated", f"scheduling gates hold back {counted(len(record.gated), 'pod')}: {gates}")
    missing = "allocate" if "allocate" not in actions else "backfill"
    return Reason("no-action", f"the policy lacks the action {missing}, which would place {counted(waiting, 'pod')}")


def _job_outcome(job: Job, bound: int) -> JobOutcome:
    record, group = job.record, job.group
    waiting = record.unbound - bound
    reason = None
    if waiting or not job.admitted:
        satisfied = job.promised and job.meets(job.minimums, promised=True) and not (job.unplaced and job.ready)
        reason = (None if satisfied else job.reason) or _reason(job, waiting)
        if job.no_victims and not satisfied:
            notes = "".join(f"; {action} cannot help: {why.message}" for action, why in job.no_victims)
            reason = Reason(reason.code, reason.message + notes, reason.plugin)
    fresh = job.admitted and (group.phase == "Pending" or bound > 0 or job.promised > 0)
    phase = _phase(record, fresh, stuck=bool(record.placed) and not job.ready)
    return JobOutcome(job.key, record.queue, phase, waiting, reason, group.min_member, job.started, group.created)


def _record_outcome(record: JobRecord, reason: Reason | None, stuck: bool = False) -> JobOutcome:
    group = record.group
    minimum, created = (group.min_member, group.created) if group else (0, min(p.created for p in record.pods.values()))
    return JobOutcome(
        record.key, record.queue, _phase(record, False, stuck), record.unbound, reason, minimum, record.started, created
    )


def _queue_outcome(queue: QueueState) -> QueueOutcome:
    granted = queue.entitlement
    used = (granted.account if granted else queue.account).used
    allocated, requested = nonzero(used), nonzero(queue.requested())
    deserved, ceiling = (granted.deserved, granted.ceiling) if granted else ({}, {})
    return QueueOutcome(queue.name, allocated, requested, queue.spec.guarantee, deserved, ceiling)


def _assign(job: Job, plan: Plan) -> int:
    """Give the job's placements their pods, the first in task order to the binds. Returns how many are bound."""
    names, given, bound = job.cycle.nodes.names, dict[Shape, int](), len(plan.binds)
    kept = plan.pipelined if job.promised and job.meets(job.minimums, promised=True) else plan.held
    for binds, assignments in ((True, plan.binds), (False, kept))[: 2 if job.promised else 1]:
        for step in job.steps:
            if type(step) is Placement and step.binds == binds:
                start = given.get(step.shape, 0)
                given[step.shape] = end = start + len(step.nodes)
                prepared = step.prepared if binds and step.prepared else repeat(None)
                assignments += map(Assignment, step.shape.pods[start:end], map(names.__getitem__, step.nodes), prepared)
    return len(plan.binds) - bound


def _nominations(cycle: Cycle, plan: Plan) -> dict[Pod, str]:
    records = chain((job.record for job in cycle.waiting), (record for record, _ in cycle.strays))
    nodes = {pod: "" for record in records for pod in record.pending if pod.nominated}
    for each in plan.binds if nodes else ():
        nodes.pop(each.pod, None)
    nodes |= {each.pod: each.node for each in plan.pipelined}
    return {pod: node for pod, node in nodes.items() if node != pod.nominated}


def plan_of(cycle: Cycle, report: SolverReport, settled: Iterable[JobRecord]) -> Plan:
    """`settled` are jobs with nothing waiting whose phase may have changed."""
    plan = Plan(report, notices=sorted(cycle.notices))
    outcomes = plan.pod_groups
    for job in {**cycle.tried, **dict.fromkeys(sorted(cycle.waiting, key=attrgetter("key")))}:
        outcomes.append(_job_outcome(job, _assign(job, plan) if job.steps else 0))
    outcomes += [_record_outcome(record, reason) for record, reason in cycle.strays]
    gangs = bool(cycle.hooks.by_name["job_minimums"])
    for record in settled:
        if record.group and not record.foreign:
            short = gangs and record.started < record.group.min_member
            outcomes.append(_record_outcome(record, None, short))
    outcomes.sort(key=attrgetter("name"))
    plan.evictions = [
        Evicted(step.pod, step.pod.node, step.job.key if step.job else "", step.action)
        for step in (cycle.steps if cycle.evicted else ())
        if isinstance(step, Eviction)
    ]
    plan.nominations = _nominations(cycle, plan)
    plan.queues = [_queue_outcome(queue) for queue in cycle.queues.values()]
    return plan
