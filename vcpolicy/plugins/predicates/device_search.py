"""The search for devices of one node that meet some claims."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, filterfalse, islice, product
from typing import NamedTuple

from vcpolicy.api import DeviceId, DeviceRequest, SameAttribute
from vcpolicy.plugins.predicates.device_catalog import Catalog, Selection
from vcpolicy.plugins.predicates.offers import one_each

MOST_DEVICES = 32
"""Kubernetes' limit on one claim's allocation."""
_MOST_TRIES = 1000
"""Of the ways to meet a pod's requests and the values for its `matchAttribute` constraints, on one node."""


@dataclass(frozen=True, eq=False)
class Wish:
    """What a claim asks for. Claims that ask alike share one."""

    requests: Sequence[Sequence[tuple[DeviceRequest, Selection]]]
    constraints: Sequence[SameAttribute]


class Slot(NamedTuple):
    """The need for one device."""

    claim: int
    request: DeviceRequest


_Way = tuple[Slot, list[list[DeviceId]]]
"""One way to meet a request: for each device that it takes, those that would do."""


class Search:
    """Claims are known by their position among the wishes."""

    def __init__(self, wishes: Sequence[Wish], taken: Set[DeviceId], catalog: Catalog) -> None:
        self._is_taken, self._catalog = taken.__contains__, catalog
        self._requests = [
            [(Slot(claim, request), selection) for request, selection in ways]
            for claim, wish in enumerate(wishes)
            for ways in wish.requests
        ]
        self._constraints = [(claim, each) for claim, wish in enumerate(wishes) for each in wish.constraints]
        self._watching = {at for at, wish in enumerate(wishes) if all(way.admin for way, _ in chain(*wish.requests))}
        # No matching needs more choices for a slot than there are slots.
        counts = [slot.request.count for ways in self._requests for slot, _ in ways]
        self._enough = min(sum(counts), len(wishes) * MOST_DEVICES) if all(counts) and not self._constraints else None
        self._may_overflow = self._enough is None or sum(counts) > MOST_DEVICES

    def fits(self, node: int) -> bool:
        return self.on(node) is not None

    def on(self, node: int) -> list[tuple[Slot, DeviceId]] | None:
        """As in Kubernetes, an earlier request has its preferred way before a later one does."""
        requests: list[list[_Way]] = []
        for ways in self._requests:
            requests.append(
                [(slot, wanted) for slot, each in ways if (wanted := self._wanted(slot.request, each, node))]
            )
        tries = _MOST_TRIES
        for chosen in islice(product(*requests), _MOST_TRIES):
            slots, wanted = list[Slot](), list[list[DeviceId]]()
            for slot, more in chosen:
                slots += [slot] * len(more)
                wanted += more
            if self._may_overflow and max(Counter(slot.claim for slot in slots).values(), default=0) > MOST_DEVICES:
                continue
            for picked in self._tries(slots, wanted, 0) if self._constraints else (self._match(slots, wanted),):
                if picked is not None:
                    return list(zip(slots, picked, strict=True))
                if not (tries := tries - 1):
                    return None
        return None

    def _wanted(self, request: DeviceRequest, selection: Selection, node: int) -> list[list[DeviceId]] | None:
        offered = selection.usable.on(node)
        if request.count:
            free = list(islice(offered if request.admin else filterfalse(self._is_taken, offered), self._enough))
            return [free] * request.count if request.count <= len(free) else None
        every = list(offered)
        if selection.withheld.groups_on[node] or (not request.admin and any(map(self._is_taken, every))):
            return None
        return [[device] for device in every]

    def _match(self, slots: list[Slot], wanted: list[list[DeviceId]]) -> list[DeviceId] | None:
        """A claim for admin access alone does not compete with the pod's other claims."""
        if not self._watching:
            return one_each(wanted)
        rivals = (slot.claim if slot.claim in self._watching else None for slot in slots)
        picked = one_each(
            [[(each, device) for device in devices] for each, devices in zip(rivals, wanted, strict=True)]
        )
        return None if picked is None else [device for _, device in picked]

    def _tries(self, slots: list[Slot], wanted: list[list[DeviceId]], fixed: int) -> Iterator[list[DeviceId] | None]:
        """Fix one constraint's value after another, for as long as the devices that are left could do."""
        picked = self._match(slots, wanted)
        if picked is None or fixed == len(self._constraints):
            yield picked
            return
        claim, constraint = self._constraints[fixed]
        bound = [at for at, slot in enumerate(slots) if slot.claim == claim and constraint.binds(slot.request)]
        if not bound:
            yield from self._tries(slots, wanted, fixed + 1)
            return
        values = {
            device: self._catalog.attribute(device, constraint.attribute) for at in bound for device in wanted[at]
        }
        for value in dict.fromkeys(values[device] for device in wanted[bound[0]]):
            if value is not None:
                narrowed = list(wanted)
                for at in bound:
                    narrowed[at] = [device for device in wanted[at] if values[device] == value]
                yield from self._tries(slots, narrowed, fixed + 1)
        yield None
