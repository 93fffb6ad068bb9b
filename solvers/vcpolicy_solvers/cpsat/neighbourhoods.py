"""Chooses a few nodes on which rearranging might give a gang more pods."""

from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from vcpolicy.api import FloatArray, IntArray
from vcpolicy_solvers.cpsat.layout import Layout
from vcpolicy_solvers.cpsat.problem import Gang, Group, Part

_LAST_GANGS = 50


class Neighbourhood(NamedTuple):
    nodes: list[int]
    part: Part
    host: int
    """The node that is likeliest to take one more pod of the part."""


class Neighbourhoods:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._problem = layout, layout.problem
        self._random = np.random.default_rng(0)
        self._free = layout.free

    def around(self, gang: Gang, size: int, stopping: bool) -> Neighbourhood | None:
        """Hosts that are nearly free enough, donors with room for their tenants, relatives, and some by chance.

        None if the gang's pods have nowhere to go. With `stopping`, the room of the last gangs counts as free.
        """
        layout = self._layout
        self._free = self._free_without_last(gang) if stopping else layout.free
        short = [parts for parts, count in gang.minimums if sum(layout.pods[part] for part in parts) < count]
        parts = [part for part in (short[-1] if short else gang.parts) if layout.pods[part] < part.count]
        for index in self._random.permutation(len(parts)).tolist():
            if len(candidates := self._candidates(part := parts[index])):
                break
        else:
            return None
        hosts = self._hosts(part, candidates, int(np.clip(part.count - layout.pods[part], 2, max(size // 3, 2))))
        chosen = dict.fromkeys(hosts)
        tenants = [part, *(tenant for node in hosts for tenant in layout.on_node[node])]
        donors = self._donors(part, hosts, tenants, max(size - len(hosts) - size // 3 - size // 5, 1))
        chosen |= dict.fromkeys(donors)
        tenants += [tenant for node in donors for tenant in layout.on_node[node]]
        self._add_relatives(chosen, tenants, len(chosen) + size // 3)
        usable = self._problem.usable_nodes
        for index in self._random.integers(len(usable), size=2 * size).tolist():
            if len(chosen) < size:
                chosen[usable[index]] = None
        return Neighbourhood(sorted(chosen), part, hosts[0])

    def _free_without_last(self, gang: Gang) -> IntArray:
        layout, free = self._layout, self._layout.free.copy()
        later = takewhile(lambda other: other.rank > gang.rank, reversed(self._problem.gangs))
        for other in islice((each for each in later if each.minimums and not layout.lacking(each)), _LAST_GANGS):
            for part in other.parts:
                for node, count in layout.places[part].items():
                    free[:, node] += part.kind.need * count
        return free

    def _best(self, among: IntArray, merit: FloatArray, count: int, noise: float) -> list[int]:
        luck = self._random.gumbel(size=len(among)) * noise * self._random.random()
        return among[np.argsort(-(merit + luck), kind="stable")[:count]].tolist()  # type: ignore[no-any-return]

    def _missing(self, part: Part, free: IntArray) -> FloatArray:
        """By resource and node, the fraction of one pod that does not fit. What is scarce everywhere weighs more."""
        need = part.kind.need[:, None]
        scarcity = need / (self._layout.free.sum(axis=1, keepdims=True, dtype=float) + need + 1e-9)
        return np.maximum(need - free, 0) / np.maximum(need, 1) * scarcity / scarcity.max()  # type: ignore[no-any-return]

    def _hosts(self, part: Part, candidates: IntArray, count: int) -> list[int]:
        layout = self._layout
        missing = self._missing(part, self._free[:, candidates]).sum(axis=0)
        tied = self._missing(part, (self._problem.free - layout.tied)[:, candidates]).any(axis=0)
        return self._best(candidates, -missing - tied, count, 0.5)

    def _donors(self, part: Part, hosts: list[int], tenants: list[Part], count: int) -> list[int]:
        """Nodes with some of what the hosts lack, on which their tenants are allowed."""
        free = self._free
        lacking = int(
            (self._missing(part, free[:, hosts]) + 1e-6 * self._missing(part, 0 * free[:, :1])).sum(axis=1).argmax()
        )
        welcome = np.sum([kind.allowed for kind in {tenant.kind: None for tenant in tenants}], axis=0)
        useful = np.minimum(free[lacking], part.kind.need[lacking]) * welcome
        nodes = useful.nonzero()[0]
        return self._best(nodes, np.log(useful[nodes]), count, 1)

    def _occupied(self, group: Group, parts: list[Part]) -> list[int]:
        return [group.domain_of[node] for part in parts for node in self._layout.places[part]]

    def _candidates(self, part: Part) -> IntArray:
        """The nodes that could take one more pod of the part, once other gangs have moved."""
        kind, layout = part.kind, self._layout
        nodes, fits = self._problem.capacity(kind)
        own = np.zeros(layout.free.shape[1], np.int64)
        own[list(layout.places[part])] = list(layout.places[part].values())
        keep = fits > own[nodes]
        for group in kind.groups:
            if kind not in group.bound or not keep.any():
                continue
            domains = group.domain_of[nodes]
            members = [each for member in group.members for each in member.parts]
            if group.sort == "apart" and not group.limit:
                keep &= ~np.isin(domains, self._occupied(group, [each for each in members if each.gang is part.gang]))
            elif group.sort == "near":
                there = [*group.base, *self._occupied(group, members)]
                keep &= np.isin(domains, there or self._domain_to_found(group, part, nodes[keep], fits[keep]))
            elif group.sort == "spread" and group.compared:
                counts = np.bincount([*self._occupied(group, members), group.domains], minlength=group.domains + 1)
                counts[list(group.base)] += np.array(list(group.base.values()), np.int64)
                keep &= counts[domains] < counts[group.compared].min() + group.limit
        return nodes[keep]

    def _domain_to_found(self, group: Group, part: Part, nodes: IntArray, fits: IntArray) -> list[int]:
        """One with room for the part, going by what is free and what could leave its domain."""
        layout, kind, domains = self._layout, part.kind, group.domain_of[nodes]
        room = np.bincount(domains, fits)
        easy = np.bincount(domains, np.minimum(fits, kind.fits((self._problem.free - layout.tied)[:, nodes])))
        free = np.bincount(domains, np.minimum(fits, kind.fits(self._free[:, nodes])))
        enough = (room >= min(part.count, room.max())).nonzero()[0]
        merit = (np.minimum(easy, 2 * part.count) + np.minimum(free, part.count))[enough] / part.count
        return self._best(enough, merit, 1, 0.3)

    def _add_relatives(self, chosen: dict[int, None], parts: list[Part], size: int) -> None:
        """Pods that must stay near others can move only within their domain, or all together."""
        groups = [group for part in parts for group in part.kind.groups if group.sort == "near"]
        for index in self._random.permutation(len(groups)).tolist()[:2]:
            group = groups[index]
            members = [part for kind in group.members for part in kind.parts]
            nodes = np.isin(group.domain_of, self._occupied(group, members)).nonzero()[0]
            for node in self._random.permutation(nodes).tolist():
                if len(chosen) < size:
                    chosen[node] = None
