"""All nodes as arrays, in name order, so that a question is asked of all of them at once."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from vcpolicy.cluster.manifests import Taint
from vcpolicy.cluster.objects import Node
from vcpolicy.cluster.quantity import Amounts
from vcpolicy.cluster.requests import LARGEST
from vcpolicy.cluster.selectors import NodeTerm, Requirement, Selector

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

EACH_NODE = ""
"""The topology key under which every node is a domain of its own."""
_MOST_ARRAYS = 1024


class Memo(dict[K, V]):
    """A dictionary that works out a missing entry, once."""

    __slots__ = ("_make",)

    def __init__(self, make: Callable[[K], V]) -> None:
        self._make = make

    def __missing__(self, key: K) -> V:
        value = self[key] = self._make(key)
        return value


@dataclass(frozen=True, eq=False)
class Domains(Generic[K]):
    """Nodes grouped by a value. `of[node]` indexes `values`; it is `len(values)` for a node that has none."""

    values: list[K]
    ids: Mapping[K, int]
    of: IntArray

    @staticmethod
    def by(values: Iterable[K | None]) -> "Domains[K]":
        listed = list(values)
        distinct = [value for value in dict.fromkeys(listed) if value is not None]
        ids: dict[Any, int] = {value: index for index, value in enumerate(distinct)}
        return Domains(distinct, ids, np.fromiter(map(ids.get, listed, repeat(len(ids))), np.int64, len(listed)))

    @cached_property
    def labelled(self) -> BoolArray:
        return self.of < len(self.values)

    def per_node(self, per_domain: NDArray[Any]) -> NDArray[Any]:
        """Each node's entry of an array that has one for each domain, and a last one for nodes without any."""
        return per_domain[:-1] if len(self.values) == len(self.of) else per_domain.take(self.of)

    def map(self, function: Callable[[K | None], Any], dtype: type = bool) -> NDArray[Any]:
        """`function` of each node's value, called once for each distinct one."""
        return np.array([*map(function, self.values), function(None)], dtype)[self.of]


class NodeTable:
    """Made anew when a node changes. Only the usage arrays change with pods, and only the store changes them."""

    def __init__(self, nodes: Iterable[Node], selects: Callable[[Node], bool]) -> None:
        self.nodes = sorted(nodes, key=attrgetter("name"))
        self.names = [node.name for node in self.nodes]
        self.index = {name: position for position, name in enumerate(self.names)}
        self.selected: BoolArray = np.fromiter(map(selects, self.nodes), bool, len(self.nodes))
        """The nodes that `--node-selector` admits. Others take no pods and add nothing to `total`."""
        self.capacity: Memo[str, IntArray] = Memo(self._capacity)
        self.per_unit: Memo[str, FloatArray] = Memo(self._per_unit)
        """One over the capacity, or 0 where there is none."""
        self.used: Memo[str, IntArray] = Memo(lambda _: np.zeros(len(self), np.int64))
        self.releasing: Memo[str, IntArray] = Memo(lambda _: np.zeros(len(self), np.int64))
        """The part of `used` that terminating pods hold."""
        self.domains: Memo[str, Domains[str]] = Memo(self._domains)
        """By label key."""
        self.derived: Memo[Callable[[NodeTable], Any], Any] = Memo(lambda derive: derive(self))
        """Whatever a function works out from the nodes alone, kept until one changes."""
        self.could_hold = lru_cache(4096)(self._could_hold)
        """Whether some node is large enough for a request's `needs`, were it empty."""

    def __len__(self) -> int:
        return len(self.names)

    def prune(self) -> None:
        """Pods may name any label or resource, and each costs an array. Between cycles, drop what can be made again."""
        if len(self.domains) + len(self.capacity) + len(self.used) > _MOST_ARRAYS:
            for cache in (self.domains, self.capacity, self.per_unit):
                cache.clear()
            for rows in (self.used, self.releasing):
                for resource in [resource for resource, row in rows.items() if not row.any()]:
                    del rows[resource]

    def _capacity(self, resource: str) -> IntArray:
        return np.array([min(node.allocatable.get(resource, 0), LARGEST - 1) for node in self.nodes], np.int64)

    def _per_unit(self, resource: str) -> FloatArray:
        capacity = self.capacity[resource]
        return np.divide(1.0, capacity, out=np.zeros(len(self)), where=capacity > 0)

    def _domains(self, key: str) -> Domains[str]:
        return Domains.by(self.names if key == EACH_NODE else [node.labels.get(key) for node in self.nodes])

    def sum_of(self, amounts: IntArray) -> int:
        """Exact: the halves are summed apart, so that neither overflows."""
        return (int((amounts >> 32) @ self._counted) << 32) + int((amounts & 0xFFFFFFFF) @ self._counted)

    @cached_property
    def _counted(self) -> IntArray:
        return self.selected.astype(np.int64)

    @cached_property
    def total(self) -> Amounts:
        resources = {resource for node in self.nodes for resource in node.allocatable}
        return {resource: self.sum_of(self.capacity[resource]) for resource in sorted(resources)}

    @cached_property
    def taints(self) -> Domains[tuple[Taint, ...]]:
        return Domains.by(node.taints or None for node in self.nodes)

    def everywhere(self) -> BoolArray:
        return np.ones(len(self), bool)

    def _could_hold(self, needs: tuple[tuple[str, int], ...]) -> bool:
        fits = self.selected
        for resource, amount in needs:
            fits = fits & (self.capacity[resource] >= amount)
        return bool(fits.any())

    def _meeting(self, requirement: Requirement, key: str) -> BoolArray:
        domains = self.domains[key]
        if requirement.operator not in ("In", "NotIn"):
            return domains.map(requirement.accepts)
        listed = np.zeros(len(domains.values) + 1, bool)
        listed[[domains.ids[value] for value in requirement.values if value in domains.ids]] = True
        return listed[domains.of] if requirement.operator == "In" else ~listed[domains.of]

    def matching(self, selector: Selector) -> BoolArray:
        allowed = self.everywhere()
        for requirement in selector.requirements:
            allowed &= self._meeting(requirement, requirement.key)
        return allowed

    def matching_any(self, terms: Iterable[NodeTerm]) -> BoolArray:
        allowed = np.zeros(len(self), bool)
        for term in terms:
            matches = self.matching(term.labels)
            for requirement in term.fields.requirements:
                matches &= self._meeting(requirement, EACH_NODE) & (requirement.key == "metadata.name")
            allowed |= matches
        return allowed
