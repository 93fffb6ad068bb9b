"""Where a pod's PersistentVolumeClaims let it run, and which volumes its unbound ones get."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from vcpolicy.api import (
    SELECTED_NODE,
    Allotment,
    BoolArray,
    Cycle,
    Filter,
    IntArray,
    Ledger,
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

Volumes = Shelf[str, VolumeChoice]
Choices = tuple[VolumeChoice, ...]


class Unbound:
    """The volumes that no claim has yet, and those that name their claim."""

    def __init__(self, volumes: Mapping[str, PersistentVolume]) -> None:
        self.by_class: dict[str, dict[Storage, list[PersistentVolume]]] = {}
        self.kept_for: dict[str, list[PersistentVolume]] = {}
        for volume in volumes.values():
            if volume.available:
                self.by_class.setdefault(volume.storage.storage_class, {}).setdefault(volume.storage, []).append(volume)
            elif volume.claim:
                self.kept_for.setdefault(volume.claim, []).append(volume)


@dataclass(frozen=True, eq=False)
class Supply:
    """How a claim can be met: by a volume that exists or, failing that and on some nodes, by a new one."""

    offer: Offer[str]
    provisions: BoolArray


class Want(NamedTuple):
    claim: PersistentVolumeClaim
    supply: Supply


@dataclass(frozen=True, eq=False)
class _Supplied(Allotment):
    ledger: "VolumeLedger"
    wants: Sequence[Want]

    def allowed(self, world: World) -> BoolArray | None:
        return self.ledger.allowed(self.wants, self.ledger.stocks(world)[-1])

    def describe(self, world: World, refused: BoolArray) -> str:
        claims = (f"{each.name} ({describe_amount('storage', each.storage.size)})" for each, _ in self.wants)
        return f"{self.reason} {', '.join(claims)}"


class VolumeLedger(Ledger[Volumes, Choices]):
    def __init__(self, cycle: Cycle, arguments: PredicatesArguments) -> None:
        self._cluster, self._nodes, self._arguments = cycle.cluster, cycle.nodes, arguments
        self._volumes = cycle.cluster.all(PersistentVolume)
        self._reach: Reach = cycle.nodes.derived[Reach]
        self._wants: dict[tuple[str, tuple[str, ...]], list[Want]] = {}
        self._near: Memo[Terms, Mask] = Memo(
            lambda terms: Mask(self._reach.mask(terms), "from which a bound volume cannot be reached")
        )
        self._in_place = Memo(self._place_mask)
        self._matching, self._among = Memo(self._find_matching), Memo(self._smallest_first)
        self._offers: Memo[tuple[str, ...], Offer[str]] = Memo(self._offer)
        self._supplies = Memo(self._supply)

    def filters(self, pod: Pod) -> tuple[Filter, ...]:
        claims, arguments = self._cluster.all(PersistentVolumeClaim), self._arguments
        filters: list[Filter] = []
        wants: list[Want] = []
        for name in dict.fromkeys(pod.constraints.volume_claims):
            claim = claims.get(key := f"{pod.namespace}/{name}")
            if claim is None or (problem := self._problem(claim, pod)):
                count = counted(len(pod.constraints.volume_claims), "claim")
                state = problem if claim else "does not exist"
                return (Reason("claim", f"a pod has {count}, and PersistentVolumeClaim {key} {state}"),)
            if volume := self._volumes.get(claim.volume):
                if arguments.volume_binding and volume.reach is not None:
                    filters.append(self._near[volume.reach])
                if arguments.volume_zone:
                    filters += [self._in_place[label] for label in volume.labels.items() if label[0] in _PLACE_LABELS]
            elif arguments.volume_binding:
                wants.append(Want(claim, self._supply_for(claim)))
        if wants:
            wants.sort(key=lambda want: want.claim.storage.size)
            self._wants[pod.namespace, pod.constraints.volume_claims] = wants
            filters.append(_Supplied("where no volume is free or can be made for", self, wants))
        return tuple(filters)

    def _problem(self, claim: PersistentVolumeClaim, pod: Pod) -> str | None:
        if claim.made_for[0] == pod.name and claim.made_for[1] != pod.uid:
            return "belongs to an earlier pod of that name"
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
        storage_class = self._cluster.all(StorageClass).get(name)
        if storage_class is None:
            return "is not bound yet" + (f"; its StorageClass {name} does not exist" if name else "")
        return None if storage_class.waits_for_pod else "is not bound yet"

    def _place_mask(self, label: tuple[str, str]) -> Mask:
        """As in Kubernetes, a node with no zone or region at all is taken to be in every one."""
        key, places = label[0], label[1].split("__")
        domains = self._nodes.domains
        own, newer = domains[key], domains[_PLACE_LABELS[key]]
        inside = np.where(own.labelled, own.map(places.__contains__), newer.map(places.__contains__))
        placed = np.logical_or.reduce([domains[each].labelled for each in _PLACE_LABELS])
        return Mask(inside | ~placed | ("" in places), f"outside a bound volume's {key.partition('/')[2]} {label[1]}")

    def _supply_for(self, claim: PersistentVolumeClaim) -> Supply:
        name = claim.storage.storage_class
        if (node := claim.annotations.get(SELECTED_NODE)) is not None:
            return self._supplies[self._offers[()], name, node]
        for volume in self._cluster.derived(PersistentVolume, Unbound).kept_for.get(claim.key, ()):
            if volume.belongs_to(claim) and volume.storage.size >= claim.storage.size:
                return self._supplies[self._offers[volume.name,], "", None]
        return self._supplies[self._matching[claim.storage, claim.selector], name, None]

    def _find_matching(self, wanted: tuple[Storage, Selector]) -> Offer[str]:
        storage, selector = wanted
        sorts = self._cluster.derived(PersistentVolume, Unbound).by_class.get(storage.storage_class, ())
        return self._among[tuple([each for each in sorts if each.suffices_for(storage)]), selector]

    def _smallest_first(self, wanted: tuple[tuple[Storage, ...], Selector]) -> Offer[str]:
        (sorts, selector), by_class = wanted, self._cluster.derived(PersistentVolume, Unbound).by_class
        volumes = (each for sort in sorts for each in by_class[sort.storage_class][sort])
        ranked = sorted((each.storage.size, each.name) for each in volumes if selector.matches(each.labels))
        return self._offers[tuple([name for _, name in ranked])]

    def _offer(self, names: Iterable[str]) -> Offer[str]:
        return Offer(((name, self._reach_of(name)) for name in names), self._reach)

    def _supply(self, key: tuple[Offer[str], str, str | None]) -> Supply:
        offer, class_name, node = key
        storage_class = self._cluster.all(StorageClass).get(class_name)
        provisions = self._reach.mask(storage_class.reach if storage_class and storage_class.driver else ())
        return Supply(offer, provisions if node is None else provisions & self._reach.mask(only_node(node)))

    def _reach_of(self, volume: str) -> Terms:
        return self._volumes[volume].reach if volume in self._volumes else ()

    def _sharers(self, choice: VolumeChoice, node: int) -> IntArray:
        return self._reach.nodes(self._reach_of(choice.volume)) if choice.volume else np.array([node])

    def stock(self, world: World) -> Volumes:
        shelf: Volumes = Shelf(self._reach, self._reach_of)
        for _, node, prepared in promises(self._cluster):
            self.book(shelf, node, prepared.volumes, 1)
        return shelf

    def book(self, stock: Volumes, node: int, share: Choices, change: int) -> None:
        for choice in share:
            stock.settle(choice.claim, choice, filter(None, [choice.volume]), self._sharers(choice, node), change)

    def allowed(self, wants: Sequence[Want], shelf: Volumes) -> BoolArray:
        supplies = tuple([supply for claim, supply in wants if claim.key not in shelf.settled])
        if any(supply.offer.items for supply in supplies):
            facts = (fact for supply in supplies for fact in (supply.offer.groups_on, supply.provisions.tolist()))
            allowed = shelf.possible(supplies, facts, lambda node: _pick(supplies, shelf, node) is not None)
        else:
            allowed = self._nodes.everywhere()
            for supply in supplies:
                allowed &= supply.provisions
        for claim, _ in wants:
            if settled := shelf.settled.get(claim.key):
                allowed &= np.bincount(settled.nodes, minlength=len(allowed)) > 0
        return allowed

    def chooser(self, pod: Pod, stocks: Sequence[Volumes]) -> Callable[[int], Choices | None] | None:
        wants, shelf = self._wants.get((pod.namespace, pod.constraints.volume_claims)), stocks[-1]
        if not wants:
            return None

        def choose(node: int) -> Choices | None:
            shared = [shelf.settled[claim.key] for claim, _ in wants if claim.key in shelf.settled]
            rest = [want for want in wants if want.claim.key not in shelf.settled]
            volumes = _pick([want.supply for want in rest], shelf, node)
            if volumes is None or not all(node in each.nodes for each in shared):
                return None
            return (*[each.choice for each in shared], *map(VolumeChoice, [want.claim.key for want in rest], volumes))

        return choose

    def preparation(self, node: int, share: Choices) -> Preparation:
        return Preparation(volumes=share, seconds=self._arguments.bind_timeout)


def _pick(supplies: Sequence[Supply], shelf: Volumes, node: int) -> list[str] | None:
    """The smallest free volume for each claim, and "" for those that get a new one."""
    wishes = []
    for position, supply in enumerate(supplies):
        free = (name for name in supply.offer.on(node) if name not in shelf.taken)
        wishes.append([*islice(free, len(supplies)), *([f"/{position}"] if supply.provisions[node] else ())])
    picked = one_each(wishes)
    return None if picked is None else ["" if name.startswith("/") else name for name in picked]
