"""Kubernetes objects as they arrive, cut down to the fields that scheduling reads."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from vcpolicy.cluster.quantity import Quantity

Quantities = dict[str, Quantity]
Labels = dict[str, str]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_ABSENT = Raw()


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Owner(Wire):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Wire):
    name: str
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: Labels | None = None
    annotations: Labels | None = None
    owner_references: list[Owner] | None = None


class Manifest(Wire):
    metadata: Metadata


class Expression(Wire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[str] | None = None


class LabelSelector(Wire):
    match_labels: Labels | None = None
    match_expressions: list[Expression] | None = None


class NodeSelectorTerm(Wire):
    match_expressions: list[Expression] | None = None
    match_fields: list[Expression] | None = None


class NodeSelector(Wire):
    node_selector_terms: list[NodeSelectorTerm] | None = None


class NodePreference(Wire):
    weight: Int32
    preference: NodeSelectorTerm


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[NodePreference] | None = field(default=None, name="preferredDuringSchedulingIgnoredDuringExecution")


class PodAffinityTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class PodPreference(Wire):
    weight: Int32
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire):
    required: list[PodAffinityTerm] | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[PodPreference] | None = field(default=None, name="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Toleration(Wire, frozen=True):  # type: ignore[misc]
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class Taint(Wire, frozen=True):  # type: ignore[misc]
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class SpreadConstraint(Wire):
    max_skew: Int32
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Int32 | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: list[str] | None = None


class Resources(Wire):
    requests: Quantities | None = None
    limits: Quantities | None = None


class Port(Wire):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Wire):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    ports: list[Port] | None = None
    restart_policy: str | None = None


class Named(Wire):
    name: str = ""


class PodClaim(Named):
    resource_claim_name: str | None = None


class ClaimSource(Wire):
    claim_name: str


class Volume(Wire):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Wire | None = None


class PodSpec(Wire):
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Resources | None = None
    overhead: Quantities | None = None
    scheduler_name: str | None = None
    node_name: str | None = None
    priority: Int32 | None = None
    priority_class_name: str | None = None
    preemption_policy: str | None = None
    active_deadline_seconds: Int64 | None = None
    termination_grace_period_seconds: Int64 | None = None
    host_network: bool | None = None
    scheduling_gates: list[Named] | None = None
    volumes: list[Volume] | None = None
    resource_claims: list[PodClaim] | None = None
    # Left as text, because the pods of a job repeat it: it is decoded once for them all.
    node_selector: Raw = _ABSENT
    affinity: Raw = _ABSENT
    tolerations: Raw = _ABSENT
    topology_spread_constraints: Raw = _ABSENT


class Condition(Wire):
    type: str
    status: str | bool = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: datetime | None = None


class ContainerStatus(Wire):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Wire):
    phase: Literal["", "Pending", "Running", "Succeeded", "Failed", "Unknown"] = ""
    nominated_node_name: str | None = None
    start_time: datetime | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    resource_claim_statuses: list[PodClaim] | None = None


class Pod(Manifest):
    spec: PodSpec
    status: PodStatus | None = None


class NodeSpec(Wire):
    unschedulable: bool | None = None
    taints: list[Taint] | None = None


class Image(Wire):
    names: list[str] | None = None
    size_bytes: Int64 = 0


class NodeStatus(Wire):
    allocatable: Quantities | None = None
    capacity: Quantities | None = None
    images: list[Image] | None = None


class Node(Manifest):
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class NetworkTopology(Wire):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Int64 | None = None
    highest_tier_name: str | None = None


class SubGroupPolicy(Wire):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] | None = None
    sub_group_size: Int32 = 1
    min_sub_groups: Int32 = 0
    network_topology: NetworkTopology | None = None


class PodGroupSpec(Wire):
    min_member: Int32 = 0
    min_task_member: dict[str, Int32] | None = None
    min_resources: Quantities | None = None
    queue: str | None = None
    priority_class_name: str | None = None
    network_topology: NetworkTopology | None = None
    sub_group_policy: list[SubGroupPolicy] | None = None


class PodGroupStatus(Wire):
    phase: Literal["", "Pending", "Inqueue", "Running", "Unknown", "Completed"] = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    conditions: list[Condition] | None = None


class PodGroup(Manifest):
    spec: PodGroupSpec | None = None
    status: PodGroupStatus | None = None


class Guarantee(Wire):
    resource: Quantities | None = None


class NodeGroups(Wire):
    required: list[str] | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: list[str] | None = field(default=None, name="preferredDuringSchedulingIgnoredDuringExecution")


class QueueAffinity(Wire):
    node_group_affinity: NodeGroups | None = None
    node_group_anti_affinity: NodeGroups | None = None


class QueueSpec(Wire):
    weight: Int32 = 1
    capability: Quantities | None = None
    deserved: Quantities | None = None
    guarantee: Guarantee | None = None
    reclaimable: bool | None = None
    priority: Int32 = 0
    parent: str | None = None
    affinity: QueueAffinity | None = None


class QueueStatus(Wire):
    state: Literal["", "Open", "Closing", "Closed", "Unknown"] = ""
    allocated: Quantities | None = None


class Queue(Manifest):
    spec: QueueSpec | None = None
    status: QueueStatus | None = None


class PriorityClass(Manifest):
    value: Int32 = 0
    global_default: bool | None = None
    preemption_policy: str | None = None


class QuotaAmounts(Wire):
    hard: Quantities | None = None
    used: Quantities | None = None


class ResourceQuota(Manifest):
    spec: QuotaAmounts | None = None
    status: QuotaAmounts | None = None


class SelectorSpec(Wire):
    selector: LabelSelector | None = None


class BudgetStatus(Wire):
    disruptions_allowed: Int32 = 0
    disrupted_pods: dict[str, str] | None = None
    current_healthy: int = 0


class PodDisruptionBudget(Manifest):
    spec: SelectorSpec | None = None
    status: BudgetStatus | None = None


class Controller(Manifest):
    """A ReplicaSet or a StatefulSet."""

    spec: SelectorSpec | None = None


class LabelsSpec(Wire):
    selector: Labels | None = None


class Service(Manifest):
    """A Service or a ReplicationController."""

    spec: LabelsSpec | None = None
