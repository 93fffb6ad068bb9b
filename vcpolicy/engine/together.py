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
    _seen: dict[World, tuple[int, dict[int, int]]] = field(default_factory=dict, init=False, repr=False)

    @property
    def limit(self) -> Tier:
        return self.tiers[-1]

    @property
    def hard(self) -> bool:
        """False when the limit holds every node, which leaves only a preference."""
        domains = self.limit.domains
        return len(domains.values) != 1 or not domains.labelled.all()

    def pods_on(self, world: World) -> dict[int, int]:
        """How many of the part's pods each node has, for the nodes that have any. Terminating pods do not count."""
        seen, counts = self._seen.get(world) or (0, self._running(world))
        moves = world.moves_by_tag(self.part.job.cycle.parts_of).get(self.part, ())
        for _, nodes, change in moves[seen:]:
            for node in nodes:
                if count := counts.get(node, 0) + change:
                    counts[node] = count
                else:
                    del counts[node]
        self._seen[world] = (len(moves), counts)
        return counts

    def _running(self, world: World) -> dict[int, int]:
        counts: dict[int, int] = {}
        for pod in self.part.running:
            if (node := world.nodes.index.get(pod.node)) is not None:
                counts[node] = counts.get(node, 0) + 1
        return counts

    def allowed(self, world: World) -> BoolArray | None:
        if not self.hard:
            return None
        domains = self.limit.domains
        if not (nodes := self.pods_on(world)):
            return domains.labelled
        shared = shared_domain(self.limit, nodes)
        return np.zeros(len(domains.of), bool) if shared is None else domains.of == shared

    def admits(self, world: World, nodes: Sequence[int]) -> bool:
        """Whether it would hold with more pods on these nodes."""
        return shared_domain(self.limit, (*self.pods_on(world), *nodes)) is not None


@dataclass(frozen=True, eq=False)
class Closeness(RelativeScore):
    """A score that is the same throughout each domain of `tier`, so a search inside one leaves it out."""

    tier: Tier


def shared_domain(tier: Tier, nodes: Iterable[int]) -> int | None:
    """The domain that has all of these nodes, if one does."""
    of = tier.domains.of.data
    found = {of[node] for node in nodes}
    return found.pop() if len(found) == 1 and len(tier.domains.values) not in found else None
