"""Reads the rules over domains: which waiting shapes each one counts and binds."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from vcpolicy.api import Apart, Cycle, Memo, Near, PodSet, Rule, Shape, Spread, Tally, Together, World
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.problem import Group, Kind, Part, Places

Clause = tuple[type[Rule], Tally, int, tuple[int, ...] | None]
"""A rule about one tally, by value: its class, the tally, its limit and the domains that it compares."""

_MODELLED = (Apart, Near, Spread, Together)


def is_modelled(shape: Shape) -> bool:
    statement = shape.statement
    return not statement.usage_masks and all(type(rule) in _MODELLED for rule in statement.rules)


def _clauses(rule: Rule) -> list[Clause]:
    if type(rule) is Apart:
        return [(Apart, rule.tally, rule.most, None)]
    if type(rule) is Spread:
        return [(Spread, rule.tally, rule.max_skew, None if rule.domains is None else tuple(rule.domains.tolist()))]
    return [(Near, tally, 0, None) for tally in rule.tallies] if type(rule) is Near else []


class Rules:
    def __init__(self, cycle: Cycle, shapes: list[Shape]) -> None:
        self._cycle, self._shapes = cycle, shapes
        self._tagged: Memo[Any, dict[Hashable, list[Shape]]] = Memo(self._by_tag)
        self.members: Memo[PodSet, list[Shape]] = Memo(self._members)
        self.bound: defaultdict[Clause, dict[Shape, Rule]] = defaultdict(dict)
        clauses = Memo(_clauses)
        for shape in shapes:
            for rule in shape.statement.rules:
                for clause in clauses[rule]:
                    self.bound[clause][shape] = rule

    def _by_tag(self, tagger: Any) -> dict[Hashable, list[Shape]]:
        tagged = defaultdict(list)
        for shape in self._shapes:
            for tag in tagger(shape.pod):
                tagged[tag].append(shape)
        return tagged

    def _members(self, pods: PodSet) -> list[Shape]:
        tagged = self._tagged[pods.tagger]
        tags = min(pods.lookups(), key=lambda tags: sum(len(tagged.get(tag, ())) for tag in tags))
        return [shape for tag in tags for shape in tagged.get(tag, ()) if pods.contains(shape.pod, self._cycle.cluster)]

    def supports(self) -> dict[Shape, list[PodSet]]:
        """For each shape, the pods whose leaving could break its rules."""
        supports = defaultdict(list)
        for (sort, tally, _, _), bound in self.bound.items():
            if sort is not Apart:
                for shape in bound:
                    supports[shape].append(tally.pods)
        return supports

    def circular(self) -> Iterator[Shape]:
        """Shapes that wait for each other. A model of where pods end up would let them all start; no order does."""
        near = {clause: bound for clause, bound in self.bound.items() if clause[0] is Near}
        clauses_of = defaultdict(list)
        for clause, bound in near.items():
            for shape in bound:
                clauses_of[shape].append(clause)
        needs = {
            clause: [c for shape in self.members[clause[1].pods] if shape not in bound for c in clauses_of[shape]]
            for clause, bound in near.items()
        }
        while True:
            try:
                return TopologicalSorter(needs).prepare()
            except CycleError as circle:
                for clause in circle.args[1]:
                    needs[clause] = []
                    yield from near[clause]

    def roles(self, movable: Iterable[Shape]) -> dict[Shape, list[int]]:
        """For each shape, the clauses that count it, by number: shapes of one kind agree in these."""
        roles: dict[Shape, list[int]] = {shape: [] for shape in movable}
        for number, (clause, bound) in enumerate(self.bound.items()):
            if any(shape in roles for shape in bound):
                for shape in self.members[clause[1].pods]:
                    if shape in roles:
                        roles[shape].append(number)
        return roles

    def groups(
        self, parts: Mapping[Shape, Part], start: Mapping[Part, Places], worlds: Iterable[World], budget: Budget
    ) -> list[Group]:
        """One for each clause and world, without repeats, such as both directions of a job's own anti-affinity."""
        groups: dict[tuple[Any, ...], Group] = {}
        order = {kind: index for index, kind in enumerate(dict.fromkeys(part.kind for part in parts.values()))}

        def kinds(shapes: Iterable[Shape]) -> list[Kind]:
            return sorted({parts[shape].kind for shape in shapes}, key=order.__getitem__)

        for (sort, tally, limit, compared), rules in self.bound.items():
            budget.check()
            if not (bound := {shape: rule for shape, rule in rules.items() if shape in parts}):
                continue
            members = [shape for shape in self.members[tally.pods] if shape in parts]
            domains = self._cycle.nodes.domains[tally.topology_key]
            for world in worlds:
                counts = world.count(tally).per_domain.copy()
                for shape in members:
                    for node, count in start.get(parts[shape], {}).items():
                        if tally.within is None or tally.within.allowed[node]:
                            counts[domains.of[node]] -= count
                base = {int(domain): int(counts[domain]) for domain in counts[:-1].nonzero()[0]}
                group = Group(
                    "apart" if sort is Apart else "near" if sort is Near else "spread",
                    next(iter(bound.values())).reason,
                    domains.of,
                    len(domains.values),
                    tally.within.allowed if tally.within else None,
                    base,
                    limit,
                    None if compared is None else list(compared),
                    kinds(members),
                    kinds(bound),
                    kinds(shape for shape, rule in bound.items() if type(rule) is Near and rule.founder and not base),
                )
                sets = tuple(group.members), tuple(group.bound), tuple(group.founders), tuple(base.items())
                groups.setdefault((sort, tally.topology_key, tally.within, limit, compared, sets), group)
        for group in groups.values():
            for kind in dict.fromkeys(group.members + group.bound):
                kind.groups.append(group)
        return list(groups.values())


def is_order_free(group: Group) -> bool:
    """Whether every way of placing pods one by one under the rule ends in a layout that the model accepts."""
    if group.sort == "near" or group.closed or not group.members:
        return True
    if group.sort == "spread" or group.limit:
        return False
    # A counted pod that is not bound could follow the bound ones into their domain, unless it shuns them in turn.
    for member in set(group.members) - set(group.bound):
        shunned = {
            kind
            for other in member.groups
            if other.sort == "apart" and not other.limit and other.counted is None
            if other.domain_of is group.domain_of and member in other.bound
            for kind in other.members
        }
        if not shunned.issuperset(group.bound):
            return False
    return True
