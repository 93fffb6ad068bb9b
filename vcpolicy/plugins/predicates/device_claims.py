"""Dynamic resource allocation: where a pod's ResourceClaims let it run, and which devices they get."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vcpolicy.api import (
    Allotment,
    BoolArray,
    Cycle,
    DeviceChoice,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    Filter,
    Ledger,
    Memo,
    NodeTerm,
    Pod,
    Preparation,
    Reason,
    ResourceClaim,
    ResourceSlice,
    Selector,
    World,
    counted,
    only_node,
)
from vcpolicy.plugins.predicates.device_catalog import Ask, Catalog, Problem, Selection
from vcpolicy.plugins.predicates.device_selectors import SelectorError
from vcpolicy.plugins.predicates.offers import Reach, Shelf, Terms, promises

MOST_CONSUMERS = 256
"""Kubernetes' limit on the pods that share one claim."""
_WRITE_SECONDS = 60

Devices = Shelf[DeviceId, DeviceChoice]
Choices = tuple[DeviceChoice, ...]


def _in_use(claims: Mapping[str, ResourceClaim]) -> frozenset[DeviceId]:
    return frozenset(device for claim in claims.values() for _, device in claim.allocated or ())


@dataclass(frozen=True, eq=False)
class _Allocated(Allotment):
    ledger: "DeviceLedger"
    pod: Pod
    claims: Sequence[ResourceClaim]

    def allowed(self, world: World) -> BoolArray | None:
        return self.ledger.allowed(self.pod, self.claims, self.ledger.stocks(world)[-1])

    def describe(self, world: World, refused: BoolArray) -> str:
        shelf = self.ledger.stocks(world)[-1]
        claims = (f"{claim.name} ({self.ledger.describe(self.pod, claim, shelf)})" for claim in self.claims)
        return f"{self.reason} for {', '.join(claims)}"


class DeviceLedger(Ledger[Devices, Choices]):
    def __init__(self, cycle: Cycle) -> None:
        cluster = self._cluster = cycle.cluster
        self._nodes = cycle.nodes
        self._reach: Reach = cycle.nodes.derived[Reach]
        self._catalog = cluster.derived(ResourceSlice, Catalog)
        self._in_use = cluster.derived(ResourceClaim, _in_use)
        self._selections = Memo(self._select)
        self._claims: dict[tuple[str, tuple[str, ...]], list[ResourceClaim]] = {}

    def filters(self, pod: Pod) -> tuple[Filter, ...]:
        known, names, claims = self._cluster.all(ResourceClaim), pod.constraints.resource_claims, []
        for name in names:
            claim = known.get(key := f"{pod.namespace}/{name}")
            absent = f"ResourceClaim {key} does not exist" if name else "one has yet to be made from its template"
            if reason := self._problem(claim) if claim else Reason("claim", absent):
                return (
                    Reason(reason.code, f"a pod has {counted(len(names), 'resource claim')}, and {reason.message}"),
                )
            claims += [claim] if claim else []
        self._claims[pod.namespace, names] = claims
        return (_Allocated("without the devices", self, pod, claims),)

    def _problem(self, claim: ResourceClaim) -> Reason | None:
        subject = f"ResourceClaim {claim.key}"
        if claim.deleting:
            return Reason("claim", f"{subject} is being deleted")
        if claim.unsupported:
            return Reason("unsupported", f"{subject} uses {claim.unsupported}, which vcpolicy cannot evaluate")
        for request in claim.requests if claim.allocated is None else ():
            found = self._selections[request.device_class, request.selectors]
            if found is None:
                return Reason("claim", f"{subject} names DeviceClass {request.device_class}, which does not exist")
            if isinstance(found, SelectorError):
                how = "that fails" if found.compiled else "that vcpolicy cannot evaluate"
                return Reason("claim" if found.compiled else "unsupported", f"{subject} has a selector {how}: {found}")
            if found.unsupported and not found.usable.items:
                message = f"{subject} selects only devices with {found.unsupported}, which vcpolicy cannot evaluate"
                return Reason("unsupported", message)
        return None

    def _select(self, key: tuple[str, tuple[str, ...]]) -> Selection | SelectorError | None:
        device_class = self._cluster.all(DeviceClass).get(key[0])
        return self._catalog.selection(device_class.selectors + key[1], self._reach) if device_class else None

    def _selection(self, request: DeviceRequest) -> Selection:
        found = self._selections[request.device_class, request.selectors]
        assert isinstance(found, Selection)  # `filters` has refused the pod otherwise
        return found

    def describe(self, pod: Pod, claim: ResourceClaim, shelf: Devices) -> str:
        if not self._has_seat(pod, claim, shelf):
            return f"shared by {MOST_CONSUMERS} pods already"
        if self._given(claim, shelf):
            return "allocated already"
        parts = []
        for request in claim.requests:
            offered = self._selection(request).usable.items
            free = len(set(offered) - self._in_use - shelf.taken)
            parts.append(f"needs {request.count or 'all'} {request.device_class}; the cluster has {free} free")
        return ", ".join([*parts, *(f"alike in {each.attribute}" for each in claim.constraints)])

    def stock(self, world: World) -> Devices:
        devices, claims = self._catalog.devices, self._cluster.all(ResourceClaim)
        shelf: Devices = Shelf(self._reach, lambda name: devices[name].reach if name in devices else ())
        for pod, node, prepared in promises(self._cluster):
            unwritten = (c for c in prepared.devices if c.claim in claims and pod.uid not in claims[c.claim].consumers)
            self.book(shelf, node, tuple(unwritten), 1)
        return shelf

    def book(self, stock: Devices, node: int, share: Choices, change: int) -> None:
        for choice in share:
            devices = (device for _, device in choice.devices)
            stock.settle(choice.claim, choice, devices, self._reach.nodes(choice.reach), change)

    @staticmethod
    def _given(claim: ResourceClaim, shelf: Devices) -> DeviceChoice | None:
        if claim.allocated is not None:
            return DeviceChoice(claim.key, claim.allocated, claim.reach, allocates=False)
        return settled.choice if (settled := shelf.settled.get(claim.key)) else None

    @staticmethod
    def _has_seat(pod: Pod, claim: ResourceClaim, shelf: Devices) -> bool:
        settled = shelf.settled.get(claim.key)
        return len(claim.consumers) + (settled.pods if settled else 0) - (pod.uid in claim.consumers) < MOST_CONSUMERS

    def _split(
        self, claims: Sequence[ResourceClaim], shelf: Devices
    ) -> tuple[list[DeviceChoice], list[ResourceClaim], Problem]:
        """What some claims have already, the other claims, and what those ask for."""
        given, rest, asks, alike = [], list[ResourceClaim](), list[Ask](), []
        for claim in claims:
            if choice := self._given(claim, shelf):
                given.append(choice)
                continue
            numbered = list(enumerate(claim.requests, len(asks)))
            for each in claim.constraints:
                if bound := [at for at, request in numbered if not each.requests or request.name in each.requests]:
                    alike.append((each.attribute, frozenset(bound)))
            asks += [Ask(len(rest), self._selection(request), request.count) for request in claim.requests]
            rest.append(claim)
        return given, rest, Problem(tuple(asks), tuple(alike))

    def _solve(self, problem: Problem, shelf: Devices, node: int) -> list[tuple[int, DeviceId]] | None:
        if not problem.asks:
            return []
        return problem.solve(node, lambda name: name not in self._in_use and name not in shelf.taken, self._catalog)

    def allowed(self, pod: Pod, claims: Sequence[ResourceClaim], shelf: Devices) -> BoolArray:
        given, _, problem = self._split(claims, shelf)
        allowed = np.full(len(self._nodes), all(self._has_seat(pod, claim, shelf) for claim in claims))
        for choice in given:
            allowed &= self._reach.mask(choice.reach)
        if problem.asks:
            facts = (offer.groups_on for _, each, _ in problem.asks for offer in (each.usable, each.withheld))
            allowed &= shelf.possible(problem, facts, lambda node: self._solve(problem, shelf, node) is not None)
        return allowed

    def chooser(self, pod: Pod, stocks: Sequence[Devices]) -> Callable[[int], Choices | None] | None:
        claims = self._claims.get((pod.namespace, pod.constraints.resource_claims))
        return partial(self._choose, pod, claims, stocks[-1]) if claims else None

    def _choose(self, pod: Pod, claims: Sequence[ResourceClaim], shelf: Devices, node: int) -> Choices | None:
        given, rest, problem = self._split(claims, shelf)
        usable = all(self._has_seat(pod, claim, shelf) for claim in claims)
        found = self._solve(problem, shelf, node)
        if found is None or not (usable and all(node in self._reach.nodes(each.reach) for each in given)):
            return None
        names = [request.name for claim in rest for request in claim.requests]
        for position, claim in enumerate(rest):
            devices = tuple([(names[ask], device) for ask, device in found if problem.asks[ask].claim == position])
            given.append(DeviceChoice(claim.key, devices, self._common_reach([device for _, device in devices], node)))
        return tuple(given)

    def _common_reach(self, devices: Sequence[DeviceId], node: int) -> Terms:
        reaches = list({reach: None for each in devices if (reach := self._catalog.devices[each].reach) is not None})
        if len(reaches) < 2:
            return reaches[0] if reaches else None
        if any(len(reach) > 1 or reach[0].fields.requirements for reach in reaches):
            return only_node(self._nodes.names[node])
        return (NodeTerm(Selector().also(each for reach in reaches for each in reach[0].labels.requirements)),)

    def preparation(self, node: int, share: Choices) -> Preparation:
        return Preparation(devices=share, seconds=_WRITE_SECONDS)
