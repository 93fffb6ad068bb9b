"""A cycle's decisions at one moment: how good they are, and a way back to them."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from vcpolicy.api import Cycle, Job, Placement, Running


def contenders(cycle: Cycle) -> list[Job]:
    """The jobs that may be placed, in the sequence in which greedy tried them."""
    jobs = {**cycle.tried, **dict.fromkeys(cycle.waiting)}
    return [job for job in jobs if job.admitted and not job.blocked and job.record.pending]


def fewest_evictions(cycle: Cycle) -> int:
    """No plan places the same pods with fewer: not even the largest victims, with each resource in one pool."""
    running, later, fewest = cycle.derived[Running], cycle.room.later, 0
    placed = Counter[str]()
    moved: dict[str, Any] = {}
    for step in cycle.steps:
        pod, nodes = (step.shape.pod, step.nodes) if isinstance(step, Placement) else (step.pod, [step.node])
        for resource, amount in pod.request.needs:
            if resource not in moved:
                moved[resource] = later.free[resource].astype(float)
            np.add.at(moved[resource], nodes, amount if isinstance(step, Placement) else -amount)
            placed[resource] += amount * len(nodes) * isinstance(step, Placement)
    for resource, amount in placed.items():
        if (short := amount - np.maximum(moved[resource], 0).sum()) > 0:
            largest_first = np.sort(running.amounts[resource])[::-1].cumsum(dtype=float)
            fewest = max(fewest, int(np.searchsorted(largest_first, short * (1 - 1e-9))) + 1)
    return fewest


class Standing:
    def __init__(self, cycle: Cycle, jobs: list[Job]) -> None:
        self._cycle, self.jobs = cycle, jobs
        self.started = [job.has_started for job in jobs]
        self.evictions = len(cycle.evicted)
        self.unplaced = sum(job.unplaced for job in jobs)
        self._steps, self._tried = list(cycle.steps), dict(cycle.tried)
        self._words = [(job.reason, job.no_victims, job.blocked, job.barred) for job in jobs]
        self._notices = dict(cycle.notices)
        self._shares = {
            queue.name: {
                resource: min(deserved, granted.account.used.get(resource, 0))
                for resource, deserved in granted.deserved.items()
            }
            for queue in cycle.queues.values()
            if (granted := queue.entitlement)
        }

    def figures(self) -> dict[str, Any]:
        started = sum(now and not job.ran_before for job, now in zip(self.jobs, self.started, strict=True))
        return {"started": started, "evictions": self.evictions}

    def _levels(self) -> tuple[list[bool], int, int]:
        return self.started, -self.evictions, -self.unplaced

    def beats(self, other: Standing) -> bool:
        return self._levels() > other._levels()

    def shortchanged(self, other: Standing) -> str | None:
        """A queue that is below the lesser of its deserved amount and what it had in `other`."""
        for queue, shares in other._shares.items():
            if any(self._shares[queue][resource] < amount for resource, amount in shares.items()):
                return queue
        return None

    def restore(self) -> None:
        cycle, same = self._cycle, 0
        for ours, theirs in zip(self._steps, cycle.steps, strict=False):
            if ours is not theirs:
                break
            same += 1
        cycle.rollback(same)
        for step in self._steps[same:]:
            cycle.apply(step)
        for job, words in zip(self.jobs, self._words, strict=True):
            job.reason, job.no_victims, job.blocked, job.barred = words
        cycle.tried, cycle.notices = dict(self._tried), dict(self._notices)
