"""Hierarchical DRF (Bhattacharya et al., SoCC 2013), over the tree that queues' annotations describe."""

from collections.abc import Mapping, Sequence

from vcpolicy.api import Amounts, Claim, Cycle, Job, JobRecord, Pod, QueueState, add_to, total_of

_PATH, _WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"


class _Member:
    """A node of the tree. The leaves are jobs."""

    def __init__(self, parent: "_Member | None", weight: float = 1.0) -> None:
        self.parent, self.weight = parent, weight
        self.children: dict[str, _Member] = {}
        self.allocated: Mapping[str, float] = {}
        self.requested: Amounts | None = None
        """Set for a job."""
        self.share, self.saturated, self.stale = 0.0, False, True

    def child(self, name: str, weight: float = 1.0) -> "_Member":
        return self.children.get(name) or self.children.setdefault(name, _Member(self, weight))

    def update(self, total: Amounts, exhausted: frozenset[str], everything: bool) -> None:
        if not (self.stale or everything):
            return
        self.stale = False
        if self.requested is not None:
            requested = self.requested
            self.saturated = any(
                held and (held >= requested[n] or n in exhausted) for n, held in self.allocated.items()
            )
        else:
            children = self.children.values()
            for child in children:
                child.update(total, exhausted, everything)
            # Unsaturated children count as if each held only what the poorest does, so a rich one cannot starve it.
            least = min((child.share for child in children if child.share and not child.saturated), default=1.0)
            allocated: dict[str, float] = {}
            for child in children:
                scale = 1.0 if child.saturated or not child.share else least / child.share
                for name, amount in child.allocated.items():
                    allocated[name] = allocated.get(name, 0.0) + amount * scale
            self.allocated, self.saturated = allocated, all(child.saturated for child in children)
        self.share = max((held / total[name] for name, held in self.allocated.items() if total.get(name)), default=0.0)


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
        self._held: dict[str, Amounts] = {}
        self._exhausted: frozenset[str] = frozenset()
        for record in cycle.cluster.jobs.values():
            if record.queue in cycle.queues:
                self._set(record, record.allocated)

    def _path(self, queue: QueueState) -> list[tuple[str, _Member]]:
        if queue.name not in self._paths:
            names = queue.spec.annotations.get(_PATH, f"root/{queue.name}").split("/")[1:] or [queue.name]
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
        leaf = self._path(self._cycle.queues[record.queue])[-1][1].child(record.key)
        add_to(self._allocated, self._held.get(record.key, {}), -1)
        add_to(self._allocated, allocated)
        leaf.allocated = self._held[record.key] = dict(allocated)
        if leaf.requested is None:
            leaf.requested = dict(record.allocated)
            add_to(leaf.requested, record.wanted)
        member: _Member | None = leaf
        while member:
            member.stale, member = True, member.parent

    def branch(self, queue: QueueState) -> tuple[str, ...]:
        return tuple(name for name, _ in self._path(queue)[:-1])

    def standing(self, queue: QueueState) -> tuple[tuple[bool, float], ...]:
        """For each step from the top down to the queue: unsaturated first, then the lower share for its weight."""
        path, total = self._path(queue), self._cycle.nodes.total
        exhausted = frozenset(name for name, amount in total.items() if self._allocated.get(name, 0) >= amount)
        self._root.update(total, exhausted, everything=exhausted != self._exhausted)
        self._exhausted = exhausted
        return tuple((member.saturated, member.share / member.weight) for _, member in path)

    def stays_first(self, claim: Claim, pods: Sequence[Pod], job: Job) -> bool:
        """Whether the claimant's queue still sorts before the victim's once the resources have changed hands."""
        left = dict(job.allocated)
        add_to(left, total_of(pod.request for pod in pods), -1)
        self.set(claim.job, claim.total)
        self.set(job, left)
        ours, theirs = self.standing(claim.job.queue), self.standing(job.queue)
        self.set(claim.job, claim.job.allocated)
        self.set(job, job.allocated)
        return ours[: len(theirs)] < theirs[: len(ours)]
