"""Whose turn it is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from typing import TYPE_CHECKING, Any

from vcpolicy.engine.work import Job, QueueState

if TYPE_CHECKING:
    from vcpolicy.engine.cycle import Cycle


def job_order(job: Job) -> tuple[Any, ...]:
    if job.order is None:
        job.order = (*[key(job) for key in job.cycle.hooks.job_key], job.group.created, job.key)
    return job.order


def queue_order(cycle: Cycle, queue: QueueState, depth: int) -> tuple[Any, ...]:
    return (*[key(queue, depth) for key in cycle.hooks.queue_key], queue.spec.created, queue.name)


def branch_of(cycle: Cycle, queue: QueueState) -> tuple[str, ...]:
    """Cut off far below any real tree's depth, since `_Branch` recurses."""
    return next(filter(None, (hook.call(queue) for hook in cycle.hooks.by_name["queue_branch"])), ())[:64]


class _Branch:
    """Queues below one ancestor, as a heap of (order, best queue, that queue's sub-branch or None).

    A turn changes the shares along one path of the tree, so only that path is ranked again.
    """

    def __init__(self, cycle: Cycle, members: list[tuple[tuple[str, ...], QueueState]], depth: int) -> None:
        self._cycle, self._depth = cycle, depth
        below: dict[str, list[tuple[tuple[str, ...], QueueState]]] = {}
        self.heap: list[tuple[Any, QueueState, _Branch | None]] = []
        for path, queue in members:
            if len(path) > depth:
                below.setdefault(path[depth], []).append((path, queue))
            else:
                self.heap.append((queue_order(cycle, queue, depth), queue, None))
        for branch in (_Branch(cycle, each, depth + 1) for each in below.values()):
            best = branch.heap[0][1]
            self.heap.append((queue_order(cycle, best, depth), best, branch))
        heapify(self.heap)

    def rerank_best(self, keep: bool) -> None:
        _, queue, branch = self.heap[0]
        if branch:
            branch.rerank_best(keep)
            if keep := bool(branch.heap):
                queue = branch.heap[0][1]
        if keep:
            heapreplace(self.heap, (queue_order(self._cycle, queue, self._depth), queue, branch))
        else:
            heappop(self.heap)


def queues_in_order(cycle: Cycle, queues: Iterable[QueueState]) -> list[QueueState]:
    tree, ordered = _Branch(cycle, [(branch_of(cycle, queue), queue) for queue in queues], 0), []
    while tree.heap:
        ordered.append(tree.heap[0][1])
        tree.rerank_best(False)
    return ordered


class Turns:
    """Yields the best job of the best queue, by the order as it stands after each turn."""

    def __init__(self, cycle: Cycle, jobs: Iterable[Job]) -> None:
        self._cycle = cycle
        self._jobs: dict[QueueState, list[tuple[Any, Job]]] = {}
        for job in jobs:
            try:
                self._jobs.setdefault(job.queue, []).append((job.order or job_order(job), job))
            except Exception as error:
                cycle.fail(job, error)
        members = []
        for queue, heap in self._jobs.items():
            try:
                heapify(heap)
                queue_order(cycle, queue, len(path := branch_of(cycle, queue)))
            except Exception as error:
                for _, job in heap:
                    cycle.fail(job, error)
            else:
                if heap:
                    members.append((path, queue))
        self._queues = _Branch(cycle, members, 0)

    def again(self, job: Job) -> None:
        """Give the job whose turn it is another one."""
        heappush(self._jobs[job.queue], (job_order(job), job))

    def __iter__(self) -> Iterator[Job]:
        cycle, queues = self._cycle, self._queues
        while queues.heap:
            heap = self._jobs[queues.heap[0][1]]
            yield (job := heappop(heap)[1])
            if job is cycle.until and all(other is not job for _, other in heap) and cycle.ends_with(job):
                return
            queues.rerank_best(bool(heap))

    def queue_by_queue(self) -> Iterator[Job]:
        """All jobs of the best queue, then all of the next."""
        while self._queues.heap:
            heap = self._jobs[self._queues.heap[0][1]]
            while heap:
                yield (job := heappop(heap)[1])
                if job is self._cycle.until and self._cycle.ends_with(job):
                    return
            self._queues.rerank_best(False)
