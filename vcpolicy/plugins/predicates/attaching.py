"""How many more volumes each node's CSI drivers can attach."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vcpolicy.api import (
    Allotment,
    BoolArray,
    CSINode,
    Cycle,
    Filter,
    IntArray,
    Memo,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    StorageClass,
    VolumeAttachment,
    World,
)
from vcpolicy.plugins.claiming import ClaimLedger, volume_claims
from vcpolicy.plugins.predicates.volumes import Unbound

_UNLIMITED = 2**40

Attached = tuple[tuple[str, str], ...]
"""Volumes, each as its driver and its handle. One that is yet to be made goes by its claim's key, and one that no other
pod could have by no name."""


def _aliased(volumes: Mapping[str, PersistentVolume]) -> set[str]:
    return {handle for handle, count in Counter(each.handle for each in volumes.values()).items() if count > 1}


def _limited_drivers(nodes: Mapping[str, CSINode]) -> frozenset[str]:
    return frozenset(driver for node in nodes.values() for driver in node.limits)


class Attachments:
    def __init__(self, free: Memo[str, IntArray], users: dict[tuple[str, str], dict[int, int]]) -> None:
        self.free = free
        """By driver."""
        self.users = users
        """How many pods use a volume on each node."""

    def copy(self) -> "Attachments":
        return Attachments(Memo(lambda driver: self.free[driver].copy()), {k: v.copy() for k, v in self.users.items()})

    def room(self, volumes: Attached, nodes: int | slice) -> Any:
        """Whether that node or those nodes can attach them. A volume that a node already has takes no more room."""
        new: dict[str, Any] = {}
        for volume in volumes:
            absent: Any = 1
            if (users := self.users.get(volume)) and isinstance(nodes, int):
                absent = nodes not in users
            elif users:
                absent = 1 - np.bincount(list(users), minlength=len(self.free[volume[0]]))[nodes]
            new[volume[0]] = new.get(volume[0], 0) + absent
        fits: Any = True
        for driver, count in new.items():
            free = self.free[driver].item(nodes) if isinstance(nodes, int) else self.free[driver][nodes]
            fits &= (count <= free) | (count == 0)
        return fits


@dataclass(frozen=True, eq=False)
class _Attachable(Allotment):
    volumes: Attached

    def allowed(self, world: World) -> BoolArray | None:
        return np.logical_and.reduce([each.room(self.volumes, slice(None)) for each in self.ledger.stocks(world)])  # type: ignore[no-any-return]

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


class AttachLedger(ClaimLedger[Attached, Attachments, Attached]):
    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle, volume_claims)
        self._drivers = cycle.cluster.derived(CSINode, _limited_drivers)
        self._claims, self._volumes = cycle.cluster.all(PersistentVolumeClaim), cycle.cluster.all(PersistentVolume)
        self._driver_of = Memo(self._driver_of_class)

    def needs_of(self, pod: Pod, keys: Sequence[str]) -> Attached:
        """Those of its volumes whose driver has a limit on some node."""
        found = {}
        for key in keys if self._drivers else ():
            if (claim := self._claims.get(key)) is None:
                continue
            volume = self._volumes.get(claim.volume)
            name = (volume.driver, volume.handle) if volume else (self._driver_of[claim.storage.storage_class], key)
            if name[0] in self._drivers:
                known = pod.node or self.if_shared(key) or (volume and self._known_elsewhere(name))
                found[name] = name if known else (name[0], "")
        return tuple(found.values())

    def _known_elsewhere(self, name: tuple[str, str]) -> bool:
        return name in self._at_start.users or name[1] in self.cluster.derived(PersistentVolume, _aliased)

    def filters_for(self, pod: Pod, needs: Attached) -> tuple[Filter, ...]:
        return (_Attachable("that can attach no more volumes", self, needs),)

    def _driver_of_class(self, name: str) -> str:
        if (storage_class := self.cluster.all(StorageClass).get(name)) and storage_class.driver:
            return storage_class.driver
        existing = self.cluster.derived(PersistentVolume, Unbound).by_class.get(name)
        return existing[0].driver if existing else ""

    def _limits(self, driver: str) -> IntArray:
        known = self.cluster.all(CSINode)
        limits = [
            known[name].limits.get(driver, _UNLIMITED) if name in known else _UNLIMITED for name in self.nodes.names
        ]
        return np.array(limits, np.int64)

    @cached_property
    def _placed(self) -> list[tuple[Pod, int, Attached]]:
        index = self.nodes.index
        return [(pod, index[pod.node], self.needs[pod] or ()) for pod in self.placed() if pod.node in index]

    @cached_property
    def _at_start(self) -> Attachments:
        stock = Attachments(Memo(self._limits), {})
        for _, node, attached in self._placed:
            self.book(stock, node, attached, 1)
        # A volume stays attached for a while after its last pod has gone.
        for each in self.cluster.all(VolumeAttachment).values():
            at, volume = self.nodes.index.get(each.node), self._volumes.get(each.volume)
            if volume and at is not None and at not in stock.users.get(name := (each.driver, volume.handle), ()):
                self.book(stock, at, (name,), 1)
        return stock

    def stock(self, world: World) -> Attachments:
        stock = self._at_start.copy()
        for pod, node, attached in self._placed if world.later else ():
            if not world.holds(pod):
                self.book(stock, node, attached, -1)
        return stock

    def book(self, stock: Attachments, node: int, share: Attached, change: int) -> None:
        for volume in share:
            before = 0
            if volume[1]:
                users = stock.users.setdefault(volume, {})
                if (before := users.pop(node, 0)) + change:
                    users[node] = before + change
            if not (before and before + change):
                stock.free[volume[0]][node] -= change

    def held(self, pod: Pod, node: int) -> Attached | None:
        return self.needs[pod]

    def chooser(self, pod: Pod, stocks: Sequence[Attachments]) -> Callable[[int], Attached | None] | None:
        volumes = self.needs[pod]
        return (lambda node: volumes if all(each.room(volumes, node) for each in stocks) else None) if volumes else None
