"""Several pods on one GPU card."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from vcpolicy.api import (
    Allotment,
    BoolArray,
    Cluster,
    Cycle,
    Filter,
    Gauge,
    IntArray,
    Mask,
    Memo,
    NodeTable,
    Plugin,
    Pod,
    Reason,
    Score,
    Shape,
    World,
    counted,
    hookimpl,
)
from vcpolicy.plugins.deviceshare.arguments import DeviceShareArguments
from vcpolicy.plugins.deviceshare.cards import CORES, MEMORY, SLOTS, Ask, Cards, CardSharing, Demand
from vcpolicy.plugins.deviceshare.dialects import SharedGpus, VirtualGpus, uses_mig
from vcpolicy.plugins.deviceshare.gauges import card_gauges
from vcpolicy.plugins.deviceshare.inventory import Inventory
from vcpolicy.plugins.deviceshare.pods import MODE, READ, CardPods
from vcpolicy.plugins.deviceshare.scores import card_scores


@dataclass(frozen=True, eq=False)
class _SomeCards(Allotment):
    ledger: Cards
    demand: Demand

    def allowed(self, world: World) -> BoolArray | None:
        return self.ledger.allowed(world, self.demand)

    def curable(self, world: World) -> BoolArray:
        return self.ledger.large_enough[self.demand]

    def describe(self, world: World, refused: BoolArray) -> str:
        free = self.ledger.free(world)[:, :, refused]
        memory, cores = (free[row].max(initial=0, where=free[SLOTS] > 0) for row in (MEMORY, CORES))
        needs = " and ".join(
            f"{counted(ask.cards, 'card')} with {ask.memory if ask.percent is None else f'{ask.percent}%'} memory "
            f"and {ask.cores} cores"
            for ask in self.demand.asks
        )
        narrowed = ", of a model that it accepts" * bool(self.demand.models)
        narrowed += ", apart from its peers" * bool(self.demand.shuns)
        return f"{self.reason} (needs {needs}{narrowed}; no card has more than {memory} memory or {cores} cores free)"


@dataclass(frozen=True, eq=False)
class _OneCard(_SomeCards):
    def allowed(self, world: World) -> BoolArray | None:
        return self.room(world) > 0

    def room(self, world: World) -> IntArray:
        return self.ledger.room(world, self.demand)[1]


def _without_mig(nodes: NodeTable) -> tuple[Mask, ...]:
    allowed = ~np.fromiter(map(uses_mig, nodes.nodes), bool, len(nodes))
    return () if allowed.all() else (Mask(allowed, "whose cards are in MIG mode, which vcpolicy cannot evaluate"),)


class DeviceShare(Plugin[DeviceShareArguments]):
    """Gives pods memory and cores of particular GPU cards, and tells the device plugin which."""

    impartial = True

    def __init__(self, arguments: DeviceShareArguments) -> None:
        super().__init__(arguments)
        self._on = arguments.virtual or arguments.by_memory or arguments.by_number
        self._dialect = VirtualGpus() if arguments.virtual else SharedGpus(whole=arguments.by_number)
        self._inventory = Inventory(self._dialect)

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        if self._on:
            self._inventory.update(cycle.cluster)
            self._nodes, self._pods = cycle.nodes, CardPods(cycle, self.arguments, self._dialect, self._inventory)
            self._cards = cycle.derived[CardSharing].cards = Cards(cycle, self._inventory, self._pods, self._order)
            self._filters = Memo(self._filters_for)
            self._scores: Memo[Demand, tuple[Score, ...]] = Memo(partial(card_scores, self._cards, self.arguments))

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        if not self.arguments.virtual:
            return None
        if READ.isdisjoint(pod.annotations) and not self.arguments.exclusive:
            return self._pods.asks[pod.request]
        return self._pods.demand(pod), pod.annotations.get(MODE)

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        demand = self._pods.demand(shape.pod) if self._on else None
        if demand is None:
            return ()
        if self.arguments.virtual and (mode := shape.pod.annotations.get(MODE, "hami-core")) != "hami-core":
            what = "MIG" if mode == "mig" else f'the mode "{mode[:30]}"'
            cards = counted(sum(ask.cards for ask in demand.asks), "card")
            return (Reason("unsupported", f"a pod asks for {cards} in {what}, which vcpolicy cannot evaluate"),)
        return self._filters[demand]

    def _filters_for(self, demand: Demand) -> tuple[Filter, ...]:
        kind = _OneCard if demand.one_card else _SomeCards
        masks = self._nodes.derived[_without_mig] if self.arguments.virtual else ()
        return *masks, kind("without room on their GPU cards", self._cards, demand)

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        arguments = self.arguments
        if arguments.virtual and arguments.weight and arguments.policy and (demand := self._pods.demand(shape.pod)):
            return self._scores[demand]
        return ()

    @hookimpl
    def gauges(self, cluster: Cluster) -> list[Gauge]:
        return card_gauges(cluster, self._dialect) if self.arguments.virtual else []

    def _order(self, node: int, ask: Ask, free: list[list[int]], fitting: list[int]) -> list[int]:
        if not self.arguments.virtual:
            return fitting
        cards, (slots, memory, _) = self._inventory.cards[node], free
        if self.arguments.policy == "binpack":
            return sorted(fitting, key=lambda card: memory[card] - cards[card].memory)
        if self.arguments.policy == "spread":
            return sorted(fitting, key=lambda card: cards[card].slots - slots[card])
        return fitting[::-1]
