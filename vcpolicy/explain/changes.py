"""Changes to a snapshot or a policy. Each is said in words, given as a patch, and can be tried."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import ceil
from typing import Any

import msgspec
from msgspec.structs import replace as with_fields

from vcpolicy.cluster.constraints import Constraints
from vcpolicy.cluster.hypernodes import Tier
from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.manifests import NetworkTopology, Taint, Toleration
from vcpolicy.cluster.objects import Node, Object, Pod, PodGroup, PriorityClass, Queue, ResourceQuota
from vcpolicy.cluster.quantity import CPU, describe_amount, format_amount, format_amounts, is_bytes, scale_of
from vcpolicy.cluster.selectors import Selector
from vcpolicy.engine.arguments import Arguments
from vcpolicy.engine.policy import PluginUse, Policy
from vcpolicy.engine.vocabulary import counted
from vcpolicy.explain.model import Edit

Update = Callable[[Any], Object | None]
"""From an object, or None if there is none, to what it becomes."""

_HOSTNAME = "kubernetes.io/hostname"


@dataclass(frozen=True)
class Effect:
    text: str
    updates: Sequence[tuple[Edit, Update]] = ()
    on_policy: Callable[[Policy], Policy] = lambda policy: policy


@dataclass(frozen=True)
class Dial:
    """A change that can be made by more or fewer steps. At 0 it is not made; one that has no size has 1 step."""

    key: Hashable
    at: Callable[[int], Effect] = field(compare=False)
    steps: int = 1
    most: int = 1 << 40
    widens: bool = False
    """It may raise the job's limits, by an amount that only their plugin knows."""


def _once(effect: Effect) -> Dial:
    return Dial(effect.text, lambda _: effect, most=1)


def _patched(each: Object, patch: dict[str, Any], **fields: Any) -> tuple[Edit, Update]:
    return Edit(each.kind, each.key, patch), lambda old: old and with_fields(old, **fields)


def _created(new: Object, patch: dict[str, Any]) -> tuple[Edit, Update]:
    return Edit(new.kind, new.key, patch), lambda _: new


def _step_of(resource: str, amount: int) -> int:
    """The unit that people would write this much more in."""
    if is_bytes(resource):
        return 1 << 30 if amount >= 1 << 30 else 1 << 20
    return 100 if resource == CPU and amount < 1000 else scale_of(resource)


def _raising(key: Hashable, resource: str, old: int, more: int, make: Callable[[int], Effect]) -> Dial:
    step = _step_of(resource, max(old, more))
    return Dial((key, resource), lambda steps: make(old + steps * step), ceil(more / step))


def _entry(each: Object, attribute: str, path: tuple[str, str], resource: str, new: int) -> list[tuple[Edit, Update]]:
    edit = Edit(each.kind, each.key, {path[0]: {path[1]: {resource: format_amount(resource, new)}}})
    return [(edit, lambda old: old and with_fields(old, **{attribute: getattr(old, attribute) | {resource: new}}))]


def grow(node: Node, resource: str, more: int) -> Dial:
    old = node.allocatable.get(resource, 0)

    def make(new: int) -> Effect:
        text = f"give node {node.name} {describe_amount(resource, new - old)} more {resource}"
        return Effect(text, _entry(node, "allocatable", ("status", "allocatable"), resource, new))

    return _raising(("grow", node.name), resource, old, more, make)


def add_nodes(like: Node, count: int, most: int) -> Dial:
    spec = {"taints": msgspec.to_builtins(like.taints), "unschedulable": like.unschedulable}
    body = {"spec": spec, "status": {"allocatable": format_amounts(like.allocatable)}}

    @cache
    def copy(number: int) -> tuple[Edit, Update]:
        name = f"{like.name}-new-{number}"
        labels = {**like.labels, _HOSTNAME: name}
        manifest = {"metadata": {"labels": labels, "annotations": like.annotations}, **body}
        return _created(with_fields(like, key=name, name=name, uid="", labels=labels, images={}), manifest)

    def at(steps: int) -> Effect:
        return Effect(f"add {counted(steps, 'node')} like {like.name}", [copy(number) for number in range(steps)])

    return Dial(("add", like.name), at, min(count, most), most, widens=True)


def uncordon(node: Node) -> Dial:
    taints = tuple(taint for taint in node.taints if taint.key != "node.kubernetes.io/unschedulable")
    patch = {"spec": {"unschedulable": False, "taints": msgspec.to_builtins(taints)}}
    return _once(Effect(f"uncordon node {node.name}", [_patched(node, patch, unschedulable=False, taints=taints)]))


def raise_capability(queue: Queue, resource: str, more: int) -> Dial:
    def make(new: int) -> Effect:
        text = f"raise the capability of queue {queue.name} to {describe_amount(resource, new)} {resource}"
        return Effect(text, _entry(queue, "capability", ("spec", "capability"), resource, new))

    return replace(_raising(("capability", queue.name), resource, queue.capability[resource], more, make), widens=True)


def raise_quota(quota: ResourceQuota, resource: str, more: int) -> Dial:
    def make(new: int) -> Effect:
        text = f"raise ResourceQuota {quota.key} to {describe_amount(resource, new)} {resource}"
        return Effect(text, _entry(quota, "hard", ("spec", "hard"), resource, new))

    return _raising(("quota", quota.key), resource, quota.hard[resource], more, make)


def raise_weight(queue: Queue, more: int) -> Dial:
    def at(steps: int) -> Effect:
        weight = queue.weight + steps
        update = _patched(queue, {"spec": {"weight": weight}}, weight=weight)
        return Effect(f"raise the weight of queue {queue.name} to {weight}", [update])

    return Dial(("weight", queue.name), at, more, most=more, widens=True)


def open_queue(queue: Queue) -> Dial:
    return _once(Effect(f"open queue {queue.name}", [_patched(queue, {"status": {"state": "Open"}}, state="Open")]))


def create_queue(name: str) -> Dial:
    manifest = {"spec": {"weight": 1}, "status": {"state": "Open"}}
    return _once(Effect(f"create queue {name}", [_created(Queue(name, "", name, "", "", 0.0, {}, {}), manifest)]))


def create_group(record: JobRecord) -> Dial:
    (namespace, _, name), count = record.key.partition("/"), len(record.pods)
    group = PodGroup(record.key, namespace, name, "", "", 0.0, {}, {}, "", "Pending", count, None)
    return _once(Effect(f"create PodGroup {record.key}", [_created(group, {"spec": {"minMember": count}})]))


def finish(record: JobRecord) -> Dial:
    objects: list[Object] = [
        *record.pods.values(),
        *([record.group] if record.group and not record.group.implied else []),
    ]
    name = f"pod {next(iter(record.pods))}" if record.group and record.group.implied else f"job {record.key}"
    text = f"wait for {name} to finish" if record.placed else f"withdraw {name}, which goes first"
    return _once(Effect(text, [(Edit(each.kind, each.key, None), lambda _: None) for each in objects]))


def lower_minimum(group: PodGroup) -> Dial:
    """Its `minResources` shrink in step, and roles' minimums go."""

    def at(steps: int) -> Effect:
        count = group.min_member - steps
        usage = {name: amount * count // group.min_member for name, amount in group.quota_usage.items()}
        least = group.min_resources and {name: usage[name] for name in group.min_resources if name in usage}
        spec = {"minMember": count, "minTaskMember": None} | ({"minResources": format_amounts(usage)} if usage else {})
        fields = {"min_member": count, "min_per_role": {}, "min_resources": least, "quota_usage": usage}
        more = ", with minResources in step" * bool(usage) + " and no minTaskMember" * bool(group.min_per_role)
        return Effect(f"lower its minMember to {count}{more}", [_patched(group, {"spec": spec}, **fields)])

    return Dial("minMember", at, group.min_member - 1, most=group.min_member - 1)


def raise_priority(group: PodGroup, higher: Sequence[PriorityClass]) -> Dial:
    def at(steps: int) -> Effect:
        name = higher[steps - 1].name
        update = _patched(group, {"spec": {"priorityClassName": name}}, priority_class=name)
        return Effect(f"give its PodGroup the priority class {name}", [update])

    return Dial("priority", at, len(higher), most=len(higher))


def widen(group: PodGroup, tiers: Sequence[Tier]) -> Dial:
    """To each of these tiers in turn, and at last to a mere preference."""

    def at(steps: int) -> Effect:
        tier = tiers[steps - 1] if steps <= len(tiers) else None
        wider = NetworkTopology("hard", tier.number) if tier else NetworkTopology("soft")
        patch = {"spec": {"networkTopology": msgspec.to_builtins(wider) | {"highestTierName": None}}}
        text = f"raise its highestTierAllowed to {tier.number}" if tier else "make its networkTopology soft"
        return Effect(text, [_patched(group, patch, network_topology=wider)])

    return Dial("topology", at, len(tiers) + 1, most=len(tiers) + 1)


def remove_gates(pods: Sequence[Pod]) -> Dial:
    updates = [_patched(pod, {"spec": {"schedulingGates": None}}, gates=()) for pod in pods]
    return _once(Effect("remove its pods' scheduling gates", updates))


def _loosened(pod: Pod, spec: Mapping[str, Any], loosen: Callable[[Constraints], Constraints]) -> tuple[Edit, Update]:
    return Edit(pod.kind, pod.key, {"spec": spec}), lambda old: with_fields(old, constraints=loosen(old.constraints))


def drop_constraint(pods: Sequence[Pod], text: str, spec: Mapping[str, Any], **fields: Any) -> list[Dial]:
    """Nothing if no pod has it."""
    bound = [pod for pod in pods if any(getattr(pod.constraints, name) != value for name, value in fields.items())]
    updates = [_loosened(pod, spec, lambda old: with_fields(old, **fields)) for pod in bound]
    return [_once(Effect(f"remove its pods' {text}", updates))] if bound else []


def drop_constraints(pods: Sequence[Pod]) -> list[Dial]:
    nodes, others = {"nodeAffinity": None}, {"podAffinity": None, "podAntiAffinity": None}
    return [
        *drop_constraint(pods, "node selector", {"nodeSelector": None}, node_selector=Selector()),
        *drop_constraint(pods, "node affinity", {"affinity": nodes}, node_terms=None, node_preferences=()),
        *drop_constraint(pods, "pod affinity and anti-affinity", {"affinity": others}, terms=()),
        *drop_constraint(pods, "topology spread constraints", {"topologySpreadConstraints": None}, spreading=()),
    ]


def tolerate(pods: Sequence[Pod], taints: Sequence[Taint]) -> Dial:
    def update(pod: Pod) -> tuple[Edit, Update]:
        tolerations = (*pod.constraints.tolerations, *(Toleration(key=each.key, operator="Exists") for each in taints))
        spec = {"tolerations": msgspec.to_builtins(tolerations)}
        return _loosened(pod, spec, lambda old: with_fields(old, tolerations=tolerations))

    effect = Effect(f"let its pods tolerate {', '.join(each.key for each in taints)}", list(map(update, pods)))
    return Dial("tolerations", lambda _: effect, most=1)


def add_action(action: str) -> Dial:
    text = f"add the action {action} to the policy"
    return _once(Effect(text, on_policy=lambda policy: replace(policy, actions=(*policy.actions, action))))


def _with_rule(use: PluginUse, kind: str, name: str, update: Callable[[Any], list[Any]]) -> Callable[[Policy], Policy]:
    def edited(each: PluginUse) -> PluginUse:
        if (each.name, each.origin) != (use.name, use.origin):
            return each
        rules = [new for old in getattr(each.arguments, kind) for new in (update(old) if old.name == name else [old])]
        arguments: Arguments = each.arguments.model_copy(update={kind: rules})
        return replace(each, arguments=arguments)

    return lambda policy: replace(policy, tiers=tuple(tuple(map(edited, tier)) for tier in policy.tiers))


def drop_rule(use: PluginUse, kind: str, name: str) -> Dial:
    return _once(Effect(f'remove rule "{name}" from the policy', on_policy=_with_rule(use, kind, name, lambda _: [])))


def raise_rule(use: PluginUse, name: str, resource: str, old: int, more: int) -> Dial:
    def make(new: int) -> Effect:
        def update(rule: Any) -> list[Any]:
            return [rule.model_copy(update={"max": rule.max | {resource: format_amount(resource, new)}})]

        text = f'raise the max of rule "{name}" to {describe_amount(resource, new)} {resource}'
        return Effect(text, on_policy=_with_rule(use, "limit", name, update))

    return _raising(("rule", name), resource, old, more, make)
