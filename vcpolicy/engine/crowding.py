"""How many pods the rules of affinity and spreading would let into each domain of a tier, at most."""

from collections.abc import Sequence

import numpy as np

from vcpolicy.cluster.hypernodes import Tier
from vcpolicy.cluster.nodes import Domains, FloatArray, IntArray, Memo
from vcpolicy.engine.domains import Apart, Near, Spread
from vcpolicy.engine.work import Shape

_KINDS = (Apart, Near, Spread)

Cells = tuple[IntArray, IntArray, IntArray]


def crowding_rules(shape: Shape) -> tuple[Apart | Near | Spread, ...]:
    return tuple([rule for rule in shape.statement.rules if isinstance(rule, _KINDS)])


def most_by_rules(shape: Shape, slots: IntArray, tier: Tier, others: Sequence[Shape]) -> FloatArray:
    """For an attempt that evicts nobody, and places pods of these shapes in one domain only."""
    world, rules = shape.job.cycle.room.later, crowding_rules(shape)
    for rule in rules:
        if isinstance(rule, Apart | Near) and (allowed := rule.allowed(world)) is not None:
            tallies = rule.tallies if isinstance(rule, Near) else ()
            if not any(
                t.pods.contains(each.pod, world.cluster) for t in tallies for each in others if each is not shape
            ):
                slots = slots * allowed
    most = tier.sums(slots)
    for rule in rules:
        if isinstance(rule, Apart | Spread) and rule.tally.pods.contains(shape.pod, world.cluster):
            theirs, counts = world.nodes.domains[rule.tally.topology_key], world.count(rule.tally).per_domain
            cell_of, ours, zones = shape.job.cycle.derived[_known_cells][tier, theirs]
            ceiling = 1 + (rule.most if isinstance(rule, Apart) else _tolerated(rule, counts, ours))
            tallied = slots * (theirs.labelled & (rule.tally.within.allowed if rule.tally.within else True))
            beyond = np.maximum(np.bincount(cell_of, tallied) - np.maximum(ceiling - counts[zones], 0), 0)
            most = np.minimum(most, tier.sums(slots) - np.bincount(ours, beyond, len(most) + 1)[:-1])
    return most


def _known_cells(_: object) -> Memo[tuple[Tier, Domains[str]], Cells]:
    return Memo(lambda key: _cells(*key))


def _cells(tier: Tier, zones: Domains[str]) -> Cells:
    """Where two divisions of the nodes meet: each node's cell, and each cell's domain in the one and in the other."""
    width = len(zones.values) + 1
    cells, cell_of = np.unique(tier.domains.of * width + zones.of, return_inverse=True)
    return cell_of, cells // width, cells % width


def _tolerated(rule: Spread, counts: IntArray, ours: IntArray) -> FloatArray | int:
    """For each cell, the most that its zone could hold and yet take a pod.

    Pods that can reach only k zones leave one of the k + 1 emptiest as it is.
    """
    skew = rule.max_skew - rule.counts_itself
    if rule.domains is None:
        return skew
    reached = np.minimum(np.bincount(ours)[ours], len(rule.domains))
    emptiest: FloatArray = np.append(np.sort(counts[rule.domains]), np.inf)
    return emptiest[reached] + skew
