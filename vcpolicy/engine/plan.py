"""What a cycle decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from vcpolicy.cluster.objects import Phase, Pod
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.cluster.quantity import format_amounts
from vcpolicy.engine.vocabulary import Reason


class Assignment(Struct, gc=False):
    pod: Pod
    node: str
    preparation: Preparation | None = None

    def to_json(self) -> dict[str, Any]:
        data = {"pod": self.pod.key, "node": self.node}
        return data | self.preparation.to_json() if self.preparation else data


class Evicted(Struct, gc=False):
    pod: Pod
    node: str
    for_job: str
    """Empty under `shuffle`, which evicts for nobody."""
    action: str

    def to_json(self) -> dict[str, str]:
        return {"pod": self.pod.key, "node": self.node, "for": self.for_job, "action": self.action}


class JobOutcome(Struct, gc=False):
    name: str
    queue: str
    phase: Phase
    waiting: int
    """Pods that the plan does not bind."""
    reason: Reason | None
    """Set whenever pods wait or the job is not admitted."""
    min_member: int
    started: int
    """Pods that are bound, running or have succeeded, the plan's binds included."""
    created: float

    def to_json(self) -> dict[str, Any]:
        data = {"name": self.name, "queue": self.queue, "phase": self.phase, "waiting": self.waiting}
        if self.reason:
            return data | {"reason": self.reason.message, "code": self.reason.code, "plugin": self.reason.plugin}
        return data | {"reason": ""}


class QueueOutcome(Struct, gc=False):
    name: str
    allocated: Mapping[str, int]
    """After the plan, kept room included. A parent in a hierarchy includes the queues below it."""
    requested: Mapping[str, int]
    guarantee: Mapping[str, int]
    deserved: Mapping[str, int]
    ceiling: Mapping[str, int]

    def to_json(self) -> dict[str, Any]:
        parts = ("deserved", "allocated", "requested", "guarantee", "ceiling")
        return {"name": self.name} | {part: format_amounts(getattr(self, part)) for part in parts}


@dataclass(frozen=True)
class SolverReport:
    name: str
    status: Literal["optimal", "feasible", "fallback"] = "feasible"
    details: Mapping[str, Any] = field(default_factory=dict)
    """More for the plan's JSON, such as a bound or the cause of a fallback."""


@dataclass(frozen=True)
class Diagnosis:
    """Whether a waiting job could start without evictions, while the jobs that started before it still do."""

    verdict: Literal["feasible", "infeasible", "unknown"]
    message: str
    conflict: tuple[str, ...] = ()
    """If infeasible: constraints that cannot all hold."""
    nodes: tuple[str, ...] = ()
    """If feasible: a node for each pod that would start."""


@dataclass
class Plan:
    solver: SolverReport
    binds: list[Assignment] = field(default_factory=list)
    pipelined: list[Assignment] = field(default_factory=list)
    """Pods that will be bound once the pods that are leaving have gone."""
    held: list[Assignment] = field(default_factory=list)
    """Room kept for part of a gang, as `sla` does for one that is overdue."""
    nominations: dict[Pod, str] = field(default_factory=dict)
    """Waiting pods whose nominated node changes: to where they are pipelined, or to none."""
    ungated: list[Pod] = field(default_factory=list)
    """Pods whose queue gate is to be removed."""
    evictions: list[Evicted] = field(default_factory=list)
    pod_groups: list[JobOutcome] = field(default_factory=list)
    queues: list[QueueOutcome] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    wake_at: float | None = None
    """When to run the next cycle even if nothing changes, in seconds since the epoch."""
    seconds: dict[str, float] = field(default_factory=dict)
    action_seconds: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "binds": [each.to_json() for each in self.binds],
            "pipelined": [each.to_json() for each in self.pipelined],
            "held": [each.to_json() for each in self.held],
            "ungated": [pod.key for pod in self.ungated],
            "evictions": [each.to_json() for each in self.evictions],
            "podGroups": [each.to_json() for each in self.pod_groups],
            "queues": [each.to_json() for each in self.queues],
            "notices": self.notices,
            "solver": {"name": self.solver.name, "status": self.solver.status, **self.solver.details},
            "seconds": {name: round(seconds, 6) for name, seconds in self.seconds.items()},
        }
