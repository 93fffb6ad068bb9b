"""A compact notation for clusters: nodes, queues and jobs by name, each standing for ordinary manifests.

snapshot(nodes={"gpu": {"count": 5, "gpu": 8}}, jobs={"train": {"pods": 4, "gpu": 8}})
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from vcpolicy.cluster import manifests
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import GROUP_ANNOTATION, ROLE_KEY, Phase
from vcpolicy.cluster.quantity import CPU, GPU, MEMORY, PODS, format_amounts, parse_quantity
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.documents import KeyPath
from vcpolicy.engine.arguments import Duration
from vcpolicy.errors import Finding
from vcpolicy.offline.files import Entry
from vcpolicy.offline.snapshot import Gatherer
from vcpolicy.offline.usage import minimum_resources, quota_usage
from vcpolicy.offline.whatif import MAX_PODS

NOW = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
"""The clock, unless another is given."""
MAX_NODES = 50_000

Json = dict[str, Any]


def _quantity(value: str | int | float) -> str:
    parse_quantity(value)
    return str(value)


Quantity = Annotated[str | int | float, AfterValidator(_quantity)]
Quantities = Annotated[dict[str, Quantity], Field(description="Amounts by resource; gpu means nvidia.com/gpu.")]
Patch = Annotated[Json, Field(description="Merged into the manifest. A list replaces a list; null removes a key.")]


def merged(base: Any, patch: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return {key: value for key, value in base.items() if key not in patch} | {
        key: merged(base.get(key), value) for key, value in patch.items() if value is not None
    }


def _spelt_out(quantities: Quantities) -> Quantities:
    return {GPU if name == "gpu" else name: amount for name, amount in quantities.items()}


def _manifest(kind: str, metadata: Json, **parts: Any) -> Json:
    return {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": metadata, **parts}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)


class Labelled(Strict):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    def metadata(self, name: str) -> Json:
        return {"name": name, "labels": self.labels, "annotations": self.annotations}


class Sized(Labelled):
    cpu: Quantity | None = None
    memory: Quantity | None = None
    gpu: Quantity | None = Field(None, description="nvidia.com/gpu")
    resources: Quantities = {}

    def amounts(self) -> Quantities:
        named = {CPU: self.cpu, MEMORY: self.memory, GPU: self.gpu}
        return {name: amount for name, amount in named.items() if amount is not None} | _spelt_out(self.resources)


class Nodes(Sized):
    """Nodes that are alike. Each has 64 CPUs, 256Gi and room for 110 pods unless told otherwise."""

    count: int | None = Field(None, ge=0, le=MAX_NODES, description="Makes NAME-0, NAME-1... in place of NAME.")
    taints: list[Annotated[str, Field(pattern=r"^[^=:]+(=[^=:]*)?(:(NoSchedule|PreferNoSchedule|NoExecute))?$")]] = (
        Field([], description="As kubectl writes them: key=value:NoSchedule.")
    )
    unschedulable: bool = False
    manifest: Patch = {}

    def manifests(self, name: str) -> Iterator[Json]:
        amounts = {CPU: "64", MEMORY: "256Gi", PODS: "110"} | self.amounts()
        taints = []
        for taint in self.taints:
            label, _, effect = taint.partition(":")
            key, _, value = label.partition("=")
            taints.append({"key": key, "value": value, "effect": effect or "NoSchedule"})
        spec = {"taints": taints, "unschedulable": self.unschedulable}
        for each in [name] if self.count is None else (f"{name}-{index}" for index in range(self.count)):
            metadata = self.metadata(each) | {"labels": {"kubernetes.io/hostname": each} | self.labels}
            status = {"capacity": amounts, "allocatable": amounts}
            yield merged(_manifest("Node", metadata, spec=spec, status=status), self.manifest)


class Queue(Labelled):
    weight: int = Field(1, ge=1)
    priority: int = 0
    parent: str = ""
    capability: Quantities = {}
    deserved: Quantities = {}
    guarantee: Quantities = {}
    reclaimable: bool = True
    state: str = "Open"
    manifest: Patch = {}

    def manifests(self, name: str) -> Iterator[Json]:
        spec = self.model_dump(include={"weight", "priority", "parent", "reclaimable"})
        spec |= {"capability": _spelt_out(self.capability), "deserved": _spelt_out(self.deserved)}
        spec["guarantee"] = {"resource": _spelt_out(self.guarantee)}
        yield merged(_manifest("Queue", self.metadata(name), spec=spec, status={"state": self.state}), self.manifest)


class Role(Sized):
    """Pods that are alike. One that names no resource asks for 1 CPU."""

    pods: int = Field(1, ge=0, le=MAX_PODS)
    min_member: int | None = Field(None, ge=0, description="How many must start together. By default, all.")
    running_on: str | list[str] = Field([], description="The node of each of the first pods, or one node for all.")
    terminating: bool = Field(False, description="The running pods have been deleted and are leaving.")
    node_selector: dict[str, str] = {}
    affinity: Json = {}
    tolerations: list[Json] = []
    pod: Patch = {}
    container: Patch = {}

    @model_validator(mode="after")
    def _has_a_pod_for_each_node(self) -> "Role":
        if isinstance(self.running_on, list) and len(self.running_on) > self.pods:
            raise ValueError(f"runningOn names {len(self.running_on)} nodes, but pods is {self.pods}")
        return self

    @property
    def minimum(self) -> int:
        return self.pods if self.min_member is None else self.min_member

    def spec(self) -> Json:
        amounts = self.amounts() or {CPU: "1"}
        limits = {name: amount for name, amount in amounts.items() if "/" in name}
        container = {"name": "main", "image": "work", "resources": {"requests": amounts, "limits": limits}}
        constraints = {"nodeSelector": self.node_selector, "affinity": self.affinity, "tolerations": self.tolerations}
        containers = [merged(container, self.container)]
        return {"schedulerName": "volcano", "containers": containers} | {k: v for k, v in constraints.items() if v}


_NOT_INHERITED = {"pods", "min_member", "running_on"}


class Job(Role):
    """A PodGroup and its pods, NAME-0, NAME-1... Labels and annotations go on both."""

    queue: str = ""
    priority: int | None = Field(None, description="Makes a PriorityClass with this value, for the job and its pods.")
    age: Duration | None = Field(None, description="By default, the jobs arrived a second apart, in the order written.")
    phase: Phase | None = Field(None, description="By default Pending, or Running when enough pods run.")
    min_resources: Quantities | None = Field(None, description="By default, the requests of the minimum; {} for none.")
    roles: dict[str, Role] = Field(
        {}, description="Pods of several kinds, named NAME-ROLE-0... Each role inherits the job's settings."
    )
    pod_group: Patch = {}

    @model_validator(mode="after")
    def _counts_pods_once(self) -> "Job":
        if self.roles and self.model_fields_set & {"pods", "running_on"}:
            raise ValueError("with roles, give pods and runningOn in each role")
        return self

    def _roles(self) -> dict[str, Role]:
        shared = self.model_dump(include=set(Role.model_fields) - _NOT_INHERITED, by_alias=True, exclude_unset=True)
        own = {name: role.model_dump(by_alias=True, exclude_unset=True) for name, role in self.roles.items()}
        return {name: Role.model_validate(merged(shared, role)) for name, role in own.items()} or {"": self}

    def manifests(self, key: str, created: float) -> Iterator[Json]:
        namespace, _, name = key.rpartition("/")
        since = datetime.fromtimestamp(created, UTC).isoformat().replace("+00:00", "Z")
        place = {"namespace": namespace or "default", "creationTimestamp": since}
        ranked = {} if self.priority is None else {"priorityClassName": f"priority-{self.priority}"}
        if ranked:
            yield _manifest("PriorityClass", {"name": ranked["priorityClassName"]}, value=self.priority)
        roles, usages, running = self._roles(), [], 0
        for title, role in roles.items():
            nodes = [role.running_on] * role.pods if isinstance(role.running_on, str) else role.running_on
            running += len(nodes)
            marks = {ROLE_KEY: title} if title else {}
            metadata = place | {"labels": marks | role.labels}
            metadata["annotations"] = {GROUP_ANNOTATION: name} | marks | role.annotations
            waiting = _manifest("Pod", metadata, spec=role.spec() | ranked, status={"phase": "Pending"})
            usages.append((_usage(merged(waiting, role.pod).get("spec")), role.minimum, role.pods))
            for index in range(role.pods):
                pod = merged(waiting, {"metadata": {"name": "-".join(filter(None, (name, title, str(index))))}})
                if index < len(nodes):
                    pod = merged(pod, _running(nodes[index], since, role.terminating))
                yield merged(pod, role.pod)
        minimum = sum(role.minimum for role in roles.values()) if self.min_member is None else self.min_member
        spec: Json = {"queue": self.queue, "minMember": minimum, **ranked}
        if self.roles:
            spec["minTaskMember"] = {title: role.minimum for title, role in roles.items()}
        if self.min_resources is None:
            spec["minResources"] = format_amounts(minimum_resources(usages, minimum))
        elif self.min_resources:
            spec["minResources"] = _spelt_out(self.min_resources)
        status = {"phase": self.phase or ("Pending" if not running else "Running" if running >= minimum else "Inqueue")}
        yield merged(_manifest("PodGroup", self.metadata(name) | place, spec=spec, status=status), self.pod_group)


def _running(node: str, since: str, terminating: bool) -> Json:
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": since}
    return {
        "metadata": {"deletionTimestamp": since if terminating else None},
        "spec": {"nodeName": node},
        "status": {"phase": "Running", "startTime": since, "conditions": [scheduled]},
    }


def _usage(spec: object) -> dict[str, int]:
    try:
        return quota_usage(msgspec.json.decode(msgspec.json.encode(spec), type=manifests.PodSpec))
    except ValueError:
        return {}  # The pods themselves are then refused, with the field's name.


class CompactCluster(Strict):
    nodes: dict[str, Nodes] = Field({}, description="Nodes by name.")
    queues: dict[str, Queue] = Field({}, description="Queues by name. The queue `default` exists anyway.")
    jobs: dict[str, Job] = Field({}, description="Jobs by name or namespace/name.")
    objects: list[Json] = Field([], description="Ordinary manifests.")

    @model_validator(mode="after")
    def _is_within_limits(self) -> "CompactCluster":
        pods = sum(role.pods for job in self.jobs.values() for role in job.roles.values() or [job])
        if pods > MAX_PODS or sum(nodes.count or 0 for nodes in self.nodes.values()) > MAX_NODES:
            raise ValueError(f"more than the limit of {MAX_NODES:,} nodes or {MAX_PODS:,} pods")
        return self

    def manifests(self, now: float = NOW) -> Iterator[tuple[KeyPath, Json]]:
        """Each manifest, after the path of the entry that it comes from."""
        for section, entries in (("nodes", self.nodes), ("queues", self.queues)):
            for name, entry in entries.items():
                yield from (((section, name), each) for each in entry.manifests(name))
        for place, (key, job) in enumerate(self.jobs.items()):
            age = len(self.jobs) - 1 - place if job.age is None else min(parse_duration(job.age), now - 1)
            yield from ((("jobs", key), each) for each in job.manifests(key, now - age))
        yield from ((("objects", index), each) for index, each in enumerate(self.objects))


def to_manifests(now: float = NOW, **cluster: Any) -> list[Json]:
    """The manifests that `nodes`, `queues`, `jobs` and `objects` stand for."""
    return [manifest for _, manifest in CompactCluster.model_validate(cluster).manifests(now)]


def snapshot(now: float = NOW, **cluster: Any) -> Snapshot:
    """The snapshot of `nodes`, `queues`, `jobs` and `objects`, written as in a test case, with its clock at `now`."""
    gatherer = Gatherer()
    for manifest in to_manifests(now, **cluster):
        gatherer.add(Entry(msgspec.json.encode(manifest), lambda _, __, message: Finding("", 0, 0, "error", message)))
    return gatherer.snapshot(now=now)
