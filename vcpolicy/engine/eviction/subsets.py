"""The cheapest set of victims that lets a pod onto one node: branch and bound, on the cycle's own journal."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from vcpolicy.cluster.nodes import IntArray
from vcpolicy.cluster.quantity import Amounts
from vcpolicy.cluster.requests import total_of
from vcpolicy.engine.domains import Apart, Rule, Spread
from vcpolicy.engine.eviction.consent import Stage
from vcpolicy.engine.eviction.survey import BREAK
from vcpolicy.engine.vocabulary import Limit, UsageMask, group_minimums
from vcpolicy.engine.work import Eviction, Job, Shape
from vcpolicy.engine.world import Load

STEPS = 400
"""Sets tried on one node beyond the first. Past that, the best so far stands: it works, but may not be the least."""
_DEEPEST = 600
_ELSEWHERE = 100
"""How many victims on other nodes, by order and again by size, are considered for freeing a limit."""

Lack = tuple[str | tuple[Limit, str] | Rule | UsageMask, int]
"""What stands in the way (a resource on the node or under a limit, or a filter), and by how much."""


@dataclass(slots=True, eq=False)
class Unit:
    """What goes together: one pod, or a whole gang."""

    rows: list[int]
    job: Job
    whole: bool
    here: Amounts
    everywhere: Amounts
    kind: Hashable


def take(stage: Stage, unit: Unit, why: str = "") -> int:
    """Evict what is left of the unit, and return the cost."""
    job, running, claim = unit.job, stage.field.running, stage.consent.claim
    cycle, minimums, pods = job.cycle, group_minimums(job.group), 0
    intact = job.meets(minimums)
    for row in unit.rows:
        if (pod := running.pods[row]) not in cycle.evicted:
            cycle.apply(Eviction(pod, job, int(running.node_of[row]), claim.job, claim.action, stage.keeps_gangs, why))
            pods += 1
    return pods + BREAK * (intact and not job.meets(minimums))


class NodeSearch:
    def __init__(self, stage: Stage, shape: Shape, node: int, copies: int, queue_ranks: IntArray) -> None:
        self._stage, self._shape, self._node, self._copies = stage, shape, node, copies
        self._field, self._cycle, self._queue_ranks = stage.field, stage.field.cycle, queue_ranks
        self._chosen: list[Unit] = []
        self._steps, self._floor = 0, 0.0
        self.lacks = self._lacks()
        self.cost: float = inf
        self.units: list[Unit] | None = None

    def _lacks(self) -> list[Lack]:
        shape, world, node = self._shape, self._cycle.room.later, self._node
        statement, lacks = shape.statement, list[Lack]()
        for rule in statement.rules:
            if (allowed := rule.allowed(world)) is not None and not allowed[node]:
                lacks.append((rule, 1))
        for resource, amount in shape.request.needs:
            if (short := amount * self._copies - world.free[resource].item(node)) > 0:
                lacks.append((resource, short))
        for limit in shape.job.limits:
            for resource, amount in shape.request.needs:
                if resource in limit.ceiling:
                    short = limit.account.used.get(resource, 0) + amount * self._copies - limit.ceiling[resource]
                    if short > 0:
                        lacks.append(((limit, resource), short))
        for mask in statement.usage_masks:
            if not mask.allowed(Load(world, shape.request, np.array([node]), self._copies))[0]:
                lacks.append((mask, 1))
        return lacks

    def _in_the_way(self, rule: Apart | Spread, rows: Iterable[int]) -> list[int]:
        running, tally = self._field.running, rule.tally
        domain = self._cycle.nodes.domains[tally.topology_key].of
        near = (row for row in rows if domain[running.node_of[row]] == domain[self._node])
        return [row for row in near if tally.pods.contains(running.pods[row], self._cycle.cluster)]

    def _gain(self, unit: Unit, what: object) -> int:
        if isinstance(what, str):
            return unit.here.get(what, 0)
        if isinstance(what, tuple):
            return unit.everywhere.get(what[1], 0) if what[0].account in unit.job.accounts else 0
        return len(self._in_the_way(what, unit.rows) if isinstance(what, Apart | Spread) else unit.here)

    def _in_order(self, rows: IntArray) -> IntArray:
        field = self._field
        return rows[np.lexsort((field.rank[rows], self._queue_ranks[field.running.queue_of[rows]], field.level[rows]))]

    def _candidates(self) -> list[int]:
        field, allowed, running = self._field, self._stage.allowed, self._field.running
        rows = here = field.rows_on(self._node)
        for what, short in self.lacks:
            if isinstance(what, Apart | Spread):
                domain = self._cycle.nodes.domains[what.tally.topology_key].of
                near = (allowed & (domain[running.node_of] == domain[self._node])).nonzero()[0]
                rows = np.union1d(rows, np.array(self._in_the_way(what, near.tolist()), np.int64))
            elif isinstance(what, tuple):
                amounts, charged = running.amounts[what[1]], field.charged_to[what[0].account]
                if dict(self.lacks).get(what[1], 0) >= short and charged[here[allowed[here]]].all():
                    continue  # whoever makes room on the node frees enough of the limit too
                others = self._in_order((allowed & field.alive & charged & (amounts > 0)).nonzero()[0])
                largest = others[np.argsort(-amounts[others], kind="stable")]
                rows = np.union1d(rows, np.concatenate([others[:_ELSEWHERE], largest[:_ELSEWHERE]]))
        return self._in_order(rows[allowed[rows] & field.alive[rows]]).tolist()  # type: ignore[no-any-return]

    def _units(self) -> list[Unit]:
        stage, running, name = self._stage, self._field.running, self._cycle.nodes.names[self._node]
        filtered = bool(self._shape.statement.rules)  # a rule may tell any two pods apart
        units, whole_jobs = [], set()
        for row in self._candidates():
            pod, job = running.pods[row], running.job(row)
            amounts, lone = pod.request.amounts, len(job.record.placed) == 1
            sub = job.sub_groups and job.sub_groups.of[pod]
            owner = (
                (job.queue, job.group.min_member, job.record.succeeded, job.priority) if lone else (job, pod.role, sub)
            )
            kind = (
                row if filtered else (pod.request, pod.node == name, owner, *[of(pod) for of in stage.consent.budgets])
            )
            if stage.singly[row]:
                units.append(Unit([row], job, False, amounts if pod.node == name else {}, amounts, kind))
            if stage.keeps_gangs and stage.wholly[row] and job not in whole_jobs:
                whole_jobs.add(job)
                rows = self._in_order(np.array(self._field.living_peers(row))).tolist()
                here = total_of(running.pods[each].request for each in rows if running.pods[each].node == name)
                units.append(Unit(rows, job, True, here, dict(job.allocated), (kind, True) if lone else job))
        return units

    def run(self, floor: float, below: float) -> None:
        """Look for victims that cost less than `below`. Nothing here costs less than `floor`."""
        units, self._floor, self.cost = self._units(), floor, below
        named = (what if isinstance(what, str) else what[1] for what, _ in self.lacks if isinstance(what, str | tuple))
        self._stage.consent.claim.lacking = frozenset(named)

        def usefulness(unit: Unit) -> float:
            return sum(min(self._gain(unit, what) / short, 1.0) for what, short in self.lacks) / len(unit.rows)

        # The most useful first finds a cheap set soon. The policy's order then picks among those that cost as much.
        by_use = sorted(units, key=usefulness, reverse=True)
        self._descend(by_use, 0, self.lacks)
        if by_use != units:
            found, self._steps, self.cost = self.cost, 0, self.cost + (self.units is not None)
            self._descend(units, 0, self.lacks)
            self.cost = min(self.cost, found)

    def _at_least(self, units: list[Unit], lacks: list[Lack]) -> float:
        pods, breaks = 1, 0
        for what, short in lacks:
            if not isinstance(what, str | tuple):
                continue
            by_job: dict[Job, int] = {}
            largest = 0
            for unit in units:
                gain = self._gain(unit, what)
                by_job[unit.job], largest = by_job.get(unit.job, 0) + gain, max(largest, gain)
            if sum(by_job.values()) < short:
                return inf
            pods = max(pods, ceil(short / largest))
            short -= sum(gain for job, gain in by_job.items() if job.started != job.group.min_member)
            breaks = max(breaks, ceil(short / max(by_job.values())))
        return breaks * BREAK + pods

    def _descend(self, units: list[Unit], cost: int, lacks: list[Lack]) -> None:
        if not lacks:
            self.cost, self.units = cost, list(self._chosen)
            return
        if len(self._chosen) >= _DEEPEST or (
            (self._steps or (self.cost < inf and not self._chosen)) and cost + self._at_least(units, lacks) >= self.cost
        ):
            return
        cycle, pods, what = self._cycle, self._field.running.pods, lacks[0][0]
        mark, tried = len(cycle.steps), set[Hashable]()
        # Some victim must lessen the first lack. Once one has been tried, no later set needs any of its kind.
        for unit in units:
            if unit.kind in tried or not self._gain(unit, what):
                continue
            self._steps += bool(tried)
            if self.cost <= self._floor or self._steps > STEPS:
                return
            rows = [row for row in unit.rows if pods[row] not in cycle.evicted]
            if rows and self._stage.permits(rows, unit.job, unit.whole):
                total = cost + take(self._stage, unit)
                if total < self.cost:
                    self._chosen.append(unit)
                    self._descend([u for u in units if u is not unit and u.kind not in tried], total, self._lacks())
                    self._chosen.pop()
                cycle.rollback(mark)
            tried.add(unit.kind)
