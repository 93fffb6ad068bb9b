"""The rule that a job, or one of its sub-groups, lies in one domain."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from vcpolicy.cluster.hypernodes import Tier
from vcpolicy.cluster.nodes import BoolArray
from vcpolicy.engine.domains import Rule
from vcpolicy.engine.vocabulary import RelativeScore
from vcpolicy.engine.world import World

if TYPE_CHECKING:
    from vcpolicy.engine.sub_groups import JobPart


@dataclass(frozen=True, eq=False)
class Together(Rule):
    """All pods of `part`, those that run included, share one domain of the last of `tiers`.

    Earlier tiers are narrower, and preferred. The engine adds the rule to the statement of each of the part's shapes.
    """

    part: JobPart
    tiers: tuple[Tier, ...]
    eviction_domains: int = 8
    """In how many domains victims are sought."""
    _seen: dict[tuple[World, Tier | None], tuple[int, dict[int, int]]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def limit(self) -> Tier:
        return self.tiers[-1]

    @property
    def hard(self) -> bool:
        """False when the limit holds every node, which leaves only a preference."""
        return not self.limit.whole

    def pods_on(self, world: World, tier: Tier | None = None) -> dict[int, int]:
        """How many of the part's pods each node, or each domain of a tier, has. Terminating ones do not count."""
        moves = world.moves_by_tag(self.part.job.cycle.parts_of).get(self.part, ())
        seen, counts = self._seen.get((world, tier)) or (-1, {})
        if seen == len(moves):
            return counts
        changes = list(moves[max(seen, 0) :])
        if seen < 0:
            positions = world.nodes.index
            changes[:0] = [(pod, (positions[pod.node],), 1) for pod in self.part.running if pod.node in positions]
        for _, nodes, change in changes:
            for place in map(tier.domains.of.data.__getitem__, nodes) if tier else nodes:
                if count := counts.get(place, 0) + change:
                    counts[place] = count
                else:
                    del counts[place]
        self._seen[world, tier] = (len(moves), counts)
        return counts

    def home(self, world: World, tier: Tier, more: Iterable[int] = ()) -> int | None:
        """The domain of the tier that has all of the part's placed pods, and these nodes, if one does."""
        found = self.pods_on(world, tier)
        if len(found) > 1:
            return None
        return _only(tier, {*found, *map(tier.domains.of.data.__getitem__, more)})

    def allowed(self, world: World) -> BoolArray | None:
        if not self.hard:
            return None
        domains = self.limit.domains
        if not self.pods_on(world, self.limit):
            return domains.labelled
        home = self.home(world, self.limit)
        return np.zeros(len(domains.of), bool) if home is None else domains.of == home

    def admits(self, world: World, nodes: Sequence[int]) -> bool:
        """Whether it would hold with more pods on these nodes."""
        return self.home(world, self.limit, nodes) is not None


@dataclass(frozen=True, eq=False)
class Closeness(RelativeScore):
    """A score that is the same throughout each domain of `tier`, so a search inside one leaves it out."""

    tier: Tier


def shared_domain(tier: Tier, nodes: Iterable[int]) -> int | None:
    """The domain that has all of these nodes, if one does."""
    return _only(tier, set(map(tier.domains.of.data.__getitem__, nodes)))


def _only(tier: Tier, domains: set[int]) -> int | None:
    return domains.pop() if len(domains) == 1 and len(tier.domains.values) not in domains else None
