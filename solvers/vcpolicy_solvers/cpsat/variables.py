"""The unknowns of one model: how many pods of each kind go on each node, and which gangs start."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ortools.sat.python.cp_model import CpModel, CpSolver, IntVar, LinearExpr

from vcpolicy_solvers.cpsat.layout import Change, Layout
from vcpolicy_solvers.cpsat.problem import Gang, Kind, Part, Places

Term = LinearExpr | int


@dataclass(frozen=True)
class Scope:
    """What a model may change. Pods on other nodes stay, unless their gang is stopped."""

    nodes: Sequence[int]
    optional: Sequence[Gang] = ()
    """These may start or stop. Other gangs that have started stay so."""
    growing: Sequence[Gang] = ()
    """These may gain pods although they have none on the nodes. One that has not started may be placed in part."""


class Variables:
    def __init__(self, model: CpModel, layout: Layout, scope: Scope) -> None:
        self._model, self.layout, self.scope = model, layout, scope
        self._here, self._hints = set(scope.nodes), list[int]()
        self.gangs = layout.gangs_on(scope.nodes) | dict.fromkeys((*scope.optional, *scope.growing))
        self.partial = {gang for gang in scope.growing if layout.lacking(gang)}
        self.starts: dict[Gang, IntVar] = {gang: self._new(1, int(not layout.lacking(gang))) for gang in scope.optional}
        self.inside: dict[Part, Term] = {}
        """How many of its pods are on the scope's nodes."""
        self.pods: dict[Part, Term] = {}
        """And on any node."""
        self.counts: dict[Kind, dict[int, IntVar]] = {}
        self.parts_of: dict[Kind, list[Part]] = {}
        self.most: dict[Kind, int] = {}
        self.free = layout.free[:, scope.nodes]
        """By resource and node of the scope, without any pod that may move."""
        present: dict[Part, int] = {}
        before: dict[Kind, Places] = {}
        for column, node in enumerate(scope.nodes):
            for part, count in layout.on_node[node].items():
                self.free[:, column] += part.kind.need * count
                present[part] = present.get(part, 0) + count
                places = before.setdefault(part.kind, {})
                places[node] = places.get(node, 0) + count
        for gang in self.gangs:
            for part in gang.parts:
                self._add_part(part, present.get(part, 0))
        nodes = np.array(scope.nodes, np.int64)
        for kind, most in self.most.items():
            fits, places = np.minimum(kind.fits(self.free), most) * kind.allowed[nodes], before.get(kind, {})
            self.counts[kind] = {
                node: self._new(fit, places.get(node, 0))
                for node, fit in zip(scope.nodes, fits.tolist(), strict=True)
                if fit
            }
        model.proto.solution_hint.vars.extend(range(len(self._hints)))
        model.proto.solution_hint.values.extend(self._hints)

    def _new(self, most: int, hint: int) -> IntVar:
        self._hints.append(hint)
        return self._model.new_int_var(0, most, "")

    def _add_part(self, part: Part, present: int) -> None:
        outside = self.layout.pods[part] - present
        starts, room = self.starts.get(part.gang, 1), part.count - outside
        fixed = not room or (part.gang.rigid and part.gang not in self.partial)
        self.inside[part] = room * starts if fixed else self._new(room, present)
        self.pods[part] = self.inside[part] + outside * starts
        if room:
            self.parts_of.setdefault(part.kind, []).append(part)
            self.most[part.kind] = self.most.get(part.kind, 0) + room

    def cells(self, kind: Kind) -> Iterator[tuple[int, Term]]:
        """All pods of a kind, as pairs of node and number."""
        yield from self.counts.get(kind, {}).items()
        for part in kind.parts:
            for node, count in self.layout.places[part].items():
                if node not in self._here:
                    yield node, count * self.starts.get(part.gang, 1)

    def change(self, solver: CpSolver) -> Change:
        """The solution, as a change to the layout."""
        change: Change = {}
        for gang in self.gangs:
            stays = gang not in self.starts or solver.value(self.starts[gang])
            for part in gang.parts:
                change[part] = {n: c for n, c in self.layout.places[part].items() if stays and n not in self._here}
        for kind, counts in self.counts.items():
            left = {node: count for node, variable in counts.items() if (count := solver.value(variable))}
            wanted = {part: solver.value(self.inside[part]) for part in self.parts_of[kind]}
            # Pods of a kind are interchangeable, so those that can stay where they are do.
            for part in wanted:
                wanted[part] -= _take(left, self.layout.places[part], wanted[part], change[part])
            for part, count in wanted.items():
                _take(left, dict(left), count, change[part])
        return {part: places for part, places in change.items() if places != self.layout.places[part]}


def _take(left: Places, offered: Places, wanted: int, into: Places) -> int:
    taken = 0
    for node, most in offered.items():
        if count := min(most, left.get(node, 0), wanted - taken):
            left[node] -= count
            into[node] = into.get(node, 0) + count
            taken += count
    return taken


def total(terms: Collection[Term]) -> Term:
    """Their sum, which stays a plain number if they all are."""
    return sum(terms) if all(type(term) is int for term in terms) else LinearExpr.sum(list(terms))
