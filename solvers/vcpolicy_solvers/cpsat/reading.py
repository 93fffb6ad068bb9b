"""From a cycle that greedy has finished to a problem. The cycle is left as it is."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from math import gcd

import numpy as np

from vcpolicy.api import (
    Account,
    BoolArray,
    Cycle,
    FloatArray,
    IntArray,
    Job,
    Load,
    Placement,
    PodSet,
    Room,
    Shape,
    counted,
)
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.problem import UNLIMITED, Gang, Kind, Part, Places, Problem
from vcpolicy_solvers.cpsat.rules import Rules, is_modelled, is_order_free
from vcpolicy_solvers.cpsat.topology import add_topology_groups, topology_is_modelled

MOST_WAITING = 10_000
"""No search gets further down a queue than this, and reading a longer one would use up its time."""


def _stays(job: Job) -> bool:
    """Room that is held stays held, also once it has come free for a nominated pod."""
    return any(type(step) is not Placement or not step.binds or step.shape.pod.nominated for step in job.steps)


def _is_stated(job: Job) -> bool:
    """Greedy may have given up before it came to a shape on which a plugin fails. That costs this job alone."""
    try:
        return all(shape.statement for shape in job.shapes)
    except Exception:
        return False


def _is_modelled(job: Job) -> bool:
    return all(map(is_modelled, job.shapes)) and topology_is_modelled(job)


def is_placeable(shape: Shape) -> bool:
    """Whether the policy would put it on any node at all."""
    action = "backfill" if shape.request.best_effort else "allocate"
    return not shape.statement.refusal and action in shape.job.cycle.policy.actions


class Reading:
    """A problem, and what its gangs and parts stand for."""

    def __init__(
        self, cycle: Cycle, budget: Budget, evictions: Mapping[Job, int], fixed: frozenset[Job] = frozenset()
    ) -> None:
        """`evictions` is what greedy evicted for jobs that have been withdrawn since. Jobs in `fixed` stay put."""
        self.cycle, self._budget = cycle, budget
        self.caveats: dict[str, str] = {}
        """Why the best solution of the problem might not be the best plan."""
        jobs = [job for job in {**cycle.tried, **evictions} if job.admitted and not job.blocked]
        if tail := set([job for job in jobs if not job.steps and job not in evictions][MOST_WAITING:]):
            jobs = [job for job in jobs if job not in tail]
            self.caveats["tail"] = f"only the first {MOST_WAITING:,} waiting jobs are searched"
        jobs = sorted(filter(_is_stated, jobs), key=lambda job: (job in evictions, -evictions.get(job, 0)))
        rules = Rules(cycle, [shape for job in jobs for shape in job.shapes])
        pinned = self._pinned(jobs, rules, fixed)
        self.pins_bindings = any(job.steps and not _stays(job) for job in pinned)
        """Whether some pods stay where greedy put them, although a plan would be free to move them."""
        self.jobs = [job for job in jobs if job not in pinned]
        """By rank."""
        shapes = [shape for job in self.jobs for shape in job.shapes]
        self._units = self._units_of(shapes)
        self.accounts: dict[Account, int] = {}
        self.parts: dict[Shape, Part] = {}
        self._kinds: dict[Hashable, Kind] = {}
        self._start: dict[Part, Places] = {}
        self._everywhere, self._nowhere = cycle.nodes.everywhere(), ~cycle.nodes.everywhere()
        roles = rules.roles(shapes)
        gangs = [self._gang(rank, job, evictions.get(job, 0), roles) for rank, job in enumerate(self.jobs)]
        groups = rules.groups(self.parts, self._start, cycle.room.both, budget)
        if not all(map(is_order_free, groups)):
            self.caveats["order"] = "a rule counts pods that it does not bind, so the order of placing them matters"
        if add_topology_groups(self.parts):
            self.caveats["tiers"] = "no job is spread over a wider network tier than greedy gave it"
        if len(cycle.room.both) > 1 and (cycle.cluster.terminating or cycle.evicted):
            self.caveats["freed"] = "room that is being freed is not rearranged"
        budget.check()
        kinds = list(self._kinds.values())
        self.problem = Problem(list(self._units), self._free(), gangs, kinds, *self._bounds(gangs), self._start)

    def _pinned(self, jobs: list[Job], rules: Rules, fixed: frozenset[Job]) -> set[Job]:
        wanting = {job.queue: None for job in jobs if job.unplaced}
        overused = {queue for queue in wanting if self.cycle.hooks.objection("queue_overused", queue)}
        pinned = set[Job]()
        for job in jobs:
            self._budget.check()
            if job in fixed or _stays(job) or not _is_modelled(job) or (job.unplaced and job.queue in overused):
                pinned.add(job)
        pinned.update(shape.job for shape in rules.circular())
        supports, unseen = rules.supports(), list(pinned)
        seen = set[PodSet]()
        while unseen:
            for shape in unseen.pop().shapes:
                for pods in set(supports.get(shape, ()) if shape.placed else ()) - seen:
                    seen.add(pods)
                    more = {member.job for member in rules.members[pods]} - pinned
                    pinned |= more
                    unseen += more
        if pinned:
            self.caveats["pinned"] = (
                f"greedy alone placed {counted(len(pinned), 'job')} with held room or a rule that is not modelled"
            )
        return pinned

    @staticmethod
    def _units_of(shapes: list[Shape]) -> dict[str, int]:
        """Each resource is counted in the greatest unit that divides all requests."""
        units: dict[str, int] = {}
        for request in {shape.request for shape in shapes}:
            for resource, amount in request.needs:
                units[resource] = gcd(units.get(resource, 0), amount)
        return dict(sorted(units.items()))

    def _allowed(self, shape: Shape) -> BoolArray:
        if not is_placeable(shape):
            return self._nowhere
        return self._everywhere if shape.statement.allowed is None else shape.statement.allowed

    def _gang(self, rank: int, job: Job, evictions: int, roles: Mapping[Shape, list[int]]) -> Gang:
        self._budget.check()
        gang = Gang(rank, [self.accounts.setdefault(each, len(self.accounts)) for each in job.accounts], evictions)
        for shape in job.shapes:
            statement, amounts = shape.statement, shape.request.amounts
            need = tuple([amounts.get(resource, 0) // unit for resource, unit in self._units.items()])
            key = need, statement.refusal, *statement.masks, *statement.rules, *roles[shape]
            if key not in self._kinds:
                self._kinds[key] = Kind(np.array(need), self._allowed(shape))
            part = self.parts[shape] = Part(gang, self._kinds[key], len(shape.pods))
            part.kind.parts.append(part)
            gang.parts.append(part)
        for step in job.steps:
            assert type(step) is Placement
            places = self._start.setdefault(self.parts[step.shape], {})
            for node in step.nodes:
                places[node] = places.get(node, 0) + 1
        for minimum in (each for each in job.minimums if each.policy is None):
            shapes = [shape for shape in job.shapes if minimum.role in (None, shape.pod.role)]
            if (count := job.short_of(minimum) + sum(shape.placed for shape in shapes)) > 0:
                gang.minimums.append(([self.parts[shape] for shape in shapes], count))
                gang.rigid |= count == len(job.record.pending)
        if not gang.minimums:
            # Even where the policy does not enforce minMember, a job is not cut below it for another's sake.
            there, pods = job.record.started, len(job.record.pending)
            if (count := max(min(job.group.min_member - there, pods - job.unplaced), 1 - there)) > 0:
                gang.minimums.append((gang.parts, count))
                gang.rigid = count == pods
        return gang

    def _free(self) -> IntArray:
        free = np.zeros((len(self._units), len(self.cycle.nodes)), np.int64)
        for row, (resource, unit) in zip(free, self._units.items(), strict=True):
            row += np.min([world.free[resource] for world in self.cycle.room.both], axis=0) // unit
        taken = [(n, part.kind.need, count) for part, places in self._start.items() for n, count in places.items()]
        if taken:
            nodes, needs, counts = map(np.array, zip(*taken, strict=True))
            np.add.at(free.T, nodes, needs * counts[:, None])
        return np.maximum(free, 0)

    def _bounds(self, gangs: list[Gang]) -> tuple[IntArray, IntArray]:
        """For each account, what its queue keeps in any case, and what its limits allow."""
        placed = np.zeros((len(self.accounts), len(self._units)), np.int64)
        for part, places in self._start.items():
            for account in part.gang.accounts:
                placed[account] += part.kind.need * sum(places.values())
        floors, ceilings = np.zeros_like(placed), np.full_like(placed, UNLIMITED)

        def margins(account: Account, amounts: Mapping[str, int]) -> Iterator[tuple[tuple[int, int], int, int]]:
            for column, (resource, unit) in enumerate(self._units.items()):
                if resource in amounts and account in self.accounts:
                    yield (self.accounts[account], column), amounts[resource] - account.used.get(resource, 0), unit

        for queue in self.cycle.queues.values():
            if granted := queue.entitlement:
                for cell, margin, unit in margins(granted.account, granted.deserved):
                    floors[cell] = max(int(placed[cell]) - max(-margin, 0) // unit, 0)
        limits = {limit: None for job in self.jobs for limit in job.limits}
        for limit in limits:
            for cell, margin, unit in margins(limit.account, limit.ceiling):
                ceilings[cell] = min(int(ceilings[cell]), int(placed[cell]) + max(margin, 0) // unit)
        on_account = Counter(limit.account for limit in limits)
        for accounts, own in {(tuple(job.accounts), tuple(job.limits)) for job in self.jobs}:
            if sum(on_account[account] for account in accounts) > len(own):
                self.caveats["limit"] = "a limit counts jobs that it does not bind"
                break
        return floors, ceilings

    def add_scores(self) -> None:
        """Note what the policy thinks of each node, as the cluster was before the cycle."""
        world, first = Room(self.cycle.cluster).now, {part.kind: shape for shape, part in reversed(self.parts.items())}
        for kind, shape in first.items():
            statement, load = shape.statement, Load(world, shape.request)
            terms: list[FloatArray | None] = [statement.fixed, *(each.values(load) for each in statement.usage_scores)]
            if (feasible := kind.allowed & (kind.fits(self.problem.free) > 0)).any():
                terms += [score.values(world, feasible) for score in statement.relative_scores]
            kind.scores = sum((term for term in terms if term is not None), np.zeros(len(feasible)))
