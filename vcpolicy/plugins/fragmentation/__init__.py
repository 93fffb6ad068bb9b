"""Each pod goes where it leaves the most GPU that later pods can use."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from vcpolicy.api import (
    CPU,
    GPU,
    MEMORY,
    Arguments,
    BoolArray,
    Cycle,
    FloatArray,
    Load,
    Memo,
    NodeTerm,
    Plugin,
    Pod,
    Score,
    Selector,
    Shape,
    UsageScore,
    hookimpl,
    scale_of,
)
from vcpolicy.plugins.deviceshare.cards import MEMORY as CARD_MEMORY
from vcpolicy.plugins.deviceshare.cards import WHOLE, Ask, Cards, CardSharing
from vcpolicy.plugins.fragmentation.worth import Free, Size, Worth

_REMEMBERED = 20_000
"""Once it has counted this many pods, all counts are halved."""


class FragmentationArguments(Arguments):
    weight: int = Field(
        1, alias="fragmentation.weight", ge=0, description="Points for each percent of a GPU that stays usable."
    )
    resource: str = Field(GPU, alias="fragmentation.resource", description="The resource of GPUs that are not shared.")
    shapes: int = Field(
        96, alias="fragmentation.shapes", ge=1, le=1024, description="How many of the most common shapes it protects."
    )


class _Kind(NamedTuple):
    size: Size
    selector: Selector
    terms: tuple[NodeTerm, ...] | None
    models: tuple[bool, tuple[str, ...]] | None


def _levels(free: NDArray[np.int32], memory: NDArray[np.int32]) -> NDArray[np.int32]:
    """The percent of each card that is free in memory and cores alike."""
    slots, left, cores = free
    levels = np.minimum(cores, (left * (WHOLE + 1e-9) / np.maximum(memory, 1)).astype(np.int32))
    return np.maximum(levels * (slots > 0), 0)  # type: ignore[no-any-return]


class Fragmentation(Plugin[FragmentationArguments]):
    """Prefers the node and card where the least GPU becomes unusable to the shapes of pod seen most often."""

    impartial = True

    def __init__(self, arguments: FragmentationArguments) -> None:
        super().__init__(arguments)
        self._counts: Counter[_Kind] = Counter()
        self._seen: set[str] = set()
        self._worth: Worth | None = None
        self._table: object = None
        self._revision = self._learnt = self._new = 0
        self._card_memory = 1

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cycle, self._current = cycle, False
        self._sharing: CardSharing = cycle.derived[CardSharing]
        self._scores = Memo(self._scores_for)
        if self.arguments.weight and self.switches.get("enableNodeOrder", True):
            self._sharing.order = self._order

    @property
    def _cards(self) -> Cards | None:
        return self._sharing.cards

    def _part(self, ask: Ask) -> int:
        memory = -(-ask.memory * WHOLE // self._card_memory) if ask.percent is None else ask.percent
        return min(max(memory, ask.cores, 1), WHOLE)

    def _kind(self, pod: Pod) -> _Kind:
        amounts, resource = pod.request.amounts, self.arguments.resource
        demand = self._cards.pods.demand(pod) if self._cards else None
        asks = demand.asks if demand else ()
        shared = sum(ask.cards for ask in asks), max(map(self._part, asks), default=0)
        size = Size(
            amounts.get(CPU, 0), amounts.get(MEMORY, 0), amounts.get(resource, 0) // scale_of(resource), *shared
        )
        return _Kind(size, pod.constraints.node_selector, pod.constraints.node_terms, demand.models if demand else None)

    def _learn(self) -> Worth | None:
        """Count the pods that are new. The measure is made again once they are a third of all."""
        if self._current:
            return self._worth
        cluster, nodes, self._current = self._cycle.cluster, self._cycle.nodes, True
        if nodes is not self._table and self._cards:
            sizes = self._cards.inventory.total[CARD_MEMORY]
            self._card_memory = int(np.median(sizes[sizes > 0])) if sizes.any() else 1
        new = [
            pod
            for job in cluster.changed_since(self._revision)
            for pod in job.pods.values()
            if pod.key not in self._seen
        ]
        for pod in sorted(new, key=lambda pod: pod.key):
            self._seen.add(pod.key)
            if (kind := self._kind(pod)).size.total:
                self._counts[kind] += 1
                self._new += 1
        if len(self._seen) > 2 * len(cluster.pods) + 100:
            self._seen &= cluster.pods.keys()
        if self._counts and (nodes is not self._table or 2 * self._new > self._learnt):
            common = self._counts.most_common(self.arguments.shapes)
            self._worth = Worth([(kind.size, count, self._nodes_for(kind)) for kind, count in common])
            if self._counts.total() > _REMEMBERED:
                self._counts = +Counter({kind: count // 2 for kind, count in self._counts.items()}) or Counter(
                    dict(common)
                )
            self._learnt, self._new = self._counts.total(), 0
        self._table, self._revision = nodes, cluster.revision
        return self._worth

    def _nodes_for(self, kind: _Kind) -> BoolArray:
        nodes = self._cycle.nodes
        allowed = nodes.matching(kind.selector)
        if kind.terms is not None:
            allowed &= nodes.matching_any(kind.terms)
        if kind.models and self._cards:
            allowed &= self._cards.inventory.of_model[kind.models].any(axis=0)
        return allowed

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        return self._scores[self._kind(shape.pod).size] if self.arguments.weight and self._learn() else ()

    def _scores_for(self, size: Size) -> tuple[Score, ...]:
        return (UsageScore("fragmentation", partial(self._score, size)),)

    def _score(self, size: Size, load: Load) -> FloatArray:
        assert self._worth
        world, cards, resource = load.world, self._cards, self.arguments.resource
        levels = np.zeros((0, len(world.nodes)), np.int32)
        if cards:
            levels = _levels(cards.free(world), cards.inventory.total[CARD_MEMORY])
        free = Free(world.free[CPU], world.free[MEMORY], world.free[resource] // scale_of(resource), levels)
        if load.nodes is None and isinstance(load.copies, int):
            return self._worth.change(size, free, load.copies) * self.arguments.weight
        nodes = load.take(np.arange(len(world.nodes)))
        table = self._worth.changes(size, free, nodes.ravel(), int(np.max(load.copies)))
        changes: FloatArray = table[load.copies - 1, np.arange(nodes.size).reshape(nodes.shape)]
        return changes * self.arguments.weight

    def _order(self, node: int, ask: Ask, free: list[list[int]], fitting: list[int]) -> list[int]:
        worth, cards = self._learn(), self._cards
        if worth is None or cards is None or len(fitting) <= ask.cards or ask.cores == WHOLE:
            return fitting
        levels = _levels(np.array(free, np.int32), cards.inventory.total[CARD_MEMORY, :, node])
        return sorted(fitting, key=worth.card_losses(node, levels, self._part(ask)).tolist().__getitem__)
