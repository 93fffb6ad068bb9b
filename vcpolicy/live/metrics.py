"""Prometheus metrics. Those that mean the same as one of Volcano's have its name."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from vcpolicy.cluster.objects import Pod, Queue
from vcpolicy.cluster.quantity import CPU, MEMORY, dominant_share, scale_of
from vcpolicy.engine.plan import JobOutcome, Plan, QueueOutcome
from vcpolicy.engine.vocabulary import Gauge
from vcpolicy.live.reload import PolicyFile
from vcpolicy.live.watch import Watch
from vcpolicy.live.writer import Writer

Labels = tuple[str, ...]

_QUEUE_AMOUNTS = {"allocated": "allocated", "request": "requested", "deserved": "deserved", "real_capacity": "ceiling"}


@dataclass
class Standing:
    """How things stood after the last cycle. It is empty on a standby."""

    waiting: Mapping[str, JobOutcome] = field(default_factory=dict)
    queues: list[QueueOutcome] = field(default_factory=list)
    specs: Mapping[str, Queue] = field(default_factory=dict)
    watches: list[Watch] = field(default_factory=list)
    writer: Writer | None = None
    plugins_gauges: Callable[[], list[Gauge]] = list


class Metrics:
    def __init__(self, policy: PolicyFile) -> None:
        self.registry = registry = CollectorRegistry()
        self.standing = Standing()
        self._policy = policy

        def histogram(name: str, text: str, least: float, most: float, count: int, *labels: str) -> Histogram:
            buckets = [least * (most / least) ** (step / (count - 1)) for step in range(count)]
            return Histogram(f"volcano_{name}_milliseconds", text, labels, buckets=buckets, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"vcpolicy_{name}", text, labels, registry=registry)

        self._cycles = histogram("e2e_scheduling_latency", "Time of a cycle.", 1, 5000, 20)
        self._actions = histogram("action_scheduling_latency", "Time of an action.", 1, 2000, 20, "action")
        waits = histogram("task_scheduling_latency", "Time from a pod's creation to a stage.", 50, 60000, 30, "stage")
        stages = histogram("scheduling_stage_duration", "Time of one stage for one pod.", 0.1, 500, 20, "stage")
        self._waits, self._binds = waits.labels("Bound"), stages.labels("Bind")
        self.evictions = counter("evictions", "Pods evicted.", "action")
        self.failed_writes = counter("failed_writes", "Writes that failed, each attempt counted.", "write")
        self.differences = counter(
            "shadow_differences", "Jobs on which --shadow would have decided otherwise.", "would"
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def cycled(self, plan: Plan) -> None:
        self._cycles.observe(1000 * plan.seconds["cycle"])
        for action, seconds in plan.action_seconds.items():
            self._actions.labels(action).observe(1000 * seconds)

    def bound(self, pod: Pod, seconds: float) -> None:
        self._binds.observe(1000 * seconds)
        self._waits.observe(1000 * (time.time() - pod.created))

    def collect(self) -> Iterator[Metric]:
        policy, standing = self._policy, self.standing
        yield _gauge("vcpolicy_policy_info", "The SHA-256 of the policy in force.", {(policy.digest,): 1}, "sha256")
        yield _gauge("vcpolicy_policy_refused", "1 while the policy's file is invalid.", {(): policy.refused})
        yield _counter("vcpolicy_policy_reloads", "Changes of the policy's file.", "result", policy.reloads.items())
        yield _gauge("vcpolicy_leader", "1 while this process may write.", {(): bool(standing.writer)})
        backlog: dict[Labels, float]
        backlog = {(kind,): count for kind, count in standing.writer.backlog.items()} if standing.writer else {}
        yield _gauge("vcpolicy_queued_writes", "Writes that have not started.", backlog, "rank")
        yield _counter("vcpolicy_lists", "Whole lists.", "kind", ((each.kind, each.lists) for each in standing.watches))
        yield from _job_metrics(list(standing.waiting.values()))
        yield from _queue_metrics(standing.queues, standing.specs)
        for each in standing.plugins_gauges():
            yield _gauge(each.name, each.text, each.values, *each.labels)


def _gauge(name: str, text: str, values: Mapping[Labels, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def _counter(name: str, text: str, label: str, values: Iterable[tuple[str, int]]) -> Metric:
    family = CounterMetricFamily(name, text, labels=[label])
    for label_value, value in values:
        family.add_metric([label_value], value)
    return family


def _job_metrics(jobs: list[JobOutcome]) -> Iterator[Metric]:
    now, oldest = time.time(), dict[Labels, float]()
    counts, partly, missing = Tally[Labels](), Tally[Labels](), Tally[Labels]()
    short = [job for job in jobs if job.started < job.min_member]
    for job in jobs:
        labels = job.queue, job.reason.code if job.reason else ""
        counts[labels] += 1
        oldest[labels] = max(oldest.get(labels, 0), now - job.created)
    for job in short:
        missing[job.name.partition("/")[2],] += job.min_member - job.started
        partly[job.queue,] += job.started > 0
    yield _gauge("vcpolicy_waiting_jobs", "Jobs that wait for admission or for nodes.", counts, "queue", "reason")
    yield _gauge("vcpolicy_oldest_wait_seconds", "The age of the oldest job that waits.", oldest, "queue", "reason")
    yield _gauge("vcpolicy_partly_bound_gangs", "Gangs that are begun and cannot be finished.", partly, "queue")
    yield _gauge("volcano_unschedule_job_count", "Waiting jobs below their minimum.", {(): len(short)})
    yield _gauge("volcano_unschedule_task_count", "Pods that a waiting job lacks to its minimum.", missing, "job_id")


def _queue_metrics(queues: list[QueueOutcome], specs: Mapping[str, Queue]) -> Iterator[Metric]:
    for name, attribute in _QUEUE_AMOUNTS.items():
        amounts: dict[str, Mapping[str, int]] = {queue.name: getattr(queue, attribute) for queue in queues}
        text = f"A queue's {attribute} amount."
        for resource, unit in (CPU, "milli_cpu"), (MEMORY, "memory_bytes"):
            values: dict[Labels, float] = {(queue,): each.get(resource, 0) for queue, each in amounts.items()}
            yield _gauge(f"volcano_queue_{name}_{unit}", text, values, "queue_name")
        # Volcano counts these in thousandths, but for pods.
        values = {
            (queue, resource): amount * (1 if resource == "pods" else 1000 / scale_of(resource))
            for queue, each in amounts.items()
            for resource, amount in each.items()
            if resource not in (CPU, MEMORY)
        }
        yield _gauge(f"volcano_queue_{name}_scalar_resources", text, values, "queue_name", "resource")
    values = {(queue.name,): dominant_share(queue.allocated, queue.deserved) for queue in queues}
    yield _gauge("volcano_queue_share", "The largest fraction of its deserved amount in use.", values, "queue_name")
    values = {(name,): queue.weight for name, queue in specs.items()}
    yield _gauge("volcano_queue_weight", "A queue's weight.", values, "queue_name")
