"""Hierarchical DRF (Bhattacharya et al., SoCC 2013), over the tree that queues' annotations describe."""

from collections.abc import Mapping, Sequence

from vcpolicy.api import Amounts, Claim, Cycle, Job, JobRecord, Pod, QueueState, add_to, total_of

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_DEEPEST = 64
"""The rest of a longer path counts as one level."""


def _share(allocated: Mapping[str, float], total: Amounts) -> float:
    return max((held / total[name] for name, held in allocated.items() if total.get(name)), default=0.0)


class _Member:
    """A node of the tree. Most jobs have all they asked for, or nothing, so those are kept as sums."""

    def __init__(self, parent: "_Member | None", weight: float = 1.0) -> None:
        self.parent, self.weight = parent, weight
        self.children: dict[str, _Member] = {}
        self.satisfied: Amounts = {}
        """What its saturated jobs hold."""
        self.hungry: dict[str, Amounts] = {}
        """What each of its other jobs holds, if anything."""
        self.unsaturated_jobs = 0
        self.allocated: Mapping[str, float] = {}
        self.share, self.saturated, self.stale = 0.0, False, True

    def child(self, name: str, weight: float) -> "_Member":
        return self.children.get(name) or self.children.setdefault(name, _Member(self, weight))

    def count(self, job: str, held: Amounts, saturated: bool, change: int) -> None:
        if saturated:
            add_to(self.satisfied, held, change)
        else:
            self.unsaturated_jobs += change
            if change > 0 and any(held.values()):
                self.hungry[job] = held
            else:
                self.hungry.pop(job, None)
        member: _Member | None = self
        while member:
            member.stale, member = True, member.parent

    def update(self, total: Amounts) -> None:
        if not self.stale:
            return
        children = self.children.values()
        for child in children:
            child.update(total)
        full = [self.satisfied, *(child.allocated for child in children if child.saturated)]
        others = [*self.hungry.values(), *(child.allocated for child in children if not child.saturated)]
        shares = [_share(held, total) for held in others]
        # Unsaturated members count as if each held only what the poorest does, so a rich one cannot starve it.
        least = min(filter(None, shares), default=1.0)
        allocated: dict[str, float] = {}
        for held, share in zip([*full, *others], [least] * len(full) + shares, strict=True):
            for name, amount in held.items():
                allocated[name] = allocated.get(name, 0.0) + amount * (least / share if share else 1.0)
        self.allocated, self.share, self.stale = allocated, _share(allocated, total), False
        self.saturated = not self.unsaturated_jobs and all(child.saturated for child in children)


def _weight(text: str) -> float:
    try:
        return min(max(1.0, float(text)), 1e18)
    except ValueError:
        return 1.0


class Hierarchy:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._root = cycle, _Member(None)
        self._paths: dict[str, list[tuple[str, _Member]]] = {}
        self._allocated: Amounts = {}
        self._jobs: dict[JobRecord, tuple[Amounts, bool]] = {}
        """What each holds, and whether it is saturated."""
        self._exhausted: frozenset[str] = frozenset()
        for record in cycle.cluster.jobs.values():
            if record.queue in cycle.queues:
                self._set(record, record.allocated)

    def _path(self, queue: QueueState) -> list[tuple[str, _Member]]:
        if queue.name not in self._paths:
            names = queue.spec.annotations.get(_PATH, f"root/{queue.name}").split("/", _DEEPEST)[1:] or [queue.name]
            weights = [*queue.spec.annotations.get(_WEIGHTS, "").split("/")[1:], *[""] * len(names)]
            member, path = self._root, []
            for name, weight in zip(names, weights, strict=False):
                member = member.child(name, _weight(weight))
                path.append((name, member))
            self._paths[queue.name] = path
        return self._paths[queue.name]

    def set(self, job: Job, allocated: Amounts) -> None:
        self._set(job.record, allocated)

    def _set(self, record: JobRecord, allocated: Amounts) -> None:
        member = self._path(self._cycle.queues[record.queue])[-1][1]
        if record in self._jobs:
            add_to(self._allocated, self._jobs[record][0], -1)
            member.count(record.key, *self._jobs[record], -1)
        saturated = any(
            held and (held >= record.allocated.get(name, 0) + record.wanted.get(name, 0) or name in self._exhausted)
            for name, held in allocated.items()
        )
        self._jobs[record] = (dict(allocated), saturated)
        add_to(self._allocated, allocated)
        member.count(record.key, *self._jobs[record], 1)

    def branch(self, queue: QueueState) -> tuple[str, ...]:
        return tuple(name for name, _ in self._path(queue)[:-1])

    def used_up(self) -> frozenset[str]:
        return frozenset(name for name, most in self._cycle.nodes.total.items() if self._allocated.get(name, 0) >= most)

    def standing(self, queue: QueueState, used_up: frozenset[str] = frozenset()) -> tuple[tuple[bool, float], ...]:
        """For each step from the top down to the queue: unsaturated first, then the lower share for its weight."""
        path, total = self._path(queue), self._cycle.nodes.total
        exhausted = self.used_up() | used_up
        if exhausted != self._exhausted:
            self._exhausted = exhausted
            for record, (held, _) in list(self._jobs.items()):
                self._set(record, held)
        path[0][1].update(total)
        return tuple((member.saturated, member.share / member.weight) for _, member in path)

    def stays_first(self, claim: Claim, used_up: frozenset[str], pods: Sequence[Pod], job: Job) -> bool:
        """Whether the claimant's queue still sorts before the victim's once the resources have changed hands.

        What was `used_up` when the claim began counts so throughout: what its victims free is about to be taken.
        """
        # Shares here can fall as a queue gains, so the victim's may be first as things stand. It would take it back.
        ours, theirs = self.standing(claim.job.queue, used_up), self.standing(job.queue, used_up)
        if theirs[: len(ours)] < ours[: len(theirs)]:
            return False
        left = dict(job.allocated)
        add_to(left, total_of(pod.request for pod in pods), -1)
        self.set(claim.job, claim.total)
        self.set(job, left)
        ours, theirs = self.standing(claim.job.queue, used_up), self.standing(job.queue, used_up)
        self.set(claim.job, claim.job.allocated)
        self.set(job, job.allocated)
        return ours[: len(theirs)] < theirs[: len(ours)]
