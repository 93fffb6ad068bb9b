"""Things that a pod is given particular ones of: a GPU card, a volume, a device.

Solvers choose nodes alone. A `Ledger` follows their moves and chooses the rest. A step that is undone and made again
keeps its shares where they are still free, and so does the audit's replay. What the audit found goes into the plan.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from vcpolicy.cluster.nodes import BoolArray, IntArray
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.engine.domains import Rule
from vcpolicy.engine.vocabulary import ReasonCode
from vcpolicy.engine.world import Room, World

StockT = TypeVar("StockT")
ShareT = TypeVar("ShareT")

_MANY = 2**31
_Chosen = dict[tuple[Pod, int], tuple[Sequence[int], list[ShareT | None]]]
"""The shares that each step last had. A step is known by its pod and the `id` of its nodes, which the entry keeps."""


class Ledger(ABC, Generic[StockT, ShareT]):
    """Hands out one sort of thing for one cycle. A stock is what a world has left of it; a share is what a pod has."""

    @abstractmethod
    def stock(self, world: World) -> StockT:
        """A new stock, as the store has it. It leaves out the pods that the world does not hold."""

    @abstractmethod
    def chooser(self, pod: Pod, stocks: Sequence[StockT]) -> Callable[[int], ShareT | None] | None:
        """A function from a node to the share that such a pod would get there, or to None if it does not fit.

        The share must be free in all of the stocks. Return None for a pod that needs nothing.
        """

    @abstractmethod
    def book(self, stock: StockT, node: int, share: ShareT, change: int) -> None:
        """Take the share out of the stock (+1), or put it back (-1)."""

    def still_free(self, stocks: Sequence[StockT], node: int, share: ShareT) -> bool:
        """Whether a share that was chosen earlier could be given now. Needed only where a choice can block another."""
        return False

    def held(self, pod: Pod, node: int) -> ShareT | None:
        """What evicting a running pod would free."""
        return None

    def preparation(self, pod: Pod, node: int, share: ShareT) -> Preparation | None:
        """What must be written for this very pod to have a share that was chosen for its shape."""
        return None

    def stocks(self, world: World) -> Sequence[StockT]:
        """Those from which a pod placed in this world takes its share, with every move so far in them."""
        books = self._books(world.room)
        return books.later if world.later else books.both

    def latest(self, room: Room) -> Sequence[ShareT | None]:
        """The share of each pod of the last move."""
        return self._books(room).latest

    @cached_property
    def _chosen(self) -> _Chosen[ShareT]:
        return {}

    def _books(self, room: Room) -> _Books[StockT, ShareT]:
        kept = room.later.books
        books: _Books[StockT, ShareT] = kept.get(self) or kept.setdefault(self, _Books(self, room, self._chosen))
        if books.seen < len(room.later.moves):
            books.catch_up(room)
        return books


class _Books(Generic[StockT, ShareT]):
    """Both worlds' stocks move together, since a pod that is bound has the same share in each."""

    def __init__(self, ledger: Ledger[StockT, ShareT], room: Room, chosen: _Chosen[ShareT]) -> None:
        self.both = tuple(map(ledger.stock, room.both))
        self.later = self.both[-1:]
        self.latest: list[ShareT | None] = []
        self.seen = 0
        self._ledger, self._chosen = ledger, chosen
        self._given: dict[tuple[Pod, bool], list[tuple[int, ShareT | None]]] = {}

    def catch_up(self, room: Room) -> None:
        ledger, book = self._ledger, self._ledger.book
        for pod, nodes, change in room.later.moves[self.seen :]:
            binds = room.binds(self.seen)
            stocks, self.latest = self.both if binds else self.later, []
            self.seen += 1
            shares: Iterable[ShareT | None]
            if pod.node:
                shares = (ledger.held(pod, node) for node in nodes)
            elif change < 0:
                shares = (_take_back(self._given.get((pod, binds), []), node) for node in nodes)
            elif choose := ledger.chooser(pod, stocks):
                if earlier := self._chosen.get((pod, id(nodes))):
                    shares = (
                        share if share is not None and ledger.still_free(stocks, node, share) else choose(node)
                        for node, share in zip(*earlier, strict=True)
                    )
                else:
                    shares = map(choose, nodes)
            else:
                continue
            for node, share in zip(nodes, shares, strict=True):
                self.latest.append(share)
                if share is not None:
                    for stock in stocks:
                        book(stock, node, share, change)
            if change > 0 and not pod.node:
                self._chosen[pod, id(nodes)] = nodes, self.latest
                self._given.setdefault((pod, binds), []).extend(zip(nodes, self.latest, strict=True))


def _take_back(given: list[tuple[int, ShareT | None]], node: int) -> ShareT | None:
    for position in range(len(given) - 1, -1, -1):
        if given[position][0] == node:
            return given.pop(position)[1]
    return None


@dataclass(frozen=True, eq=False)
class Allotment(Rule):
    """The pod needs a share from a ledger. Placing other pods never helps it."""

    ledger: Ledger[Any, Any]

    code: ClassVar[ReasonCode] = "no-room"
    """With any other, the nodes are beside the point, and `describe` is the job's whole reason."""

    def room(self, world: World) -> IntArray:
        """At most how many more such pods each node takes, and 0 just where `allowed` refuses.

        A solver picks a run of pods by it, and the run is cut where a share is lacking. So a closer bound saves time.
        """
        allowed = self.allowed(world)
        return (world.nodes.everywhere() if allowed is None else allowed) * _MANY

    def curable(self, world: World) -> BoolArray | None:
        """The nodes that take the pod, or might after evictions; None for all. By default no eviction helps."""
        return self.allowed(world)

    def describe(self, world: World, refused: BoolArray) -> str:
        """The `reason`, with numbers."""
        return self.reason


def served(allotments: Sequence[Allotment], room: Room) -> int:
    """How many pods of the last move come before the first that lacks a share."""
    return min([*each.ledger.latest(room), None].index(None) for each in allotments)
