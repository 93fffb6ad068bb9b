"""Evicting no more than a job needs: what fits without victims, and which victims can be given back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from vcpolicy.cluster.objects import Pod
from vcpolicy.engine.domain_search import Wanted, in_domains, slots_in
from vcpolicy.engine.domains import Near, Spread
from vcpolicy.engine.filling import hold, place_on_free_room
from vcpolicy.engine.work import Eviction, Job, Placement, Shape, Step


def within_limits(shape: Shape, count: int) -> int:
    return min([count, *(limit.room_for(shape.request) for limit in shape.job.limits)])


def _free_slots(shape: Shape) -> int:
    return int(slots_in(shape.job.cycle.room.later, shape).sum(dtype=float))


def place_without_evicting(wanted: Wanted) -> bool:
    """Place all of the pods on room that is free or being freed, or none of them."""
    return in_domains(wanted, _place_all)


def _place_all(wanted: Wanted) -> bool:
    cycle = wanted[0][0].job.cycle
    mark = len(cycle.steps)
    if any(within_limits(shape, count) < count or _free_slots(shape) < count for shape, count in wanted):
        return False
    for shape, count in wanted:
        if within_limits(shape, count) < count or place_on_free_room(shape, count) < count:
            cycle.rollback(mark)
            return False
    return True


def spare_the_needless(job: Job, steps: list[Step], wanted: Wanted) -> None:
    """Give back each victim without which the job still fits. A gang that goes whole comes back whole."""
    cycle = job.cycle
    units: dict[Hashable, list[Eviction]] = {}
    for step in steps:
        if isinstance(step, Eviction):
            whole = step.keeps_gang and all(pod in cycle.evicted for pod in step.victim.record.placed)
            units.setdefault(step.victim if whole and step.victim.group.min_member else step, []).append(step)
    if len(units) < 2 or (len(wanted) == 1 and _all_needed(wanted[0][0], units.values())):
        return
    placements = [step for step in steps if isinstance(step, Placement)]
    for placement in reversed(placements):
        cycle.undo(placement)
    for unit in reversed(units.values()):
        for eviction in unit:
            cycle.undo(eviction)
        mark, before = len(cycle.steps), len(job.steps)
        if place_without_evicting(wanted):
            placements = [step for step in job.steps[before:] if isinstance(step, Placement)]
            cycle.rollback(mark)
        else:
            for eviction in unit:
                cycle.apply(eviction)
    for placement in placements:
        cycle.apply(placement)


def review(job: Job, since: int) -> None:
    """After several claims of one job: a later victim may have freed enough for an earlier pod too."""
    steps, wanted = job.steps[since:], Counter[Shape]()
    for step in steps:
        if isinstance(step, Placement):
            wanted[step.shape] += len(step.nodes)
    spare_the_needless(job, steps, list(wanted.items()))
    hold(job, since)


def undermined(job: Job, victims: Sequence[Pod]) -> bool:
    """Whether a pod for which the job keeps room was let in by affinity to, or spreading among, one of the victims."""
    cycle, later = job.cycle, job.cycle.room.later
    rules = {rule for shape in job.shapes if shape.placed for rule in shape.statement.rules}
    tallies = [rule.tally for rule in rules if isinstance(rule, Spread)]
    tallies += [tally for rule in rules if isinstance(rule, Near) for tally in rule.tallies]
    if not any(tally.pods.contains(pod, cycle.cluster) for tally in tallies for pod in victims):
        return False
    kept, refused = [step for step in job.steps if isinstance(step, Placement) and not step.binds], False
    for step in reversed(kept):
        later.move(step.shape.pod, step.nodes, -1)
    for step in kept:
        for node in step.nodes:
            verdicts = (rule.allowed(later) for rule in step.shape.statement.rules)
            refused = refused or any(allowed is not None and not allowed[node] for allowed in verdicts)
            later.move(step.shape.pod, (node,), 1)
        # Put back as itself, the step keeps its cards and volumes.
        later.move(step.shape.pod, step.nodes[::-1], -1)
        later.move(step.shape.pod, step.nodes, 1)
    return refused


def _all_needed(shape: Shape, units: Iterable[list[Eviction]]) -> bool:
    """A quick proof: each unit's return would displace one of the placed pods, which could go nowhere else."""
    free, ours = shape.job.cycle.room.later.free, Counter[int]()
    for step in shape.job.steps:
        if isinstance(step, Placement):
            ours.update(step.nodes)
    return not _free_slots(shape) and all(
        any(
            ours[step.node] and step.pod.request.amounts.get(resource, 0) > free[resource].item(step.node)
            for step in unit
            for resource in shape.request.amounts
        )
        for unit in units
    )
