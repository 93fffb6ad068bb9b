"""What the API server and the controllers would make of manifests that have not been applied yet."""

import time
from collections.abc import Iterator, Sequence
from itertools import product

import msgspec
from msgspec.structs import replace

from vcpolicy.cluster.decoding import seconds_of
from vcpolicy.cluster.jobs import implied_group
from vcpolicy.cluster.kinds import KINDS, ManifestError
from vcpolicy.cluster.objects import GROUP_ANNOTATION, Object, Pod, PodGroup, PriorityClass, Queue
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.errors import InputError
from vcpolicy.offline.faults import fault_in
from vcpolicy.offline.files import Entry
from vcpolicy.offline.text import some
from vcpolicy.offline.volcano_job import VolcanoJob
from vcpolicy.offline.workloads import BatchJob, Deployment, Json, Replicas, StatefulSet, Workload

MAX_PODS = 500_000
"""How many pods the workloads of one snapshot may stand for."""

WORKLOADS: dict[tuple[str, str], type[Workload]] = {
    ("batch.volcano.sh/v1alpha1", "Job"): VolcanoJob,
    ("batch/v1", "Job"): BatchJob,
    ("apps/v1", "Deployment"): Deployment,
    ("apps/v1", "StatefulSet"): StatefulSet,
}


def submit(snapshot: Snapshot, workloads: Sequence[tuple[Workload, Entry]]) -> None:
    """Complete the snapshot's objects, and add the pods of the workloads that have none. Raises InputError."""
    now = time.time() if snapshot.taken_at is None else snapshot.taken_at
    objects = list(snapshot.objects)
    if workloads:
        controllers = _Controllers(snapshot)
        workloads = sorted(workloads, key=lambda each: (each[0].key, each[0].title))
        for step, (workload, entry) in product((controllers.count, controllers.expand), workloads):
            try:
                step(workload)
            except (ValueError, OverflowError) as error:
                raise InputError(fault_in(entry, workload.title, error)) from None
        objects += controllers.made
        snapshot.notices = [*snapshot.notices, *controllers.notices]
    snapshot.objects = objects
    for index, each in enumerate(objects[:]):
        if not each.created:
            objects[index], *more = _applied(each, now, snapshot)
            objects += more
    pods = (each for each in objects if not each.uid and isinstance(each, Pod) and each.state == "pending")
    if others := sorted(pod.key for pod in pods if pod.scheduler not in snapshot.scheduler_names):
        fix = f"set schedulerName: {snapshot.scheduler_names[0]}"
        snapshot.notices = [*snapshot.notices, f"left to another scheduler: {some(others)}; {fix}"]


def _applied(new: Object, now: float, snapshot: Snapshot) -> Iterator[Object]:
    """An object that no API server has dated: a job is the newest, and the controllers have done their part."""
    if isinstance(new, Queue):
        yield replace(new, state=new.state or "Open")
    elif isinstance(new, Pod) and not (new.group or snapshot.standalone) and new.scheduler in snapshot.scheduler_names:
        group = implied_group(replace(new, created=now))
        yield replace(new, created=now, group=group.key)
        yield group
    else:
        yield replace(new, created=now) if isinstance(new, Pod | PodGroup) else new


def _owner(pod: Pod) -> tuple[type[Workload], str] | None:
    labels = pod.labels
    if name := labels.get("volcano.sh/job-name"):
        return VolcanoJob, f"{pod.namespace}/{name}"
    if name := labels.get("batch.kubernetes.io/job-name") or labels.get("job-name"):
        return BatchJob, f"{pod.namespace}/{name}"
    if pod.owner and pod.owner.kind == "ReplicaSet":
        return Deployment, f"{pod.namespace}/{pod.owner.name.rpartition('-')[0]}"
    if pod.owner and pod.owner.kind == "StatefulSet":
        return StatefulSet, f"{pod.namespace}/{pod.owner.name}"
    return None


class _Controllers:
    def __init__(self, snapshot: Snapshot) -> None:
        objects = snapshot.objects
        self.schedulers = snapshot.scheduler_names
        self.with_pods = {_owner(each) for each in objects if isinstance(each, Pod)}
        self.taken = {(each.kind, each.key) for each in objects}
        self.priorities = {each.name: each.value for each in objects if isinstance(each, PriorityClass)}
        self.notices: list[str] = []
        self.made: list[Object] = []
        self.pods = 0

    def _idle(self, workload: Workload) -> str:
        return "the snapshot has its pods" if (type(workload), workload.key) in self.with_pods else workload.idle()

    def count(self, workload: Workload) -> None:
        if not self._idle(workload):
            self.pods += sum(each.count for each in workload.replicas("", self.schedulers[0]))
        if self.pods > MAX_PODS:
            raise ValueError(f"the workloads stand for more than the limit of {MAX_PODS:,} pods - at `$.spec`")

    def expand(self, workload: Workload) -> None:
        metadata, idle, group = workload.metadata, self._idle(workload), self._group_name(workload)
        replicas = [] if idle else workload.replicas(group, self.schedulers[0])
        pods = [pod for each in replicas for pod in self._pods(workload, each)]
        others = sorted({pod.scheduler for pod in pods} - set(self.schedulers))
        if not any(pod.scheduler in self.schedulers for pod in pods):
            if not metadata.uid:  # One that a person wrote, and expects an answer for.
                fix = f"; set schedulerName: {self.schedulers[0]} in its template"
                why = f"its pods are for {others[0]}{fix}" if others else idle or "it asks for no pods"
                self.notices.append(f"{workload.title} {workload.key} is left out: {why}")
            return
        self.notices += [f"{workload.title} {workload.key} {caveat}" for caveat in workload.caveats()]
        made: list[Object] = [*pods]
        key = f"{workload.namespace}/{group}"
        if replicas[0].annotations[GROUP_ANNOTATION] == group and (PodGroup.kind, key) not in self.taken:
            parts = workload.pod_group(replicas, lambda name: self.priorities.get(name, 0))
            spec = parts.pop("spec")
            head = {"name": group, "namespace": workload.namespace}
            made.append(_decoded(PodGroup.kind, {"metadata": head | parts, "spec": spec}))
        if isinstance(workload, Deployment):  # Scoring spreads the pods of a ReplicaSet.
            head = {"name": workload.controller["name"], "namespace": workload.namespace}
            made.append(
                _decoded("ReplicaSet", {"metadata": head, "spec": {"selector": {"matchLabels": workload.revision}}})
            )
        for each in made:
            if (each.kind, each.key) in self.taken:
                raise ValueError(
                    f"the snapshot has a {each.kind} {each.key} already; rename one - at `$.metadata.name`"
                )
            self.taken.add((each.kind, each.key))
        created = seconds_of(metadata.creation_timestamp)
        self.made += [replace(each, created=created) for each in made]

    def _group_name(self, workload: Workload) -> str:
        """That of its PodGroup, which a job that waits for admission has already."""
        name, uid = workload.metadata.name, workload.metadata.uid

        def exists(group: str) -> bool:
            return (PodGroup.kind, f"{workload.namespace}/{group}") in self.taken

        if isinstance(workload, VolcanoJob):
            return f"{name}-{uid}" if uid and exists(f"{name}-{uid}") else name
        return f"podgroup-{uid or name}" if exists(name) else name

    def _pods(self, workload: Workload, replicas: Replicas) -> list[Pod]:
        owner = workload.controller
        try:
            # The first is decoded even if there are none, so that a faulty template is reported.
            manifests = (replicas.pod(index, workload.namespace, owner) for index in range(max(replicas.count, 1)))
            pods = [pod for manifest in manifests if isinstance(pod := _decoded(Pod.kind, manifest), Pod)]
        except ManifestError as error:
            raise ValueError(f"{error.problem} - at `$.{replicas.path}.{error.path}`") from None
        if not replicas.spec.get("containers"):
            raise ValueError(f'"containers" is missing - at `$.{replicas.path}.spec`')
        name = pods[0].priority_class
        if name and name not in self.priorities and not name.startswith("system-"):
            self.notices.append(
                f"{workload.title} {workload.key} names the PriorityClass {name}, which the snapshot lacks"
            )
        return pods[: replicas.count]


def _decoded(kind: str, manifest: Json) -> Object:
    return KINDS[kind].decode(msgspec.json.encode(manifest))
