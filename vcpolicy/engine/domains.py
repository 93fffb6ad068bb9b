"""Rules about which pods share a topology domain: a node, a rack, a zone."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Protocol

from vcpolicy.cluster.constraints import ANY_ADDRESS, HostPort, PodQuery, Term
from vcpolicy.cluster.lookup import Tagger
from vcpolicy.cluster.nodes import BoolArray, IntArray
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.selectors import Value
from vcpolicy.cluster.store import Cluster
from vcpolicy.engine.vocabulary import Mask
from vcpolicy.engine.world import World


class PodSet(Hashable, Protocol):
    """Some pods, told apart only by what is the same throughout a shape."""

    @property
    def tagger(self) -> Tagger: ...

    def lookups(self) -> Sequence[Sequence[Hashable]]:
        """Lists of tags. Each member has exactly one tag of every list, so the list with the fewest pods is used."""

    def contains(self, pod: Pod, cluster: Cluster) -> bool: ...


class Matching(Value, frozen=True):
    """The pods that all of the queries select."""

    queries: tuple[PodQuery, ...]
    terminating: bool = True

    @staticmethod
    def tagger(pod: Pod) -> Iterable[Hashable]:
        return (None, *pod.labels.items())

    def lookups(self) -> Sequence[Sequence[Hashable]]:
        return [labels for query in self.queries for labels in query.selector.anchors()] or [[None]]

    def contains(self, pod: Pod, cluster: Cluster) -> bool:
        for query in self.queries:
            if not cluster.selects(query, pod):
                return False
        return self.terminating or pod.state != "terminating"


class Carrying(Value, frozen=True):
    """The pods that have this affinity term."""

    term: Term

    @staticmethod
    def tagger(pod: Pod) -> Iterable[Hashable]:
        return set(pod.constraints.terms)

    def lookups(self) -> Sequence[Sequence[Hashable]]:
        return [[self.term]]

    def contains(self, pod: Pod, cluster: Cluster) -> bool:
        return self.term in pod.constraints.terms


class Listening(Value, frozen=True):
    """The pods with a host port that clashes with this one."""

    port: HostPort

    @staticmethod
    def tagger(pod: Pod) -> Iterable[Hashable]:
        return {(port.protocol, port.number) for port in pod.constraints.ports}

    def lookups(self) -> Sequence[Sequence[Hashable]]:
        return [[(self.port.protocol, self.port.number)]]

    def contains(self, pod: Pod, cluster: Cluster) -> bool:
        ours = self.port
        return any(
            (port.protocol, port.number) == (ours.protocol, ours.number)
            and (port.address == ours.address or ANY_ADDRESS in (port.address, ours.address))
            for port in pod.constraints.ports
        )


class Tally(Value, frozen=True):
    """A count of some pods in each domain of a node label, optionally on some nodes only. `World.count` reads it."""

    pods: PodSet
    topology_key: str
    within: Mask | None = None


@dataclass(frozen=True, eq=False)
class Rule:
    """A filter that depends on where other pods are, so that a placement or an eviction can change it.

    Solvers that model constraints know the subclasses below. They leave a pod with any other where greedy put it.
    """

    reason: str

    def allowed(self, world: World) -> BoolArray | None:
        """The nodes that may take one more pod of the shape; None for all."""
        return None


@dataclass(frozen=True, eq=False)
class Apart(Rule):
    """The node's domain holds at most `most` of the tallied pods before this one arrives."""

    tally: Tally
    most: int = 0

    def allowed(self, world: World) -> BoolArray | None:
        counts = world.count(self.tally)
        return counts.at_most(self.most) if counts.total > self.most else None


@dataclass(frozen=True, eq=False)
class Near(Rule):
    """The node's domain holds some of each tally's pods. While there are none at all, a `founder` goes anywhere."""

    tallies: tuple[Tally, ...]
    founder: bool

    def allowed(self, world: World) -> BoolArray | None:
        all_counts = [world.count(tally) for tally in self.tallies]
        if self.founder and not any(counts.total for counts in all_counts):
            return None
        return ~reduce(or_, [counts.at_most(0) for counts in all_counts])


@dataclass(frozen=True, eq=False)
class Spread(Rule):
    """With this pod, the node's domain exceeds the emptiest of `domains` by at most `max_skew` tallied pods."""

    tally: Tally
    max_skew: int
    counts_itself: bool
    domains: IntArray | None
    """The domains that are compared; None when there are too few, and the emptiest is taken to hold nothing."""

    def allowed(self, world: World) -> BoolArray | None:
        counts = world.count(self.tally)
        fewest = 0
        if self.domains is not None and counts.total:
            compared = counts.per_domain.take(self.domains)
            fewest = compared.item(compared.argmin())  # quicker than min
        return counts.at_most(fewest + self.max_skew - self.counts_itself)
