"""Keep a job's pods close together in the network."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from vcpolicy.api import (
    BoolArray,
    Closeness,
    Cycle,
    Flag,
    FloatArray,
    JobPart,
    Memo,
    Network,
    Plugin,
    Pod,
    Reason,
    RelativeScore,
    Request,
    Score,
    Shape,
    Tier,
    Together,
    World,
    add_to,
    counted,
    hookimpl,
    network_of,
)
from vcpolicy.plugins.packing import ResourceWeights


class NetworkTopologyArguments(ResourceWeights):
    prefix = "hypernode.binpack.resources."
    prefixed_type = Annotated[
        int, Field(ge=0, description="The weight of a resource listed in `hypernode.binpack.resources`.")
    ]

    weight: int = Field(1, ge=0, description="Multiplies the scores of nodes and of HyperNodes.")
    cpu: int = Field(1, alias="hypernode.binpack.cpu", ge=0, description="The weight of cpu in how full one is.")
    memory: int = Field(1, alias="hypernode.binpack.memory", ge=0, description="The weight of memory.")
    resources: str = Field(
        "", alias="hypernode.binpack.resources", description="More resources that count, separated by commas."
    )
    pack_others: Flag = Field(
        True,
        alias="hypernode.binpack.normal-pod.enable",
        description="Send pods without a networkTopology to the fullest HyperNodes, which keeps others whole.",
    )
    fading: float = Field(
        0.8,
        alias="hypernode.binpack.normal-pod.fading",
        ge=0,
        le=1000,
        description="For those pods, how much each tier counts against the one below it.",
    )
    eviction_domains: int = Field(
        8,
        alias="hypernode.gradient.evict.max-hypernodes",
        description="In how many HyperNodes victims are sought for one job. 0 or less means 8.",
    )


class _Fullness:
    """How full every HyperNode is, in one row for each resource that counts. It follows the pods of a world."""

    def __init__(self, network: Network, resources: list[str], fading: float, world: World) -> None:
        tiers, self._resources = network.tiers, resources
        # After each tier's domains comes one entry for the nodes that have none.
        sizes = [len(tier.domains.values) + 1 for tier in tiers]
        ends = np.cumsum(sizes)
        paths = np.array([tier.domains.of + start for tier, start in zip(tiers, ends - sizes, strict=True)])
        self._cells, self._cell_of = np.unique(paths, axis=1, return_inverse=True)
        self._paths: list[list[int]] = paths.T.tolist()
        self._absent = ends - 1
        weights = fading ** np.minimum([tier.number - tiers[0].number for tier in tiers], 64.0)
        self._tier_weights = weights / weights.sum()

        def table(amounts: Memo[str, np.ndarray]) -> FloatArray:
            return np.array([np.concatenate([[*tier.sums(amounts[r]), 0] for tier in tiers]) for r in resources])

        capacity = table(world.nodes.capacity)
        self._per_unit = np.divide(1, capacity, out=np.zeros_like(capacity), where=capacity > 0)
        self._free = table(world.free)
        self._rows = [row.data for row in self._free]
        for pod, nodes, change in world.moves:  # the world has these already, and is about to report them
            for node in nodes:
                self.move(pod, node, -change)

    def move(self, pod: Pod, node: int, change: int) -> None:
        amounts = pod.request.amounts
        for resource, row in zip(self._resources, self._rows, strict=True):
            if amount := amounts.get(resource, 0) * change:
                for domain in self._paths[node]:
                    row[domain] -= amount

    def scores(self, amounts: FloatArray, weights: FloatArray, full: float) -> FloatArray:
        """For each node, the mean over its HyperNodes. A tier in which it has none counts as full."""
        points = full - weights @ ((self._free - amounts) * self._per_unit)
        points[self._absent] = full
        return (self._tier_weights @ points[self._cells])[self._cell_of]  # type: ignore[no-any-return]


class NetworkTopologyAware(Plugin[NetworkTopologyArguments]):
    """Places a job, and each sub-group, in the lowest HyperNode that its `networkTopology` allows and that has room."""

    impartial = True

    def __init__(self, arguments: NetworkTopologyArguments) -> None:
        super().__init__(arguments)
        self._weights = {resource: weight for resource, weight in arguments.weights().items() if weight}
        self._full = 100.0 * arguments.weight

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._network = network = network_of(cycle.cluster)
        for notice in network.notices:
            cycle.notice(notice)
        self._capacity: Memo[tuple[Tier, str], FloatArray] = Memo(lambda key: key[0].sums(cycle.nodes.capacity[key[1]]))
        self._tracker = partial(_Fullness, network, list(self._weights), self.arguments.fading)
        self._packing = Memo(self._packing_scores)
        self._closeness = Memo(self._closeness_scores)

    @hookimpl
    def together(self, part: JobPart) -> Together | Reason | None:
        asked, network = part.topology, self._network
        if asked is None:
            return None
        if network.broken:
            return Reason("unsupported", f"it has a networkTopology, and {network.broken}")
        tiers = network.tiers
        if asked.mode == "hard":
            highest, name = asked.highest_tier_allowed, asked.highest_tier_name
            if highest is None and name:
                highest = network.numbers.get(name)
            tiers = [tier for tier in tiers if highest is not None and tier.number <= highest]
            if not tiers or len(network.tiers) == 1:
                return Reason("unsupported", f"its hard networkTopology {self._problem(highest, name)}")
        limit, tries = network.widest[tiers[-1]], self.arguments.eviction_domains
        return Together(
            f"outside the {limit.name} of its other pods", part, (*tiers[:-1], limit), tries if tries > 0 else 8
        )

    def _problem(self, highest: int | None, name: str | None) -> str:
        tiers = self._network.tiers[:-1]
        if not tiers:
            return "cannot be kept, as the cluster has 0 HyperNodes"
        known = f"the cluster has {counted(len(tiers), 'tier')}: " + ", ".join(
            f"{tier.number} ({tier.name})" if tier.name in self._network.numbers else str(tier.number) for tier in tiers
        )
        if highest is not None:
            return f"allows tier {highest} at most; {known}"
        if name:
            return f'names the tier "{name}", which no HyperNode has; {known}'
        return f"needs highestTierAllowed or highestTierName; {known}"

    @hookimpl
    def domain_scores(self, part: JobPart, tier: Tier) -> FloatArray | None:
        """How full each would be with all of the part's pods; 0 where they would not all fit."""
        wanted: dict[str, int] = {}
        for shape in part.shapes:
            add_to(wanted, shape.request.amounts, shape.unplaced)
        weights = {resource: weight for resource, weight in self._weights.items() if wanted.get(resource)}
        if not weights:
            return None
        free, count = part.job.cycle.room.later.free, len(tier.domains.values)
        points, fits = np.zeros(count), np.ones(count, bool)
        for resource, weight in weights.items():
            left = tier.sums(free[resource]) - wanted[resource]
            points += weight * (1 - left / np.maximum(self._capacity[tier, resource], 1))
            fits &= left >= 0
        return np.where(fits, points * (self._full / sum(weights.values())), 0.0)

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        if len(self._network.tiers) == 1 or not self._full:
            return ()
        if rules := shape.togethers:
            return self._closeness[rules[-1]]
        return self._packing[shape.request] if self.arguments.pack_others else ()

    def _packing_scores(self, request: Request) -> tuple[Score, ...]:
        amounts = np.array([[request.amounts.get(resource, 0)] for resource in self._weights], float)
        if not amounts.any():
            return ()
        weights = np.array([weight * (resource in request.amounts) for resource, weight in self._weights.items()])
        weights = weights * (self._full / weights.sum())

        def values(world: World, _: BoolArray) -> FloatArray:
            return world.track(self._tracker).scores(amounts, weights, self._full)

        return (RelativeScore("full HyperNodes", values),)

    def _closeness_scores(self, rule: Together) -> tuple[Score, ...]:
        tiers, part = self._network.tiers, rule.part
        leaves, top = tiers[0], tiers[-1].number
        pods = len(part.running) + sum(len(shape.pods) for shape in part.shapes)
        if rule.limit.number == leaves.number or pods == 1:
            return ()
        per_pod = self._full / pods
        near: Memo[tuple[int, int], FloatArray] = Memo(lambda key: nearness(*key))

        def nearness(level: int, domain: int) -> FloatArray:
            points, node = np.zeros(len(leaves.domains.of)), (tiers[level].domains.of == domain).argmax()
            for tier in reversed(tiers[level:]):
                if tier.domains.labelled[node]:
                    inside = tier.domains.of == tier.domains.of[node]
                    points[inside] = self._full * (top - tier.number) / (top - leaves.number)
            return points

        def values(_: World, feasible: BoolArray) -> FloatArray | None:
            """Higher the lower the HyperNode that a node shares with all of the pods, and the more its own one has."""
            world = part.job.cycle.room.later
            if not (pods_in := rule.pods_on(world, leaves)):
                return None
            bonus = np.zeros(len(leaves.domains.values) + 1)
            for leaf, there in pods_in.items():
                bonus[leaf] = there * per_pod
            bonus[-1] = 0
            homes = ((level, home) for level, tier in enumerate(tiers) if (home := rule.home(world, tier)) is not None)
            return near[next(homes)] + bonus[leaves.domains.of]

        return (Closeness("near the job's other pods", values, leaves),)
