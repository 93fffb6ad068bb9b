"""Workloads, and the PodGroup and pods that their controllers would create."""

import zlib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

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

    def pod(self, index: int, namespace: str, owner: Json) -> Json:
        own = self.template.metadata or TemplateMetadata()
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

    @abstractmethod
    def idle(self) -> str:
        """Why its controller would create no pods, if that is so."""

    @abstractmethod
    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        """Its pods. `scheduler` is the name that Volcano's webhook gives a job that names none."""

    def pod_group(self, pods: list[Replicas], priority_of: Callable[[str], int]) -> Json:
        """The `spec`, `labels` and `annotations` that Volcano's PodGroup controller derives from the first pod."""
        owner, own = self.metadata.annotations or {}, pods[0].template.metadata or TemplateMetadata()
        asked = owner.get("scheduling.volcano.sh/group-min-member", "")
        minimum = int(asked) if asked.isdecimal() and len(asked) < 10 else 1
        annotations = own.annotations or {}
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

    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        count = 1 if self.spec.replicas is None else self.spec.replicas
        return self._plain(count, self.spec.template, group, self.revision)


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
