"""Each node's GPU cards, what pods ask of them, and what the store's pods leave."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vcpolicy.api import BoolArray, Cluster, Domains, Memo, Node, Pod

SLOTS, MEMORY, CORES = range(3)
WHOLE = 100
"""The cores of one card."""
MOST = 2**30
"""Amounts count up to here."""

Cells = NDArray[np.int32]
Cut = tuple[int, int, int, int]
"""The position of an ask, a card, and memory and cores of it."""


class Card(NamedTuple):
    name: str
    slots: int
    """How many containers may share it; 0 if none may have it."""
    memory: int
    model: str = ""


class Ask(NamedTuple):
    """What one container takes of each of several cards."""

    cards: int
    memory: int
    cores: int
    percent: int | None = None
    """Of a card's memory, in place of `memory`."""


class Demand(NamedTuple):
    asks: tuple[Ask, ...]
    models: tuple[bool, tuple[str, ...]] | None = None
    """Whether the card's model must or must not contain one of these."""
    marks: tuple[Hashable, ...] = ()
    shuns: tuple[Hashable, ...] = ()
    """It shares no card with a pod that has one of these marks. They are among its own."""

    @property
    def one_card(self) -> bool:
        return len(self.asks) == self.asks[0].cards == 1


class Share(NamedTuple):
    cuts: tuple[Cut, ...]
    marks: tuple[Hashable, ...] = ()
    shuns: tuple[Hashable, ...] = ()


class Dialect(Protocol):
    """How one device plugin describes cards, requests and assignments."""

    def cards(self, node: Node) -> tuple[Card, ...]: ...

    def cuts(self, pod: Pod, cards: Sequence[Card]) -> tuple[Cut, ...]:
        """What a pod on a node has."""


class Inventory:
    """The cards and what the store's pods leave of them. It outlives cycles, and recounts only nodes that changed.

    Arrays are indexed `[SLOTS | MEMORY | CORES, card, node]`. A node with fewer cards has zeros for the rest.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.cards: list[tuple[Card, ...]] = []
        self.layout: list[int] = []
        """The same for nodes whose cards differ in their names alone."""
        self.total: Cells = np.zeros((3, 1, 0), np.int32)
        self.free = self.total.copy()
        self.leaving: dict[int, list[Share]] = {}
        self.of_model: Memo[tuple[bool, tuple[str, ...]], BoolArray] = Memo(self._of_model)
        self._cluster: Cluster | None = None
        self._table: object = None
        self._names: list[str] = []
        self._revision = 0

    def update(self, cluster: Cluster) -> None:
        nodes = cluster.nodes
        changed: Iterable[str] = cluster.nodes_whose_pods_changed(self._revision)
        if nodes is not self._table:
            cards = list(map(self.dialect.cards, nodes.nodes))
            if cluster is not self._cluster or (cards, nodes.names) != (self.cards, self._names):
                self._lay_out(cards)
                changed = cluster.pods_on
        for name in changed:
            if (node := nodes.index.get(name)) is not None and self.cards[node]:
                self._recount(node, cluster.pods_on.get(name, {}).values())
        self._cluster, self._table, self._names, self._revision = cluster, nodes, nodes.names, cluster.revision

    def _lay_out(self, cards: list[tuple[Card, ...]]) -> None:
        width = max([1, *map(len, cards)])
        rows = [[(c.slots, c.memory, WHOLE) for c in each] + [(0, 0, 0)] * (width - len(each)) for each in cards]
        self.cards, self.leaving = cards, {}
        self.layout = Domains.by(tuple(card[1:] for card in each) for each in cards).of.tolist()
        self.total = np.array(rows, np.int32).reshape(len(cards), width, 3).T.copy()
        self.free = self.total.copy()
        self.of_model.clear()

    def _recount(self, node: int, pods: Iterable[Pod]) -> None:
        slots, memory, cores = free = self.total[:, :, node].tolist()
        self.leaving.pop(node, None)
        for pod in pods:
            cuts = self.dialect.cuts(pod, self.cards[node])
            for _, card, size, share in cuts:
                slots[card] -= 1
                memory[card] -= size
                cores[card] -= share
            if cuts and pod.state == "terminating":
                self.leaving.setdefault(node, []).append(Share(cuts))
        self.free[:, :, node] = np.maximum(free, -MOST)

    def _of_model(self, models: tuple[bool, tuple[str, ...]]) -> BoolArray:
        wanted, words = models
        suits: Memo[str, bool] = Memo(lambda model: any(word in model.upper() for word in words) == wanted)
        allowed = np.zeros(self.total.shape[1:], bool)
        for node, cards in enumerate(self.cards):
            allowed[: len(cards), node] = [suits[card.model] for card in cards]
        return allowed
