"""The devices that ResourceSlices publish, and the search for some that meet a claim."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from vcpolicy.api import Attribute, Device, DeviceId, Memo, ResourceSlice
from vcpolicy.plugins.predicates.device_selectors import SelectorError, selects
from vcpolicy.plugins.predicates.offers import Offer, Reach, one_each

MOST_DEVICES = 32
"""Kubernetes' limit on one claim's allocation."""
_MOST_TRIES = 1000
"""Of values for a pod's `matchAttribute` constraints, on one node."""
_SELECTIONS_KEPT = 256


@dataclass(frozen=True, eq=False)
class Selection:
    """The devices that some selectors choose."""

    usable: Offer[DeviceId]
    withheld: Offer[DeviceId]
    """Tainted, in a pool that is being updated, or with a field that is not evaluated."""
    unsupported: str
    """Such a field."""


class Catalog:
    """Kept until a slice changes: `cluster.derived(ResourceSlice, Catalog)`."""

    def __init__(self, slices: Mapping[str, ResourceSlice]) -> None:
        pools: dict[tuple[str, str], list[ResourceSlice]] = {}
        for name in sorted(slices):
            pools.setdefault(slices[name].pool, []).append(slices[name])
        self.devices: dict[DeviceId, Device] = {}
        self._unsettled: set[DeviceId] = set()
        for _, members in sorted(pools.items()):
            generation = max(each.generation for each in members)
            current = [each for each in members if each.generation == generation]
            listed = [device for each in current for device in each.devices]
            named = {device.id: device for device in listed}
            self.devices |= named
            if len(current) != current[0].slices or len(named) < len(listed):
                self._unsettled.update(named)
        self._reach: Reach | None = None
        self._selections: Memo[tuple[str, ...], Selection | SelectorError] = Memo(self._select)

    def selection(self, selectors: tuple[str, ...], reach: Reach) -> Selection | SelectorError:
        if reach is not self._reach or len(self._selections) > _SELECTIONS_KEPT:
            self._reach = reach
            self._selections.clear()
        return self._selections[selectors]

    def _select(self, selectors: tuple[str, ...]) -> Selection | SelectorError:
        assert self._reach
        chosen = list(self.devices.values())
        try:
            for expression in selectors:
                chosen = [device for device in chosen if selects(expression, device.traits)]
        except SelectorError as error:
            return error.with_traceback(None)
        withheld = {each.id: each for each in chosen if each.tainted or each.unsupported or each.id in self._unsettled}
        return Selection(
            Offer(((each.id, each.reach) for each in chosen if each.id not in withheld), self._reach),
            Offer(((each.id, each.reach) for each in withheld.values()), self._reach),
            next((each.unsupported for each in withheld.values() if each.unsupported), ""),
        )

    def attribute(self, device: DeviceId, name: str) -> Attribute | None:
        return next((value for known, value in self.devices[device].traits.attributes if known == name), None)


class Ask(NamedTuple):
    """One request of one of a pod's claims."""

    claim: int
    selection: Selection
    count: int  # type: ignore[assignment]
    """0 for all."""


class Problem(NamedTuple):
    """Pods that ask alike have equal problems, whatever their claims are called."""

    asks: tuple[Ask, ...]
    alike: tuple[tuple[str, frozenset[int]], ...]
    """An attribute in which the devices of these asks must agree."""

    def solve(self, node: int, free: Callable[[DeviceId], bool], catalog: Catalog) -> list[tuple[int, DeviceId]] | None:
        """Devices, each with the position of its ask."""
        owners: list[int] = []
        wishes: list[list[DeviceId]] = []
        for position, ask in enumerate(self.asks):
            offered = ask.selection.usable.on(node)
            if ask.count:
                more = [list(filter(free, offered))] * min(ask.count, MOST_DEVICES + 1)
            else:
                more = [[device] if free(device) else [] for device in offered]
                if not more or ask.selection.withheld.groups_on[node]:
                    return None
            wishes += more
            owners += [position] * len(more)
            if sum(self.asks[owner].claim == ask.claim for owner in owners) > MOST_DEVICES:
                return None
        found = next(filter(None, islice(self._tries(wishes, owners, 0, catalog), _MOST_TRIES)), None)
        return list(zip(owners, found, strict=True)) if found else None

    def _tries(
        self, wishes: list[list[DeviceId]], owners: Sequence[int], fixed: int, catalog: Catalog
    ) -> Iterator[list[DeviceId] | None]:
        """Fix one constraint's value after another, for as long as the devices that are left could do."""
        picked = one_each(wishes)
        if picked is None or fixed == len(self.alike):
            yield picked
            return
        name, asks = self.alike[fixed]
        bound = [slot for slot, owner in enumerate(owners) if owner in asks]
        values = {device: catalog.attribute(device, name) for slot in bound for device in wishes[slot]}
        for value in dict.fromkeys(values[device] for device in wishes[bound[0]]):
            if value is not None:
                narrowed = list(wishes)
                for slot in bound:
                    narrowed[slot] = [device for device in wishes[slot] if values[device] == value]
                yield from self._tries(narrowed, owners, fixed + 1, catalog)
        yield None
