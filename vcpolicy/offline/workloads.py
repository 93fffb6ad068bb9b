"""Workloads, and the PodGroup and pods that their controllers would create."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Raw

from vcpolicy.cluster import manifests
from vcpolicy.cluster.jobs import QUEUE_ANNOTATION
from vcpolicy.cluster.manifests import Labels, Wire
from vcpolicy.cluster.objects import GROUP_ANNOTATION
from vcpolicy.cluster.quantity import Amounts, format_amounts
from vcpolicy.offline.usage import quota_usage

Json = dict[str, Any]
Count = Annotated[int, Meta(ge=0, lt=2**31)]

PASSED_LABELS = ("volcano.sh/preemptable", "volcano.sh/cooldown-time")
PASSED_ANNOTATIONS = (
    *PASSED_LABELS,
    "volcano.sh/revocable-zone",
    "volcano.sh/jdb-min-available",
    "volcano.sh/jdb-max-unavailable",
)
"""What passes between a workload, its pods and its PodGroup."""


def only(values: Mapping[str, str] | None, keys: tuple[str, ...]) -> Labels:
    return {key: value for key, value in (values or {}).items() if key in keys}


class TemplateMetadata(Wire):
    labels: Labels | None = None
    annotations: Labels | None = None


class Template(Wire):
    spec: Json
    metadata: TemplateMetadata | None = None


@dataclass
class Replicas:
    """Pods that differ in name and index alone."""

    prefix: str
    count: int
    template: Template
    path: str
    """The template's place in the workload."""
    labels: Callable[[int], Labels]
    annotations: Labels
    spec: Json
    first: int = 0

    def pod(self, index: int, namespace: str, owner: Json) -> Json:
        own, index = self.template.metadata or TemplateMetadata(), self.first + index
        metadata = {
            "name": f"{self.prefix}-{index}",
            "namespace": namespace,
            "labels": (own.labels or {}) | self.labels(index),
            "annotations": (own.annotations or {}) | self.annotations,
            "ownerReferences": [owner],
        }
        return {"metadata": metadata, "spec": self._encoded}

    @cached_property
    def _encoded(self) -> Raw:
        return Raw(msgspec.json.encode(self.spec))

    def usage(self, defaulted: bool) -> Amounts:
        return quota_usage(msgspec.json.decode(self._encoded, type=manifests.PodSpec), defaulted)


class Workload(manifests.Manifest):
    title: ClassVar[str]

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.metadata.name}"

    @property
    def controller(self) -> Json:
        """Its pods' owner."""
        return {"kind": "Job", "name": self.metadata.name, "controller": True}

    @property
    def min_member(self) -> int:
        asked = (self.metadata.annotations or {}).get("scheduling.volcano.sh/group-min-member", "")
        return int(asked) if asked.isdecimal() and len(asked) < 10 else 1

    def caveats(self) -> Iterator[str]:
        """What the plan alone would not tell whoever wrote it."""
        return iter(())

    @abstractmethod
    def idle(self) -> str:
        """Why its controller would create no pods, if that is so."""

    @abstractmethod
    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        """Its pods. `scheduler` is the name that Volcano's webhook gives a job that names none."""

    def pod_group(self, pods: list[Replicas], priority_of: Callable[[str], int]) -> Json:
        """The `spec`, `labels` and `annotations` that Volcano's PodGroup controller derives from the first pod."""
        owner, own = self.metadata.annotations or {}, pods[0].template.metadata or TemplateMetadata()
        minimum, annotations = self.min_member, own.annotations or {}
        spec = {
            "minMember": minimum,
            "queue": annotations.get(QUEUE_ANNOTATION, "default"),
            "priorityClassName": pods[0].spec.get("priorityClassName"),
            "minResources": format_amounts({name: each * minimum for name, each in pods[0].usage(True).items()}),
        }
        mode, tier = (annotations.get(f"volcano.sh/network-topology-{part}") for part in ("mode", "highest-tier"))
        if mode is not None or tier is not None:
            spec["networkTopology"] = {
                "mode": "soft" if (mode or "").lower() == "soft" else "hard",
                "highestTierAllowed": int(tier) if tier and tier.isdecimal() and len(tier) < 10 else None,
            }
        inherited = {key: value for key, value in owner.items() if key.startswith("volcano.sh/")}
        annotations = inherited | only(annotations, PASSED_ANNOTATIONS)
        return {"spec": spec, "labels": only(own.labels, PASSED_LABELS), "annotations": annotations}

    def _plain(self, count: int, template: Template, group: str, labels: Labels) -> list[Replicas]:
        named = (template.metadata and template.metadata.annotations) or {}
        annotations = {GROUP_ANNOTATION: named.get(GROUP_ANNOTATION) or group}
        name = self.metadata.name
        return [Replicas(name, count, template, "spec.template", lambda _: labels, annotations, template.spec)]


class DeploymentSpec(Wire):
    template: Template
    selector: manifests.LabelSelector | None = None
    replicas: Count | None = None
    paused: bool | None = None


class Deployment(Workload):
    title: ClassVar[str] = "Deployment"
    spec: DeploymentSpec

    def idle(self) -> str:
        return "it is paused" if self.spec.paused else ""

    @property
    def revision(self) -> Labels:
        return {"pod-template-hash": f"{zlib.crc32(self.key.encode()):08x}"}

    @property
    def controller(self) -> Json:
        return {
            "kind": "ReplicaSet",
            "name": "-".join([self.metadata.name, *self.revision.values()]),
            "controller": True,
        }

    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        count = 1 if self.spec.replicas is None else self.spec.replicas
        return self._plain(count, self.spec.template, group, self.revision)


class Ordinals(Wire):
    start: Count = 0


class StatefulSetSpec(Wire):
    template: Template
    selector: manifests.LabelSelector | None = None
    replicas: Count | None = None
    ordinals: Ordinals | None = None
    pod_management_policy: Literal["OrderedReady", "Parallel"] | None = None
    volume_claim_templates: list[Json] | None = None


class StatefulSet(Workload):
    title: ClassVar[str] = "StatefulSet"
    spec: StatefulSetSpec

    @property
    def controller(self) -> Json:
        return super().controller | {"kind": self.title}

    @property
    def _stuck(self) -> bool:
        """Whether its second pod waits for the first to run, and the first for the rest of the gang."""
        return self.min_member > 1 and self.spec.pod_management_policy != "Parallel"

    def caveats(self) -> Iterator[str]:
        if self._stuck:
            yield "creates one pod at a time, so its gang never forms; set podManagementPolicy: Parallel"
        if self.spec.volume_claim_templates:
            yield "is placed without regard to its volumeClaimTemplates"

    def idle(self) -> str:
        return ""

    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        def labels(index: int) -> Labels:
            name = f"{self.metadata.name}-{index}"
            return {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(index)}

        count = 1 if self.spec.replicas is None else self.spec.replicas
        [pods] = self._plain(min(count, 1) if self._stuck else count, self.spec.template, group, {})
        return [replace(pods, labels=labels, first=self.spec.ordinals.start if self.spec.ordinals else 0)]


class BatchJobSpec(Wire):
    template: Template
    parallelism: Count | None = None
    completions: Count | None = None
    suspend: bool | None = None


class BatchJobStatus(Wire):
    succeeded: Count = 0
    conditions: list[manifests.Condition] | None = None


class BatchJob(Workload):
    title: ClassVar[str] = "Job"
    spec: BatchJobSpec
    status: BatchJobStatus | None = None

    def idle(self) -> str:
        conditions = (self.status and self.status.conditions) or ()
        ends = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
        if any(each.type in ends and each.status in ("True", True) for each in conditions):
            return "it has finished"
        return "it is suspended" if self.spec.suspend else ""

    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        spec, succeeded = self.spec, self.status.succeeded if self.status else 0
        count = 1 if spec.parallelism is None else spec.parallelism
        if spec.completions is not None:
            count = max(min(count, spec.completions - succeeded), 0)
        elif succeeded:
            count = 0
        labels = dict.fromkeys(("batch.kubernetes.io/job-name", "job-name"), self.metadata.name)
        return self._plain(count, spec.template, group, labels)
