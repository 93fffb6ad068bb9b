"""Dominant resource fairness: whoever holds the least of what it needs most goes first."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from vcpolicy.api import (
    Claim,
    Cycle,
    Job,
    Plugin,
    Pod,
    QueueState,
    VictimRule,
    add_to,
    dominant_share,
    hookimpl,
    total_of,
)
from vcpolicy.plugins.drf.hierarchy import Hierarchy

_TOLERANCE = 1e-6


class DominantResourceFairness(Plugin):
    """Orders jobs by their dominant share of the cluster. With `enableHierarchy`, orders a tree of queues too."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._total = cycle.nodes.total
        self._tree = Hierarchy(cycle) if self.switches.get("enableHierarchy") else None

    @hookimpl
    def job_key(self, job: Job) -> float:
        return dominant_share(job.allocated, self._total) if job.allocated else 0.0

    @hookimpl
    def job_changed(self, job: Job) -> None:
        if self._tree:
            self._tree.set(job, job.allocated)

    @hookimpl
    def queue_branch(self, queue: QueueState) -> tuple[str, ...]:
        return self._tree.branch(queue) if self._tree else ()

    @hookimpl
    def queue_key(self, queue: QueueState, depth: int) -> Any:
        return self._tree.standing(queue)[depth:] if self._tree else 0

    @hookimpl
    def preempt_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        share = dominant_share(claim.total, self._total)

        def stays_ahead(pods: Sequence[Pod], job: Job) -> bool:
            left = dict(job.allocated)
            add_to(left, total_of(pod.request for pod in pods), -1)
            return share <= dominant_share(left, self._total) + _TOLERANCE

        return (VictimRule("whose job would be left with a smaller share", permits=stays_ahead),)

    @hookimpl
    def reclaim_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        if self._tree is None:
            return ()
        permits = partial(self._tree.stays_first, claim, self._tree.used_up())
        return (VictimRule("whose queue would be left with a smaller share", permits=permits, always=True),)
