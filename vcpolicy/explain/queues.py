"""How a queue's share comes about."""

from collections.abc import Mapping

import numpy as np

from vcpolicy.cluster.quantity import PODS, Amounts, add_to, describe_amount, excess, format_amount
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.eviction.consent import protections
from vcpolicy.engine.eviction.victims import Running, is_preemptable
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.vocabulary import counted
from vcpolicy.engine.work import QueueState
from vcpolicy.explain.model import QueueAnswer, Standing
from vcpolicy.explain.scene import Scene, find, line_of


def _held(queue: QueueState) -> Amounts:
    return (queue.entitlement.account if queue.entitlement else queue.account).used


def _is_parent(queue: QueueState) -> bool:
    return _held(queue) is not queue.account.used


def _borrowed(queue: QueueState) -> Amounts:
    return excess(_held(queue), queue.entitlement.deserved) if queue.entitlement else {}


def _members(cycle: Cycle, queue: QueueState) -> list[QueueState]:
    return [each for each in cycle.queues.values() if queue in line_of(cycle, each)] if _is_parent(queue) else [queue]


def _exposed(cycle: Cycle, queue: QueueState, notes: list[str] | None = None) -> Amounts:
    """What it borrows, as far as pods hold it that nothing protects."""
    borrowed, notes = _borrowed(queue), [] if notes is None else notes
    if not any(action.endswith("reclaim") for action in cycle.policy.actions):
        notes.append("Nothing is taken back: the policy has no reclaim action.")
        return {}
    if not queue.spec.reclaimable:
        notes.append("Nothing is taken from it: it is not reclaimable.")
    if not (borrowed and queue.spec.reclaimable):
        return {}
    running: Running = cycle.derived[Running]
    ours = running.in_queues(each.name for each in _members(cycle, queue) if each.spec.reclaimable)
    ours = ours & cycle.derived[_staying]
    shields = [(rule.allowed, rule.reason) for _, rule in protections(cycle, "reclaim") if rule.allowed is not None]
    for allowed, reason in [(cycle.derived[_preemptable], "marked as not preemptable"), *shields]:
        if spared := int(np.count_nonzero(ours & ~allowed)):
            notes.append(f"Reclaim spares {counted(spared, 'pod')} {reason}.")
        ours = ours & allowed
    return {name: min(amount, int(running.amounts[name][ours].sum())) for name, amount in borrowed.items()}


def _staying(cycle: Cycle) -> object:
    return cycle.derived[Running].per_pod(lambda pod: pod not in cycle.evicted)


def _preemptable(cycle: Cycle) -> object:
    return cycle.derived[Running].per_pod(is_preemptable)


def _because(cycle: Cycle, queue: QueueState, name: str) -> str:
    granted, spec = queue.entitlement, queue.spec
    if granted is None:
        return "no plugin gives queues a share"
    deserved = granted.deserved.get(name)
    if deserved is None:
        return "it has no jobs" if granted.plugin == "proportion" else "it states no deserved amount"
    if deserved and deserved == spec.guarantee.get(name):
        return "its guarantee"
    if granted.plugin != "proportion" and deserved == spec.deserved.get(name):
        return "as its spec states"
    if granted.plugin == "proportion" and deserved == queue.requested().get(name, 0):
        return "all that its jobs request"
    if deserved == granted.ceiling.get(name):
        if deserved == spec.capability.get(name):
            return "its capability"
        return "all that there is" if deserved == cycle.nodes.total.get(name, 0) else "all but others' guarantees"
    if granted.plugin != "proportion":
        return f"as {granted.plugin} grants it"
    shares = {each: each.entitlement for each in cycle.queues.values() if each.entitlement and each.totals.jobs}
    sharing, left = [], cycle.nodes.total.get(name, 0)
    for each, share in shares.items():
        amount, wanted = share.deserved.get(name, 0), min(each.requested().get(name, 0), share.ceiling.get(name, 0))
        if each is queue or each.spec.guarantee.get(name, 0) < amount < wanted:
            sharing.append(each)
        else:
            left -= amount
    if len(sharing) == 1:
        return "all that other queues leave"
    weights, rest = sum(each.spec.weight for each in sharing), describe_amount(name, left)
    how = "" if abs(left * spec.weight // weights - deserved) <= len(shares) else ", after guarantees"
    return f"weight {spec.weight} of {weights} in the {rest} that {len(sharing)} queues contend for{how}"


def explain_queue(snapshot: Snapshot, policy: Policy, name: str) -> QueueAnswer:
    """Raises InputError."""
    scene = Scene.of(snapshot, policy)
    cycle, notes = scene.cycle, list[str]()
    queue = cycle.queues[find("queue", name, cycle.queues)]
    spec, granted, held, members = queue.spec, queue.entitlement, _held(queue), _members(cycle, queue)
    deserved, ceiling = (granted.deserved, granted.ceiling) if granted else ({}, {})
    requested, borrowed_by_others, exposed_by_others = dict[str, int](), dict[str, int](), dict[str, int]()
    for each in cycle.queues.values():
        if each in members:
            add_to(requested, each.requested())
        elif not _is_parent(each):
            add_to(borrowed_by_others, _borrowed(each))
            add_to(exposed_by_others, _exposed(cycle, each))
    borrowed, exposed, unused = _borrowed(queue), _exposed(cycle, queue, notes), excess(deserved, held)

    def standing(name: str) -> Standing:
        def stated(amounts: Mapping[str, int]) -> str | None:
            return format_amount(name, amounts[name]) if name in amounts else None

        def least(*each: Mapping[str, int]) -> str:
            return format_amount(name, min(amounts.get(name, 0) for amounts in each))

        return Standing(
            resource=name,
            cluster=least(cycle.nodes.total),
            guarantee=stated(spec.guarantee),
            deserved=stated(deserved),
            capability=stated(spec.capability),
            ceiling=stated(ceiling),
            requested=least(requested),
            allocated=least(held),
            borrows=least(borrowed),
            lends=least(unused, borrowed_by_others),
            reclaimable=least(exposed),
            can_reclaim=least(unused, exposed_by_others),
            because=_because(cycle, queue, name),
        )

    named = {name for each in (requested, deserved) for name, amount in each.items() if amount}
    resources = sorted({*named, *spec.guarantee, *spec.capability} - {PODS}, key=lambda name: ("/" not in name, name))
    counted_nodes, names = int(np.count_nonzero(cycle.nodes.selected)), {each.name for each in members}
    return QueueAnswer(
        queue.name,
        spec.state,
        [each.name for each in line_of(cycle, queue) if each is not queue and _is_parent(each)],
        scene.source_named(granted.plugin) if granted else None,
        counted_nodes,
        len(cycle.nodes) - counted_nodes,
        [standing(name) for name in resources],
        notes,
        {job.name: job.reason.message for job in scene.plan.pod_groups if job.queue in names and job.reason},
    )
