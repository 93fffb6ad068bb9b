"""The fewest victims for all pods of one gang at once, among those that the engine offers."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from ortools.sat.python.cp_model import CpSolver, IntVar

from vcpolicy.api import Eviction, Job, Offer, Placement, Shape, group_minimums
from vcpolicy_solvers.cpsat.adopting import RefusedError, place
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.model import Model, run
from vcpolicy_solvers.cpsat.problem import Gang, Kind, Part, Problem
from vcpolicy_solvers.cpsat.rules import Rules, is_modelled
from vcpolicy_solvers.cpsat.variables import Scope, Term, total

_NODES = 64
"""The most nodes that one search looks at, besides those that greedy chose."""
_PODS = 256
"""The model for a larger gang takes long to build, and is too hard for the work that it gets."""
_TRIES = 8
"""Budgets such as a PodDisruptionBudget are not modelled. A set that one refuses is ruled out for the next try."""
_WORK = 0.1


@dataclass(eq=False)
class _Unit:
    """One pod, or a whole gang."""

    rows: list[int]
    job: Job
    whole: bool
    goes: IntVar


class _Victims:
    def __init__(self, offer: Offer, budget: Budget) -> None:
        self._offer, self._budget = offer, budget
        self._running, self._cycle = offer.claim.running, offer.claim.job.cycle
        self._resources = sorted(offer.claim.need)
        self._amounts = np.array([self._running.amounts[resource] for resource in self._resources])
        self._free = np.array([self._cycle.room.later.free[resource] for resource in self._resources])
        self._offered = (offer.singly | offer.wholly).nonzero()[0]
        self.parts: dict[Shape, Part] = {}
        self.layout = Layout(self._problem())
        self.nodes = self._promising_nodes()

    def _problem(self) -> Problem:
        """The gang by itself, with every offered victim gone."""
        gang, free = Gang(0, [], rigid=True), self._free.copy()
        np.add.at(free.T, self._running.node_of[self._offered], self._amounts.T[self._offered])
        for shape, count in self._offer.wanted:
            allowed = self._cycle.nodes.everywhere() if shape.statement.allowed is None else shape.statement.allowed
            kind = Kind(np.array([shape.request.amounts.get(resource, 0) for resource in self._resources]), allowed)
            kind.parts.append(part := Part(gang, kind, count))
            gang.parts.append(part)
            self.parts[shape] = part
        gang.minimums.append((gang.parts, sum(part.count for part in gang.parts)))
        Rules(self._cycle, list(self.parts)).groups(self.parts, {}, (self._cycle.room.later,), self._budget)
        no_accounts = np.zeros((0, len(self._resources)), np.int64)
        kinds = [part.kind for part in gang.parts]
        return Problem(self._resources, np.maximum(free, 0), [gang], kinds, no_accounts, no_accounts, {})

    def _promising_nodes(self) -> list[int]:
        """Those where one pod takes the fewest victims, in the cheapest domains if the pods must stay together."""
        problem, largest = self.layout.problem, np.ones_like(self._free)
        np.maximum.at(largest.T, self._running.node_of[self._offered], self._amounts.T[self._offered])
        chosen = {node for step in self._offer.steps if isinstance(step, Placement) for node in step.nodes}
        for part in self.parts.values():
            nodes, _ = problem.capacity(part.kind)
            cost = np.ceil(np.maximum(part.kind.need[:, None] - self._free, 0) / largest).max(axis=0)[nodes]
            order = np.argsort(cost, kind="stable")
            for group in (group for group in part.kind.groups if group.sort == "near"):
                domains, by_domain = group.domain_of[nodes[order]], defaultdict(list)
                for domain, each in zip(domains.tolist(), cost[order].tolist(), strict=True):
                    by_domain[domain].append(each)
                price = {d: (len(c) < part.count, np.mean(c[: part.count])) for d, c in by_domain.items()}
                order = order[sorted(range(len(order)), key=lambda at: (price[domains[at]], domains[at]))]
            chosen.update(nodes[order[: max(_NODES // len(self.parts), 2 * part.count)]].tolist())
        return sorted(chosen)

    def build(self) -> Model:
        model = Model(self.layout, Scope(self.nodes, optional=self.layout.problem.gangs))
        model.cp.clear_hints()  # type: ignore[no-untyped-call]
        model.cp.add_bool_and(model.variables.starts.values())
        self._add_units(model)
        self._victims_free_the_nodes(model)
        self._victims_free_the_limits(model)
        breaks = self._gangs_stay_or_go_whole(model)
        pods = total([unit.goes * len(unit.rows) for unit in self._units])
        cost = pods * (len(self._units) + 1) + breaks
        if self._offer.steps:
            greedy = sum(isinstance(step, Eviction) for step in self._offer.steps)
            model.cp.add(breaks <= self._offer.breaks)
            model.cp.add(cost < greedy * (len(self._units) + 1) + min(self._offer.breaks, len(self._units) + 1))
        model.cp.minimize(cost)
        return model

    def _add_units(self, model: Model) -> None:
        offer, running = self._offer, self._running
        theirs = [running.row_of[step.pod] for step in offer.steps if isinstance(step, Eviction)]
        rows = np.union1d(self._offered[np.isin(running.node_of[self._offered], self.nodes)], np.array(theirs, int))
        units = [([row], False) for row in rows[offer.singly[rows]].tolist()]
        for job in np.unique(running.job_of[rows[offer.wholly[rows]]]):
            units.append(((offer.wholly & (running.job_of == job)).nonzero()[0].tolist(), True))
        self._units = [_Unit(rows, running.job(rows[0]), whole, model.cp.new_bool_var("")) for rows, whole in units]
        for unit in self._units:
            if unit.job.steps and unit.job is not offer.claim.job:
                model.cp.add(unit.goes == 0)

    def _victims_free_the_nodes(self, model: Model) -> None:
        freed: defaultdict[int, list[tuple[int, IntVar]]] = defaultdict(list)
        for unit in self._units:
            for row in unit.rows:
                freed[int(self._running.node_of[row])].append((row, unit.goes))
        for node in self.nodes:
            counts = [(kind, each[node]) for kind, each in model.variables.counts.items() if node in each]
            for index in range(len(self._resources)):
                if asked := [(int(kind.need[index]), count) for kind, count in counts if kind.need[index]]:
                    free = int(self._free[index, node])
                    room = free + total([int(self._amounts[index, row]) * goes for row, goes in freed[node]])
                    fits = model.cp.add(total([need * count for need, count in asked]) <= room)
                    if free < 0:  # a node that is overfull already need not be put right, unless it gets a pod
                        fits.only_enforce_if(used := model.cp.new_bool_var(""))
                        model.cp.add(total([count for _, count in asked]) == 0).only_enforce_if(~used)

    def _victims_free_the_limits(self, model: Model) -> None:
        claim, self._over_limit = self._offer.claim, set()
        for limit in claim.job.limits:
            charged = [unit for unit in self._units if limit.account in unit.job.accounts]
            for name, amounts in zip(self._resources, self._amounts, strict=True):
                over = limit.account.used.get(name, 0) + claim.need[name] - limit.ceiling.get(name, 0)
                if name in limit.ceiling and over > 0:
                    self._over_limit.add(name)
                    model.cp.add(total([int(amounts[unit.rows].sum()) * unit.goes for unit in charged]) >= over)

    def _gangs_stay_or_go_whole(self, model: Model) -> Term:
        """Returns how many gangs are broken."""
        by_job, breaks = defaultdict(list), list[Term]()
        for unit in self._units:
            by_job[unit.job].append(unit)
        for job, units in by_job.items():
            minimums, singles = group_minimums(job.group), [unit for unit in units if not unit.whole]
            broken = model.cp.new_bool_var("")
            for minimum in minimums:
                lost = [unit.goes for unit in singles if minimum.role in (None, self._running.pods[unit.rows[0]].role)]
                kept = model.cp.add(total(lost) <= max(-job.short_of(minimum), 0))
                if not self._offer.keeps_gangs:
                    kept.only_enforce_if(~broken)
            for whole in (unit for unit in units if unit.whole):
                model.cp.add_bool_and([broken, *(~unit.goes for unit in singles)]).only_enforce_if(whole.goes)
            if job.meets(minimums) and job.group.min_member:
                breaks.append(broken)
        return total(breaks)

    def carry_out(self, model: Model, solver: CpSolver) -> bool:
        """If the engine refuses, the model learns why."""
        places = model.variables.change(solver)
        load: Counter[tuple[int, int]] = Counter()
        for part, nodes in places.items():
            for node, count in nodes.items():
                load.update({(index, node): int(need) * count for index, need in enumerate(part.kind.need) if need})
        lacking = {self._resources[cell[0]] for cell, amount in load.items() if amount > self._free[cell]}
        # Small victims first: a queue's excess lasts until the largest goes.
        units = sorted(
            (unit for unit in self._units if solver.value(unit.goes)),
            key=lambda unit: self._amounts[:, unit.rows].sum(axis=1).tolist(),
        )
        for count, unit in enumerate(units, 1):
            if not self._offer.evict(unit.rows, unit.whole, lacking | self._over_limit):
                model.cp.add_bool_or([~each.goes for each in units[:count]])
                return False
        try:
            place(self.parts, places, binds=False)
        except RefusedError:
            model.cp.add_bool_or([~each.goes for each in units])
            return False
        return True


def make_room(offer: Offer, budget: Budget) -> bool:
    """Evict fewer pods than greedy would, or as many and break fewer gangs; never break more."""
    cycle, shapes = offer.claim.job.cycle, [shape for shape, _ in offer.wanted]
    plain = not (offer.claim.job.sub_groups or offer.claim.job.together) and all(map(is_modelled, shapes))
    small = sum(count for _, count in offer.wanted) <= _PODS
    if not (small and plain and all(cycle.cluster.may_evict_others(shape.pod) for shape in shapes)):
        return False
    victims, mark = _Victims(offer, Budget()), len(cycle.steps)
    model = victims.build()
    for _ in range(_TRIES):
        solver, _ = run(model.cp, budget, _WORK)
        if solver is None:
            break
        if victims.carry_out(model, solver):
            return True
        cycle.rollback(mark)
    return False
