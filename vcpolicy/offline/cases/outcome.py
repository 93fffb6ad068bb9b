"""What one or more cycles did, and how that differs from an expectation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from vcpolicy.cluster.hypernodes import network_of
from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.objects import Node, PodGroup
from vcpolicy.cluster.store import Cluster
from vcpolicy.documents import KeyPath
from vcpolicy.engine.plan import Assignment, JobOutcome, Plan
from vcpolicy.engine.vocabulary import counted
from vcpolicy.offline.cases.model import Expectation
from vcpolicy.offline.text import some

Miss = tuple[KeyPath, str]
"""An expectation that is not met: its path under `expect`, and what happened."""


@dataclass
class Names:
    """Every job and pod that has been in the cluster."""

    jobs: set[str] = field(default_factory=set)
    pods: dict[str, str] = field(default_factory=dict)
    """With each one's job."""

    def learn(self, cluster: Cluster) -> None:
        self.pods |= {key: job_key_of(pod) for key, pod in cluster.pods.items()}
        self.jobs |= {*cluster.all(PodGroup), *self.pods.values()}

    def pod(self, name: str) -> str:
        return name if "/" in name else f"default/{name}"

    def job(self, name: str) -> str:
        """A pod without a PodGroup is a job of its own name."""
        key = self.pod(name)
        lone = key.replace("/", "/pod:", 1)
        return lone if key not in self.jobs and lone in self.jobs else key


class Outcome:
    def __init__(self, plans: list[Plan], waiting: Mapping[str, JobOutcome], cluster: Cluster, names: Names) -> None:
        self.cluster, self.names = cluster, names
        self.binds = [each for plan in plans for each in plan.binds]
        self.evictions = [each for plan in plans for each in plan.evictions]
        self.pipelined = plans[-1].pipelined
        self.reasons = {key: job.reason.message for key, job in waiting.items() if job.reason}
        self.phases = {key: group.phase for key, group in cluster.all(PodGroup).items()}
        self.phases |= {job.name: job.phase for plan in plans for job in plan.pod_groups}
        self.node_of = {each.pod.key: each.node for each in self.binds}

    def misses(self, expect: Expectation) -> Iterator[Miss]:
        for check in (self._jobs, self._binds, self._nodes, self._evictions):
            yield from check(expect)

    def _fate(self, key: str) -> str:
        """What happened to a job or pod that did not do as expected."""
        job = self.names.pods.get(key, key) if key not in self.names.jobs else key
        if job not in self.names.jobs:
            return "there is no such job or pod"
        return f"it waits: {self.reasons[job]}" if job in self.reasons else "it does not wait"

    def _exactly(self, key: str, expected: Mapping[str, str | int], actual: Iterable[str], verb: str) -> Iterator[Miss]:
        """`expected` maps each name to its place in the expectation."""
        happened = set(actual)
        for name, place in expected.items():
            if name not in happened:
                yield (key, place), f"{name} should {verb}, but {self._fate(name)}"
        if extra := sorted(happened - set(expected)):
            why = f"; {self._fate(extra[0])}" if verb == "wait" and len(extra) == 1 else ""
            yield (key,), f"{some(extra)} should not {verb}{why}"

    def _jobs(self, expect: Expectation) -> Iterator[Miss]:
        job = self.names.job
        if expect.started is not None:
            expected = {job(name): index for index, name in enumerate(expect.started)}
            yield from self._exactly("started", expected, (job_key_of(each.pod) for each in self.binds), "start")
        texts = [("reasons", name, text) for name, text in (expect.reasons or {}).items()]
        if isinstance(expect.waiting, dict):
            yield from self._exactly("waiting", {job(name): name for name in expect.waiting}, self.reasons, "wait")
            texts += [("waiting", name, text) for name, text in expect.waiting.items() if job(name) in self.reasons]
        elif expect.waiting is not None:
            expected = {job(name): index for index, name in enumerate(expect.waiting)}
            yield from self._exactly("waiting", expected, self.reasons, "wait")
        for key, name, text in texts:
            if job(name) not in self.reasons or text.casefold() not in self.reasons[job(name)].casefold():
                yield (key, name), f'{job(name)} should wait with "{text}" in its reason, but {self._fate(job(name))}'
        for name, phase in (expect.phases or {}).items():
            if (actual := self.phases.get(job(name))) != phase:
                but = f"it is {actual}" if actual else "there is no such PodGroup"
                yield ("phases", name), f"{job(name)} should be {phase}, but {but}"

    def _binds(self, expect: Expectation) -> Iterator[Miss]:
        pod, node_of = self.names.pod, self.node_of
        if expect.binds is not None:
            yield from self._exactly("binds", {pod(name): name for name in expect.binds}, node_of, "be bound")
            for name, node in expect.binds.items():
                if node_of.get(pod(name), node) != node:
                    yield ("binds", name), f"{pod(name)} should be bound to {node}, not to {node_of[pod(name)]}"
        if expect.bind_count not in (None, len(self.binds)):
            yield ("bindCount",), f"{counted(expect.bind_count, 'pod')} should be bound, not {len(self.binds)}"
        if (expected := expect.bind_counts_per_hyper_node) is not None:
            self.cluster.refresh()
            lowest, positions = network_of(self.cluster).tiers[0].domains, self.cluster.nodes.index
            nodes = [positions[each.node] for each in self.binds]
            counts = sorted(Counter(lowest.of[node] for node in nodes if lowest.labelled[node]).values())
            if counts != expected:
                yield ("bindCountsPerHyperNode",), f"the binds per HyperNode should be {expected}, not {counts}"
        for index, key in enumerate(map(pod, expect.bound or ())):
            if key not in node_of:
                yield ("bound", index), f"{key} should be bound, but {self._fate(key)}"
        for index, key in enumerate(map(pod, expect.unbound or ())):
            if key in node_of:
                yield ("unbound", index), f"{key} should not be bound, but it went to {node_of[key]}"
            elif key not in self.names.pods:
                yield ("unbound", index), f"there is no pod {key}"

    def _nodes_of(self, name: str, assignments: list[Assignment]) -> set[str]:
        if (job := self.names.job(name)) in self.names.jobs:
            return {each.node for each in assignments if job_key_of(each.pod) == job}
        return {each.node for each in assignments if each.pod.key == job}

    def _nodes(self, expect: Expectation) -> Iterator[Miss]:
        job, known = self.names.job, self.cluster.all(Node)
        for name, labels in (expect.node_labels or {}).items():
            if not (nodes := sorted(self._nodes_of(name, self.binds))):
                yield ("nodeLabels", name), f"{job(name)} should be bound, but {self._fate(job(name))}"
            for label, value in labels.items():
                if wrong := [node for node in nodes if known[node].labels.get(label) != value]:
                    message = f"{job(name)} should be on nodes with {label}={value}, not on {some(wrong)}"
                    yield ("nodeLabels", name, label), message
        for name, count in (expect.node_count or {}).items():
            nodes = sorted(self._nodes_of(name, self.binds))
            if len(nodes) != count or job(name) not in self.names.jobs:
                but = f"it went to {len(nodes)}: {some(nodes)}" if nodes else self._fate(job(name))
                yield ("nodeCount", name), f"{job(name)} should go to {counted(count, 'node')}, but {but}"
        for name, allowed in (expect.pipelined or {}).items():
            promised = self._nodes_of(name, self.pipelined)
            if not promised or not promised <= set(allowed):
                but = f"it is pipelined to {some(sorted(promised))}" if promised else self._fate(job(name))
                yield ("pipelined", name), f"{job(name)} should be pipelined to {some(allowed)}, but {but}"

    def _evictions(self, expect: Expectation) -> Iterator[Miss]:
        victims = sorted(each.pod.key for each in self.evictions)
        actual = some(victims, 10) or "none"
        if expect.evictions is not None and (expected := sorted(map(self.names.pod, expect.evictions))) != victims:
            yield ("evictions",), f"the evicted pods should be {some(expected, 10) or 'none'}, not {actual}"
        if expect.eviction_count not in (None, len(victims)):
            count = counted(expect.eviction_count, "pod")
            yield ("evictionCount",), f"{count} should be evicted, not {len(victims)} ({actual})"
        if expect.evicted is not None:
            lost = Counter(job_key_of(each.pod) for each in self.evictions)
            wanted = {self.names.job(name): (name, count) for name, count in expect.evicted.items()}
            for job in sorted({*lost, *wanted}):
                name, number = wanted.get(job, (job, 0))
                if job not in self.names.jobs:
                    yield ("evicted", name), f"there is no job {job}"
                elif lost[job] != number:
                    yield ("evicted", name), f"{job} should lose {counted(number, 'pod')}, not {lost[job]}"
