"""One cycle for each snapshot, policy and solver, and the figures by which they are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from vcpolicy.cluster.quantity import GPU, PODS, dominant_share, scale_of
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import examine
from vcpolicy.offline.report.running import Failure, Workers, run_all


class Figures(Struct, rename="camel"):
    jobs_started: int
    jobs_waiting: int
    pods_started: int
    """Bound, or placed on room that is being freed."""
    allocation: dict[str, float]
    """For each resource, the fraction of the nodes' capacity that is taken after the plan."""
    stranded_gpus: float
    evictions: int
    fairness: float | None
    seconds: float
    started: list[str]
    waiting: list[str]
    """The jobs that have not started, in the order of their turns."""
    bound: int | None = None
    gap: float | None = None


class Run(Struct, rename="camel"):
    snapshot: str
    policy: str
    solver: str
    status: str
    """The solver's, or `failed`."""
    cause: str = ""
    figures: Figures | None = None


@dataclass(frozen=True)
class Task:
    snapshot: Snapshot
    policy: Policy
    now: float


def stranded_gpus(cycle: Cycle) -> float:
    """Idle GPUs on nodes that fit none of the pods that wait for a GPU."""
    shapes = [shape for job in cycle.tried for shape in job.shapes if shape.unplaced and GPU in shape.request.amounts]
    if not shapes:
        return 0
    free = cycle.room.later.free
    useless = cycle.nodes.selected & (free[GPU] > 0)
    for statement, request in {(shape.statement, shape.request) for shape in shapes}:
        fits = np.logical_and.reduce([free[resource] >= amount for resource, amount in request.needs])
        useless &= ~(fits if statement.allowed is None else fits & statement.allowed)
    return int(free[GPU][useless].sum()) / scale_of(GPU)


def fairness(plan: Plan) -> float | None:
    """Jain's index of how much each busy queue has of its due: what it deserves, up to what it asks for."""
    shares = []
    for queue in plan.queues:
        due = {name: min(asked, queue.deserved.get(name, asked)) for name, asked in queue.requested.items()}
        due.pop(PODS, None)
        if any(due.values()):
            shares.append(dominant_share(queue.allocated, due))
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares)) if any(shares) else None


def _figures(plan: Plan, cycle: Cycle) -> Figures:
    nodes, free = cycle.nodes, cycle.room.later.free
    jobs = [job for job in {**cycle.tried, **dict.fromkeys(cycle.waiting)} if not job.ran_before]
    waiting = [job.key for job in jobs if not job.has_started] + [record.key for record, _ in cycle.strays]
    started = [job.key for job in jobs if job.has_started]
    allocation = {
        name: 1 - nodes.sum_of(np.maximum(free[name], 0)) / total
        for name, total in nodes.total.items()
        if total and name != PODS
    }
    return Figures(
        len(started),
        len(waiting),
        len(plan.binds) + len(plan.pipelined),
        allocation,
        stranded_gpus(cycle),
        len(plan.evictions),
        fairness(plan),
        plan.seconds["cycle"],
        started,
        waiting,
        plan.solver.details.get("bound"),
    )


def measure(task: Task) -> tuple[str, str, Figures]:
    plan, cycle = examine(task.snapshot, task.policy, task.now)
    errors = [job.reason.message for job in plan.pod_groups if job.reason and job.reason.code == "error"]
    return plan.solver.status, errors[0] if errors else plan.solver.details.get("cause", ""), _figures(plan, cycle)


def _share_bounds(runs: Sequence[Run]) -> None:
    """A bound that one solver has proved holds for the others on the same snapshot and policy."""
    alike: dict[tuple[str, str], list[Figures]] = {}
    for run in runs:
        if run.figures:
            alike.setdefault((run.snapshot, run.policy), []).append(run.figures)
    for group in alike.values():
        if (bound := min((each.bound for each in group if each.bound is not None), default=None)) is not None:
            for each in group:
                each.bound, each.gap = bound, max(1 - each.jobs_started / bound, 0.0) if bound else 0.0


def compare(
    snapshots: Mapping[str, Snapshot | Failure],
    policies: Mapping[tuple[str, str], Policy | Failure],
    now: float | None,
    present: float,
    workers: Workers,
) -> list[Run]:
    """`policies` are by their own name and the solver's. A snapshot that has no clock gets `now`, else `present`."""
    outcomes: dict[tuple[str, str, str], tuple[str, str, Figures] | Failure] = {}
    tasks = {}
    names = [(name, *key) for name in snapshots for key in policies]
    for name in names:
        snapshot, policy = snapshots[name[0]], policies[name[1:]]
        if isinstance(snapshot, Failure):
            outcomes[name] = snapshot
        elif isinstance(policy, Failure):
            outcomes[name] = policy
        else:
            clock = next(each for each in (now, snapshot.taken_at, present) if each is not None)
            tasks[name] = Task(snapshot, policy, clock)
    outcomes |= zip(tasks, run_all(measure, list(tasks.values()), workers, "Comparing"), strict=True)
    runs = [
        Run(*name, "failed", outcome.message)
        if isinstance(outcome := outcomes[name], Failure)
        else Run(*name, *outcome)
        for name in names
    ]
    _share_bounds(runs)
    return runs
