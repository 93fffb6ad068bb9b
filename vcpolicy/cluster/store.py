"""The cluster, kept up to date one object at a time, from files, a watch or a simulation."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from vcpolicy.cluster.constraints import PodQuery
from vcpolicy.cluster.jobs import JobRecord, QueueTotals, implied_group, lone_job_key
from vcpolicy.cluster.lookup import PodIndex, SelectorsInUse, Tagger
from vcpolicy.cluster.nodes import NodeTable
from vcpolicy.cluster.objects import Namespace, Node, Object, Pod, PodGroup, PriorityClass, Queue, Selecting
from vcpolicy.cluster.quantity import Amounts
from vcpolicy.cluster.requests import total_of
from vcpolicy.cluster.updates import group_eases, pod_eases, same

ObjectT = TypeVar("ObjectT", bound=Object)
T = TypeVar("T")


class Cluster:
    """`put` and `remove` note what changed; `refresh` then redoes the sums of those jobs and nodes alone.

    `node_selector` holds `key:value` entries, of which a node must match one. With `standalone`, as for files, a
    Queue without a state is open, the default queue exists, and a pod that names no PodGroup is a job of one.
    """

    def __init__(
        self,
        scheduler_names: Iterable[str] = ("volcano",),
        node_selector: Iterable[str] = (),
        default_queue: str = "default",
        standalone: bool = False,
    ) -> None:
        self.scheduler_names = frozenset(scheduler_names)
        self.default_queue, self.standalone = default_queue, standalone
        self._node_labels = [tuple(part.strip() for part in entry.partition(":")[::2]) for entry in node_selector]
        self.pods: dict[str, Pod] = {}
        self.objects: dict[str, dict[str, Any]] = {Pod.kind: self.pods}
        """By kind, then by key."""
        self.jobs: dict[str, JobRecord] = {}
        """In the order of their last change."""
        self.waiting: dict[str, JobRecord] = {}
        self._reserving: dict[str, JobRecord] = {}
        self.queue_totals: dict[str, QueueTotals] = {}
        self.pods_on: dict[str, dict[str, Pod]] = {}
        """The pods that occupy each node, by its name, whether or not the node is known."""
        self.terminating = 0
        self.nodes = NodeTable((), self._selects)
        self._selectors = SelectorsInUse()
        self.terms = self._selectors.terms
        """The pods' terms that bear on the pods they match: all but required affinity."""
        self.selector_keys = self._selectors.keys
        """The label keys that some selector reads. No other label can matter to affinity or spreading."""
        self.revision = 0
        """Moves with every change."""
        self.relief = 0
        """Moves with each change that could let some other job start, such as a pod ending."""
        self.lasting: dict[object, Any] = {}
        """What follows pods and PodGroups from cycle to cycle. A change to any other object drops it."""
        self._indexes: dict[Tagger, PodIndex] = {}
        self._derived: dict[str, dict[Callable[..., Any], Any]] = {}
        self._usage: dict[str, tuple[Amounts, Amounts]] = {}
        self._stale_jobs: dict[str, JobRecord] = {}
        self._stale_usage: set[str] = set()
        self._pods_changed: dict[str, int] = {}
        self._stale_table = False

    def _selects(self, node: Node) -> bool:
        return not self._node_labels or any(node.labels.get(key) == value for key, value in self._node_labels)

    def all(self, model: type[ObjectT]) -> Mapping[str, ObjectT]:
        """The objects of a kind, by key."""
        return self.objects.get(model.kind, {})

    def derived(self, model: type[ObjectT], derive: Callable[[Mapping[str, ObjectT]], T]) -> T:
        """What a function works out from the objects of a kind, kept until one of them changes."""
        results = self._derived.setdefault(model.kind, {})
        if derive not in results:
            results[derive] = derive(self.all(model))
        return cast(T, results[derive])

    def put(self, new: Object) -> None:
        """Add an object, or replace the one of its kind and key."""
        self.revision += 1
        if type(new) is Pod:
            self._put_pod(new)
            return
        known = self.objects.setdefault(new.kind, {})
        old, known[new.key] = known.get(new.key), new
        if type(new) is PodGroup:
            self._job(new.key).group = new
            self.relief += old is not None and group_eases(old, new)
        elif old is None or not same(old, new):
            self._changed(new.kind, old, new)

    def remove(self, kind: str, key: str) -> None:
        old = self.objects.get(kind, {}).pop(key, None)
        if old is None:
            return
        self.revision += 1
        if type(old) is Pod:
            self.relief += old.occupies or bool(self._job_key(old))
            self._drop_pod(old)
        elif type(old) is PodGroup:
            self.relief += 1
            self._job(key).group = None
        else:
            self._changed(kind, old, None)

    def _changed(self, kind: str, old: Object | None, new: Object | None) -> None:
        self.relief += 1
        self._derived.pop(kind, None)
        self.lasting.clear()
        self._stale_table |= kind == Node.kind
        for each, change in ((old, -1), (new, 1)):
            if isinstance(each, Selecting):
                self._selectors.count(each.selector, change)

    def _job_key(self, pod: Pod) -> str:
        return pod.group or (lone_job_key(pod) if self.standalone and pod.scheduler in self.scheduler_names else "")

    def job_of(self, pod: Pod) -> JobRecord | None:
        return self.jobs.get(self._job_key(pod))

    def _job(self, key: str) -> JobRecord:
        """The job, marked as changed."""
        job = self._stale_jobs.get(key)
        if job is None:
            job = self._stale_jobs[key] = self.jobs.pop(key) if key in self.jobs else JobRecord(key)
        return job

    def _put_pod(self, pod: Pod) -> None:
        key = pod.key
        old = self.pods.get(key)
        if old is not None:
            self.relief += pod_eases(old, pod)
            self._drop_pod(old)
        self.pods[key] = pod
        job_key = pod.group or self._job_key(pod)
        if job_key:
            job = self._stale_jobs.get(job_key) or self._job(job_key)
            job.pods[key] = pod
            if not pod.group:
                job.group = implied_group(pod)
        if pod.node and pod.occupies:
            self.pods_on.setdefault(pod.node, {})[key] = pod
            self._stale_usage.add(pod.node)
            self.terminating += pod.state == "terminating"
            for index in self._indexes.values():
                index.add(pod)
        if pod.constraints.terms or pod.constraints.spreading:
            self._selectors.count_pod(pod.constraints, 1)

    def _drop_pod(self, pod: Pod) -> None:
        if job_key := self._job_key(pod):
            job = self._job(job_key)
            del job.pods[pod.key]
            if not pod.group:
                job.group = None
        if pod.occupies:
            del self.pods_on[pod.node][pod.key]
            self._stale_usage.add(pod.node)
            self.terminating -= pod.state == "terminating"
            for index in self._indexes.values():
                index.remove(pod)
        if pod.constraints.terms or pod.constraints.spreading:
            self._selectors.count_pod(pod.constraints, -1)

    def refresh(self) -> None:
        """Bring jobs, queue totals and node arrays up to date. A cycle starts with this."""
        if self._stale_table:
            self._refresh_table()
        self.nodes.prune()
        for job in self._stale_jobs.values():
            self._refresh_job(job)
        self._stale_jobs.clear()
        for kind in (Pod.kind, PodGroup.kind):  # too many change for each to do this
            self._derived.pop(kind, None)
        for name in self._stale_usage:
            self._refresh_usage(name)
            self._pods_changed.pop(name, None)
            self._pods_changed[name] = self.revision
        self._stale_usage.clear()

    def _refresh_table(self) -> None:
        before, self.nodes, self._stale_table = self.nodes, NodeTable(self.all(Node).values(), self._selects), False
        if self.nodes.names == before.names:
            self.nodes.used.update(before.used)
            self.nodes.releasing.update(before.releasing)
        else:
            for name, usage in self._usage.items():
                self._book(name, usage)
            self._pods_changed = {name: at for name, at in self._pods_changed.items() if name in self.nodes.index}
        for job in self._reserving.values():
            self.queue_totals[job.queue].count(job, -1)
            job.reserving = not self.oversized(job)
            self.queue_totals[job.queue].count(job, 1)

    def oversized(self, job: JobRecord) -> bool:
        """Whether one of the job's pods is larger than every node. Such a job sets nothing aside."""
        return not all(self.nodes.could_hold(pod.request.needs) for pod in job.pending)

    def _refresh_job(self, job: JobRecord) -> None:
        key = job.key
        if job.revision:
            self.waiting.pop(key, None)
            self._reserving.pop(key, None)
            if job.queue:
                self.queue_totals[job.queue].count(job, -1)
                if not self.queue_totals[job.queue].jobs:
                    del self.queue_totals[job.queue]
        job.revision = self.revision
        if job.group is None and not job.pods:
            return
        job.tally(self.scheduler_names, self.default_queue)
        self.jobs[key] = job
        job.reserving = False
        if job.reserved and not job.foreign:
            self._reserving[key], job.reserving = job, not self.oversized(job)
        if job.queue:
            totals = self.queue_totals.get(job.queue) or self.queue_totals.setdefault(job.queue, QueueTotals())
            totals.count(job, 1)
        if job.waits:
            self.waiting[key] = job

    def _refresh_usage(self, name: str) -> None:
        if name in self._usage:
            used, releasing = self._usage.pop(name)
            self._book(name, (dict.fromkeys(used, 0), dict.fromkeys(releasing, 0)))
        pods = self.pods_on[name].values()
        if not pods:
            del self.pods_on[name]
            return
        leaving = [pod.request for pod in pods if pod.state == "terminating"] if self.terminating else ()
        used = total_of([pod.request for pod in pods], footprint=True)
        self._usage[name] = (used, total_of(leaving, footprint=True))
        self._book(name, self._usage[name])

    def _book(self, name: str, usage: tuple[Amounts, Amounts]) -> None:
        position = self.nodes.index.get(name)
        if position is not None:
            for rows, amounts in zip((self.nodes.used, self.nodes.releasing), usage, strict=True):
                for resource, amount in amounts.items():
                    rows[resource][position] = min(amount, 2**62)

    def changed_since(self, revision: int) -> Iterator[JobRecord]:
        for job in reversed(self.jobs.values()):
            if job.revision <= revision:
                return
            yield job

    def nodes_whose_pods_changed(self, revision: int) -> Iterator[str]:
        """Since the store was refreshed at that revision."""
        for name, changed in reversed(self._pods_changed.items()):
            if changed <= revision:
                return
            yield name

    def placed_pods(self, tagger: Tagger) -> PodIndex:
        """The pods that occupy nodes, by tag. The index is made on first use and kept up to date from then on."""
        if tagger not in self._indexes:
            self._indexes[tagger] = PodIndex(tagger, (pod for pods in self.pods_on.values() for pod in pods.values()))
        return self._indexes[tagger]

    def queues(self) -> dict[str, Queue]:
        queues = dict(self.all(Queue))
        if self.standalone:
            name = self.default_queue
            queues.setdefault(name, Queue(name, "", name, "", "", 0.0, {}, {}))
            queues |= {key: replace(queue, state="Open") for key, queue in queues.items() if not queue.state}
        return queues

    def priority_class(self, name: str) -> PriorityClass | None:
        """The class of that name, else the global default."""
        classes = self.objects.get(PriorityClass.kind)
        return (classes.get(name) or self.derived(PriorityClass, _default_class)) if classes else None

    def group_priority(self, group: PodGroup) -> int:
        named = self.priority_class(group.priority_class)
        return named.value if named else 0

    def priority_of(self, pod: Pod) -> int:
        """Its own priority. A pod from a file may name a class that the API server has not looked up."""
        if pod.priority is not None:
            return pod.priority
        named = self.priority_class(pod.priority_class)
        return named.value if named else 1

    def may_evict_others(self, pod: Pod) -> bool:
        named = self.priority_class(pod.priority_class)
        return (pod.preemption_policy or (named.preemption_policy if named else "")) != "Never"

    def selects(self, query: PodQuery, pod: Pod) -> bool:
        if pod.namespace not in query.namespaces:
            if query.namespace_selector is None:
                return False
            namespace = self.all(Namespace).get(pod.namespace)
            labels = {**(namespace.labels if namespace else {}), "kubernetes.io/metadata.name": pod.namespace}
            if not query.namespace_selector.matches(labels):
                return False
        return query.selector.matches(pod.labels)


def _default_class(classes: Mapping[str, PriorityClass]) -> PriorityClass | None:
    return min((each for each in classes.values() if each.global_default), key=lambda each: each.value, default=None)
