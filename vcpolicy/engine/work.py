"""Queues, jobs and shapes as one cycle sees them: the store's facts, plus what the cycle has decided so far."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from vcpolicy.cluster.jobs import JobRecord, QueueTotals
from vcpolicy.cluster.objects import Pod, PodGroup, Queue
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.cluster.quantity import Amounts, add_to
from vcpolicy.engine.sub_groups import SubGroups
from vcpolicy.engine.vocabulary import Account, Entitlement, Limit, Minimum, Reason

if TYPE_CHECKING:
    from vcpolicy.cluster.manifests import NetworkTopology
    from vcpolicy.engine.cycle import Cycle
    from vcpolicy.engine.statement import Statement
    from vcpolicy.engine.together import Together

_RANK = attrgetter("rank")


class QueueState:
    __slots__ = ("account", "entitlement", "name", "spec", "totals")

    def __init__(self, spec: Queue, totals: QueueTotals) -> None:
        self.name, self.spec = spec.name, spec
        self.totals = totals
        """Of its own jobs, at the start of the cycle."""
        self.account = Account(f"queue {spec.name}", dict(totals.allocated))
        """What its own jobs hold, this cycle's decisions included."""
        self.entitlement: Entitlement | None = None

    def requested(self) -> Amounts:
        requested = dict(self.totals.allocated)
        add_to(requested, self.totals.wanted)
        return requested


class Shape:
    """The waiting pods of one job that are alike in everything that placement looks at.

    They are interchangeable, so the cycle counts them; only the plan says which pod goes where. `pod` stands for them
    all. Of its labels and annotations, only those that a selector or a `shape_traits` hook reads are common to all.
    """

    __slots__ = ("_statement", "job", "obstacle", "placed", "pod", "pods", "request")

    def __init__(self, job: Job, pod: Pod) -> None:
        self.job, self.pod, self.request = job, pod, pod.request
        self.pods = [pod]
        self.placed = 0
        self.obstacle: Reason | None = None
        """What stopped the last attempt to place one."""
        self._statement: Statement | None = None

    @property
    def statement(self) -> Statement:
        if self._statement is None:
            self._statement = self.job.cycle.statement_for(self)
        return self._statement

    @statement.setter
    def statement(self, statement: Statement) -> None:
        self._statement = statement

    @property
    def togethers(self) -> list[Together]:
        """Its job's rule and then its sub-group's, where they have one."""
        job = self.job
        return [rule for rule in (job.together, job.sub_groups and job.sub_groups.of[self.pod].together) if rule]

    @property
    def unplaced(self) -> int:
        return len(self.pods) - self.placed


Run = tuple[Shape, int]
"""Pods that follow each other in task order: those of the shape, up to this many."""


class Placement(Struct, eq=False):
    """One pod of the shape on each of these nodes, by index. Unless it `binds`, the room is only kept for them."""

    shape: Shape
    nodes: Sequence[int]
    binds: bool
    prepared: Sequence[Preparation | None] = ()
    """For each pod, if they have an `Allotment`. The audit fills it in."""


class Eviction(Struct, eq=False):
    pod: Pod
    victim: Job
    node: int
    job: Job | None
    """The job that it makes room for."""
    action: str
    keeps_gang: bool = False
    """The victim's job must be left at its minimums, or go whole."""
    why: str = ""


Step = Placement | Eviction


class Job:
    __slots__ = (
        "_by_role",
        "_runs",
        "_shapes",
        "accounts",
        "admitted",
        "allocated",
        "barred",
        "blocked",
        "cycle",
        "follows_nominations",
        "group",
        "key",
        "limits",
        "minimums",
        "no_victims",
        "order",
        "priority",
        "promised",
        "queue",
        "reason",
        "record",
        "restless",
        "started",
        "steps",
        "sub_groups",
        "together",
        "unplaced",
    )

    def __init__(self, cycle: Cycle, record: JobRecord, group: PodGroup, queue: QueueState, priority: int) -> None:
        self.cycle, self.record, self.group, self.queue, self.priority = cycle, record, group, queue, priority
        self.key = record.key
        self.admitted = group.phase != "Pending"
        self.allocated: Amounts = dict(record.allocated)
        self.started = record.started
        """Pods that count towards its minimums now: bound, running, succeeded, or bound by this cycle."""
        self.promised = 0
        """Pods for which room is kept."""
        self.unplaced = len(record.pending)
        self.minimums: Sequence[Minimum] = ()
        self.limits: Sequence[Limit] = ()
        self.accounts: list[Account] = [queue.account]
        self.steps: list[Step] = []
        """Its placements, and the evictions made for it."""
        self.reason: Reason | None = None
        self.no_victims: tuple[tuple[str, Reason], ...] = ()
        """Each evicting action that could not help it, and why."""
        self.blocked = False
        """No action may place its pods; `reason` says why."""
        self.barred = False
        """Nor may it be admitted."""
        self.follows_nominations = True
        self.restless = False
        """Any change in the cluster could let it start, not just room coming free."""
        self.order: tuple[Any, ...] | None = None
        self._runs: list[Run] | None = None
        self._shapes: list[Shape] = []
        self._by_role: dict[str, list[int]] | None = None
        self.together: Together | None = None
        self.sub_groups = SubGroups(self) if group.sub_groups else None

    @property
    def job(self) -> Job:
        """With `topology` and `running`, this lets a job stand wherever a sub-group can."""
        return self

    @property
    def topology(self) -> NetworkTopology | None:
        return self.group.network_topology

    @property
    def running(self) -> list[Pod]:
        return self.record.placed

    @property
    def runs(self) -> list[Run]:
        if self._runs is None:
            self._runs = self._find_runs()
        return self._runs

    @property
    def shapes(self) -> list[Shape]:
        return self._shapes if self.runs else []

    def _find_runs(self) -> list[Run]:
        pods, hooks = self.record.pending, self.cycle.hooks
        if len(pods) == 1:
            self._shapes = [Shape(self, pods[0])]
            return [(self._shapes[0], 1)]
        pods = sorted(pods, key=_RANK)
        for pod_key in reversed(hooks.pod_key):
            pods.sort(key=pod_key)
        traits_of = self.sub_groups.traits_of if self.sub_groups else self.cycle.traits_of
        shapes: dict[Hashable, Shape] = {}
        runs: list[Run] = []
        shape, before = None, None
        for pod in pods:
            traits = traits_of(pod) if traits_of else None
            key = (
                pod.request,
                pod.constraints,
                pod.role,
                pod.nominated,
                pod.preemption_policy,
                pod.priority_class,
                traits,
            )
            if shape is not None and key == before:
                shape.pods.append(pod)
                continue
            if shape is not None:
                runs.append((shape, len(shape.pods)))
            before, by_value = key, (frozenset(pod.request.footprint.items()), *key[1:])
            if shape := shapes.get(by_value):
                shape.pods.append(pod)
            else:
                shape = shapes[by_value] = Shape(self, pod)
        self._shapes = list(shapes.values())
        return [*runs, (shape, len(shape.pods))] if shape else []

    def _role(self, role: str) -> list[int]:
        if self._by_role is None:
            self._by_role = {}
            for pod in self.record.pods.values():
                if pod.state in ("bound", "running", "succeeded"):
                    self._by_role.setdefault(pod.role, [0, 0])[0] += 1
        return self._by_role.setdefault(role, [0, 0])

    def count_in(self, pod: Pod, pods: int, now: bool) -> None:
        """Note pods like this one that were placed or, with a negative number, taken away."""
        if now:
            self.started += pods
        else:
            self.promised += pods
        if self.group.min_per_role or self._by_role is not None or len(self.minimums) > 1:
            self._role(pod.role)[not now] += pods
        if self.sub_groups:
            self.sub_groups.count_in(pod, pods, now)
        self.order = None

    def short_of(self, minimum: Minimum, promised: bool = False) -> int:
        """How many more pods the minimum needs; negative for a surplus. With `promised`, kept room counts."""
        if minimum.policy is not None and self.sub_groups:  # in sub-groups, each of which needs a pod or more
            return minimum.count - self.sub_groups.whole(minimum.policy, promised)
        started, kept = (self.started, self.promised) if minimum.role is None else self._role(minimum.role)
        return minimum.count - started - (kept if promised else 0)

    def can_spare(self, pod: Pod, minimum: Minimum) -> bool:
        """Whether a minimum that is met would still be without this running pod."""
        if minimum.policy is not None and self.sub_groups:
            return self.sub_groups.can_spare(pod, minimum)
        return minimum.role not in (None, pod.role) or self.short_of(minimum) < 0

    def meets(self, minimums: Iterable[Minimum], promised: bool = False) -> bool:
        for minimum in minimums:  # noqa: SIM110 - called for every placement, and quicker than all()
            if self.short_of(minimum, promised) > 0:
                return False
        return True

    @property
    def ready(self) -> bool:
        """Whether its pods may be bound."""
        return self.meets(self.minimums)

    @property
    def has_started(self) -> bool:
        """Whether it has a pod and meets its minimums, counting the room that is kept for it."""
        return self.started + self.promised > 0 and self.meets(self.minimums, promised=True)

    @property
    def ran_before(self) -> bool:
        """Whether it had as many pods as its minimums name before this cycle."""
        there = self.record.started
        return there > 0 and all(there >= minimum.count for minimum in self.minimums)

    def __repr__(self) -> str:
        return f"Job({self.key})"
