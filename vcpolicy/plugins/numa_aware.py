"""Place Guaranteed pods where the kubelet's topology manager will admit them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import le

import numpy as np
from pydantic import Field

from vcpolicy.api import (
    CPU,
    Allotment,
    Arguments,
    BoolArray,
    Cycle,
    Filter,
    FloatArray,
    IntArray,
    Ledger,
    Mask,
    Memo,
    Numatopology,
    Plugin,
    Pod,
    RelativeScore,
    Request,
    Score,
    Shape,
    World,
    hookimpl,
)
from vcpolicy.plugins.verdicts import Verdicts

POLICY = "volcano.sh/numa-topology-policy"
Cpus = tuple[int, ...]


class NumaArguments(Arguments):
    weight: int = Field(1, description="Multiplies the score, which favours nodes where a pod spans few NUMA nodes.")


@lru_cache(maxsize=4096)
def _whole_cpus(request: Request) -> Cpus | None:
    """Of each container that is given cpus of its own; None unless the pod is Guaranteed."""
    if not (request.parts and all(part.fixed for part in request.parts)):
        return None
    amounts = (dict(part.needs)[CPU] for part in request.parts if not part.init)
    return tuple(amount // 1000 for amount in amounts if not amount % 1000)


def _fewest(cpus: Sequence[int], wanted: int) -> int | None:
    """How many NUMA nodes it takes to have so many cpus."""
    ranked = sorted(cpus, reverse=True)
    return next((count for count in range(1, len(cpus) + 1) if sum(ranked[:count]) >= wanted), None)


@lru_cache(maxsize=1 << 14)
def _taken(policy: str, cpus: Cpus, before: Cpus, containers: Cpus) -> Cpus | None:
    """What the containers would get of each NUMA node, or None if the kubelet would refuse the pod."""
    free = list(before)
    for wanted in containers:
        span = _fewest(free, wanted)
        if policy == "restricted" and (span is None or span > (_fewest(cpus, wanted) or 0)):
            return None
        if policy == "single-numa-node" and span != 1:
            return None
        cells = list(range(len(free))) if span else []
        for cell in cells[::-1]:  # the kubelet prefers the lowest
            if _fewest([free[other] for other in cells if other != cell], wanted) == span:
                cells.remove(cell)
        for cell in cells:
            part = min(wanted, free[cell])
            free[cell], wanted = free[cell] - part, wanted - part
    return tuple(had - left for had, left in zip(before, free, strict=True))


def _starting(pod: Pod) -> Iterable[Hashable]:
    return (None,) if pod.state == "bound" and _whole_cpus(pod.request) else ()


class _Stock:
    def __init__(self, free: dict[int, Cpus]) -> None:
        self.free = free
        self.changes: list[int] = []
        self.spans: dict[Cpus, Verdicts] = {}


class _Cells(Ledger[_Stock, Cpus]):
    """Nobody reports which cpus a pod has, so no eviction is known to free any, and the last stock has the fewest."""

    def __init__(self, cycle: Cycle) -> None:
        self._cluster, known = cycle.cluster, cycle.cluster.all(Numatopology)
        self.layouts = {
            node: layout
            for node, name in enumerate(cycle.nodes.names)
            if (layout := known.get(name)) and layout.static and layout.policy != "none"
        }
        self.aligning = np.bincount(list(self.layouts), minlength=len(cycle.nodes)) > 0

    def stock(self, world: World) -> _Stock:
        stock = _Stock({node: layout.free for node, layout in self.layouts.items()})
        # A node's report cannot show a pod whose containers have not started.
        for pod in self._cluster.placed_pods(_starting).by_tag.get(None, {}).values():
            node = self._cluster.nodes.index.get(pod.node, -1)
            if share := self._choose(_whole_cpus(pod.request) or (), stock, node):
                self.book(stock, node, share, 1)
        return stock

    def _choose(self, containers: Cpus, stock: _Stock, node: int) -> Cpus | None:
        layout = self.layouts.get(node)
        return _taken(layout.policy, layout.cpus, stock.free[node], containers) if layout else ()

    def chooser(self, pod: Pod, stocks: Sequence[_Stock]) -> Callable[[int], Cpus | None] | None:
        containers = _whole_cpus(pod.request)
        return partial(self._choose, containers, stocks[-1]) if containers else None

    def still_free(self, stocks: Sequence[_Stock], node: int, share: Cpus) -> bool:
        return all(map(le, share, stocks[-1].free.get(node, ())))

    def book(self, stock: _Stock, node: int, share: Cpus, change: int) -> None:
        if share:
            stock.free[node] = tuple([left - part * change for left, part in zip(stock.free[node], share, strict=True)])
            stock.changes.append(node)

    def spans(self, containers: Cpus, world: World) -> IntArray:
        """For each aligning node: 0 where the pod is refused, else one more than the NUMA nodes that it would use."""
        stock = self.stocks(world)[-1]

        def judge(node: int) -> int:
            share = self._choose(containers, stock, node)
            return 0 if share is None else 1 + len(share) - share.count(0)

        kept = stock.spans.get(containers) or stock.spans.setdefault(
            containers, Verdicts(len(world.nodes), stock.changes)
        )
        return kept.of(self.aligning, judge)


@dataclass(frozen=True, eq=False)
class _Aligned(Allotment):
    ledger: _Cells
    containers: Cpus

    def allowed(self, world: World) -> BoolArray | None:
        return np.not_equal(self.ledger.spans(self.containers, world), 0)


class _Statements:
    """One for each cycle that meets a Guaranteed pod."""

    def __init__(self, cycle: Cycle) -> None:
        self.cells = _Cells(cycle)
        self.with_policy = Memo(self._with_policy)
        self.aligned = Memo(self._aligned)

    def _with_policy(self, policy: str) -> Mask:
        allowed = self.cells.aligning.copy()
        allowed[allowed] = [layout.policy == policy for layout in self.cells.layouts.values()]
        return Mask(allowed, f"that do not report static cpus under the topology policy {policy[:30]}")

    def _aligned(self, containers: Cpus) -> _Aligned:
        reason = f"whose NUMA nodes cannot align {' + '.join(map(str, containers))} cpus"
        return _Aligned(reason, self.cells, containers)


class NumaAware(Plugin[NumaArguments]):
    """Keeps Guaranteed pods off nodes whose topology manager would refuse them, and prefers few NUMA nodes."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._scores: Memo[Cpus, tuple[Score, ...]] = Memo(
            lambda containers: (RelativeScore("numa-aware", partial(self._score, containers)),)
        )

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        containers = _whole_cpus(pod.request)
        return None if containers is None else (containers, pod.annotations.get(POLICY))

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        containers, policy = _whole_cpus(shape.request), shape.pod.annotations.get(POLICY) or "none"
        if containers is None:
            return ()
        said: _Statements = self._cycle.derived[_Statements]
        filters: tuple[Filter, ...] = () if policy == "none" else (said.with_policy[policy],)
        return (*filters, said.aligned[containers]) if containers and said.cells.layouts else filters

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        containers, policy = _whole_cpus(shape.request), shape.pod.annotations.get(POLICY) or "none"
        return self._scores[containers] if containers and policy != "none" and self.arguments.weight else ()

    def _score(self, containers: Cpus, world: World, feasible: BoolArray) -> FloatArray | None:
        said: _Statements = self._cycle.derived[_Statements]
        spans = np.maximum(said.cells.spans(containers, world) - 1, 0)
        widest = int(spans[feasible].max())
        return (100.0 - 100 * spans // widest) * self.arguments.weight if widest else None
