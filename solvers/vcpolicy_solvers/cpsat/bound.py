"""What can be ruled out by counting, without a search."""

import numpy as np

from vcpolicy.api import FloatArray, IntArray
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.layout import Layout, shortfall
from vcpolicy_solvers.cpsat.problem import Gang, Kind, Part, Problem


def _room_for(problem: Problem, kind: Kind) -> int:
    """No layout has more pods of this kind."""
    nodes, fits = problem.capacity(kind)
    most = int(fits.sum())
    for group in kind.groups if most else ():
        if kind not in group.bound or group.sort == "spread" or group.counted is not None:
            continue
        by_domain = np.bincount(group.domain_of[nodes], fits, group.domains + 1).astype(np.int64)
        if group.sort == "apart" and kind in group.members:
            most = min(most, int(np.minimum(by_domain[:-1], group.limit + 1).sum() + by_domain[-1]))
        elif group.sort == "near" and set(group.members) <= set(group.bound):
            most = min(most, int(by_domain.max() if group.founders else by_domain[list(group.base)].sum()))
    return most


def least_need(gang: Gang, resources: int) -> IntArray:
    """Of each resource, the least that the gang takes when it starts."""
    least = np.zeros(resources, np.int64)
    if gang.rigid:
        return sum((part.kind.need * part.count for part in gang.parts), least)
    for parts, count in gang.minimums:
        if parts:
            least = np.maximum(least, np.min([part.kind.need for part in parts], axis=0) * count)
    return least


def has_room(need: IntArray, pool: FloatArray, limits: IntArray) -> bool:
    return bool((need <= pool * (1 + 1e-9)).all() and (need <= limits).all())


class Prospects:
    """Which gangs might get more than they have, if all the others made way."""

    def __init__(self, layout: Layout, budget: Budget) -> None:
        self._layout, self._problem = layout, layout.problem
        self._room: dict[Kind, int] = {}
        self._total = self._problem.free.sum(axis=1, dtype=float)
        self.hopeless: set[Gang] = set()
        """They wait in every layout that is at least as good as this one."""
        self.crowded_out: set[Gang] = set()
        """They cannot start while all those before them that have started do."""
        if any(map(layout.lacking, self._problem.gangs)):
            self._count(budget)

    def _count(self, budget: Budget) -> None:
        """Take from one pool of each resource, in order. It is certain up to the first gang that might yet start."""
        layout, pool, limits = self._layout, self._total.copy(), self._problem.ceilings.copy()
        certain = None
        for gang in self._problem.gangs:
            budget.check()
            need = least_need(gang, len(pool))
            if certain is None and gang.evictions:
                certain = pool.copy(), limits.copy()
            if not layout.lacking(gang):
                pool -= need
                for account in gang.accounts:
                    limits[account] -= need
                continue
            if not has_room(need, pool, limits[gang.accounts]):
                self.crowded_out.add(gang)
            certain_pool, certain_limits = certain or (pool, limits)
            if not has_room(need, certain_pool, certain_limits[gang.accounts]) or shortfall(gang, self.most):
                self.hopeless.add(gang)
            elif certain is None:
                certain = pool.copy(), limits.copy()

    def most(self, part: Part) -> int:
        """No layout has more pods of this part."""
        kind, accounts = part.kind, part.gang.accounts
        if kind not in self._room:
            self._room[kind] = _room_for(self._problem, kind)
        most = min(part.count, self._room[kind])
        return min(most, int(kind.fits(self._problem.ceilings[accounts].T).min())) if most and accounts else most

    def waiting(self) -> list[Gang]:
        """Gangs that have not started, and might."""
        return [gang for gang in self._problem.gangs if gang not in self.hopeless and self._layout.lacking(gang)]

    def elastic(self) -> list[Gang]:
        """Gangs that have started, and might have more pods."""
        layout = self._layout
        return [
            gang
            for gang in self._problem.gangs
            if not (gang.rigid or layout.lacking(gang))
            if any(layout.pods[part] < part.count and layout.pods[part] < self.most(part) for part in gang.parts)
        ]

    def exhausted(self) -> bool:
        """Whether no gang can get more, so that the layout is the best."""
        return not (self.waiting() or self.elastic())

    def most_started(self) -> int:
        """No layout that is as good starts more gangs: not even the smallest ones, with each resource in one pool."""
        gangs = [gang for gang in self._problem.gangs if gang.minimums and gang not in self.hopeless]
        if not gangs:
            return 0
        needs = np.sort([least_need(gang, len(self._total)) for gang in gangs], axis=0)
        return int((needs.cumsum(axis=0, dtype=float) <= self._total * (1 + 1e-9)).sum(axis=0).min())
