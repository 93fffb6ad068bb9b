"""What volumes and devices have in common: each can be reached from some nodes, and goes to one claim."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import dropwhile
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vcpolicy.api import BoolArray, Cluster, IntArray, Memo, NodeTable, NodeTerm, Pod, Preparation
from vcpolicy.plugins.verdicts import Verdicts

ItemT = TypeVar("ItemT", bound=Hashable)
ChoiceT = TypeVar("ChoiceT")
Terms = tuple[NodeTerm, ...] | None

_KEPT = 1 << 14


class Reach:
    """The nodes that match some terms. One for each node table: `nodes.derived[Reach]`."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes, self.count = nodes, len(nodes)
        self._found: Memo[Terms, IntArray] = Memo(self._find)

    def _find(self, terms: Terms) -> IntArray:
        if len(self._found) > _KEPT:
            self._found.clear()
        return np.arange(self.count) if terms is None else self._nodes.matching_any(terms).nonzero()[0]

    def nodes(self, terms: Terms) -> IntArray:
        return self._found[terms]

    def mask(self, terms: Terms) -> BoolArray:
        mask = np.zeros(self.count, bool)
        mask[self._found[terms]] = True
        return mask


class Offer(Generic[ItemT]):
    """The items that would do for one purpose, best first."""

    def __init__(self, items: Iterable[tuple[ItemT, Terms]], reach: Reach) -> None:
        self.items: list[ItemT] = []
        by_terms: dict[Terms, list[int]] = {}
        for item, terms in items:
            by_terms.setdefault(terms, []).append(len(self.items))
            self.items.append(item)
        self._groups = list(by_terms.values())
        self.groups_on: list[tuple[int, ...]] = [()] * reach.count
        """Nodes with the same entry are offered the same items."""
        for group, terms in enumerate(by_terms):
            for node in reach.nodes(terms).tolist():
                self.groups_on[node] += (group,)

    def on(self, node: int, first: int = 0) -> Iterator[ItemT]:
        """Those that the node reaches, from this position in `items` on."""
        groups = self.groups_on[node]
        ranks = self._groups[groups[0]] if len(groups) == 1 else merge(*map(self._groups.__getitem__, groups))
        return map(self.items.__getitem__, dropwhile(first.__gt__, ranks) if first else ranks)


class Settled(NamedTuple, Generic[ChoiceT]):
    """What was chosen for a claim that the cluster does not show as met yet."""

    choice: ChoiceT
    nodes: IntArray
    """Where other pods can share it."""
    pods: int


class Shelf(Generic[ItemT, ChoiceT]):
    """Items and claims that are spoken for. No eviction frees any, so of several stocks the last has the fewest."""

    def __init__(self, nodes_of: Mapping[ItemT, IntArray], taken: Iterable[ItemT] = ()) -> None:
        self.taken = set(taken)
        self.settled: dict[str, Settled[ChoiceT]] = {}
        self._nodes_of = nodes_of
        self._changes: list[IntArray] = []
        self._searches: dict[Hashable, tuple[IntArray, BoolArray, Verdicts]] = {}

    def take(self, items: Iterable[ItemT], change: int) -> None:
        for item in items:
            (self.taken.add if change > 0 else self.taken.discard)(item)
            if self._searches:
                self._changes.append(self._nodes_of[item])

    def settle(self, claim: str, choice: ChoiceT, nodes: IntArray, change: int) -> bool:
        """Count in or out one pod that shares the claim. True for the first to come and the last to go."""
        before = self.settled.pop(claim, None) or Settled(choice, nodes, 0)
        if before.pods + change:
            self.settled[claim] = Settled(before.choice, before.nodes, before.pods + change)
        return not (before.pods and before.pods + change)

    def possible(
        self, question: Hashable, facts: Iterable[Sequence[Hashable]], fits: Callable[[int], bool]
    ) -> BoolArray:
        """Ask `fits` of every node. Nodes that agree in all of the `facts` share an answer."""
        if question not in self._searches:
            first: dict[Hashable, int] = {}
            alike = [first.setdefault(known, node) for node, known in enumerate(zip(*facts, strict=True))]
            stand_ins = np.array(alike, np.int64)
            own = stand_ins == np.arange(len(alike))
            self._searches[question] = stand_ins, own, Verdicts(len(alike), self._changes)
        stand_ins, own, verdicts = self._searches[question]
        return verdicts.of(own, fits)[stand_ins] > 0


def one_each(wishes: Sequence[Sequence[ItemT]]) -> list[ItemT] | None:
    """A different item from each list, the earlier ones preferred, if there is any way."""
    if len(wishes) == 1:
        return [wishes[0][0]] if wishes[0] else None
    owners: dict[ItemT, int] = {}

    def grant(wish: int, tried: set[ItemT]) -> bool:
        for item in wishes[wish]:
            if item not in owners:
                owners[item] = wish
                return True
        for item in wishes[wish]:
            if item not in tried:
                tried.add(item)
                if grant(owners[item], tried):
                    owners[item] = wish
                    return True
        return False

    if all(grant(wish, set()) for wish in range(len(wishes))):
        return sorted(owners, key=owners.__getitem__)
    return None


def _prepared_tag(pod: Pod) -> Iterable[Hashable]:
    return (None,) if pod.prepared and (pod.prepared.volumes or pod.prepared.devices) else ()


def promises(cluster: Cluster) -> Iterator[tuple[Pod, int, Preparation]]:
    """Pods that an earlier plan gave volumes or devices which are still being written, with their nodes."""
    for pod in cluster.placed_pods(_prepared_tag).by_tag.get(None, {}).values():
        if pod.prepared and (node := cluster.nodes.index.get(pod.node)) is not None:
            yield pod, node, pod.prepared
