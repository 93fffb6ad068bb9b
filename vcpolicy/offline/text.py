"""A plan for people: a summary, the queues as a table, and jobs gathered by what happens to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.objects import Node, Pod
from vcpolicy.cluster.quantity import CPU, MEMORY, PODS, describe_amount
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.plan import Assignment, JobOutcome, Plan, QueueOutcome
from vcpolicy.engine.vocabulary import counted
from vcpolicy.errors import printable

SHOWN = 10
"""Rows of each section, unless all are asked for."""

_NUMBER = re.compile(r"\b\d[\d.]*(?:[KMGTPE]i)?\b")


def some(names: Iterable[str], most: int | None = 3) -> str:
    """Such as `a, b, c and 7 more`."""
    listed = list(names)
    if most is None or len(listed) <= most + 1:
        return ", ".join(listed)
    return f"{', '.join(listed[:most])} and {len(listed) - most} more"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


@dataclass
class _Report:
    plan: Plan
    most: int | None
    first: frozenset[str]

    def _cut(self, blocks: Sequence[str], most: int | None = None) -> list[str]:
        most = self.most and (most or self.most)
        if most is None or len(blocks) <= most + 1:
            return list(blocks)
        return [*blocks[:most], f"... and {len(blocks) - most} more; --all shows them"]

    def _section(self, title: str, blocks: Sequence[str]) -> Iterator[str]:
        if blocks:
            yield f"\n{title}"
            yield from (f"  {line}" for block in self._cut(blocks) for line in block.split("\n"))

    def _some(self, names: Iterable[str]) -> str:
        return some(names, self.most and 3)

    def lines(self, nodes: int) -> Iterator[str]:
        plan = self.plan
        waiting = [job for job in plan.pod_groups if job.reason]
        started = {job_key_of(each.pod) for each in plan.binds}
        parts = [f"{counted(len(plan.binds), 'pod')} of {counted(len(started), 'job')} bound"]
        parts += [f"{counted(len(plan.evictions), 'pod')} evicted"] if plan.evictions else []
        parts.append(f"{counted(len(waiting), 'job')} waiting")
        solver = plan.solver.name + ("" if plan.solver.status == "feasible" else f", {plan.solver.status}")
        yield f"{', '.join(parts)} ({counted(nodes, 'node')}, {solver}, {plan.seconds.get('cycle', 0):.2f} s)"
        yield from self._queues()
        yield from self._section("Bound", self._placed(plan.binds))
        yield from self._section("Evicted", self._evicted())
        yield from self._section("Next, once other pods have left", self._placed(plan.pipelined))
        yield from self._section("Room held", self._placed(plan.held))
        ungated = sorted(pod.key for pod in plan.ungated)
        yield from self._section("Through the queue gate", [self._some(ungated)] if ungated else [])
        yield from self._section("Waiting", self._waiting(waiting))
        yield from self._section("Notices", plan.notices)

    def _queues(self) -> Iterator[str]:
        queues = sorted(
            (queue for queue in self.plan.queues if queue.requested or queue.allocated), key=lambda q: q.name
        )
        used = Counter(name for queue in queues for name in {*queue.requested, *queue.allocated} if name != PODS)
        extended = sorted((name for name in used if name not in (CPU, MEMORY)), key=lambda name: (-used[name], name))
        resources = [*extended[: self.most and 2], *(name for name in (CPU, MEMORY) if name in used)]
        if resources:
            head, *rows = table([["queue", *resources], *([queue.name, *_cells(queue, resources)] for queue in queues)])
            yield "\nQueues (allocated / deserved / requested)"
            yield from (f"  {line}" for line in (head, *self._cut(rows, 2 * SHOWN)))

    def _placed(self, assignments: list[Assignment]) -> list[str]:
        nodes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in assignments:
            nodes[job_key_of(each.pod)][each.node] += 1
        jobs = sorted(nodes, key=lambda job: (job not in self.first, -nodes[job].total(), job))
        return [f"{job}: {counted(nodes[job].total(), 'pod')} on {self._some(sorted(nodes[job]))}" for job in jobs]

    def _evicted(self) -> list[str]:
        pods: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for each in self.plan.evictions:
            pods[each.for_job, each.action].append(each.pod.key)
        causes = sorted(pods, key=lambda cause: (cause[0] not in self.first, cause))
        return [f"{self._some(sorted(pods[job, by]))}: {by}{f' for {job}' if job else ''}" for job, by in causes]

    def _waiting(self, jobs: list[JobOutcome]) -> list[str]:
        """Jobs whose reasons differ in numbers alone share one example, once there are too many to list."""
        alike = self.most is not None and len(jobs) > self.most
        groups: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for job in jobs:
            assert job.reason
            message = job.reason.message
            kind = job.name if job.name in self.first else _NUMBER.sub("", message) if alike else message
            groups[kind].append((job.name, message))
        blocks = []
        for group in sorted(groups.values(), key=lambda group: (group[0][0] not in self.first, -len(group))):
            name, message = group[0]
            example = "" if all(other == message for _, other in group) else f"such as {name}: "
            blocks.append(f"{self._some(name for name, _ in group)}\n  {example}{message}")
        return blocks


def _cells(queue: QueueOutcome, resources: list[str]) -> Iterator[str]:
    def amount(amounts: Mapping[str, int], resource: str) -> str:
        return describe_amount(resource, amounts.get(resource, 0))

    for name in resources:
        deserved = amount(queue.deserved, name) if name in queue.deserved else "-"
        yield f"{amount(queue.allocated, name)} / {deserved} / {amount(queue.requested, name)}"


def plan_text(plan: Plan, snapshot: Snapshot, everything: bool = False) -> str:
    """In a real cluster's plan, jobs that were written by hand, and so have no UID, come first."""
    pods = [each for each in snapshot.objects if isinstance(each, Pod)]
    written = frozenset(job_key_of(pod) for pod in pods if not pod.uid)
    first = written if len(written) <= SHOWN and any(pod.uid for pod in pods) else frozenset()
    nodes = sum(isinstance(each, Node) for each in snapshot.objects)
    return printable("\n".join(_Report(plan, None if everything else SHOWN, first).lines(nodes)))
