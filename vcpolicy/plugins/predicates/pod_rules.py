"""Required pod affinity, anti-affinity and topology spread, as rules over domains."""

import msgspec
import numpy as np

from vcpolicy.api import (
    Apart,
    Carrying,
    Constraints,
    Cycle,
    Filter,
    IntArray,
    Mask,
    Matching,
    Memo,
    Near,
    Pod,
    Spread,
    Spreading,
    Tally,
    Term,
)
from vcpolicy.plugins.node_rules import NodeRules


class PodRules:
    """Pods that state the same get the same rule."""

    def __init__(self, cycle: Cycle, node_rules: NodeRules) -> None:
        self._cluster, self._nodes, self._node_rules = cycle.cluster, cycle.nodes, node_rules
        self._away_from: Memo[Term, Apart] = Memo(
            lambda term: _apart("that its anti-affinity", Matching((term.query,)), term)
        )
        self._shunned_by: Memo[Term, Apart] = Memo(
            lambda term: _apart("that another pod's anti-affinity", Carrying(term), term)
        )
        # The store lists terms in order of arrival, and the order of rules steers the search for victims.
        self._order: Memo[Term, bytes] = Memo(lambda term: msgspec.json.encode(term, order="deterministic"))
        self._near = Memo(self._make_near)
        self._spread = Memo(self._make_spread)
        self._domains_within = Memo(self._find_domains)

    def affinity(self, pod: Pod) -> tuple[Filter, ...]:
        cluster = self._cluster
        required = [term for term in pod.constraints.terms if not term.weight]
        filters: list[Filter] = [self._away_from[term] for term in required if term.apart]
        others = [
            term for term in cluster.terms.matching(pod.labels) if not term.weight and cluster.selects(term.query, pod)
        ]
        filters += [self._shunned_by[term] for term in sorted(others, key=self._order.__getitem__)]
        if near := tuple(term for term in required if not term.apart):
            filters += self._near[near, all(cluster.selects(term.query, pod) for term in near)]
        return tuple(filters)

    def _make_near(self, key: tuple[tuple[Term, ...], bool]) -> tuple[Filter, ...]:
        terms, founder = key
        # As in Kubernetes, only a pod that matches all of the terms counts for any of them.
        pods, keys = Matching(tuple(term.query for term in terms)), sorted({term.topology_key for term in terms})
        reason = f"whose {' and '.join(keys)} has no pod that its affinity asks for"
        return self._node_rules.labelled[frozenset(keys)], Near(reason, tuple(Tally(pods, k) for k in keys), founder)

    def spread(self, pod: Pod) -> tuple[Filter, ...]:
        rules = [rule for rule in pod.constraints.spreading if rule.required]
        if not rules:
            return ()
        keys = frozenset(rule.topology_key for rule in rules)
        spreads = [self._spread[rule, pod.constraints, keys, rule.query.selector.matches(pod.labels)] for rule in rules]
        return self._node_rules.labelled[keys], *spreads

    def _find_domains(self, key: tuple[str, Mask]) -> IntArray:
        return np.unique(self._nodes.domains[key[0]].of[key[1].allowed])

    def _make_spread(self, key: tuple[Spreading, Constraints, frozenset[str], bool]) -> Spread:
        rule, constraints, keys, counts_itself = key
        within = self._node_rules.counted_by(rule, constraints, keys)
        domains = self._domains_within[rule.topology_key, within]
        counts = bool(rule.query.selector.requirements)  # Kubernetes counts no pod under an empty selector
        pods = Matching((rule.query,), terminating=False)
        return Spread(
            f"where it would skew the spread over {rule.topology_key} by more than {rule.max_skew}",
            Tally(pods, rule.topology_key, within if counts else Mask(~self._nodes.everywhere(), "")),
            rule.max_skew,
            counts_itself,
            domains if len(domains) >= rule.min_domains else None,
        )


def _apart(whose: str, pods: Matching | Carrying, term: Term) -> Apart:
    return Apart(f"{whose} over {term.topology_key} rules out", Tally(pods, term.topology_key))
