"""One job's turn: its minimums all together, or one more pod."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from typing import Any

from msgspec.structs import replace

from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.domain_search import DomainSearch, Wanted
from vcpolicy.engine.filling import Filler, hold, tell_progress
from vcpolicy.engine.sub_groups import JobPart, SubGroup, pods_short
from vcpolicy.engine.vocabulary import Reason, counted
from vcpolicy.engine.work import Job, Run, Shape

Attempt = Callable[[], bool]
Line = list[tuple[Any, SubGroup]]
"""Sub-groups that wait for a turn, as a heap."""


class Placer:
    """Places pods without evicting."""

    def __init__(self, cycle: Cycle, best_effort: bool = False, resuming: bool = False) -> None:
        self._cycle, self._filler = cycle, Filler(cycle)
        self._best_effort = best_effort
        """Whether it is the turn of pods that request nothing. Otherwise they go only to complete a gang."""
        self._resuming = resuming
        """Whether it is the turn of nominated pods. Others go only to complete a gang, or they take freed room."""
        self._extras: dict[Job, list[Run]] = {}
        self._lines: dict[Job, Line] = {}

    def take_turn(self, job: Job) -> bool:
        """True if the job should have another turn."""
        cycle = self._cycle
        mark = self._filler.turn_began = len(cycle.steps)
        cycle.tried[job] = None
        if job.ready:
            return self._grow(job) and self._may_bind(job, mark)
        if not (runs := self._starting_runs(job)):
            return False
        if job.together or job.sub_groups:
            gather = (
                partial(self._gather_sub_groups, job) if job.sub_groups else partial(self._filler.gather, job, runs)
            )
            self._in_one_domain(job, job.shapes, pods_short(job), gather)
        else:
            self._filler.gather(job, runs)
        if job.ready:
            return self._may_bind(job, mark)
        if job.steps and cycle.hooks.keeps_room(job):
            hold(job)
        else:
            cycle.rollback(mark)
        return False

    def _may_bind(self, job: Job, mark: int) -> bool:
        """Add pods until no plugin objects to binding them, or undo the turn. True if they stand and pods are left."""
        hooks = self._cycle.hooks
        while hooks.by_name["job_unready"] and (objection := hooks.objection("job_unready", job)):
            if not self._grow(job):
                self._cycle.rollback(mark)
                job.reason = objection
                return False
        return job.unplaced > 0

    def _starting_runs(self, part: JobPart) -> list[Run]:
        runs = sorted(part.runs, key=lambda run: not run[0].pod.nominated) if self._resuming else part.runs
        regular = [run for run in runs if not run[0].request.best_effort]
        if len(regular) == len(runs):
            return runs
        if not (regular or self._best_effort or part.job.sub_groups):
            return []
        # Volcano counts such pods as placed beforehand, and so can start a gang without them.
        return regular + [
            run for run in runs if run[0].request.best_effort and "backfill" in self._cycle.policy.actions
        ]

    def _in_one_domain(self, part: JobPart, shapes: list[Shape], count: int, attempt: Attempt) -> bool:
        """Make an attempt that needs room for `count` pods of these shapes. A failed one may leave some placed."""
        known = part.job.reason
        if part.together is None:
            placed = attempt()
        else:
            rule, count = part.together, max(count, 1)
            # The first pods settle the domain, so one in which the others could follow is best.
            founding = part.unplaced > count and not rule.pods_on(self._cycle.room.later, rule.limit)
            placed = founding and DomainSearch(rule, _unplaced(part.shapes)).first(attempt)
            if not placed:
                search = DomainSearch(rule, _unplaced(shapes), count)
                placed = search.first(attempt) or search.fall_short(attempt)
        if placed:
            part.job.reason = known  # why its other pods wait, not why some domain would not do
        return placed

    def _grow(self, job: Job) -> bool:
        """For a job that is ready: one more pod, or one more sub-group."""
        if job.sub_groups:
            if job not in self._lines:
                nominated = (each for each in job.sub_groups if any(shape.pod.nominated for shape in each.shapes))
                self._lines[job] = _line_of(nominated if self._resuming else job.sub_groups)
            return self._next_in(self._lines[job], choose_for_job=True)
        runs = self._extras.get(job)
        if runs is None:
            runs = self._extras[job] = [run for run in reversed(job.runs) if self._has_turn(run[0])]
        while runs:
            shape, end = runs[-1]
            if shape.placed < end and self._in_one_domain(job, [shape], 1, partial(self._place_one, shape)):
                return True
            runs.pop()
        return False

    def _has_turn(self, shape: Shape) -> bool:
        return bool(shape.pod.nominated) if self._resuming else shape.request.best_effort == self._best_effort

    def _place_one(self, shape: Shape) -> bool:
        if self._filler.place(shape, 1):
            return True
        shape.job.reason = shape.obstacle
        return False

    def _gather_sub_groups(self, job: Job) -> bool:
        """Those that `minSubGroups` calls for, and then any, until the job is ready."""
        assert job.sub_groups
        job.reason, before = None, job.unplaced
        failed: set[SubGroup] = set()
        for minimum in job.minimums:
            if minimum.policy is not None:
                lacking = [each for each in job.sub_groups.under(minimum.policy) if each.missing]
                lacking.sort(key=SubGroup.order, reverse=True)
                while 0 < job.short_of(minimum, promised=True) <= len(lacking):
                    sub_group = lacking.pop()
                    while sub_group.missing and sub_group not in failed:
                        if not self._advance(sub_group, choose_for_job=False):
                            failed.add(sub_group)
                if job.short_of(minimum, promised=True) > 0:
                    return tell_progress(job, before - job.unplaced)
        if job.ready:
            return True
        line = _line_of(each for each in job.sub_groups if each not in failed)
        while not job.ready and self._next_in(line, choose_for_job=False):
            pass
        return tell_progress(job, before - job.unplaced)

    def _next_in(self, line: Line, choose_for_job: bool) -> bool:
        while line:
            sub_group = heappop(line)[1]
            if self._advance(sub_group, choose_for_job):
                if sub_group.unplaced and sub_group.ready:
                    heappush(line, (sub_group.order(), sub_group))
                return True
        return False

    def _advance(self, sub_group: SubGroup, choose_for_job: bool) -> bool:
        """Place its minimum, or one more pod, or nothing. Without `choose_for_job`, the job's domain is settled."""
        cycle, job = self._cycle, sub_group.job
        mark, steps, short = len(cycle.steps), len(job.steps), pods_short(sub_group)
        if short > sub_group.unplaced:
            has = len(sub_group.running) + sub_group.unplaced
            message = f"sub-group {sub_group.name} needs {counted(sub_group.size, 'pod')}, and has only {has}"
            job.reason = job.reason or Reason("too-few-pods", message)
            return False
        options: list[tuple[list[Shape], Attempt]] = []
        if short and (runs := self._starting_runs(sub_group)):
            options = [(sub_group.shapes, partial(self._filler.gather, sub_group, runs))]
        elif sub_group.ready:
            turn = [shape for shape, end in sub_group.runs if shape.placed < end]
            turn = [shape for shape in turn if not choose_for_job or self._has_turn(shape)]
            options = [([shape], partial(self._place_one, shape)) for shape in dict.fromkeys(turn)]
        for shapes, place in options:
            attempt = partial(self._in_one_domain, sub_group, shapes, short, place)
            if self._in_one_domain(job, shapes, short, attempt) if choose_for_job else attempt():
                if not sub_group.ready:
                    hold(job, steps)
                return True
            cycle.rollback(mark)
        if options and job.reason and sub_group.name:
            job.reason = replace(job.reason, message=f"sub-group {sub_group.name}: {job.reason.message}")
        return False


def _unplaced(shapes: list[Shape]) -> Wanted:
    return [(shape, shape.unplaced) for shape in shapes]


def _line_of(sub_groups: Iterable[SubGroup]) -> Line:
    return sorted((each.order(), each) for each in sub_groups if each.unplaced)
