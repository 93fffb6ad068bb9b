"""Where a pod's PersistentVolumeClaims let it run, and which volumes its unbound ones get."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, islice
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from vcpolicy.api import (
    SELECTED_NODE,
    Allotment,
    BoolArray,
    Cycle,
    Filter,
    IntArray,
    Mask,
    Memo,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    Preparation,
    Reason,
    Selector,
    Storage,
    StorageClass,
    VolumeChoice,
    World,
    counted,
    describe_amount,
    only_node,
)
from vcpolicy.plugins.claiming import ClaimLedger, volume_claims
from vcpolicy.plugins.predicates.arguments import PredicatesArguments
from vcpolicy.plugins.predicates.offers import Offer, Reach, Shelf, Terms, one_each, promises

_ZONE, _REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
_PLACE_LABELS = {
    _ZONE: _ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": _ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}
"""Each with the node label that stands in for it."""
_SIZE = attrgetter("storage.size")

Volumes = Shelf[str, VolumeChoice]
Choices = tuple[VolumeChoice, ...]
"""One for each want. Only a shared claim is named."""


class Unbound:
    """The volumes that no claim has yet, and those that name their claim."""

    def __init__(self, volumes: Mapping[str, PersistentVolume]) -> None:
        self.by_class: dict[str, list[PersistentVolume]] = {}
        """Smallest first."""
        self.kept_for: dict[str, list[PersistentVolume]] = {}
        for volume in sorted(volumes.values(), key=attrgetter("storage.size", "name")):
            if volume.deleting:
                continue
            if volume.available:
                self.by_class.setdefault(volume.storage.storage_class, []).append(volume)
            elif volume.claim:
                self.kept_for.setdefault(volume.claim, []).append(volume)


@dataclass(frozen=True, eq=False)
class Supply:
    """How a claim can be met: by a volume that exists or, failing that and on some nodes, by a new one."""

    offer: Offer[str]
    first: int
    """The position of the first that is large enough."""
    provisions: BoolArray


Wants = tuple[tuple[str, Supply], ...]
"""For each unbound claim, smallest first: its key if other pods use it too, and how it can be met."""
Needs = tuple[tuple[Filter, ...], Wants]


@dataclass(frozen=True, eq=False)
class _Supplied(Allotment):
    ledger: "VolumeLedger"
    wants: Wants
    claims: Sequence[PersistentVolumeClaim]

    def allowed(self, world: World) -> BoolArray | None:
        return self.ledger.allowed(self.wants, self.ledger.stocks(world)[-1])

    def describe(self, world: World, refused: BoolArray) -> str:
        claims = (f"{each.name} ({describe_amount('storage', each.storage.size)})" for each in self.claims)
        return f"{self.reason} {', '.join(claims)}"


class VolumeLedger(ClaimLedger[Needs, Volumes, Choices]):
    def __init__(self, cycle: Cycle, arguments: PredicatesArguments) -> None:
        super().__init__(cycle, volume_claims)
        self._arguments = arguments
        self._claims, self._volumes = cycle.cluster.all(PersistentVolumeClaim), cycle.cluster.all(PersistentVolume)
        self._classes, self._unbound = cycle.cluster.all(StorageClass), cycle.cluster.derived(PersistentVolume, Unbound)
        self._reach: Reach = cycle.nodes.derived[Reach]
        self._nodes_of: Memo[str, IntArray] = Memo(lambda volume: self._reach.nodes(self._reach_of(volume)))
        self._wanting: dict[Pod, list[PersistentVolumeClaim]] = {}
        self._near: Memo[Terms, Mask] = Memo(
            lambda terms: Mask(self._reach.mask(terms), "from which a bound volume cannot be reached")
        )
        self._in_place = Memo(self._place_mask)
        self._matching, self._of_any_size = Memo(self._find_matching), Memo(self._find_of_any_size)
        self._offers: Memo[tuple[str, ...], Offer[str]] = Memo(self._offer)
        self._supplies = Memo(self._supply)

    def needs_of(self, pod: Pod, keys: Sequence[str]) -> Needs:
        arguments, masks, wanting = self._arguments, list[Filter](), []
        for key in keys:
            claim = self._claims.get(key)
            if claim is None or (problem := self._problem(claim, pod)):
                state = problem if claim else "does not exist"
                message = f"a pod has {counted(len(keys), 'claim')}, and PersistentVolumeClaim {key} {state}"
                return (Reason("claim", message),), ()
            if volume := self._volumes.get(claim.volume):
                if arguments.volume_binding and volume.reach is not None:
                    masks.append(self._near[volume.reach])
                if arguments.volume_zone:
                    masks += [self._in_place[label] for label in volume.labels.items() if label[0] in _PLACE_LABELS]
            elif arguments.volume_binding:
                wanting.append(claim)
        self._wanting[pod] = wanting = sorted(wanting, key=_SIZE)
        return tuple(masks), tuple([(self.if_shared(claim.key), self._supply_for(claim)) for claim in wanting])

    def filters_for(self, pod: Pod, needs: Needs) -> tuple[Filter, ...]:
        masks, wants = needs
        reason = "where no volume is free or can be made for"
        return (*masks, _Supplied(reason, self, wants, self._wanting[pod])) if wants else masks

    def _problem(self, claim: PersistentVolumeClaim, pod: Pod) -> str | None:
        if pod.claims and claim.key in pod.claims.ephemeral and claim.made_for != (pod.name, pod.uid):
            return "belongs to an earlier pod of that name" if claim.made_for[0] == pod.name else "was not made for it"
        if claim.deleting:
            return "is being deleted"
        if claim.volume:
            volume = self._volumes.get(claim.volume)
            if volume is None or claim.phase == "Lost":
                return f"names the volume {claim.volume}, which {'is lost' if volume else 'does not exist'}"
            if volume.claim and not volume.belongs_to(claim):
                return f"names the volume {claim.volume}, which belongs to another claim"
            return "is not bound yet" if claim.phase == "Pending" else None
        name = claim.storage.storage_class
        storage_class = self._classes.get(name)
        if storage_class is None:
            return "is not bound yet" + (f"; its StorageClass {name} does not exist" if name else "")
        return None if storage_class.waits_for_pod else "is not bound yet"

    def _place_mask(self, label: tuple[str, str]) -> Mask:
        """As in Kubernetes, a node with no zone or region at all is taken to be in every one."""
        key, places = label[0], label[1].split("__")
        domains = self.nodes.domains
        own, newer = domains[key], domains[_PLACE_LABELS[key]]
        inside = np.where(own.labelled, own.map(places.__contains__), newer.map(places.__contains__))
        placed = np.logical_or.reduce([domains[each].labelled for each in _PLACE_LABELS])
        return Mask(inside | ~placed | ("" in places), f"outside a bound volume's {key.partition('/')[2]} {label[1]}")

    def _supply_for(self, claim: PersistentVolumeClaim) -> Supply:
        name = claim.storage.storage_class
        if (node := claim.annotations.get(SELECTED_NODE)) is not None:
            return self._supplies[self._offers[()], 0, name, node]
        for volume in self._unbound.kept_for.get(claim.key, ()):
            if volume.belongs_to(claim) and volume.storage.suffices_for(claim.storage, kept=True):
                return self._supplies[self._offers[volume.name,], 0, "", None]
        return self._matching[claim.storage, claim.selector]

    def _find_matching(self, wanted: tuple[Storage, Selector]) -> Supply:
        storage, selector = wanted
        offer = self._of_any_size[replace(storage, size=0), selector]
        first = bisect_left(offer.items, storage.size, key=lambda name: self._volumes[name].storage.size)
        return self._supplies[offer, first, storage.storage_class, None]

    def _find_of_any_size(self, wanted: tuple[Storage, Selector]) -> Offer[str]:
        storage, selector = wanted
        volumes = self._unbound.by_class.get(storage.storage_class, ())
        return self._offers[
            tuple([v.name for v in volumes if v.storage.suffices_for(storage) and selector.matches(v.labels)])
        ]

    def _offer(self, names: Iterable[str]) -> Offer[str]:
        return Offer(((name, self._reach_of(name)) for name in names), self._reach)

    def _supply(self, key: tuple[Offer[str], int, str, str | None]) -> Supply:
        offer, first, class_name, node = key
        storage_class = self._classes.get(class_name)
        provisions = self._reach.mask(storage_class.reach if storage_class and storage_class.driver else ())
        return Supply(offer, first, provisions if node is None else provisions & self._reach.mask(only_node(node)))

    def _reach_of(self, volume: str) -> Terms:
        return self._volumes[volume].reach if volume in self._volumes else ()

    def stock(self, world: World) -> Volumes:
        shelf: Volumes = Shelf(self._nodes_of)
        for _, node, prepared in promises(self.cluster):
            self.book(shelf, node, prepared.volumes, 1)
        return shelf

    def book(self, stock: Volumes, node: int, share: Choices, change: int) -> None:
        for choice in share:
            if choice.claim:
                sharers = self._nodes_of[choice.volume] if choice.volume else np.array([node])
                if not stock.settle(choice.claim, choice, sharers, change):
                    continue
            if choice.volume:
                stock.take((choice.volume,), change)

    def still_free(self, stocks: Sequence[Volumes], node: int, share: Choices) -> bool:
        shelf = stocks[-1]
        for choice in share:
            if settled := shelf.settled.get(choice.claim):
                if settled.choice != choice or node not in settled.nodes:
                    return False
            elif choice.volume in shelf.taken:
                return False
        return True

    def allowed(self, wants: Wants, shelf: Volumes) -> BoolArray:
        supplies = tuple([supply for key, supply in wants if key not in shelf.settled])
        if any(supply.offer.items for supply in supplies):
            facts = (fact for supply in supplies for fact in (supply.offer.groups_on, supply.provisions.tolist()))
            allowed = shelf.possible(supplies, facts, partial(_can_pick, supplies, shelf))
        else:
            allowed = self.nodes.everywhere()
            for supply in supplies:
                allowed &= supply.provisions
        for key, _ in wants:
            if settled := shelf.settled.get(key):
                allowed &= np.bincount(settled.nodes, minlength=len(allowed)) > 0
        return allowed

    def chooser(self, pod: Pod, stocks: Sequence[Volumes]) -> Callable[[int], Choices | None] | None:
        needs = self.needs[pod]
        return partial(_choose, needs[1], stocks[-1]) if needs and needs[1] else None

    def preparation(self, pod: Pod, node: int, share: Choices) -> Preparation:
        named = [
            VolumeChoice(claim.key, choice.volume) for claim, choice in zip(self._wanting[pod], share, strict=True)
        ]
        return Preparation(volumes=tuple(named), seconds=self._arguments.bind_timeout)


def _choose(wants: Wants, shelf: Volumes, node: int) -> Choices | None:
    volumes = _pick([supply for key, supply in wants if key not in shelf.settled], shelf, node)
    if volumes is None:
        return None
    choices = []
    for key, _ in wants:
        if (settled := shelf.settled.get(key)) and node not in settled.nodes:
            return None
        choices.append(settled.choice if settled else VolumeChoice(key, volumes.pop(0).partition("/")[0]))
    return tuple(choices)


def _can_pick(supplies: Sequence[Supply], shelf: Volumes, node: int) -> bool:
    return _pick(supplies, shelf, node) is not None


def _pick(supplies: Sequence[Supply], shelf: Volumes, node: int) -> list[str] | None:
    """The smallest free volume for each claim. For one that gets a new volume, a name that starts with a slash."""
    wishes: list[list[str]] = []
    for supply in supplies:
        offered = supply.offer.on(node, supply.first) if supply.offer.groups_on[node] else ()
        free = [*islice(filterfalse(shelf.taken.__contains__, offered), len(supplies))]
        wishes.append([*free, f"/{len(wishes)}"] if supply.provisions[node] else free)
    return one_each(wishes)
