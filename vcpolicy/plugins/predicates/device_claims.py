"""Dynamic resource allocation: where a pod's ResourceClaims let it run, and which devices they get."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from vcpolicy.api import (
    Allotment,
    BoolArray,
    Cycle,
    DeviceChoice,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    DeviceTaintRule,
    Filter,
    IntArray,
    Memo,
    NodeTerm,
    Pod,
    Preparation,
    Reason,
    ResourceClaim,
    ResourceSlice,
    SameAttribute,
    Selector,
    World,
    counted,
    only_node,
)
from vcpolicy.plugins.claiming import ClaimLedger, device_claims
from vcpolicy.plugins.predicates.device_catalog import Catalog, Selection
from vcpolicy.plugins.predicates.device_search import Search, Wish
from vcpolicy.plugins.predicates.device_selectors import SelectorError
from vcpolicy.plugins.predicates.offers import Reach, Shelf, Terms, promises

MOST_CONSUMERS = 256
"""Kubernetes' limit on the pods that share one claim."""
_WRITE_SECONDS = 60

Devices = Shelf[DeviceId, DeviceChoice]
Wants = tuple[tuple[str, Wish | DeviceChoice, int], ...]
"""For each claim: its key if it is shared or allocated, what it asks for or has, and how many more pods it takes."""
Choices = tuple[DeviceChoice, ...]
"""One for each want, and named like it."""


def _in_use(claims: Mapping[str, ResourceClaim]) -> frozenset[DeviceId]:
    return frozenset(device for claim in claims.values() for _, device in claim.allocated or ())


def _seated(key: str, seats: int, shelf: Devices) -> bool:
    return seats > (settled.pods if (settled := shelf.settled.get(key)) else 0)


@dataclass(frozen=True, eq=False)
class _Allocated(Allotment):
    ledger: "DeviceLedger"
    wants: Wants
    keys: Sequence[str]

    def allowed(self, world: World) -> BoolArray | None:
        return self.ledger.allowed(self.wants, self.ledger.stocks(world)[-1])

    def describe(self, world: World, refused: BoolArray) -> str:
        shelf = self.ledger.stocks(world)[-1]
        claims = zip(self.keys, self.wants, strict=True)
        parts = (f"{key.partition('/')[2]} ({_describe(*want, shelf)})" for key, want in claims)
        return f"{self.reason} for {', '.join(parts)}"


def _describe(key: str, wish: Wish | DeviceChoice, seats: int, shelf: Devices) -> str:
    if not _seated(key, seats, shelf):
        return f"shared by {MOST_CONSUMERS} pods already"
    if key in shelf.settled or not isinstance(wish, Wish):
        return "allocated already"

    def need(request: DeviceRequest, selection: Selection) -> str:
        free = len(set(selection.usable.items).difference(() if request.admin else shelf.taken))
        tainted = f" and {selection.tainted} tainted" if selection.tainted else ""
        return f"needs {request.count or 'all'} {request.device_class}; the cluster has {free} free{tainted}"

    parts = [", or ".join(need(*way) for way in ways) for ways in wish.requests]
    return ", ".join([*parts, *(f"alike in {each.attribute}" for each in wish.constraints)])


class DeviceLedger(ClaimLedger[Wants | Reason, Devices, Choices]):
    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle, device_claims)
        self._claims, self._classes = cycle.cluster.all(ResourceClaim), cycle.cluster.all(DeviceClass)
        self._reach: Reach = cycle.nodes.derived[Reach]
        self._nodes_of: Memo[DeviceId, IntArray] = Memo(
            lambda name: self._reach.nodes(device.reach if (device := self._catalog.devices.get(name)) else ())
        )
        self._wishes = Memo(self._wish)
        self._searches: Memo[tuple[tuple[Wish, ...], Devices], Search] = Memo(
            lambda key: Search(key[0], key[1].taken, self._catalog)
        )

    @cached_property
    def _catalog(self) -> Catalog:
        catalog, rules = self.cluster.derived(ResourceSlice, Catalog), []
        for rule in self.cluster.all(DeviceTaintRule).values():
            if rule.device_class is None:
                rules.append((rule, rule.selectors))
            elif named := self._classes.get(rule.device_class):
                rules.append((rule, named.selectors + rule.selectors))
        catalog.update(self._reach, rules)
        return catalog

    def needs_of(self, pod: Pod, keys: Sequence[str]) -> Wants | Reason:
        wants = []
        for key in keys:
            claim = self._claims.get(key)
            wish = self._wish_of(claim) if claim else Reason("claim", "does not exist")
            if claim is None or isinstance(wish, Reason):
                assert isinstance(wish, Reason)
                why = f"ResourceClaim {key} {wish.message}" if key else "one has yet to be made from its template"
                return Reason(wish.code, f"a pod has {counted(len(keys), 'resource claim')}, and {why}")
            seats = MOST_CONSUMERS - len(claim.consumers) + (pod.uid in claim.consumers)
            wants.append((self.if_shared(key) if claim.allocated is None else key, wish, seats))
        return tuple(wants)

    def filters_for(self, pod: Pod, needs: Wants | Reason) -> tuple[Filter, ...]:
        if isinstance(needs, Reason):
            return (needs,)
        return (_Allocated("without the devices", self, needs, device_claims(pod)),)

    def _wish_of(self, claim: ResourceClaim) -> Wish | DeviceChoice | Reason:
        if claim.deleting:
            return Reason("claim", "is being deleted")
        if claim.unsupported:
            return Reason("unsupported", f"uses {claim.unsupported}, which vcpolicy cannot evaluate")
        if claim.allocated is not None:
            return DeviceChoice(claim.key, claim.allocated, claim.reach, allocates=False)
        return self._wishes[claim.requests, claim.constraints]

    def _wish(self, spec: tuple[Sequence[Sequence[DeviceRequest]], Sequence[SameAttribute]]) -> Wish | Reason:
        requests = []
        for ways in spec[0]:
            found = []
            for way in ways:
                if (named := self._classes.get(way.device_class)) is None:
                    return Reason("claim", f"names DeviceClass {way.device_class}, which does not exist")
                selection = self._catalog.selections[named.selectors + way.selectors, way.tolerations]
                if isinstance(selection, SelectorError):
                    how = "that fails" if selection.compiled else "that vcpolicy cannot evaluate"
                    return Reason(
                        "claim" if selection.compiled else "unsupported", f"has a selector {how}: {selection}"
                    )
                found.append((way, selection))
            field = max(selection.unsupported for _, selection in found)
            if field and not any(selection.usable.items for _, selection in found):
                return Reason("unsupported", f"selects only devices with {field}, which vcpolicy cannot evaluate")
            requests.append(found)
        return Wish(requests, spec[1])

    def stock(self, world: World) -> Devices:
        claims = self._claims
        shelf: Devices = Shelf(self._nodes_of, self.cluster.derived(ResourceClaim, _in_use))
        for pod, node, prepared in promises(self.cluster):
            unwritten = (c for c in prepared.devices if c.claim in claims and pod.uid not in claims[c.claim].consumers)
            self.book(shelf, node, tuple(unwritten), 1)
        return shelf

    def book(self, stock: Devices, node: int, share: Choices, change: int) -> None:
        for choice in share:
            first_or_last = not choice.claim or stock.settle(
                choice.claim, choice, self._reach.nodes(choice.reach), change
            )
            if first_or_last and choice.allocates:
                stock.take(choice.taken(), change)

    def still_free(self, stocks: Sequence[Devices], node: int, share: Choices) -> bool:
        shelf = stocks[-1]
        for choice in share:
            if settled := shelf.settled.get(choice.claim):
                consumers = len(self._claims[choice.claim].consumers)
                if settled.choice != choice or consumers + settled.pods >= MOST_CONSUMERS:
                    return False
            elif not (choice.allocates and shelf.taken.isdisjoint(choice.taken())):
                return False
        return True

    @staticmethod
    def _split(wants: Wants, shelf: Devices) -> tuple[dict[int, DeviceChoice], tuple[Wish, ...]] | None:
        """What some claims have already, by position, and what the others ask for. None if one takes no more pods."""
        given, wishes = {}, []
        for position, (key, wish, seats) in enumerate(wants):
            if key and not _seated(key, seats, shelf):
                return None
            if not isinstance(wish, Wish):
                given[position] = wish
            elif settled := shelf.settled.get(key):
                given[position] = settled.choice
            else:
                wishes.append(wish)
        return given, tuple(wishes)

    def allowed(self, wants: Wants, shelf: Devices) -> BoolArray:
        if (split := self._split(wants, shelf)) is None:
            return np.zeros(len(self.nodes), bool)
        (given, wishes), allowed = split, self.nodes.everywhere()
        for choice in given.values():
            allowed &= self._reach.mask(choice.reach)
        selections = [selection for wish in wishes for ways in wish.requests for _, selection in ways]
        if selections:
            facts = (offer.groups_on for each in selections for offer in (each.usable, each.withheld))
            allowed &= shelf.possible(wishes, facts, self._searches[wishes, shelf].fits)
        return allowed

    def chooser(self, pod: Pod, stocks: Sequence[Devices]) -> Callable[[int], Choices | None] | None:
        wants = self.needs[pod]
        return partial(self._choose, wants, stocks[-1]) if isinstance(wants, tuple) else None

    def _choose(self, wants: Wants, shelf: Devices, node: int) -> Choices | None:
        if (split := self._split(wants, shelf)) is None:
            return None
        given, wishes = split
        found = self._searches[wishes, shelf].on(node)
        if found is None or (given and not all(node in self._reach.nodes(each.reach) for each in given.values())):
            return None
        choices, claim = [], 0
        for position, (key, _, _) in enumerate(wants):
            if position in given:
                choices.append(given[position])
                continue
            devices, admin = [], []
            for (owner, request), device in found:
                if owner == claim:
                    devices.append((request.name, device))
                    admin += [request.name] * request.admin
            choices.append(DeviceChoice(key, tuple(devices), self._common_reach(devices, node), True, tuple(admin)))
            claim += 1
        return tuple(choices)

    def _common_reach(self, devices: Sequence[tuple[str, DeviceId]], node: int) -> Terms:
        known = self._catalog.devices
        reaches = list({reach: None for _, each in devices if (reach := known[each].reach) is not None})
        if len(reaches) < 2:
            return reaches[0] if reaches else None
        if any(len(reach) > 1 or reach[0].fields.requirements for reach in reaches):
            return only_node(self.nodes.names[node])
        return (NodeTerm(Selector().also(each for reach in reaches for each in reach[0].labels.requirements)),)

    def preparation(self, pod: Pod, node: int, share: Choices) -> Preparation:
        named = [replace(choice, claim=key) for key, choice in zip(device_claims(pod), share, strict=True)]
        return Preparation(devices=tuple(named), seconds=_WRITE_SECONDS)
