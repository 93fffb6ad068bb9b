"""HyperNodes, and the tiers of network domains that they make of the nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from msgspec import Meta

from vcpolicy.cluster import manifests
from vcpolicy.cluster.decoding import identity
from vcpolicy.cluster.nodes import Domains, FloatArray, IntArray, Memo, NodeTable
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.selectors import Selector, selector_of
from vcpolicy.cluster.store import Cluster


class _Name(manifests.Wire):
    name: str


class _Pattern(manifests.Wire):
    pattern: str


class _MemberSelector(manifests.Wire):
    exact_match: _Name | None = None
    regex_match: _Pattern | None = None
    label_match: manifests.LabelSelector | None = None


class _Member(manifests.Wire):
    type: Literal["Node", "HyperNode"]
    selector: _MemberSelector | None = None


class _Spec(manifests.Wire):
    tier: Annotated[int, Meta(ge=0, le=2**31 - 1)]
    tier_name: str | None = None
    members: list[_Member] | None = None


class HyperNodeManifest(manifests.Manifest):
    spec: _Spec


class HyperNode(Object):
    kind: ClassVar[str] = "HyperNode"

    tier: int
    tier_name: str = ""
    children: tuple[str, ...] = ()
    node_names: tuple[str, ...] = ()
    node_patterns: tuple[str, ...] = ()
    node_selectors: tuple[Selector, ...] = ()


def hyper_node(manifest: HyperNodeManifest) -> HyperNode:
    """As in Volcano, a member HyperNode is found by its exact name only, and an empty `labelMatch` selects nothing."""
    spec = manifest.spec
    nodes, children = (
        [member.selector for member in spec.members or () if member.type == kind and member.selector]
        for kind in ("Node", "HyperNode")
    )
    selectors = [selector_of(each.label_match) for each in nodes if each.label_match]
    return HyperNode(
        *identity(manifest.metadata, False),
        spec.tier,
        spec.tier_name or "",
        tuple(each.exact_match.name for each in children if each.exact_match),
        tuple(each.exact_match.name for each in nodes if each.exact_match),
        tuple(each.regex_match.pattern for each in nodes if each.regex_match),
        tuple(selector for selector in selectors if selector.requirements),
    )


@dataclass(frozen=True, eq=False)
class Tier:
    """Domains that do not overlap, such as all racks."""

    number: int
    name: str
    """What one of the domains is called: "rack"."""
    domains: Domains[str]

    @cached_property
    def whole(self) -> bool:
        """Whether one domain holds every node."""
        return len(self.domains.values) == 1 and bool(self.domains.labelled.all())

    def sums(self, per_node: IntArray) -> FloatArray:
        """The total of each domain."""
        return np.bincount(self.domains.of, per_node, len(self.domains.values) + 1)[:-1]  # type: ignore[return-value]


class Network:
    """The tree of HyperNodes over one table of nodes."""

    def __init__(self, hyper_nodes: Mapping[str, HyperNode], nodes: NodeTable) -> None:
        self.nodes = nodes
        self.broken = ""
        """Why the HyperNodes are no tree, if they are not."""
        self.notices: list[str] = []
        self.numbers: dict[str, int] = {}
        """Of tiers, by `tierName`. A name that several tiers use stands for the lowest."""
        by_tier: dict[int, list[HyperNode]] = {}
        for each in sorted(hyper_nodes.values(), key=lambda each: (each.tier, each.name)):
            by_tier.setdefault(each.tier, []).append(each)
            if each.tier_name:
                self.numbers.setdefault(each.tier_name, each.tier)
        members = self._members(hyper_nodes)
        self.tiers = [self._tier(number, listed, members) for number, listed in by_tier.items()]
        """Lowest first. The last is above all HyperNodes, and has the whole cluster as its one domain."""
        everything = Domains(["the cluster"], {"the cluster": 0}, np.zeros(len(nodes), np.int64))
        self.tiers.append(Tier(max(by_tier, default=0) + 1, "cluster", everything))
        self.widest: Memo[Tier, Tier] = Memo(self._widest)
        """For a tier: each node under the highest HyperNode that it has in that tier or a lower one."""

    def _members(self, hyper_nodes: Mapping[str, HyperNode]) -> dict[str, set[int]]:
        nodes = self.nodes
        members = {name: set[int]() for name in hyper_nodes}
        for name, each in hyper_nodes.items():
            members[name].update(nodes.index[node] for node in each.node_names if node in nodes.index)
            for selector in each.node_selectors:
                members[name].update(nodes.matching(selector).nonzero()[0].tolist())
        for name, node in self._by_pattern(hyper_nodes):
            members[name].add(node)
        parents: dict[str, str] = {}
        for name in sorted(hyper_nodes):
            for child in hyper_nodes[name].children:
                if child in members and parents.setdefault(child, name) != name:
                    self.broken = f"HyperNode {child} has 2 parents, {parents[child]} and {name}"
        pending = dict.fromkeys(members, 0)
        for parent in parents.values():
            pending[parent] += 1
        complete = [name for name, children in pending.items() if not children]
        for name in complete:  # grows: a parent follows its last child
            if parent := parents.get(name, ""):
                members[parent] |= members[name]
                pending[parent] -= 1
                if not pending[parent]:
                    complete.append(parent)
        if looping := sorted(name for name, children in pending.items() if children):
            self.broken = f"HyperNode {looping[0]} is among its own members, in a loop of {len(looping)}"
        return members

    def _by_pattern(self, hyper_nodes: Mapping[str, HyperNode]) -> Iterator[tuple[str, int]]:
        listed = [(name, pattern) for name, each in sorted(hyper_nodes.items()) for pattern in each.node_patterns]
        if not listed:
            return
        import re2  # Go's syntax, and no pattern can take exponential time

        options = re2.Options()
        options.log_errors, options.max_mem = False, 256 << 20
        patterns, owners = re2.Set.SearchSet(options), []
        for name, pattern in listed:
            try:
                patterns.Add(pattern)
                owners.append(name)
            except re2.error:
                self.notices.append(f'HyperNode {name}: "{pattern}" is no regular expression, and selects no node')
        try:
            patterns.Compile()
        except re2.error:
            self.broken = f"the HyperNodes' {len(owners)} regular expressions are too large"
            return
        for node, node_name in enumerate(self.nodes.names):
            for match in patterns.Match(node_name) or ():
                yield owners[match], node

    def _tier(self, number: int, listed: list[HyperNode], members: Mapping[str, set[int]]) -> Tier:
        names = [each.name for each in listed]
        of = np.full(len(self.nodes), len(names))
        for index in reversed(range(len(names))):
            of[list(members[names[index]])] = index
        if twice := sum(len(members[name]) for name in names) - np.count_nonzero(of < len(names)):
            self.notices.append(
                f"HyperNodes of tier {number} overlap {twice} times; a node counts in the first by name"
            )
        called = next((each.tier_name for each in listed if each.tier_name), f"tier-{number} HyperNode")
        return Tier(number, called, Domains(names, {name: index for index, name in enumerate(names)}, of))

    def _widest(self, tier: Tier) -> Tier:
        names: list[str] = []
        of = np.full(len(self.nodes), -1)
        for lower in self.tiers[self.tiers.index(tier) :: -1]:
            if np.count_nonzero(found := (of < 0) & lower.domains.labelled):
                present, inverse = np.unique(lower.domains.of[found], return_inverse=True)
                of[found] = inverse + len(names)
                names += [lower.domains.values[index] for index in present.tolist()]
        if names == tier.domains.values:
            return tier
        of[of < 0] = len(names)
        return Tier(tier.number, tier.name, Domains(names, {name: index for index, name in enumerate(names)}, of))


def _last_network(_: Mapping[str, HyperNode]) -> list[Network]:
    return []


def network_of(cluster: Cluster) -> Network:
    """Kept until a node or a HyperNode changes."""
    last = cluster.derived(HyperNode, _last_network)
    if not last or last[0].nodes is not cluster.nodes:
        last[:] = [Network(cluster.all(HyperNode), cluster.nodes)]
    return last[0]
