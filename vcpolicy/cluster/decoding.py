"""From manifests to objects."""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf
from sys import intern
from types import MappingProxyType

from vcpolicy.cluster import manifests, objects
from vcpolicy.cluster.constraints import constraints_of
from vcpolicy.cluster.objects import GROUP_ANNOTATION, ROLE_KEY, PodState
from vcpolicy.cluster.pod_claims import claims_of
from vcpolicy.cluster.quantity import CPU, MEMORY, PODS, Amounts, add_to, parse_amounts
from vcpolicy.cluster.requests import request_of
from vcpolicy.cluster.selectors import NOTHING, equal_to, selector_of

Identity = tuple[str, str, str, str, str, float, Mapping[str, str], Mapping[str, str]]

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_KUBELET_MAX_PODS = 110
_NO_STATUS = manifests.PodStatus()
_NONE: Mapping[str, str] = {}
_STATES: Mapping[str, PodState] = MappingProxyType(
    {"Running": "running", "Succeeded": "succeeded", "Failed": "failed", "Unknown": "unknown"}
)


def seconds_of(time: datetime | None) -> float:
    if time is None:
        return 0.0
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()


def identity(metadata: manifests.Metadata, namespaced: bool) -> Identity:
    """The fields that every object starts with."""
    name, annotations = metadata.name, metadata.annotations
    if not name:
        raise ValueError("the name is empty - at `$.metadata.name`")
    if annotations and _LAST_APPLIED in annotations:
        del annotations[_LAST_APPLIED]  # a whole copy of the object, environment included
    namespace = intern(metadata.namespace or "default") if namespaced else ""
    return (
        f"{namespace}/{name}" if namespaced else name,
        namespace,
        name,
        metadata.uid or "",
        metadata.resource_version or "",
        seconds_of(metadata.creation_timestamp),
        metadata.labels or _NONE,
        annotations or _NONE,
    )


def amounts_at(path: str, quantities: manifests.Quantities | None) -> Amounts:
    try:
        return parse_amounts(quantities)
    except ValueError as error:
        raise ValueError(f"{error} - at `$.{path}`") from None


def _on_nodes(amounts: Amounts) -> Amounts:
    """Without the keys that only a ResourceQuota understands."""
    return {
        name: amount
        for name, amount in amounts.items()
        if not name.startswith(("count/", "requests.", "limits."))
        and ("/" in name or name in (CPU, MEMORY, PODS, "ephemeral-storage") or name.startswith("hugepages-"))
    }


def _place_bad_quantity(spec: manifests.PodSpec) -> None:
    """Raise for a bad quantity with its path. The usual route keeps no paths, to be quick."""
    holders = [("spec", spec.resources)]
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        holders += [(f"spec.{field}[{index}]", each.resources) for index, each in enumerate(containers or ())]
    for path, resources in holders:
        if resources:
            amounts_at(f"{path}.resources.requests", resources.requests)
            amounts_at(f"{path}.resources.limits", resources.limits)
    amounts_at("spec.overhead", spec.overhead)


def pod(manifest: manifests.Pod) -> objects.Pod:
    metadata, spec, status = manifest.metadata, manifest.spec, manifest.status or _NO_STATUS
    key, namespace, name, uid, version, created, labels, annotations = identity(metadata, True)
    node = intern(spec.node_name or "")
    state = _STATES.get(status.phase) or ("bound" if node else "pending")
    if metadata.deletion_timestamp and state != "succeeded" and state != "failed":
        state = "terminating"
    try:
        request = request_of(spec, manifest.status)
    except ValueError:
        _place_bad_quantity(spec)
        raise
    group = annotations.get(GROUP_ANNOTATION)
    stem, _, suffix = name.rpartition("-")
    index = int(suffix) if "-" in stem and suffix.isdecimal() and len(suffix) < 19 else inf
    conditions, owners = status.conditions, metadata.owner_references
    return objects.Pod(
        key,
        namespace,
        name,
        uid,
        version,
        created,
        labels,
        annotations,
        state,
        node,
        request,
        constraints_of(manifest, namespace, labels),
        intern(f"{namespace}/{group}") if group else "",
        annotations.get(ROLE_KEY) or labels.get(ROLE_KEY, ""),
        (index, created, uid, name),
        intern(spec.scheduler_name or "default-scheduler"),
        spec.priority,
        spec.priority_class_name or "",
        spec.preemption_policy or "",
        tuple(gate.name for gate in spec.scheduling_gates) if spec.scheduling_gates else (),
        status.nominated_node_name or "",
        next((each for each in conditions if each.type == "PodScheduled"), None) if conditions else None,
        seconds_of(status.start_time) if status.start_time else 0.0,
        next((each for each in owners if each.controller), None) if owners else None,
        spec.active_deadline_seconds,
        30 if spec.termination_grace_period_seconds is None else spec.termination_grace_period_seconds,
        claims_of(manifest, namespace) if spec.volumes or spec.resource_claims else None,
    )


def node(manifest: manifests.Node) -> objects.Node:
    spec, status = manifest.spec or manifests.NodeSpec(), manifest.status or manifests.NodeStatus()
    allocatable = amounts_at("status.allocatable", status.allocatable) or amounts_at("status.capacity", status.capacity)
    if allocatable:
        allocatable.setdefault(PODS, _KUBELET_MAX_PODS)  # a kubelet always says; a person often does not
    annotations = manifest.metadata.annotations or {}
    for resource in (CPU, MEMORY):
        # Written by Volcano's agent, already in millicores and bytes.
        extra = annotations.get(f"volcano.sh/oversubscription-{resource}", "").partition(".")[0]
        if extra.isdecimal() and len(extra) < 19:
            add_to(allocatable, {resource: int(extra)})
    images = {intern(name): image.size_bytes for image in status.images or () for name in image.names or ()}
    taints = tuple(spec.taints or ())
    shared = {name: amount for name, amount in (status.capacity or {}).items() if name.startswith("volcano.sh/")}
    head = identity(manifest.metadata, False)
    return objects.Node(
        *head, allocatable, bool(spec.unschedulable), taints, images, amounts_at("status.capacity", shared)
    )


def pod_group(manifest: manifests.PodGroup) -> objects.PodGroup:
    spec, status = manifest.spec or manifests.PodGroupSpec(), manifest.status or manifests.PodGroupStatus()
    usage = amounts_at("spec.minResources", spec.min_resources) if spec.min_resources else {}
    return objects.PodGroup(
        *identity(manifest.metadata, True),
        spec.queue or "",
        status.phase or "Pending",
        spec.min_member,
        None if spec.min_resources is None else _on_nodes(usage),
        spec.priority_class_name or "",
        spec.min_task_member or {},
        usage,
        spec.network_topology,
        tuple(spec.sub_group_policy or ()),
        status,
    )


def queue(manifest: manifests.Queue) -> objects.Queue:
    spec, status = manifest.spec or manifests.QueueSpec(), manifest.status or manifests.QueueStatus()
    return objects.Queue(
        *identity(manifest.metadata, False),
        state=status.state,
        weight=max(spec.weight, 1),
        capability=_on_nodes(amounts_at("spec.capability", spec.capability)),
        deserved=_on_nodes(amounts_at("spec.deserved", spec.deserved)),
        guarantee=_on_nodes(amounts_at("spec.guarantee.resource", (spec.guarantee or manifests.Guarantee()).resource)),
        reclaimable=spec.reclaimable is not False,
        priority=spec.priority,
        parent=spec.parent or "",
        affinity=spec.affinity,
        reported=amounts_at("status.allocated", status.allocated),
    )


def priority_class(manifest: manifests.PriorityClass) -> objects.PriorityClass:
    head = identity(manifest.metadata, False)
    return objects.PriorityClass(*head, manifest.value, bool(manifest.global_default), manifest.preemption_policy or "")


def namespace(manifest: manifests.Manifest) -> objects.Namespace:
    return objects.Namespace(*identity(manifest.metadata, False))


def resource_quota(manifest: manifests.ResourceQuota) -> objects.ResourceQuota:
    spec, status = manifest.spec or manifests.QuotaAmounts(), manifest.status or manifests.QuotaAmounts()
    hard = amounts_at("status.hard", status.hard) or amounts_at("spec.hard", spec.hard)
    return objects.ResourceQuota(*identity(manifest.metadata, True), hard, amounts_at("status.used", status.used))


def disruption_budget(manifest: manifests.PodDisruptionBudget) -> objects.PodDisruptionBudget:
    status = manifest.status or manifests.BudgetStatus()
    return objects.PodDisruptionBudget(
        *identity(manifest.metadata, True),
        selector_of(manifest.spec.selector if manifest.spec else None),
        status.disruptions_allowed,
        frozenset(status.disrupted_pods or ()),
        status.current_healthy,
    )


def selecting(model: type[objects.Selecting], manifest: manifests.Controller | manifests.Service) -> objects.Selecting:
    wanted = manifest.spec.selector if manifest.spec else None
    selector = selector_of(wanted) if isinstance(wanted, manifests.LabelSelector) else equal_to(wanted)
    return model(*identity(manifest.metadata, True), selector if wanted else NOTHING)
