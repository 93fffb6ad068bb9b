"""What plugins say about victims: for all running pods at once, and then about the few that are really considered."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vcpolicy.cluster.flags import FLAG_WORDS
from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.nodes import BoolArray, Domains, IntArray, Memo
from vcpolicy.cluster.objects import Object, Pod, PodGroup
from vcpolicy.cluster.quantity import Amounts
from vcpolicy.cluster.requests import Request
from vcpolicy.engine.eviction.rows import Rows
from vcpolicy.engine.vocabulary import Minimum
from vcpolicy.engine.work import Job, QueueState

if TYPE_CHECKING:
    from vcpolicy.engine.cycle import Cycle


def is_preemptable(pod_or_group: Object, default: bool = True) -> bool:
    said = pod_or_group.tag("volcano.sh/preemptable")
    return default if said is None else FLAG_WORDS.get(said, False)


class Running:
    """Our pods that hold room and belong to a job in a queue, as a table with one row for each."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle
        self._rows = rows = Rows.of(cycle.cluster)
        self.queues: list[QueueState] = list(cycle.queues.values())
        self.records: list[JobRecord] = rows.jobs.items
        self.groups: list[PodGroup] = rows.groups.items
        self.pods: list[Pod] = rows.pods.items
        self.job_of, self.node_of, self.queue_of = rows.job_of, rows.node_of, rows.queue_of
        self.amounts: Memo[str, IntArray] = Memo(
            lambda resource: self.requests.map(lambda request: request.amounts.get(resource, 0) if request else 0, int)
        )
        """What each pod requests of a resource."""
        self._in_queues: Memo[frozenset[str], BoolArray] = Memo(lambda names: self.per_queue(lambda q: q.name in names))

    def __len__(self) -> int:
        return len(self.pods)

    @cached_property
    def requests(self) -> Domains[Request]:
        return Domains.by(map(attrgetter("request"), self.pods))

    @cached_property
    def row_of(self) -> dict[Pod, int]:
        return dict(zip(self.pods, range(len(self.pods)), strict=True))

    @cached_property
    def job_priority(self) -> IntArray:
        return self.per_group(self.cycle.cluster.group_priority, int, lasting=True)

    def job(self, row: int) -> Job:
        return self.cycle.job(self.records[self.job_of[row]])

    def per_pod(self, function: Callable[[Pod], Any], dtype: type = bool, lasting: bool = False) -> NDArray[Any]:
        """With `lasting`, answers are kept for later cycles: pass the same function, which reads no other pod or job,
        nor the clock."""
        return self._rows.pods.column(function, dtype, lasting)

    def per_group(self, function: Callable[[PodGroup], Any], dtype: type = bool, lasting: bool = False) -> NDArray[Any]:
        """`function` of each pod's PodGroup, called once for each."""
        return self._rows.groups.column(function, dtype, lasting)[self.job_of]

    def per_job(self, function: Callable[[JobRecord], int]) -> IntArray:
        """By job, not by pod. The answers are lasting."""
        return self._rows.jobs.column(function, np.int64, True)

    def per_queue(self, function: Callable[[QueueState], Any], dtype: type = bool) -> NDArray[Any]:
        """`function` of each pod's queue, called once for each."""
        return np.fromiter(map(function, self.queues), dtype, len(self.queues))[self.queue_of]

    def in_queues(self, names: Iterable[str]) -> BoolArray:
        return self._in_queues[frozenset(names)]


@dataclass(eq=False)
class Claim:
    """A job's request that others make room."""

    job: Job
    action: str
    pod: Pod
    """The first of the pods that it wants placed."""
    total: Amounts
    """What the job would hold with them all."""
    need: Amounts
    """What they request together."""
    within_job: bool = False
    """The victims are to be the job's own pods."""
    lacking: frozenset[str] = frozenset()
    """While `permits` is asked: the resources that the victims are to free."""

    @property
    def running(self) -> Running:
        return self.job.cycle.derived[Running]  # type: ignore[no-any-return]

    def after(self, used: Amounts) -> Amounts:
        """An account of the job's, as it would be with all of these pods, however many are placed so far."""
        held = self.job.allocated
        return used | {name: used.get(name, 0) + amount - held.get(name, 0) for name, amount in self.total.items()}


@dataclass(frozen=True, eq=False)
class VictimRule:
    reason: str
    """Describes the pods that it withholds, after a count: "3 in kube-system"."""
    allowed: BoolArray | None = None
    """The rows of `Running` that it could let go; None for all."""
    permits: Callable[[Sequence[Pod], Job], bool] | None = None
    """For a budget that victims use up: whether these pods of that job may go too, after the evictions so far."""
    budget_of: Callable[[Pod], Hashable] | None = None
    """Whatever `permits` tells pods apart by, other than their requests, jobs and queues."""
    minimums: Callable[[Job], Sequence[Minimum]] | None = None
    """Withholds the pods that a job needs for these. Where another tier names them, the job is taken whole."""
    always: bool = False

    def lets_go(self, row: int, pod: Pod, job: Job) -> bool:
        return (self.allowed is None or bool(self.allowed[row])) and (self.permits is None or self.permits([pod], job))
