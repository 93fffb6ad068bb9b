"""Room on the nodes, and who is where, as a cycle's decisions would leave them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vcpolicy.cluster.lookup import Tagger
from vcpolicy.cluster.nodes import BoolArray, FloatArray, IntArray, Memo
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.requests import Request
from vcpolicy.cluster.store import Cluster

if TYPE_CHECKING:
    from vcpolicy.engine.domains import Tally

Move = tuple[Pod, Sequence[int], int]
"""Pods like this one arrive on (+1) or leave (-1) these nodes, one for each entry."""

_COUNTS_KEPT = 256
"""Counts take an array each, and every job may have its own. One that is dropped is soon made again."""


class Tracker(Protocol):
    """State of a plugin's own that follows pods, such as which card of a node each has."""

    def move(self, pod: Pod, node: int, change: int) -> None: ...


TrackerT = TypeVar("TrackerT", bound=Tracker)


class Counts:
    """The pods of a tally in each domain. The last entry stands for nodes without a domain, and stays 0."""

    __slots__ = ("_cells", "_cursors", "_domains", "_tally", "per_domain", "seen", "total")

    def __init__(self, tally: Tally, world: World) -> None:
        self._tally, self._domains = tally, world.nodes.domains[tally.topology_key]
        self.per_domain = np.zeros(len(self._domains.values) + 1, np.int64)
        self._cells = self.per_domain.data
        self.total = self.seen = 0
        pods, positions = tally.pods, world.nodes.index
        placed, moved = world.cluster.placed_pods(pods.tagger).by_tag, world.moves_by_tag(pods.tagger)
        tags = min(pods.lookups(), key=lambda tags: sum(len(placed.get(t, ())) + len(moved.get(t, ())) for t in tags))
        self._cursors = dict.fromkeys(tags, 0)
        for tag in tags:
            for pod in placed.get(tag, {}).values():
                if pod.node in positions and world.holds(pod) and pods.contains(pod, world.cluster):
                    self._add(positions[pod.node], 1)

    def _add(self, node: int, change: int) -> None:
        domain, within = self._domains.of.item(node), self._tally.within
        if domain < len(self._domains.values) and (within is None or within.allowed[node]):
            self._cells[domain] += change
            self.total += change

    def catch_up(self, world: World) -> None:
        pods = self._tally.pods
        moved = world.moves_by_tag(pods.tagger)
        for tag, cursor in self._cursors.items():
            moves = moved.get(tag, ())
            for pod, nodes, change in moves[cursor:]:
                if pods.contains(pod, world.cluster):
                    for node in nodes:
                        self._add(node, change)
            self._cursors[tag] = len(moves)
        self.seen = len(world.moves)

    def per_node(self) -> IntArray:
        """The count in each node's domain."""
        return self._domains.per_node(self.per_domain)

    def at_most(self, most: int) -> BoolArray:
        """The nodes whose domains hold no more than that."""
        return self._domains.per_node(self.per_domain <= most)


class World:
    """The cluster at one moment: now, or `later`, when the pods that are leaving have gone.

    Only free room is copied from the store. Everything else is worked out from `moves` when somebody asks.
    """

    def __init__(self, room: Room, cluster: Cluster, later: bool = False) -> None:
        self.room, self.cluster, self.nodes, self.later = room, cluster, cluster.nodes, later
        self.free: Memo[str, IntArray] = Memo(self._free_at_start)
        self.moves: list[Move] = []
        self.books: dict[Hashable, Any] = {}
        """What each `Ledger` has handed out."""
        self._cells: Memo[str, memoryview] = Memo(lambda resource: self.free[resource].data)
        self._by_tag: dict[Tagger, tuple[int, dict[Hashable, list[Move]]]] = {}
        self._counts: dict[Tally, Counts] = {}
        self._trackers: dict[Hashable, tuple[int, Tracker]] = {}

    def _free_at_start(self, resource: str) -> IntArray:
        free = self.nodes.capacity[resource] - self.nodes.used[resource]
        return free + self.nodes.releasing[resource] if self.later else free

    def tracks(self, resource: str) -> bool:
        """Whether any pod has used the resource. If not, all of it is free."""
        return resource in self.free or resource in self.nodes.used

    def holds(self, pod: Pod) -> bool:
        """Whether a pod that occupies a node in the store is part of this world from the start."""
        return not self.later or pod.state != "terminating"

    def move(self, pod: Pod, nodes: Sequence[int], change: int) -> None:
        self.moves.append((pod, nodes, change))
        if len(nodes) < 8:
            cells = self._cells
            for node in nodes:
                for resource, amount in pod.request.footprint.items():
                    cells[resource][node] -= amount * change
        else:
            positions = np.array(nodes)
            for resource, amount in pod.request.footprint.items():
                np.subtract.at(self.free[resource], positions, amount * change)

    def lacks(self, request: Request, nodes: Sequence[int]) -> str | None:
        """A requested resource that one of these nodes is out of, if there is one."""
        cells = self._cells
        for resource in request.amounts:
            free = cells[resource]
            for node in nodes:
                if free[node] < 0:
                    return resource
        return None

    def moves_by_tag(self, tagger: Tagger) -> dict[Hashable, list[Move]]:
        seen, by_tag = self._by_tag.get(tagger) or (0, {})
        if seen < len(self.moves):
            for move in self.moves[seen:]:
                for tag in tagger(move[0]):
                    by_tag.setdefault(tag, []).append(move)
            self._by_tag[tagger] = (len(self.moves), by_tag)
        return by_tag

    def count(self, tally: Tally) -> Counts:
        counts = self._counts.get(tally)
        if counts is None:
            if len(self._counts) == _COUNTS_KEPT:
                self._counts.clear()
            counts = self._counts[tally] = Counts(tally, self)
        if counts.seen != len(self.moves):
            counts.catch_up(self)
        return counts

    def track(self, make: Callable[[World], TrackerT]) -> TrackerT:
        """The tracker that `make` builds from the store, told of every move since."""
        seen, tracker = self._trackers.get(make) or (0, make(self))
        for pod, nodes, change in self.moves[seen:]:
            for node in nodes:
                tracker.move(pod, node, change)
        self._trackers[make] = (len(self.moves), tracker)
        return cast(TrackerT, tracker)


class Room:
    """A pod can be bound only where it fits both `now` and `later`. One that fits only later waits for its room.

    The two are one world until something is leaving or held.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.now = World(self, cluster)
        self.later = World(self, cluster, later=True) if cluster.terminating else self.now
        self.both = (self.now, self.later) if cluster.terminating else (self.now,)
        self._in_both: set[int] = set()

    def worlds(self, binds: bool) -> tuple[World, ...]:
        """Those that a bind, or else an eviction or a hold, changes."""
        if binds:
            return self.both
        if self.later is self.now:
            self.later = World(self, self.now.cluster, later=True)
            self.later.free.update({resource: free.copy() for resource, free in self.now.free.items()})
            self.later.moves = list(self.now.moves)
            self.both, self._in_both = (self.now, self.later), set(range(len(self.now.moves)))
        return (self.later,)

    def move(self, pod: Pod, nodes: Sequence[int], change: int, binds: bool) -> None:
        if binds and self.later is not self.now:
            self._in_both.add(len(self.later.moves))
        for world in self.both if binds else self.worlds(False):
            world.move(pod, nodes, change)

    def binds(self, move: int) -> bool:
        """Whether the move at this place in `later.moves` was made in `now` too."""
        return self.later is self.now or move in self._in_both


class Load:
    """How full nodes would be with more pods of one request on them.

    It may stand for some nodes only, and for several numbers of pods at once, so the arrays' shape varies. Combine
    them element by element, bring in other values for each node through `take`, and change none in place.
    """

    __slots__ = ("_spare", "copies", "nodes", "request", "world")

    def __init__(self, world: World, request: Request, nodes: IntArray | None = None, copies: int | IntArray = 1):
        self.world, self.request, self.nodes, self.copies = world, request, nodes, copies
        self._spare: dict[str, FloatArray] = {}

    def take(self, per_node: NDArray[Any]) -> NDArray[Any]:
        return per_node if self.nodes is None else per_node[self.nodes]

    def capacity(self, resource: str) -> IntArray:
        return self.take(self.world.nodes.capacity[resource])

    def left(self, resource: str) -> IntArray:
        """What would stay free."""
        free, amount = self.world.free[resource], self.request.footprint.get(resource)
        if self.nodes is not None:
            free = free[self.nodes]
        return free - amount * self.copies if amount else free

    def spare(self, resource: str) -> FloatArray:
        """What would stay free, as a fraction of the capacity; 0 where there is none."""
        spare = self._spare.get(resource)
        if spare is None:
            spare = self._spare[resource] = self.left(resource) * self.take(self.world.nodes.per_unit[resource])
        return spare
