"""The devices that ResourceSlices publish, and those that a request may have."""

from collections.abc import Mapping
from dataclasses import dataclass

from vcpolicy.api import (
    Attribute,
    Device,
    DeviceId,
    DeviceTaintRule,
    Memo,
    ResourceSlice,
    Taint,
    Toleration,
    tolerates,
)
from vcpolicy.plugins.predicates.device_selectors import SelectorError, selected
from vcpolicy.plugins.predicates.offers import Offer, Reach

_SELECTIONS_KEPT = 256

Rules = list[tuple[DeviceTaintRule, tuple[str, ...]]]
"""Each with its class's selectors and its own."""
_Criteria = tuple[tuple[str, ...], tuple[Toleration, ...]]


@dataclass(frozen=True, eq=False)
class Selection:
    """The devices that some selectors choose."""

    usable: Offer[DeviceId]
    withheld: Offer[DeviceId]
    """Tainted, or with a field that is not evaluated; and all of a pool that is being updated, which may list more."""
    tainted: int
    unsupported: str
    """Such a field."""


class Catalog:
    """Kept until a slice changes: `cluster.derived(ResourceSlice, Catalog)`."""

    def __init__(self, slices: Mapping[str, ResourceSlice]) -> None:
        pools: dict[tuple[str, str], list[ResourceSlice]] = {}
        for name in sorted(slices):
            pools.setdefault(slices[name].pool, []).append(slices[name])
        self.devices: dict[DeviceId, Device] = {}
        self._unsettled: dict[DeviceId, Device] = {}
        for _, members in sorted(pools.items()):
            generation = max(each.generation for each in members)
            current = [each for each in members if each.generation == generation]
            listed = [device for each in current for device in each.devices]
            named = {device.id: device for device in listed}
            self.devices |= named
            if len(current) != current[0].slices or len(named) < len(listed):
                self._unsettled |= named
        self._setting: tuple[Reach, Rules] | None = None
        self._taints: dict[DeviceId, tuple[Taint, ...]] = {}
        self.selections: Memo[_Criteria, Selection | SelectorError] = Memo(self._select)

    def update(self, reach: Reach, rules: Rules) -> None:
        """Call it before asking for `selections`."""
        if self._setting == (reach, rules) and len(self.selections) <= _SELECTIONS_KEPT:
            return
        self._setting = reach, rules
        self.selections.clear()
        self._taints = {each.id: each.taints for each in self.devices.values() if each.taints}
        for rule, selectors in rules:
            for device in self.devices.values():
                if rule.names(device.id) and all(_might_select(each, device) for each in selectors):
                    self._taints[device.id] = self._taints.get(device.id, ()) + rule.taints

    def _select(self, criteria: _Criteria) -> Selection | SelectorError:
        assert self._setting
        (selectors, tolerations), reach = criteria, self._setting[0]
        chosen = [each for each in self.devices.values() if each.id not in self._unsettled]
        try:
            for expression in selectors:
                chosen = selected(expression, chosen)
        except SelectorError as error:
            return error.with_traceback(None)
        barred = {name for name, taints in self._taints.items() if not all(tolerates(tolerations, t) for t in taints)}
        withheld = {each.id: each for each in chosen if each.unsupported or each.id in barred}
        return Selection(
            Offer(((each.id, each.reach) for each in chosen if each.id not in withheld), reach),
            Offer(((each.id, each.reach) for each in (withheld | self._unsettled).values()), reach),
            len(withheld.keys() & barred),
            next((each.unsupported for each in withheld.values() if each.unsupported), ""),
        )

    def attribute(self, device: DeviceId, name: str) -> Attribute | None:
        return next((value for known, value in self.devices[device].traits.attributes if known == name), None)


def _might_select(expression: str, device: Device) -> bool:
    """As in Kubernetes, a rule passes over a device on which its selector fails. One that we cannot read taints all."""
    try:
        return bool(selected(expression, [device]))
    except SelectorError as error:
        return not error.compiled
