"""Making room for pods that must share a domain: the search for victims runs inside each of the likeliest."""

from collections.abc import Callable
from math import inf

import numpy as np

from vcpolicy.engine.domain_search import Domain, DomainSearch, Slots, Wanted, by_sub_group
from vcpolicy.engine.eviction.survey import Survey
from vcpolicy.engine.together import Together
from vcpolicy.engine.work import Shape, Step

Clear = Callable[[Wanted, float], float]
"""Evicts for these pods and places them. Returns the cost, or infinity if it would not stay below the one given."""
Surveyed = Callable[[Shape], Survey]

_FOR_A_SUB_GROUP = 2
"""Domains compared for each sub-group once one works. The job's own are compared in full."""


def slots_when_cleared(shape: Shape, surveyed: Surveyed) -> Slots:
    """With every allowed victim gone."""
    slots, allowed = surveyed(shape).slots, shape.statement.allowed
    return slots if allowed is None else slots * allowed


def _candidates(search: DomainSearch, surveyed: Surveyed) -> list[int]:
    """Those of the widest tier allowed, where the fewest victims are needed."""
    tier, capacity = search.rule.limit, search.rule.part.job.cycle.nodes.capacity
    enough = search.enough(tier, [slots_when_cleared(shape, surveyed) for shape, _ in search.kinds])
    for resource, amount in search.reserve(tier).items():
        enough &= tier.sums(capacity[resource]) >= amount
    return enough.nonzero()[0].tolist()


def could_share(wanted: Wanted, surveyed: Surveyed) -> bool:
    """False where no domain would hold the job, or one of its sub-groups, with every allowed victim gone."""
    rules = [(wanted[0][0].job.together, wanted), *by_sub_group(wanted)]
    return all(_candidates(DomainSearch(rule, pods), surveyed) for rule, pods in rules if rule and rule.hard)


def _likeliest(search: DomainSearch, surveyed: Surveyed) -> list[int]:
    """By a guess at the cost: for each pod that has no free slot, the cheapest one that victims could free."""
    found, of = _candidates(search, surveyed), search.rule.limit.domains.of
    guesses = dict.fromkeys(found, 0.0)
    for (shape, pods), free in zip(search.kinds if len(found) > 1 else (), search.free_slots, strict=False):
        costs = np.maximum(surveyed(shape).cost, 1)
        order = np.lexsort((costs, of))
        starts = np.searchsorted(of[order], np.arange(of.max() + 2))
        gained = np.clip(slots_when_cleared(shape, surveyed) - free, 0, pods).astype(np.int64)
        for domain in found:
            nodes = order[starts[domain] : starts[domain + 1]]
            guesses[domain] += np.repeat(costs[nodes], gained[nodes])[: max(pods - free[nodes].sum(), 0)].sum()
    return sorted(found, key=guesses.__getitem__)


def clear_in_domains(wanted: Wanted, clear: Clear, surveyed: Surveyed, below: float, most: int) -> float:
    """`clear`, in the cheapest of up to `most` domains for the job, and within that for each sub-group."""
    job = wanted[0][0].job
    cycle = job.cycle

    def cheapest(rule: Together | None, pods: Wanted, attempt: Clear, below: float) -> float:
        if rule is None:
            return attempt(pods, below)
        search, mark, before = DomainSearch(rule, pods), len(cycle.steps), len(job.steps)
        best, steps = inf, list[Step]()
        for tried, domain in enumerate(_likeliest(search, surveyed)[: min(most, rule.eviction_domains)]):
            if not best or (steps and rule.part is not job and tried >= _FOR_A_SUB_GROUP):
                break
            with search.inside(Domain(rule.limit, domain)):
                if (cost := attempt(pods, min(below, best))) < best:
                    best, steps = cost, job.steps[before:]
            cycle.rollback(mark)
        for step in steps:
            cycle.apply(step)
        return best

    def each_sub_group(pods: Wanted, below: float) -> float:
        total = 0.0
        for rule, theirs in by_sub_group(pods):
            if (total := total + cheapest(rule, theirs, clear, below - total)) == inf:
                break
        return total

    return cheapest(job.together, wanted, each_sub_group, below)
