"""A `batch.volcano.sh` Job, as its webhook and its controller would expand it."""

from collections.abc import Callable, Iterator
from typing import Annotated, ClassVar

from msgspec import Meta, field

from vcpolicy.cluster.manifests import Labels, Wire
from vcpolicy.cluster.objects import GROUP_ANNOTATION, ROLE_KEY
from vcpolicy.cluster.quantity import format_amounts
from vcpolicy.offline.usage import minimum_resources
from vcpolicy.offline.workloads import (
    PASSED_ANNOTATIONS,
    PASSED_LABELS,
    Count,
    Json,
    Replicas,
    Template,
    Workload,
    only,
)


class Partitions(Wire):
    partition_size: Count = 0
    min_partitions: Count = 0
    network_topology: Json | None = None


class Dependencies(Wire):
    name: list[str] | None = None


class Task(Wire):
    template: Template
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    partition_policy: Partitions | None = None
    depends_on: Dependencies | None = None

    @property
    def minimum(self) -> int:
        if self.min_available is not None:
            return self.min_available
        partitions = self.partition_policy
        return (
            partitions.min_partitions * partitions.partition_size
            if partitions and partitions.min_partitions
            else self.replicas
        )


class JobVolume(Wire):
    volume_claim_name: str = ""


class VolcanoJobSpec(Wire):
    tasks: Annotated[list[Task], Meta(min_length=1)]
    min_available: Count | None = None
    queue: str | None = None
    scheduler_name: str | None = None
    priority_class_name: str | None = None
    network_topology: Json | None = None
    volumes: list[JobVolume] | None = None


class JobState(Wire):
    phase: str = ""


class VolcanoJobStatus(Wire):
    state: JobState = field(default_factory=JobState)


class VolcanoJob(Workload):
    title: ClassVar[str] = "Volcano Job"
    spec: VolcanoJobSpec
    status: VolcanoJobStatus | None = None

    def idle(self) -> str:
        phase = self.status.state.phase if self.status else ""
        return "" if phase in ("", "Pending", "Running", "Restarting") else f"it is {phase}"

    def _tasks(self) -> Iterator[tuple[str, Task]]:
        return ((task.name or f"default{index}", task) for index, task in enumerate(self.spec.tasks))

    def replicas(self, group: str, scheduler: str) -> list[Replicas]:
        names = [name for name, _ in self._tasks()]
        if len(set(names)) < len(names):
            raise ValueError("two tasks have the same name - at `$.spec.tasks`")
        if (self.spec.min_available or 0) > (total := sum(task.replicas for task in self.spec.tasks)):
            raise ValueError(f"this is more than the {total} replicas of all tasks - at `$.spec.minAvailable`")
        return [self._replicas(*task, index, group, scheduler) for index, task in enumerate(self._tasks())]

    def _replicas(self, name: str, task: Task, index: int, group: str, scheduler: str) -> Replicas:
        job, spec = self.spec, dict(task.template.spec)
        spec["schedulerName"] = spec.get("schedulerName") or job.scheduler_name or scheduler
        spec["priorityClassName"] = spec.get("priorityClassName") or job.priority_class_name
        claims = [each.volume_claim_name for each in job.volumes or () if each.volume_claim_name]
        if claims and isinstance(volumes := spec.get("volumes") or [], list):
            spec["volumes"] = volumes + [{"persistentVolumeClaim": {"claimName": claim}} for claim in claims]
        marks = {ROLE_KEY: name, "volcano.sh/job-name": self.metadata.name}
        marks["volcano.sh/queue-name"] = job.queue or "default"
        shared = marks | {"volcano.sh/job-namespace": self.namespace} | only(self.metadata.labels, PASSED_LABELS)

        def labels(number: int) -> Labels:
            own = shared | {"volcano.sh/task-index": str(number)}
            if task.partition_policy:
                size = task.partition_policy.partition_size
                own["volcano.sh/partition-id"] = str(number // size if size else 0)
            return own

        annotations = marks | only(self.metadata.annotations, PASSED_ANNOTATIONS) | {GROUP_ANNOTATION: group}
        # A task that depends on others gets its pods once those run.
        count = 0 if task.depends_on and task.depends_on.name else task.replicas
        prefix, path = f"{self.metadata.name}-{name}", f"spec.tasks[{index}].template"
        return Replicas(prefix, count, task.template, path, labels, annotations, spec)

    def pod_group(self, pods: list[Replicas], priority_of: Callable[[str], int]) -> Json:
        job = self.spec
        minimum = job.min_available or sum(task.minimum for task in job.tasks)
        ranked = sorted(
            zip(job.tasks, pods, strict=True),
            key=lambda each: -priority_of(each[0].template.spec.get("priorityClassName") or ""),
        )
        roles = [(each.usage(False), task.minimum, task.replicas) for task, each in ranked]
        spec = {
            "minMember": minimum,
            "minTaskMember": {name: task.minimum for name, task in self._tasks()},
            "minResources": format_amounts(minimum_resources(roles, minimum)),
            "queue": job.queue or "default",
            "priorityClassName": job.priority_class_name,
            "networkTopology": job.network_topology,
            "subGroupPolicy": [
                {
                    "name": name,
                    "subGroupSize": task.partition_policy.partition_size,
                    "minSubGroups": task.partition_policy.min_partitions,
                    "labelSelector": {"matchLabels": {ROLE_KEY: name}},
                    "matchLabelKeys": ["volcano.sh/partition-id"],
                    "networkTopology": task.partition_policy.network_topology,
                }
                for name, task in self._tasks()
                if task.partition_policy
            ],
        }
        return {"spec": spec, "labels": self.metadata.labels, "annotations": self.metadata.annotations}
