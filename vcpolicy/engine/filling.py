"""Placing pods on free room until a job, or a sub-group, has its minimums."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vcpolicy.cluster.quantity import dominant_share
from vcpolicy.cluster.requests import Request
from vcpolicy.engine.allotting import Allotment, served
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.domain_search import slots_in
from vcpolicy.engine.domains import Apart, Near
from vcpolicy.engine.options import BARRED, Options
from vcpolicy.engine.statement import Statement
from vcpolicy.engine.sub_groups import JobPart, pods_short
from vcpolicy.engine.vocabulary import Limit, Reason, counted
from vcpolicy.engine.work import Job, Placement, Run, Shape

_FOUNDINGS = 4
"""How many more domains a gang that must stay together tries."""


def pods_until_ready(part: JobPart, role: str, promised: bool = False) -> int:
    """How many pods of this role can be placed before it could be ready."""
    wanted = 1
    for minimum in part.minimums:
        short = part.short_of(minimum, promised)
        if short > wanted and minimum.role in (None, role):
            wanted = short
    return wanted


def out_of_reach(part: JobPart, lost: dict[Shape, int]) -> bool:
    """Whether a minimum cannot be met without so many pods of these shapes."""
    for minimum in part.minimums:
        if minimum.role is None:
            left = part.unplaced - sum(lost.values())
        else:
            left = sum(shape.unplaced - lost.get(shape, 0) for shape in part.shapes if shape.pod.role == minimum.role)
        if left < part.short_of(minimum, promised=True):
            return True
    return False


def needed_first(part: JobPart, shapes: list[Shape]) -> Iterator[Run]:
    """Runs of these shapes: first only the pods that a role's minimum calls for, then the rest."""
    for shape in shapes:
        shorts = [part.short_of(minimum, promised=True) for minimum in part.minimums if minimum.role == shape.pod.role]
        yield shape, min(len(shape.pods), shape.placed + max(shorts, default=0))
    yield from ((shape, len(shape.pods)) for shape in shapes)


class Filler:
    """Room only shrinks during its life, so what did not fit is not tried again."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._dead_ends: dict[tuple[Statement, Request], tuple[int, Reason, int]] = {}
        self.turn_began = 0
        """How many steps there were before those that may yet be undone."""

    def gather(self, part: JobPart, runs: list[Run]) -> bool:
        """Place pods until it is ready. False if not even kept room is enough; what was placed then stays."""
        cycle, job = self._cycle, part.job
        mark, before = len(cycle.steps), part.unplaced
        self._fill(part, runs)
        if part.ready or part.meets(part.minimums, promised=True):
            return True
        shapes = list(dict(runs))
        if len(shapes) > 1 and (len(cycle.steps) > mark or job.restless):
            cycle.rollback(mark)
            self._fill(part, needed_first(part, sorted(shapes, key=self._freedom)))
        if not part.meets(part.minimums, promised=True) and len(cycle.steps) > mark:
            self._found_elsewhere(part, runs, mark)
        return tell_progress(part, before - part.unplaced)

    def _found_elsewhere(self, part: JobPart, runs: list[Run], mark: int) -> None:
        """Pods with affinity to each other follow the first, which may have chosen a domain too small for them all."""
        cycle, job, shape = self._cycle, part.job, runs[0][0]
        near = next((rule for rule in shape.statement.rules if isinstance(rule, Near) and rule.founder), None)
        if near is None or not shape.placed:
            return
        steps, reason = job.steps[mark - len(cycle.steps) :], job.reason
        cycle.rollback(mark)
        scores, domains = Options(shape, cycle.room.both).scores(), cycle.nodes.domains[near.tallies[0].topology_key].of
        room = np.bincount(domains, slots_in(cycle.room.later, shape) * (scores > BARRED))
        for domain in np.argsort(-room, kind="stable")[:_FOUNDINGS]:
            if room[domain] < max(min(shape.unplaced, pods_short(part)), 1):
                break
            if not shape.statement.accepts(node := int(np.where(domains == domain, scores, BARRED).argmax())):
                continue
            cycle.apply(Placement(shape, [node], True))
            self._fill(part, runs)
            if part.meets(part.minimums, promised=True):
                return
            cycle.rollback(mark)
        for step in steps:
            cycle.apply(step)
        job.reason = reason

    def _freedom(self, shape: Shape) -> tuple[bool, int, float]:
        """Most constrained first. A shape that fits nowhere yet may be waiting for a peer to be near, so it is last."""
        cycle = self._cycle
        nodes = int(np.count_nonzero(Options(shape, (cycle.room.later,)).scores() > BARRED))
        return (
            not nodes and bool(shape.statement.rules),
            nodes,
            -dominant_share(shape.request.amounts, cycle.nodes.total),
        )

    def _fill(self, part: JobPart, runs: Iterable[Run]) -> None:
        lost: dict[Shape, int] = {}
        job = part.job
        job.reason = None
        for shape, end in runs:
            while shape.placed < end and shape not in lost:
                wanted = min(end - shape.placed, pods_until_ready(part, shape.pod.role))
                if self.place(shape, wanted) < wanted:
                    job.reason, lost[shape] = shape.obstacle, shape.unplaced
                    if out_of_reach(part, lost):
                        return
                if part.ready:
                    return

    def _futile(self, shape: Shape, at_most: int) -> bool:
        """Whether placing no more than that many pods would only be undone."""
        job = shape.job
        return not at_most or (
            out_of_reach(job, {shape: shape.unplaced - at_most}) and not self._cycle.hooks.keeps_room(job)
        )

    def place(self, shape: Shape, count: int) -> int:
        """Place up to `count` pods, and return how many were. If fewer, the shape's `obstacle` says why."""
        cycle, statement, request = self._cycle, shape.statement, shape.request
        if statement.refusal:
            shape.obstacle = statement.refusal
            return 0
        for limit in shape.job.limits:
            room = limit.room_for(request)
            if room < count:
                shape.obstacle = over_limit(shape, limit, count)
                if self._futile(shape, room):
                    return 0
                count = room
        if self._dead_ends and (known := self._dead_ends.get((statement, request))):
            at_most, reason, steps = known
            # A usage mask may allow a fuller node, so its refusal stands only until something is placed.
            stands = not statement.usage_masks or steps == len(cycle.steps)
            if stands and at_most < count and self._futile(shape, at_most):
                shape.obstacle = _with_count(reason, at_most, count)
                return 0
        untouched = len(cycle.steps) == self.turn_began
        placed = place_on_free_room(shape, count)
        if placed < count:
            shape.obstacle = Options(shape, (cycle.room.later,)).no_room()
            if not all(type(rule) is Apart or isinstance(rule, Allotment) for rule in statement.rules):
                shape.job.restless = True
            elif untouched:
                self._dead_ends[statement, request] = (placed, shape.obstacle, self.turn_began)
        return placed


def over_limit(shape: Shape, limit: Limit, count: int) -> Reason:
    return Reason("quota", limit.refusal(shape.request, count), shape.job.cycle.source_of(limit).name)


def _with_count(reason: Reason, fit: int, wanted: int) -> Reason:
    if not fit:
        return reason
    progress = f"there is room for {fit} of the {counted(wanted, 'pod')} that must start together"
    return Reason(reason.code, f"{progress}; for the next, {reason.message}", reason.plugin)


def place_on_free_room(shape: Shape, count: int) -> int:
    """Place up to `count` pods: on their nominated node, else on idle room, else on room that is being freed."""
    cycle = shape.job.cycle
    room, before = cycle.room, shape.placed
    nominated = shape.job.follows_nominations and shape.pod.nominated
    if nominated and (node := cycle.nodes.index.get(nominated)) is not None:
        for binds, worlds in ((True, room.both), (False, (room.later,))):
            while shape.placed - before < count and Options(shape, worlds).scores()[node] > BARRED:
                if not shape.statement.accepts(node):
                    break
                cycle.apply(Placement(shape, [node], binds))
    for binds in (True, False):
        left = count - (shape.placed - before)
        if not left or (not binds and room.later is room.now):
            break
        options, run = Options(shape, room.worlds(binds)), left
        while run:
            placed, cut = _place_run(options, run, binds)
            left -= placed
            # After a cut, runs start short and grow, so that a large gang is not picked whole again and again.
            run = min(left, 2 * placed) if cut or placed == run else 0
    return shape.placed - before


def _place_run(options: Options, count: int, binds: bool) -> tuple[int, bool]:
    """How many of the solver's picks stand, and whether they were cut short at a pod that found no share."""
    shape, placed = options.shape, 0
    cycle, statement = shape.job.cycle, shape.statement
    for nodes in (_pick_checked if statement.checks else cycle.solver.pick)(options, count):
        if placed + len(nodes) > count or not all(map(range(len(cycle.nodes.names)).__contains__, nodes)):
            raise ValueError(f"solver {cycle.policy.solver.name} picked too many nodes, or one that does not exist")
        cycle.apply(step := Placement(shape, nodes, binds))
        # A first pod without a share is the solver's fault, which is for the audit to report.
        if statement.allotments and 0 < (good := served(statement.allotments, cycle.room)) < len(nodes):
            cycle.undo(step)
            cycle.apply(Placement(shape, nodes[:good], binds))
            return placed + good, True
        placed += len(nodes)
    return placed, False


def _pick_checked(options: Options, count: int) -> Iterator[Sequence[int]]:
    """One proposal at a time. A node that a check refuses is masked for the next."""
    cycle = options.shape.job.cycle
    for _ in range(count + len(cycle.nodes)):
        if not (count and (nodes := next(iter(cycle.solver.pick(options, 1)), None))):
            return
        if options.statement.accepts(nodes[0]):
            count -= 1
            yield nodes


def tell_progress(part: JobPart, placed: int) -> bool:
    """Whether it meets its minimums, with kept room counted. If not, the job's reason says how far it came."""
    if part.meets(part.minimums, promised=True):
        return True
    if (reason := part.job.reason) and reason.code == "no-room":
        part.job.reason = _with_count(reason, placed, placed + pods_short(part))
    return False


def hold(job: Job, since: int = 0) -> None:
    """Keep the room of the job's placements, from its step `since` on, and bind none of those pods."""
    steps = job.steps[since:]
    if any(isinstance(step, Placement) and step.binds for step in steps):
        for step in reversed(steps):
            job.cycle.undo(step)
        for step in steps:
            job.cycle.apply(Placement(step.shape, step.nodes, False) if isinstance(step, Placement) else step)
