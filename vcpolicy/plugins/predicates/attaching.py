"""How many more volumes each node's CSI drivers can attach."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vcpolicy.api import (
    Allotment,
    BoolArray,
    CSINode,
    Cycle,
    Filter,
    IntArray,
    Ledger,
    Memo,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    StorageClass,
    VolumeAttachment,
    World,
)
from vcpolicy.plugins.predicates.volumes import Unbound

_UNLIMITED = 2**40

Attached = tuple[tuple[str, str], ...]
"""Volumes, each as its driver and its claim's key."""


def _claims_tag(pod: Pod) -> Iterable[Hashable]:
    return (None,) if pod.constraints.volume_claims else ()


def _limited_drivers(nodes: Mapping[str, CSINode]) -> frozenset[str]:
    return frozenset(driver for node in nodes.values() for driver in node.limits)


class Attachments:
    def __init__(self, free: Memo[str, IntArray], users: dict[str, dict[int, int]]) -> None:
        self.free = free
        """By driver."""
        self.users = users
        """How many pods use a claim on each node. An entry is replaced, never changed, so copies can share it."""

    def copy(self) -> "Attachments":
        return Attachments(Memo(lambda driver: self.free[driver].copy()), dict(self.users))

    def room(self, volumes: Attached) -> BoolArray:
        """A volume that a node already has takes no more room there."""
        new: dict[str, IntArray] = {}
        for driver, claim in volumes:
            new[driver] = new[driver] + 1 if driver in new else np.ones(len(self.free[driver]), np.int64)
            if nodes := self.users.get(claim):
                new[driver][list(nodes)] -= 1
        fits = [count <= np.maximum(self.free[driver], 0) for driver, count in new.items()]
        return fits[0] if len(fits) == 1 else np.logical_and.reduce(fits)


@dataclass(frozen=True, eq=False)
class _Attachable(Allotment):
    volumes: Attached

    def allowed(self, world: World) -> BoolArray | None:
        return _room(self.ledger.stocks(world), self.volumes)

    def curable(self, world: World) -> None:
        return None

    def describe(self, world: World, refused: BoolArray) -> str:
        free, drivers = self.ledger.stocks(world)[-1].free, [driver for driver, _ in self.volumes]
        parts = (
            f"{driver}: needs {drivers.count(driver)}, at most {max(free[driver][refused].max(), 0)} free"
            for driver in dict.fromkeys(drivers)
            if free[driver][refused].max() < _UNLIMITED // 2
        )
        return f"{self.reason} ({'; '.join(parts) or f'needs {len(drivers)}'})"


def _room(stocks: Sequence[Attachments], volumes: Attached) -> BoolArray:
    room = stocks[0].room(volumes)
    return room & stocks[1].room(volumes) if len(stocks) > 1 else room


class AttachLedger(Ledger[Attachments, Attached]):
    def __init__(self, cycle: Cycle) -> None:
        self._cluster, self._nodes = cycle.cluster, cycle.nodes
        self._drivers = cycle.cluster.derived(CSINode, _limited_drivers)
        self._driver_of = Memo(self._find_driver)

    def filters(self, pod: Pod) -> tuple[Filter, ...]:
        volumes = self._volumes_of(pod)
        return (_Attachable("that can attach no more volumes", self, volumes),) if volumes else ()

    def _volumes_of(self, pod: Pod) -> Attached:
        """Those whose driver has a limit on some node."""
        if not self._drivers:
            return ()
        keys = dict.fromkeys([f"{pod.namespace}/{name}" for name in pod.constraints.volume_claims])
        return tuple([(driver, key) for key in keys if (driver := self._driver_of[key]) in self._drivers])

    def _find_driver(self, key: str) -> str:
        cluster = self._cluster
        claim = cluster.all(PersistentVolumeClaim).get(key)
        if claim is None:
            return ""
        if volume := cluster.all(PersistentVolume).get(claim.volume):
            return volume.driver
        name = claim.storage.storage_class
        if (storage_class := cluster.all(StorageClass).get(name)) and storage_class.driver:
            return storage_class.driver
        existing = cluster.derived(PersistentVolume, Unbound).by_class.get(name)
        return next(iter(existing.values()))[0].driver if existing else ""

    def _limits(self, driver: str) -> IntArray:
        known = self._cluster.all(CSINode)
        limits = [
            known[name].limits.get(driver, _UNLIMITED) if name in known else _UNLIMITED for name in self._nodes.names
        ]
        return np.array(limits, np.int64)

    @cached_property
    def _placed(self) -> list[tuple[Pod, int, Attached]]:
        index, pods = self._nodes.index, self._cluster.placed_pods(_claims_tag).by_tag.get(None, {}).values()
        return [(pod, index[pod.node], self._volumes_of(pod)) for pod in pods if pod.node in index]

    @cached_property
    def _at_start(self) -> Attachments:
        stock, volumes = Attachments(Memo(self._limits), {}), self._cluster.all(PersistentVolume)
        for _, node, attached in self._placed:
            self.book(stock, node, attached, 1)
        # A volume stays attached for a while after its last pod has gone.
        for each in self._cluster.all(VolumeAttachment).values():
            position, volume = self._nodes.index.get(each.node), volumes.get(each.volume)
            claim = volume.claim if volume and volume.claim else each.name
            if position is not None and position not in stock.users.get(claim, ()):
                self.book(stock, position, ((each.driver, claim),), 1)
        return stock

    def stock(self, world: World) -> Attachments:
        stock = self._at_start.copy()
        for pod, node, attached in self._placed if world.later else ():
            if not world.holds(pod):
                self.book(stock, node, attached, -1)
        return stock

    def book(self, stock: Attachments, node: int, share: Attached, change: int) -> None:
        for driver, claim in share:
            users = stock.users[claim] = dict(stock.users.get(claim, ()))
            before = users.pop(node, 0)
            if before + change:
                users[node] = before + change
            if not (before and before + change):
                stock.free[driver][node] -= change

    def held(self, pod: Pod, node: int) -> Attached:
        return self._volumes_of(pod)

    def chooser(self, pod: Pod, stocks: Sequence[Attachments]) -> Callable[[int], Attached | None] | None:
        volumes = self._volumes_of(pod) if pod.constraints.volume_claims else ()
        return (lambda node: volumes if _room(stocks, volumes)[node] else None) if volumes else None
