"""Room on each GPU card of each node, and the cards that a pod gets."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Protocol

import numpy as np

from vcpolicy.api import BoolArray, Cycle, IntArray, Ledger, Memo, Pod, Preparation, World
from vcpolicy.plugins.deviceshare.inventory import (
    CORES,
    MEMORY,
    MOST,
    SLOTS,
    WHOLE,
    Ask,
    Cells,
    Cut,
    Demand,
    Inventory,
    Share,
)
from vcpolicy.plugins.verdicts import Verdicts

__all__ = ["CORES", "MEMORY", "SLOTS", "WHOLE", "Ask", "CardSharing", "Cards", "Cells", "Demand"]

_FEW = 8
"""With more changed nodes than this, it is quicker to look at all nodes at once."""

Order = Callable[[int, Ask, list[list[int]], list[int]], Sequence[int]]
"""Given a node, an ask, the node's free `[SLOTS | MEMORY | CORES][card]` and the cards that fit: those, best first."""


class Stock:
    def __init__(self, free: Cells, marked: Callable[[Hashable], dict[tuple[int, int], int]]) -> None:
        self.free, self.cells = free, free.data
        self.marked = Memo(marked)
        """By mark, how many pods with it are on each card and node."""
        self.changes: list[int] = []
        self.verdicts: dict[int, tuple[Demand, Verdicts]] = {}
        """For the last demand, by the number of stocks that it drew on."""


class Marking(Protocol):
    def demand(self, pod: Pod) -> Demand | None: ...

    def marks(self, pod: Pod) -> tuple[Hashable, ...]: ...

    def bearers(self, mark: Hashable) -> Iterable[Pod]:
        """The store's pods with the mark."""

    def preparation(self, pod: Pod, node: int, share: Share) -> Preparation: ...


class Cards(Ledger[Stock, Share]):
    def __init__(self, cycle: Cycle, inventory: Inventory, pods: Marking, order: Order) -> None:
        self.inventory, self.pods, self._order = inventory, pods, order
        self._index, self._sharing = cycle.nodes.index, cycle.derived[CardSharing]
        self.large_enough = Memo(self._large_enough)
        """The nodes that would take a demand if they were empty."""
        self._found: dict[Hashable, Share | None] = {}
        self._counted: tuple[object, tuple[Cells, IntArray]] | None = None
        self.preparation = pods.preparation  # type: ignore[method-assign]

    def stock(self, world: World) -> Stock:
        stock = Stock(self.inventory.free.copy(), partial(self._marked, world))
        for node, shares in self.inventory.leaving.items() if world.later else ():
            for share in shares:
                self.book(stock, node, share, -1)
        return stock

    def _marked(self, world: World, mark: Hashable) -> dict[tuple[int, int], int]:
        marked: dict[tuple[int, int], int] = {}
        for pod in self.pods.bearers(mark):
            if pod.occupies and world.holds(pod) and (node := self._index.get(pod.node)) is not None:
                for _, card, _, _ in self.inventory.dialect.cuts(pod, self.inventory.cards[node]):
                    marked[card, node] = marked.get((card, node), 0) + 1
        return marked

    def held(self, pod: Pod, node: int) -> Share:
        return Share(self.inventory.dialect.cuts(pod, self.inventory.cards[node]), self.pods.marks(pod))

    def book(self, stock: Stock, node: int, share: Share, change: int) -> None:
        cells = stock.cells
        for _, card, memory, cores in share.cuts:
            cells[SLOTS, card, node] -= change
            cells[MEMORY, card, node] -= memory * change
            cells[CORES, card, node] -= cores * change
            for mark in share.marks:
                stock.marked[mark][card, node] = stock.marked[mark].get((card, node), 0) + change
        stock.changes.append(node)

    def still_free(self, stocks: Sequence[Stock], node: int, share: Share) -> bool:
        cards, taken = self.inventory.cards[node], dict[int, tuple[int, int, int]]()
        for _, card, memory, cores in share.cuts:
            slots_before, memory_before, cores_before = taken.get(card, (0, 0, 0))
            taken[card] = slots_before + 1, memory_before + memory, cores_before + cores
            slots = cards[card].slots if cores == WHOLE else 1
            for stock in stocks:
                cells = stock.cells
                if (
                    cells[SLOTS, card, node] - slots_before < slots
                    or cells[MEMORY, card, node] - memory_before < memory
                    or cells[CORES, card, node] - cores_before < cores
                    or (share.shuns and any(stock.marked[mark].get((card, node)) for mark in share.shuns))
                ):
                    return False
        return True

    def free(self, world: World) -> Cells:
        """What a pod placed in this world could take, indexed like the inventory. Do not change it."""
        stocks = self.stocks(world)
        return stocks[0].free if len(stocks) == 1 else np.minimum(stocks[0].free, stocks[1].free)

    def memory_of(self, ask: Ask) -> Cells | int:
        """What the ask takes of each card."""
        if ask.percent is None:
            return ask.memory
        sizes: IntArray = self.inventory.total[MEMORY].astype(np.int64) * ask.percent // 100
        return np.minimum(sizes, MOST).astype(np.int32)

    def takes(self, world: World, demand: Demand, ask: Ask) -> Cells:
        """How many times each card could meet the ask."""
        (slots, memory, cores), size = self.free(world), self.memory_of(ask)
        takes: Cells = np.minimum(slots, cores // ask.cores) if ask.cores else slots * (cores > 0)
        if ask.percent is not None:
            np.minimum(takes, np.where(size, memory // np.maximum(size, 1), MOST * (memory >= 0)), out=takes)
        else:
            np.minimum(takes, memory // size if ask.memory else MOST * (memory >= 0), out=takes)
        if ask.cores == WHOLE:
            takes *= slots == self.inventory.total[SLOTS]
        if demand.models:
            takes *= self.inventory.of_model[demand.models]
        if demand.shuns:
            np.minimum(takes, 1, out=takes)
            for marked in [stock.marked[mark] for stock in self.stocks(world) for mark in demand.shuns]:
                for cell, pods in marked.items():
                    takes[cell] *= not pods
        np.maximum(takes, 0, out=takes)
        return takes

    def room(self, world: World, demand: Demand) -> tuple[Cells, IntArray]:
        """How many more pods each card and each node takes, of those that need one card."""
        moment = (world, demand, len(world.room.later.moves))
        if not self._counted or self._counted[0] != moment:
            takes = self.takes(world, demand, demand.asks[0])
            self._counted = moment, (takes, takes.sum(axis=0))
        return self._counted[1]

    def allowed(self, world: World, demand: Demand) -> BoolArray:
        """The nodes that take one more pod. From one pod of a gang to the next, only one node is looked at again."""
        stocks = self.stocks(world)
        last, verdicts = stocks[-1].verdicts.get(len(stocks), (None, None))
        if verdicts is None or last != demand or verdicts.behind > _FEW:
            verdicts = Verdicts(len(self._index), stocks[-1].changes)
            stocks[-1].verdicts[len(stocks)] = demand, verdicts
            fitting = [np.count_nonzero(self.takes(world, demand, ask), axis=0) for ask in demand.asks]
            # With cards of their own for all, the containers cannot get in each other's way.
            verdicts.values[np.minimum.reduce(fitting) >= sum(ask.cards for ask in demand.asks)] = 1
            for cards, ask in zip(fitting, demand.asks, strict=True):
                verdicts.values[cards < ask.cards] = 0
        return verdicts.of(world.nodes.everywhere(), lambda node: self._choose(demand, stocks, node) is not None) > 0

    def _large_enough(self, demand: Demand) -> BoolArray:
        total, layouts = self.inventory.total, self.inventory.layout
        examples = {layout: node for node, layout in enumerate(layouts)}
        fits = {layout: bool(self._search(demand, (), node, total[:, :, node])) for layout, node in examples.items()}
        return np.array([fits[layout] for layout in layouts], bool)

    def chooser(self, pod: Pod, stocks: Sequence[Stock]) -> Callable[[int], Share | None] | None:
        demand = self.pods.demand(pod)
        return partial(self._choose, demand, stocks) if demand else None

    def _choose(self, demand: Demand, stocks: Sequence[Stock], node: int) -> Share | None:
        """Most nodes are in one of a few states, and the audit meets each of them again."""
        free = stocks[0].free[:, :, node]
        if len(stocks) > 1:
            free = np.minimum(free, stocks[1].free[:, :, node])
        if demand.shuns or self._sharing.order:
            return self._search(demand, stocks, node, free)
        key = (free.tobytes(), self.inventory.layout[node], demand)
        return self._found.get(key) or self._found.setdefault(key, self._search(demand, stocks, node, free))

    def _search(self, demand: Demand, stocks: Sequence[Stock], node: int, free: Cells) -> Share | None:
        usable: Sequence[int] = range(len(self.inventory.cards[node]))
        if demand.models:
            usable = self.inventory.of_model[demand.models][:, node].nonzero()[0].tolist()
        for mark in demand.shuns:
            usable = [card for card in usable if not any(stock.marked[mark].get((card, node)) for stock in stocks)]
        asks = list(enumerate(demand.asks))
        cuts = self._cut(asks, node, usable, free.tolist())
        if not cuts and len(asks) > 1:  # a small container may have taken the only card that holds a large one
            asks.sort(key=lambda each: (each[1].percent or 0, each[1].memory, each[1].cores), reverse=True)
            cuts = sorted(self._cut(asks, node, usable, free.tolist()), key=itemgetter(0))
        return Share(tuple(cuts), demand.marks, demand.shuns) if cuts else None

    def _cut(self, asks: list[tuple[int, Ask]], node: int, usable: Sequence[int], free: list[list[int]]) -> list[Cut]:
        """Empty unless all of the asks are met."""
        cards, (slots, memory, cores) = self.inventory.cards[node], free
        cuts, order = [], self._sharing.order or self._order
        for position, ask in asks:
            count, size, share, percent = ask
            sizes = [size] * len(cards) if percent is None else [card.memory * percent // 100 for card in cards]
            least = share or 1
            fitting = [c for c in usable if memory[c] >= sizes[c] and cores[c] >= least and slots[c] > 0]
            if share == WHOLE:
                fitting = [card for card in fitting if slots[card] == cards[card].slots]
            if len(fitting) < count:
                return []
            for card in (fitting if len(fitting) == 1 else order(node, ask, free, fitting))[:count]:
                cuts.append((position, card, sizes[card], share))
                slots[card] -= 1
                memory[card] -= sizes[card]
                cores[card] -= share
        return cuts


class CardSharing:
    """Where other plugins meet `deviceshare`: `cycle.derived[CardSharing]`."""

    def __init__(self, cycle: Cycle) -> None:
        self.cards: Cards | None = None
        """Set once all plugins have opened the cycle, if the policy shares cards."""
        self.order: Order | None = None
        """Set it in `open_cycle` to choose cards in place of `SchedulePolicy`. It may depend on its arguments alone."""
