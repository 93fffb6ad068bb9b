"""Scores that depend on where other pods are: preferred pod affinity, and spreading."""

from functools import partial, reduce
from math import log
from operator import add

import numpy as np

from vcpolicy.api import (
    EACH_NODE,
    BoolArray,
    Carrying,
    Constraints,
    Cycle,
    FloatArray,
    IntArray,
    Mask,
    Matching,
    Memo,
    Pod,
    PodQuery,
    RelativeScore,
    ReplicaSet,
    ReplicationController,
    Score,
    Selecting,
    Selector,
    Service,
    Spreading,
    StatefulSet,
    Tally,
    Term,
    World,
    selectors_by_namespace,
)
from vcpolicy.plugins.node_rules import NodeRules

_HOST, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_DEFAULT_SKEWS = {_HOST: 3, _ZONE: 5}
_OWNERS: dict[str, type[Selecting]] = {model.kind: model for model in (ReplicaSet, StatefulSet, ReplicationController)}


def _affinity_points(
    weight: int, pulls: list[tuple[int, Tally]], world: World, feasible: BoolArray
) -> FloatArray | None:
    by_key: dict[str, IntArray] = {}
    for pull, tally in pulls:
        if (counts := world.count(tally)).total:
            by_key[tally.topology_key] = counts.per_domain * pull + by_key.get(tally.topology_key, 0)
    if not by_key:
        return None
    sums = reduce(add, [world.nodes.domains[key].per_node(per_domain) for key, per_domain in by_key.items()])
    among = sums[feasible]
    lowest, highest = among.item(among.argmin()), among.item(among.argmax())  # quicker than min and max
    return np.floor((sums - lowest) * (100 / (highest - lowest)) + 1e-9) * weight if highest > lowest else None


def _spread_points(
    weight: int, rules: list[tuple[Spreading, Tally]], scored: Mask | None, world: World, feasible: BoolArray
) -> FloatArray | None:
    if scored:
        feasible = feasible & scored.allowed
        if not feasible.any():
            return None
    crowding = np.zeros(len(feasible))
    for rule, tally in rules:
        domains, counts = world.nodes.domains[rule.topology_key], world.count(tally)
        crowded: FloatArray | int = rule.max_skew - 1
        if counts.total:
            size = np.count_nonzero(feasible if rule.topology_key == _HOST else np.bincount(domains.of[feasible]))
            crowded = counts.per_node() * log(size + 2) + crowded
        crowding += crowded * domains.labelled
    crowding = np.floor(crowding + 0.5)
    among = crowding[feasible]
    lowest, highest = among.min(), among.max()
    points = np.floor((highest + lowest - crowding) * (100 / highest) + 1e-9) if highest else 100.0
    return np.where(feasible, points * weight, 0.0)


def _pull(term: Term) -> int:
    return -term.weight if term.apart else term.weight


class Neighbours:
    def __init__(self, cycle: Cycle, affinity_weight: int, spread_weight: int) -> None:
        self._cycle, self._cluster = cycle, cycle.cluster
        self._affinity_weight, self._spread_weight = affinity_weight, spread_weight
        self._affinity, self._spread = Memo(self._score_affinity), Memo(self._score_spread)

    def of(self, pod: Pod) -> tuple[Score, ...]:
        cluster, scores = self._cluster, list[Score]()
        if self._affinity_weight:
            own = tuple(term for term in pod.constraints.terms if term.weight)
            others = frozenset(
                t for t in cluster.terms.matching(pod.labels) if t.weight and cluster.selects(t.query, pod)
            )
            if own or others:
                scores.append(self._affinity[own, others])
        if self._spread_weight:
            stated = pod.constraints.spreading
            if rules := tuple(rule for rule in stated if not rule.required) if stated else self._by_default(pod):
                scores.append(self._spread[rules, pod.constraints])
        return tuple(scores)

    def _score_affinity(self, terms: tuple[tuple[Term, ...], frozenset[Term]]) -> Score:
        pulls = [(_pull(term), Tally(Matching((term.query,)), term.topology_key)) for term in terms[0]]
        pulls += [(_pull(term), Tally(Carrying(term), term.topology_key)) for term in terms[1]]
        return RelativeScore("pod affinity", partial(_affinity_points, self._affinity_weight, pulls))

    def _by_default(self, pod: Pod) -> tuple[Spreading, ...]:
        """A pod without constraints of its own is spread among those of its Services and its controller."""
        cluster = self._cluster
        index = cluster.derived(Service, selectors_by_namespace).get(pod.namespace)
        gatherers: list[Selecting] = (
            [cluster.all(Service)[key] for key in sorted(index.matching(pod.labels))] if index else []
        )
        if pod.owner and pod.owner.kind in _OWNERS:
            owner = cluster.all(_OWNERS[pod.owner.kind]).get(f"{pod.namespace}/{pod.owner.name}")
            gatherers += [owner] if owner else []
        selector = Selector().also(each for gatherer in gatherers for each in gatherer.selector.requirements)
        query = PodQuery(selector, frozenset([pod.namespace]))
        return tuple(Spreading(query, key, skew) for key, skew in _DEFAULT_SKEWS.items() if selector.requirements)

    def _score_spread(self, key: tuple[tuple[Spreading, ...], Constraints]) -> Score:
        rules, constraints = key
        node_rules = self._cycle.derived[NodeRules]
        # The default constraints, unlike a pod's own, also score nodes that lack one of the labels.
        keys = frozenset(rule.topology_key for rule in rules if constraints.spreading)
        tallied = []
        for rule in rules:
            pods = Matching((rule.query,), terminating=False)
            if rule.topology_key == _HOST:
                tallied.append((rule, Tally(pods, EACH_NODE)))
            else:
                tallied.append((rule, Tally(pods, rule.topology_key, node_rules.counted_by(rule, constraints, keys))))
        scored = node_rules.labelled[keys] if keys else None
        return RelativeScore("topology spread", partial(_spread_points, self._spread_weight, tallied, scored))
