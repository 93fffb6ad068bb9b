"""Cluster objects as the engine and plugins see them. They are never changed: an update is a new object."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from vcpolicy.cluster import manifests
from vcpolicy.cluster.constraints import Constraints
from vcpolicy.cluster.pod_claims import Claims
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.cluster.quantity import Amounts
from vcpolicy.cluster.requests import Request
from vcpolicy.cluster.selectors import Selector

PodState = Literal["pending", "bound", "running", "terminating", "succeeded", "failed", "unknown"]
Phase = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
ROLE_KEY = "volcano.sh/task-spec"
ROOT_QUEUE = "root"


class Object(Struct, gc=False):
    kind: ClassVar[str]

    key: str
    """`namespace/name`, or the name alone for a kind without namespaces."""
    namespace: str
    name: str
    uid: str
    version: str
    created: float
    labels: Mapping[str, str]
    annotations: Mapping[str, str]

    def tag(self, key: str) -> str | None:
        """The annotation of that key, else the label."""
        return self.annotations.get(key, self.labels.get(key))


class Pod(Object, eq=False):
    kind: ClassVar[str] = "Pod"

    state: PodState
    node: str
    request: Request
    constraints: Constraints
    group: str
    """The key of the PodGroup that it names, if any."""
    role: str
    rank: tuple[float, float, str, str]
    """Its place among a job's pods when no plugin tells them apart: index in the name, age, UID, name."""
    scheduler: str
    priority: int | None
    priority_class: str
    preemption_policy: str
    gates: tuple[str, ...]
    nominated: str
    scheduled: manifests.Condition | None
    """Its `PodScheduled` condition."""
    started: float
    owner: manifests.Owner | None
    """Its controller."""
    active_deadline: int | None
    grace_period: int
    claims: Claims | None = None
    """The pods of a shape have the same only as far as a `shape_traits` hook says."""
    prepared: Preparation | None = None
    """What a plan gave it, for as long as the cluster's own objects may not show that."""

    @property
    def occupies(self) -> bool:
        return bool(self.node) and self.state != "succeeded" and self.state != "failed"

    def bound_to(self, node: str, prepared: Preparation | None = None) -> "Pod":
        annotations = {**self.annotations, **prepared.annotations} if prepared else self.annotations
        return replace(self, node=node, state="bound", nominated="", annotations=annotations, prepared=prepared)

    def nominated_to(self, node: str) -> "Pod":
        return replace(self, nominated=node)

    def leaving(self) -> "Pod":
        return replace(self, state="terminating")

    def __repr__(self) -> str:
        return f"Pod({self.key})"


class Node(Object):
    kind: ClassVar[str] = "Node"

    allocatable: Amounts
    unschedulable: bool = False
    taints: tuple[manifests.Taint, ...] = ()
    images: Mapping[str, int] = {}
    """Sizes in bytes, by name."""
    device_capacity: Amounts = {}
    """Of the resources of Volcano's device plugins, unhealthy devices included."""


class PodGroup(Object):
    kind: ClassVar[str] = "PodGroup"

    queue: str
    """Empty for the default queue."""
    phase: Phase
    min_member: int
    min_resources: Amounts | None
    priority_class: str = ""
    min_per_role: Mapping[str, int] = {}
    quota_usage: Amounts = {}
    """`minResources` whole, with the keys that only a ResourceQuota reads, such as `requests.cpu`."""
    network_topology: manifests.NetworkTopology | None = None
    sub_groups: tuple[manifests.SubGroupPolicy, ...] = ()
    status: manifests.PodGroupStatus = field(default_factory=manifests.PodGroupStatus)
    """As it was read."""
    implied: bool = False
    """Made up for a pod that names no PodGroup: there is no such object in the cluster."""

    def in_phase(self, phase: Phase) -> "PodGroup":
        return replace(self, phase=phase)


class Queue(Object):
    kind: ClassVar[str] = "Queue"

    state: str = "Open"
    weight: int = 1
    capability: Amounts = {}
    deserved: Amounts = {}
    guarantee: Amounts = {}
    reclaimable: bool = True
    priority: int = 0
    parent: str = ""
    affinity: manifests.QueueAffinity | None = None
    reported: Amounts = {}
    """`status.allocated` as it was read."""


class PriorityClass(Object):
    kind: ClassVar[str] = "PriorityClass"

    value: int
    global_default: bool = False
    preemption_policy: str = ""


class Namespace(Object):
    kind: ClassVar[str] = "Namespace"


class ResourceQuota(Object):
    kind: ClassVar[str] = "ResourceQuota"

    hard: Amounts
    used: Amounts


class PodDisruptionBudget(Object):
    kind: ClassVar[str] = "PodDisruptionBudget"

    selector: Selector
    allowed: int
    disrupted: frozenset[str]
    healthy: int


class Selecting(Object):
    """An object that gathers pods by label. By default, Kubernetes spreads the pods that one gathers."""

    selector: Selector


class Service(Selecting):
    kind: ClassVar[str] = "Service"


class ReplicationController(Selecting):
    kind: ClassVar[str] = "ReplicationController"


class ReplicaSet(Selecting):
    kind: ClassVar[str] = "ReplicaSet"


class StatefulSet(Selecting):
    kind: ClassVar[str] = "StatefulSet"
