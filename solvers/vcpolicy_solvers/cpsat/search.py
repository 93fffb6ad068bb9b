"""Improves a layout until it is proved the best, or the budget is spent."""

from collections.abc import Hashable
from math import sqrt

from vcpolicy_solvers.cpsat import objective
from vcpolicy_solvers.cpsat.bound import Prospects, has_room, least_need
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.layout import Change, Layout
from vcpolicy_solvers.cpsat.model import WORK_TO_BUILD, Model
from vcpolicy_solvers.cpsat.neighbourhoods import Neighbourhoods
from vcpolicy_solvers.cpsat.problem import MEDIUM, SMALL, Gang
from vcpolicy_solvers.cpsat.variables import Scope
from vcpolicy_solvers.cpsat.whole import Whole

_OTHERS = 8
"""How many later gangs one step may stop."""
_EARLIEST = 3
_STEP_WORK, _STEP_VARIABLES = 0.005, 500
_FEWEST_NODES, _MOST_NODES = (5.0, 13.0, 21.0, 29.0), 40.0
"""Each sweep that stalls moves on to the next floor: room among pods that must stay together needs a wide one."""


class Search:
    def __init__(self, layout: Layout, prospects: Prospects, budget: Budget) -> None:
        self._layout, self._prospects, self._budget = layout, prospects, budget
        self._whole = Whole(layout, prospects, budget)
        self._neighbourhoods = Neighbourhoods(layout)
        kinds = [len({part.kind for part in parts}) for parts in layout.on_node.values() if parts]
        kinds_on_a_node = sum(kinds) / len(kinds) if kinds else 1
        self._size = min(max(sqrt(_STEP_VARIABLES / kinds_on_a_node), _FEWEST_NODES[0]), 12.0)
        self._work, self._fewest_nodes, self._steps = _STEP_WORK, _FEWEST_NODES[0], 0
        self._all_rigid = all(gang.rigid for gang in layout.problem.gangs)

    def run(self) -> bool:
        """Whether the layout ends proved the best."""
        size, stalls, proved = self._layout.problem.size, 0, False
        while not (proved or self._budget.spent):
            if size <= SMALL or (stalls and size <= MEDIUM):
                proved = self._whole.solve(0.1 * 2 ** min(stalls, 20))
            if not proved:
                steps = self._steps
                stalls += not self._sweep(2 + 2 * stalls, stalls > 0)
                proved = self._prospects.exhausted()
                if self._steps == steps and size > MEDIUM:
                    break  # no gang had anything to try, and the next sweep would be the same
                self._fewest_nodes = _FEWEST_NODES[stalls % len(_FEWEST_NODES)]
        if size <= SMALL and self._layout.improved():
            self._whole.follow_scores(0.05)
        return proved

    def _sweep(self, patience: int, stalled: bool) -> bool:
        """Give each gang that might get more a turn, in order. Returns whether any did.

        Filling idle room comes first, as it costs nobody anything. Until that stalls, later gangs are stopped only for
        the earliest few, which weigh the most.
        """
        layout, improved, stops = self._layout, False, 0
        failed: set[Hashable] = set()
        for gang in (*self._prospects.waiting(), *self._prospects.elastic()):
            likeness = (*gang.accounts, *((part.kind, part.count, layout.pods[part]) for part in gang.parts))
            if self._budget.spent:
                break
            if layout.complete(gang) or likeness in failed:
                continue
            advanced = self.advance(gang, patience)
            if not advanced and layout.lacking(gang) and not gang.evictions and (stalled or stops < _EARLIEST):
                advanced, stops = self.advance(gang, patience, stopping=True), stops + 1
            if not advanced:
                failed.add(likeness)
            improved |= advanced
        return improved

    def advance(self, gang: Gang, patience: int, stopping: bool = False) -> bool:
        """Start the gang or, if it has started, add pods. Gives up after `patience` fruitless steps in a row.

        With `stopping`, later gangs may make way. Its pods are gathered step by step, and taken off again unless it
        starts.
        """
        layout, undo, fruitless = self._layout, list[Change](), 0
        if not stopping and layout.lacking(gang) and not self._pooled_room(gang):
            return False
        while fruitless < patience and not self._budget.spent:
            lacking = layout.lacking(gang)
            change = self._step(gang, stopping, clearing=fruitless > 0)
            gain = layout.gain(change)
            undo.append(layout.apply(change))
            if not layout.lacking(gang) and (lacking or gain > (0, 0, 0)):
                return True
            if layout.lacking(gang) < lacking:
                fruitless = 0
            else:
                fruitless += 1
                if layout.lacking(gang) > lacking or gain < (0, 0, 0):
                    layout.apply(undo.pop())
        self._give_up(gang, undo)
        return False

    def _give_up(self, gang: Gang, undo: list[Change]) -> None:
        """The room that was drawn together is kept for the next try, if that costs no other gang anything."""
        layout = self._layout
        before = {part: places for change in reversed(undo) for part, places in change.items()}
        counts_kept = all(sum(before[part].values()) == layout.pods[part] for part in before if part.gang is not gang)
        groups = [group for part in gang.parts for group in part.kind.groups if group.sort != "apart"]
        relied_on = any(part.gang is not gang for group in groups for kind in group.bound for part in kind.parts)
        if counts_kept and not relied_on and layout.lacking(gang):
            before = {part: {} for part in gang.parts}
        layout.apply(before)

    def _pooled_room(self, gang: Gang) -> bool:
        """Whether the gang might fit if all free room were in one place, and elastic pods gave way."""
        layout = self._layout
        if not self._all_rigid:
            return True
        limits = (layout.problem.ceilings - layout.used)[gang.accounts]
        return has_room(least_need(gang, len(layout.free)), layout.free.sum(axis=1, dtype=float), limits)

    def _step(self, gang: Gang, stopping: bool, clearing: bool) -> Change:
        layout, self._steps = self._layout, self._steps + 1
        self._size = max(self._size, self._fewest_nodes)
        if not (near := self._neighbourhoods.around(gang, round(self._size), stopping)):
            self._budget.work -= WORK_TO_BUILD
            return {}
        nodes = near.nodes
        optional = []
        if stopping:
            later = [each for each in layout.gangs_on(nodes) if each.rank > gang.rank and each.minimums]
            optional = sorted(later, key=lambda each: -each.rank)[:_OTHERS]
        model = Model(layout, Scope(nodes, optional, [gang]))
        variables = model.variables
        others, most = objective.others_started(variables)
        if layout.lacking(gang):
            goal = objective.pods_gathered(model.cp, variables, gang) * (most + 1) + others
        else:
            goal = objective.pods_placed(variables)
        if clearing:
            goal = goal * objective.PIECES + objective.room_cleared(model.cp, variables, near.part.kind, near.host)
        outcome = model.maximize(goal, self._budget, self._work, quick=True)
        if not (outcome.change and layout.gain(outcome.change) > (0, 0, 0)):
            self._adapt(outcome.proved)
        return outcome.change or {}

    def _adapt(self, too_easy: bool) -> None:
        """Neighbourhoods grow while they prove fruitless, and shrink while they are too hard."""
        if too_easy:
            self._size, self._work = min(self._size * 1.1, _MOST_NODES), max(self._work * 0.9, _STEP_WORK)
        elif self._size > self._fewest_nodes:
            self._size *= 0.9
        else:
            self._work = min(self._work * 1.5, 10 * _STEP_WORK)
