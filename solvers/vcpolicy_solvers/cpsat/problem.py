"""What is to be decided, as plain numbers. It refers to no cycle, so it can be searched while the cluster changes."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from vcpolicy.api import BoolArray, FloatArray, IntArray

UNLIMITED = 2**61
SMALL = 400
"""A problem of up to this size is solved whole from the start."""
MEDIUM = 6000
"""Up to this size, it is tried whole whenever neighbourhoods stop helping."""

Places = dict[int, int]
"""A number of pods for each node."""


@dataclass(eq=False, slots=True)
class Kind:
    """Pods that no node or rule tells apart, whichever jobs they belong to. They share their variables."""

    need: IntArray
    """For each resource."""
    allowed: BoolArray
    groups: list[Group] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    scores: FloatArray | None = None

    def fits(self, free: IntArray) -> IntArray:
        """How many pods the room in each column holds."""
        needed = self.need > 0
        return (free[needed] // self.need[needed, None]).min(axis=0)  # type: ignore[no-any-return]


@dataclass(eq=False, slots=True)
class Part:
    """One shape of a job."""

    gang: Gang
    kind: Kind
    count: int


@dataclass(eq=False, slots=True)
class Gang:
    """A job, whatever its minimums."""

    rank: int
    accounts: list[int]
    evictions: int = 0
    """How many pods greedy evicts for it. If any, it starts anyway, and to start it on free room saves them."""
    parts: list[Part] = field(default_factory=list)
    minimums: list[tuple[list[Part], int]] = field(default_factory=list)
    """What it lacks in order to start. Empty for a job that already runs."""
    rigid: bool = False
    """It needs all of its pods."""


@dataclass(eq=False, slots=True)
class Group:
    """One rule over topology domains, with the pods that it counts and the pods that it binds."""

    sort: Literal["apart", "near", "spread"]
    reason: str
    domain_of: IntArray
    domains: int
    """Also the value of `domain_of` for a node that is in none."""
    counted: BoolArray | None
    """The nodes whose pods count; None for all."""
    base: dict[int, int]
    """Counted pods that stay where they are, by domain."""
    limit: int
    """How many counted pods a bound pod tolerates in its domain, or the greatest skew."""
    compared: list[int] | None
    members: list[Kind] = field(default_factory=list)
    bound: list[Kind] = field(default_factory=list)
    founders: list[Kind] = field(default_factory=list)
    """Bound pods that may go anywhere while nothing is counted."""

    @property
    def closed(self) -> bool:
        """Whether it counts the very pods that it binds."""
        return self.members == self.bound


@dataclass(eq=False)
class Problem:
    resources: list[str]
    free: IntArray
    """By resource and node, without any pod of these gangs."""
    gangs: list[Gang]
    """In the order in which starting them matters."""
    kinds: list[Kind]
    floors: IntArray
    """By account and resource: the least that these gangs' pods must add up to."""
    ceilings: IntArray
    start: dict[Part, Places]
    """Where greedy put them."""
    _capacities: dict[Kind, tuple[IntArray, IntArray]] = field(default_factory=dict, init=False)

    def capacity(self, kind: Kind) -> tuple[IntArray, IntArray]:
        """The nodes that could take pods of this kind, were no other pod placed, and at most how many."""
        if kind not in self._capacities:
            fits = np.where(kind.allowed, kind.fits(self.free), 0)
            for group in kind.groups:
                if group.sort == "apart" and kind in group.bound:
                    if taken := [domain for domain, count in group.base.items() if count > group.limit]:
                        fits[np.isin(group.domain_of, taken)] = 0
                    if kind in group.members and group.counted is None:
                        np.minimum(fits, group.limit + 1, out=fits, where=group.domain_of < group.domains)
            nodes = fits.nonzero()[0]
            if len(self._capacities) > 1024:
                self._capacities.clear()
            self._capacities[kind] = nodes, fits[nodes]
        return self._capacities[kind]

    @cached_property
    def usable_nodes(self) -> list[int]:
        """Without those that are too full for even the smallest pod."""
        least = np.min([kind.need for kind in self.kinds], axis=0)
        return (self.free >= least[:, None]).all(axis=0).nonzero()[0].tolist()  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """About how many variables a model of all of it has."""
        return len(self.kinds) * len(self.usable_nodes) + len(self.gangs) if self.kinds else 0
