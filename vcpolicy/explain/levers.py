"""Guesses at what would get a job past its standstill. They may be generous or wrong: each is tried, then cut down."""

from collections.abc import Callable, Iterable, Iterator
from math import ceil

from vcpolicy.cluster.constraints import tolerates
from vcpolicy.cluster.hypernodes import network_of
from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.objects import PriorityClass, Queue, ResourceQuota
from vcpolicy.cluster.quantity import PODS, Amounts, add_to, dominant_share, excess, nonzero
from vcpolicy.engine.vocabulary import Limit
from vcpolicy.engine.work import Job, Placement
from vcpolicy.explain import changes
from vcpolicy.explain.changes import Dial
from vcpolicy.explain.scene import line_of
from vcpolicy.explain.standstill import Standstill

Lever = Callable[[Standstill], Iterable[Dial]]

_FEW = 6
"""A list of more nodes or jobs than this is no advice."""
_CROWD = 20
"""With more jobs than this waiting ahead, the room on a few nodes goes to them."""
_NEW_NODES, _MOST_NEW_NODES = 100, 10_000
"""More new nodes are proposed only up to half the cluster, or twice what the job itself needs."""
_SHARES = ("quota", "not-admitted")


def _overruns(still: Standstill) -> Iterator[tuple[Limit, Amounts]]:
    for limit in still.job.limits if still.job else ():
        used = still.used[limit.account]
        after = {name: used.get(name, 0) + amount for name, amount in still.need.items() if name in limit.ceiling}
        if over := excess(after, limit.ceiling):
            yield limit, over


def _rivals(still: Standstill) -> list[Job]:
    """Jobs ahead that lack room for a resource that it needs."""
    needed = {name for name, amount in still.need.items() if amount and name != PODS}
    stuck = (each for each in still.ahead if each.reason and each.reason.code in ("no-room", "quota"))
    return [each for each in stuck if not each.has_started and not needed.isdisjoint(each.record.wanted)]


def repair(still: Standstill) -> Iterator[Dial]:
    """What no amount of room makes up for."""
    record, code, cycle = still.record, still.reason.code, still.cycle
    if code == "no-podgroup":
        yield changes.create_group(record)
    elif code == "no-queue" and record.queue not in cycle.queues:
        yield changes.create_queue(record.queue)
    elif code == "queue-closed":
        yield changes.open_queue(cycle.queues[record.queue].spec)
    elif code == "gated":
        yield changes.remove_gates(record.gated)
    elif code == "too-few-pods":
        yield from shrink(still)
    elif code == "no-action":
        yield from [changes.add_action(name) for name in ("allocate", "backfill") if name not in cycle.policy.actions]


def raise_limits(still: Standstill) -> Iterator[Dial]:
    cycle, job = still.cycle, still.job
    if job is None or still.reason.code not in _SHARES:
        return
    for queue in line_of(cycle, job.queue):
        account = queue.entitlement.account if queue.entitlement else queue.account
        after = dict(still.used.get(account, account.used))
        add_to(after, still.need)
        for other in () if job.admitted else cycle.queues.values():
            if queue in line_of(cycle, other):
                add_to(after, cycle.reserved[other.name])
        for name, over in excess(after, queue.spec.capability).items():
            if name in queue.spec.capability and name != PODS:
                yield changes.raise_capability(queue.spec, name, over)
    for quota in () if job.admitted else cycle.cluster.all(ResourceQuota).values():
        for name, amount in job.group.quota_usage.items():
            if quota.key in still.reason.message and name in quota.hard and amount:
                yield changes.raise_quota(quota, name, amount + max(quota.used.get(name, 0) - quota.hard[name], 0))
    for limit, overrun in _overruns(still):
        use = cycle.source_of(limit)
        for rule in dict(use.arguments)["limit"] if use.name == "rules" else ():
            if rule.title in limit.account.name:
                yield from (changes.raise_rule(use, rule.name, r, limit.ceiling[r], n) for r, n in overrun.items())


def raise_weight(still: Standstill) -> Iterator[Dial]:
    queue = still.cycle.cluster.all(Queue).get(still.record.queue)
    if queue and still.reason.code == "quota" and still.reason.plugin == "proportion":
        others = sum(each.spec.weight for each in still.cycle.queues.values() if each.totals.jobs) - queue.weight
        if others > 0:
            yield changes.raise_weight(queue, 16 * others)


def uncordon(still: Standstill) -> Iterator[Dial]:
    if still.shape:
        nodes, masks = still.cycle.nodes, still.options.statement.masks
        cordoned = [node for node in still.nearest(~still.unmasked & still.real) if nodes.nodes[node].unschedulable]
        cordoned.sort(key=lambda node: sum(not mask.allowed[node] for mask in masks))
        yield from (changes.uncordon(nodes.nodes[node]) for node in cordoned[: min(still.missing, _FEW)])


def grow(still: Standstill) -> Iterator[Dial]:
    if still.shape and still.missing <= _FEW and len(_rivals(still)) <= _CROWD:
        among = still.unfiltered & still.real
        large = among & still.large_enough
        for node, lacks in still.shortfalls(large if large.any() else among).items():
            yield from (changes.grow(still.cycle.nodes.nodes[node], name, more) for name, more in lacks.items())


def add_nodes(still: Standstill) -> Iterator[Dial]:
    nodes, need = still.cycle.nodes, nonzero(still.need)
    if still.shape:
        fitting, need = still.unmasked & still.large_enough, {}
        add_to(need, still.shape.request.amounts, still.missing)
        for rival in _rivals(still):
            add_to(need, {name: amount for name, amount in rival.record.wanted.items() if name in need})
    elif still.reason.code in _SHARES and still.reason.plugin in ("overcommit", "proportion", "capacity"):
        fitting = nodes.selected.copy()
        for name in need:
            fitting &= nodes.capacity[name] > 0
    else:
        return
    if (fitting := fitting & still.real).any():
        suitable = (still.originals[nodes.names[node]] for node in fitting.nonzero()[0])
        like = min(suitable, key=lambda node: dominant_share(need, node.allocatable))
        own = max(ceil(dominant_share(still.need, like.allocatable)), still.missing, 1)
        most = min(max(_NEW_NODES, len(nodes) // 2, 2 * own), _MOST_NEW_NODES)
        yield changes.add_nodes(like, max(ceil(dominant_share(need, like.allocatable)), own), most)


def _covering(still: Standstill, holdings: dict[JobRecord, Amounts], lacks: Amounts) -> Iterator[JobRecord]:
    holdings.pop(still.record, None)
    while lacks and holdings:
        best = max(holdings, key=lambda job: sum(min(holdings[job].get(n, 0) / a, 1) for n, a in lacks.items()))
        left, lacks = lacks, excess(lacks, holdings.pop(best))
        if left != lacks:
            yield best


def wait(still: Standstill) -> list[Dial]:
    """For jobs that hold what it needs, or get it first."""
    cycle, job, ending = still.cycle, still.job, list[JobRecord]()
    if job is None or len(_rivals(still)) > _CROWD:
        return []
    holders = [cycle.job(record) for record in cycle.cluster.jobs.values() if record.queue in cycle.queues]
    for limit, over in _overruns(still):
        charged = {each.record: each.allocated for each in holders if limit.account in each.accounts}
        ending += _covering(still, {record: held for record, held in charged.items() if any(held.values())}, over)
    if not job.admitted and not ending and still.reason.code == "not-admitted":
        rivals = [each for each in holders if each.admitted and still.reason.plugin != "rules"]
        rivals = [each for each in rivals if each.queue is job.queue or still.reason.plugin == "overcommit"]
        ending += _covering(still, {e.record: e.group.min_resources or e.allocated for e in rivals}, still.need)
    if still.shape:
        shortfalls = still.shortfalls(still.unfiltered & still.large_enough) if still.missing <= _FEW else {}
        holdings: dict[int, dict[JobRecord, Amounts]] = {node: {} for node in shortfalls}
        for each in holders:
            there = [(cycle.nodes.index.get(pod.node), pod) for pod in each.record.placed]
            there += [
                (node, step.shape.pod) for step in each.steps if isinstance(step, Placement) for node in step.nodes
            ]
            for node, pod in there:
                if node is not None and node in holdings:
                    add_to(holdings[node].setdefault(each.record, {}), pod.request.amounts)
        for node, lacks in shortfalls.items():
            ending += _covering(still, holdings[node], lacks)
    return list(map(changes.finish, dict.fromkeys(ending))) if len(set(ending)) <= _FEW else []


def shrink(still: Standstill) -> Iterator[Dial]:
    group = still.record.group
    if group and group.min_member > 1 and still.record.pending and not (still.job and still.job.ready):
        yield changes.lower_minimum(group)


def loosen(still: Standstill) -> Iterator[Dial]:
    if still.shape and not still.unfiltered.all():
        pods, nodes = still.record.pending, still.cycle.nodes
        yield from changes.drop_constraints(pods)
        for node in still.nearest(~still.unmasked):
            taints = [taint for taint in nodes.nodes[node].taints if taint.effect != "PreferNoSchedule"]
            taints = [taint for taint in taints if not tolerates(still.shape.pod.constraints.tolerations, taint)]
            if taints and not nodes.nodes[node].unschedulable:
                yield changes.tolerate(pods, taints)
                return


def widen(still: Standstill) -> Iterator[Dial]:
    job = still.job
    if job and job.group.network_topology and job.group.network_topology.mode == "hard":
        yield changes.widen(job.group, network_of(still.cycle.cluster).tiers[:-1])


def raise_priority(still: Standstill) -> Iterator[Dial]:
    job = still.job
    if job and not job.group.implied and still.reason.code in ("no-room", *_SHARES):
        classes = still.cycle.cluster.all(PriorityClass).values()
        if higher := [each for each in classes if each.value > job.priority and not each.name.startswith("system-")]:
            yield changes.raise_priority(job.group, sorted(higher, key=lambda each: each.value))


def drop_rules(still: Standstill) -> Iterator[Dial]:
    for use in still.cycle.policy.plugins():
        for kind, rules in use.arguments if use.name == "rules" else ():
            yield from (changes.drop_rule(use, kind, rule.name) for rule in rules if rule.title in still.reason.message)


APPROACHES: tuple[tuple[Lever, ...], ...] = (
    (raise_limits, raise_weight, grow, uncordon, add_nodes, loosen, drop_rules),
    (widen,),
    (shrink, loosen),
    (wait,),
    (uncordon,),
    (raise_priority,),
    (raise_limits, add_nodes),
    (loosen,),
    (drop_rules,),
)
"""Each leads to one remedy at most. At each standstill it pulls the first of its levers that has something to offer."""
