"""A second opinion on a gang's victims, from a solver that can weigh all of its pods at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from vcpolicy.cluster.nodes import BoolArray
from vcpolicy.engine.eviction.consent import Stage
from vcpolicy.engine.eviction.subsets import Unit, take
from vcpolicy.engine.vocabulary import group_minimums
from vcpolicy.engine.work import Eviction, Shape, Step


class Offer:
    """The victims that the policy allows a claim, by row of `claim.running`, and what the engine's own choice costs."""

    def __init__(self, stage: Stage, wanted: Sequence[tuple[Shape, int]], steps: list[Step], breaks: int) -> None:
        self._stage, self.claim, self.wanted = stage, stage.consent.claim, wanted
        self.keeps_gangs = stage.keeps_gangs
        """A victim's job must stay at its minimums, or go whole."""
        self.singly: BoolArray = stage.singly & stage.field.alive
        self.wholly: BoolArray = stage.wholly & stage.field.alive & stage.keeps_gangs
        self.steps = steps
        """The engine's evictions and placements, undone for now. Empty if it found none."""
        self.breaks = breaks
        """How many gangs they take below their minimums."""

    def evict(self, rows: Sequence[int], whole: bool, lacking: Iterable[str]) -> bool:
        """Evict one pod or a whole gang, to free these resources. False if a budget does not allow it."""
        job = self.claim.running.job(rows[0])
        self.claim.lacking = frozenset(lacking)
        if not self._stage.permits(rows, job, whole):
            return False
        why = "it is among the fewest victims that the solver found for the whole gang"
        take(self._stage, Unit(list(rows), job, whole, {}, {}, None), why)
        return True


VictimSearch = Callable[[Offer], bool]
"""Evicts through the offer and keeps room for all wanted pods, or returns False."""


def second_opinion(search: VictimSearch, stage: Stage, wanted: Sequence[tuple[Shape, int]], mark: int) -> bool:
    """Let the search replace the steps since `mark`. Returns whether it did."""
    cycle = stage.field.cycle
    steps = list(cycle.steps)[mark:]
    victims = {step.victim for step in steps if isinstance(step, Eviction)}
    broken = [job for job in victims if not job.meets(group_minimums(job.group))]
    cycle.rollback(mark)
    stage.field.catch_up()
    if search(Offer(stage, wanted, steps, sum(job.meets(group_minimums(job.group)) for job in broken))):
        return True
    cycle.rollback(mark)
    for step in steps:
        cycle.apply(step)
    return False
