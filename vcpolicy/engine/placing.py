"""One job's turn: its minimums all together, or one more pod."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from vcpolicy.cluster.quantity import dominant_share
from vcpolicy.cluster.requests import Request
from vcpolicy.engine.allotting import Allotment
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.domains import Apart
from vcpolicy.engine.options import BARRED, Options
from vcpolicy.engine.statement import Statement
from vcpolicy.engine.vocabulary import Reason, counted
from vcpolicy.engine.work import Job, Placement, Run, Shape


def pods_until_ready(job: Job, role: str, promised: bool = False) -> int:
    """How many pods of this role can be placed before the job could be ready."""
    wanted = 1
    for minimum in job.minimums:
        short = job.short_of(minimum, promised)
        if short > wanted and minimum.role in (None, role):
            wanted = short
    return wanted


def out_of_reach(job: Job, lost: dict[Shape, int]) -> bool:
    """Whether a minimum cannot be met without so many pods of these shapes."""
    for minimum in job.minimums:
        if minimum.role is None:
            left = job.unplaced - sum(lost.values())
        else:
            left = sum(shape.unplaced - lost.get(shape, 0) for shape in job.shapes if shape.pod.role == minimum.role)
        if left < job.short_of(minimum, promised=True):
            return True
    return False


def needed_first(job: Job, shapes: list[Shape]) -> Iterator[Run]:
    """Runs of these shapes: first only the pods that a role's minimum calls for, then the rest."""
    for shape in shapes:
        shorts = [job.short_of(minimum, promised=True) for minimum in job.minimums if minimum.role == shape.pod.role]
        yield shape, min(len(shape.pods), shape.placed + max(shorts, default=0))
    yield from ((shape, len(shape.pods)) for shape in shapes)


class Placer:
    """Places pods without evicting. Room only shrinks during its life, so what did not fit is not tried again."""

    def __init__(self, cycle: Cycle, best_effort: bool = False) -> None:
        self._cycle = cycle
        self._best_effort = best_effort
        """Whether it is the turn of pods that request nothing. Otherwise they go only to complete a gang."""
        self._dead_ends: dict[tuple[Statement, Request], tuple[int, Reason]] = {}
        self._extras: dict[Job, list[Run]] = {}
        self._mark = 0

    def take_turn(self, job: Job) -> bool:
        """True if the job should have another turn."""
        cycle = self._cycle
        self._mark = len(cycle.steps)
        cycle.tried[job] = None
        if job.ready:
            return self._place_extra(job)
        self._start(job)
        return job.unplaced > 0 and job.ready

    def _place_extra(self, job: Job) -> bool:
        runs = self._extras.get(job)
        if runs is None:
            runs = self._extras[job] = [
                run for run in reversed(job.runs) if run[0].request.best_effort == self._best_effort
            ]
        while runs:
            shape, end = runs[-1]
            if shape.placed < end:
                if self._place(shape, 1):
                    return job.unplaced > 0
                job.reason = shape.obstacle
            runs.pop()
        return False

    def _start(self, job: Job) -> None:
        cycle, runs = self._cycle, job.runs
        if len(runs) > 1 or (runs and runs[0][0].request.best_effort):
            regular = [run for run in runs if not run[0].request.best_effort]
            if not (regular or self._best_effort):
                return
            if len(regular) < len(runs):
                # Volcano counts such pods as placed beforehand, and so can start a gang without them.
                runs = regular + [
                    run for run in runs if run[0].request.best_effort and "backfill" in cycle.policy.actions
                ]
        self._fill(job, runs)
        if job.ready:
            return
        shapes = list({shape: None for shape, _ in runs})
        worth_reordering = len(shapes) > 1 and (len(cycle.steps) > self._mark or job.restless)
        if worth_reordering and not job.meets(job.minimums, promised=True):
            cycle.rollback(self._mark)
            self._fill(job, needed_first(job, sorted(shapes, key=self._freedom)))
            if job.ready:
                return
        self._hold_or_release(job)

    def _freedom(self, shape: Shape) -> tuple[bool, int, float]:
        """Most constrained first. A shape that fits nowhere yet may be waiting for a peer to be near, so it is last."""
        cycle = self._cycle
        nodes = int(np.count_nonzero(Options(shape, (cycle.room.later,)).scores() > BARRED))
        return (
            not nodes and bool(shape.statement.rules),
            nodes,
            -dominant_share(shape.request.amounts, cycle.nodes.total),
        )

    def _fill(self, job: Job, runs: Iterable[Run]) -> None:
        lost: dict[Shape, int] = {}
        job.reason = None
        for shape, end in runs:
            while shape.placed < end and shape not in lost:
                wanted = min(end - shape.placed, pods_until_ready(job, shape.pod.role))
                if self._place(shape, wanted) < wanted:
                    job.reason, lost[shape] = shape.obstacle, shape.unplaced
                    if out_of_reach(job, lost):
                        return
                if job.ready:
                    return

    def _hold_or_release(self, job: Job) -> None:
        cycle = self._cycle
        if (
            job.reason
            and job.reason.code == "no-room"
            and (short := max(map(job.short_of, job.minimums))) > job.promised
        ):
            placed = len(job.record.pending) - job.unplaced
            if placed:
                progress = (
                    f"there is room for {placed} of the {short + placed - job.promised} pods that must start together"
                )
                job.reason = Reason("no-room", f"{progress}; for the next, {job.reason.message}", job.reason.plugin)
        if job.steps and cycle.hooks.keeps_room(job):
            hold(job)
        else:
            cycle.rollback(self._mark)

    def _futile(self, shape: Shape, at_most: int) -> bool:
        """Whether placing no more than that many pods would only be undone."""
        job = shape.job
        return not at_most or (
            out_of_reach(job, {shape: shape.unplaced - at_most}) and not self._cycle.hooks.keeps_room(job)
        )

    def _place(self, shape: Shape, count: int) -> int:
        """Place up to `count` pods, and return how many were. If fewer, the shape's `obstacle` says why."""
        cycle, statement, request = self._cycle, shape.statement, shape.request
        if statement.refusal:
            shape.obstacle = statement.refusal
            return 0
        for limit in shape.job.limits:
            room = limit.room_for(request)
            if room < count:
                shape.obstacle = Reason("quota", limit.refusal(request, count), cycle.source_of(limit).name)
                if self._futile(shape, room):
                    return 0
                count = room
        if self._dead_ends and (known := self._dead_ends.get((statement, request))):
            at_most, reason = known
            if at_most < count and self._futile(shape, at_most):
                shape.obstacle = _with_count(reason, at_most, count)
                return 0
        untouched = len(cycle.steps) == self._mark
        placed = place_on_free_room(shape, count)
        if placed < count:
            shape.obstacle = Options(shape, (cycle.room.later,)).no_room()
            if not all(type(rule) is Apart or isinstance(rule, Allotment) for rule in statement.rules):
                shape.job.restless = True
            elif untouched and not statement.usage_masks:
                self._dead_ends[statement, request] = (placed, shape.obstacle)
        return placed


def _with_count(reason: Reason, fit: int, wanted: int) -> Reason:
    if not fit:
        return reason
    progress = f"there is room for {fit} of the {counted(wanted, 'pod')} that must start together"
    return Reason(reason.code, f"{progress}; for the next, {reason.message}", reason.plugin)


def place_on_free_room(shape: Shape, count: int) -> int:
    """Place up to `count` pods: on their nominated node, else on idle room, else on room that is being freed."""
    cycle = shape.job.cycle
    room, before = cycle.room, shape.placed
    if shape.pod.nominated and (node := cycle.nodes.index.get(shape.pod.nominated)) is not None:
        for binds, worlds in ((True, room.both), (False, (room.later,))):
            while shape.placed - before < count and Options(shape, worlds).scores()[node] > BARRED:
                cycle.apply(Placement(shape, [node], binds))
    for binds in (True, False):
        left = count - (shape.placed - before)
        if not left or (not binds and room.later is room.now):
            break
        for nodes in cycle.solver.pick(Options(shape, room.worlds(binds)), left):
            left -= len(nodes)
            if left < 0 or not all(map(range(len(cycle.nodes.names)).__contains__, nodes)):
                raise ValueError(f"solver {cycle.policy.solver.name} picked too many nodes, or one that does not exist")
            cycle.apply(Placement(shape, nodes, binds))
    return shape.placed - before


def hold(job: Job) -> None:
    """Keep the room of a job that is not ready, and bind none of its pods."""
    steps = list(job.steps)
    if any(isinstance(step, Placement) and step.binds for step in steps):
        job.cycle.withdraw(job)
        for step in steps:
            job.cycle.apply(Placement(step.shape, step.nodes, False) if isinstance(step, Placement) else step)
