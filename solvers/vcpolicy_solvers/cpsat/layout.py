"""Where the pods of a problem are, as the search changes it."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from vcpolicy_solvers.cpsat.problem import Gang, Part, Places, Problem

Change = dict[Part, Places]
"""The new places of some parts."""


def shortfall(gang: Gang, pods_of: Callable[[Part], int]) -> int:
    return sum(max(count - sum(map(pods_of, parts)), 0) for parts, count in gang.minimums)


class Layout:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.free = problem.free.copy()
        self.tied = np.zeros_like(problem.free)
        """What pods take that must stay near others, and so are hard to move."""
        self.used = np.zeros_like(problem.floors)
        self.places: dict[Part, Places] = {part: {} for gang in problem.gangs for part in gang.parts}
        self.pods = dict.fromkeys(self.places, 0)
        self.on_node: defaultdict[int, dict[Part, int]] = defaultdict(dict)
        self.apply(problem.start)

    def apply(self, change: Change) -> Change:
        """Returns the change that undoes it."""
        before = {part: self.places[part] for part in change}
        nodes: list[int] = []
        counts: list[int] = []
        needs = []
        for part, places in change.items():
            for node in before[part]:
                del self.on_node[node][part]
            for node, count in places.items():
                self.on_node[node][part] = count
            nodes += (*before[part], *places)
            counts += (*before[part].values(), *[-count for count in places.values()])
            needs += [part.kind.need] * (len(before[part]) + len(places))
            if more := sum(places.values()) - self.pods[part]:
                self.pods[part] += more
                for account in part.gang.accounts:
                    self.used[account] += part.kind.need * more
            self.places[part] = places
            if any(group.sort == "near" for group in part.kind.groups):
                for node in {*before[part], *places}:
                    self.tied[:, node] += part.kind.need * (places.get(node, 0) - before[part].get(node, 0))
        if nodes:
            np.add.at(self.free.T, nodes, np.array(needs) * np.array(counts)[:, None])
        return before

    def lacking(self, gang: Gang) -> int:
        """0 once the gang has started."""
        return shortfall(gang, self.pods.__getitem__)

    def complete(self, gang: Gang) -> bool:
        return all(self.pods[part] == part.count for part in gang.parts)

    def gangs_on(self, nodes: Iterable[int]) -> dict[Gang, None]:
        return {part.gang: None for node in nodes for part in self.on_node[node]}

    def gain(self, change: Change) -> tuple[int, int, int]:
        """What a change does to each level of the objective. It is an improvement if this exceeds (0, 0, 0)."""
        after = {part: sum(places.values()) for part, places in change.items()}
        first = saved = 0
        for gang in sorted({part.gang for part in change}, key=lambda gang: gang.rank):
            starts = (not shortfall(gang, lambda part: after.get(part, self.pods[part]))) - (not self.lacking(gang))
            if gang.evictions:
                saved += starts * gang.evictions
            else:
                first = first or starts
        return first, saved, sum(pods - self.pods[part] for part, pods in after.items())

    def improved(self) -> bool:
        """Whether it is better than where it started."""
        start = self.problem.start
        back = {part: start.get(part, {}) for part, places in self.places.items() if places != start.get(part, {})}
        return self.gain(back) < (0, 0, 0)
