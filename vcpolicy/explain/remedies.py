"""The smallest changes that let a job start. Nothing is proposed that the scheduler has not been seen to act on."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vcpolicy.engine.policy import Policy
from vcpolicy.explain.changes import Dial, applied
from vcpolicy.explain.levers import APPROACHES, Lever, add_nodes, repair, wait
from vcpolicy.explain.model import Change, Remedy
from vcpolicy.explain.scene import Scene
from vcpolicy.explain.standstill import Standstill
from vcpolicy.policy import with_solver

_ROUNDS = 10
_MOST_CHANGES = 12
_SPARE_CHANGES = 4
"""A guess with this many more changes than a known remedy is not likely to be cut down to a rival."""

Dials = dict[Hashable, Dial]


class Search:
    def __init__(self, first: Standstill, pod: str | None, seconds: float) -> None:
        self._first, self._scene, self._pod = first, first.scene, pod
        self._key, self._deadline = first.record.key, time.monotonic() + seconds
        # A searching solver takes its whole time limit for each trial, so it has only the last word.
        self._quick = with_solver(self._scene.policy, "greedy")
        self._placed = len(self._placed_in(self._scene))
        self._evictions: dict[tuple[frozenset[Dial], bool], int | None] = {}
        """By the dials tried, and whether under the real solver: what is evicted for the job, or None if it waits."""
        self._most_changes = _MOST_CHANGES
        self.out_of_time = False

    def _placed_in(self, scene: Scene) -> list[str]:
        ours = self._first.record.pods
        return [each.pod.key for each in (*scene.plan.binds, *scene.plan.pipelined) if each.pod.key in ours]

    def _starts(self, scene: Scene) -> bool:
        """Whether more of its pods get a node than before or, if it has none, it is admitted."""
        record = self._first.record
        if not (record.pending or record.gated):
            return any(job.admitted for job in scene.cycle.waiting if job.key == self._key)
        placed = self._placed_in(scene)
        return self._pod in placed if self._pod else len(placed) > self._placed

    def _try(self, dials: Dials, final: bool = False) -> Scene:
        effects = [dial.at(dial.steps) for dial in dials.values() if dial.steps]
        scene = Scene(*applied(self._scene.snapshot, self._scene.policy if final else self._quick, effects))
        evictions = sum(each.for_job == self._key for each in scene.plan.evictions)
        self._evictions[_turned_up(dials), final] = evictions if self._starts(scene) else None
        return scene

    def _cost(self, dials: Dials, final: bool = False) -> int | None:
        """How many pods are evicted for the job after these changes. None if it does not start."""
        final &= self._quick is not self._scene.policy
        if (key := _turned_up(dials)) and (key, final) not in self._evictions:
            self._try(dials, final)
        return self._evictions.get((key, final))

    def _has_time(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return not self.out_of_time

    def _enough(self, levers: Sequence[Lever]) -> Dials | None:
        """Pull levers until the job starts. Other jobs may take what is given, so a dial turned again is doubled."""
        dials: Dials = {}
        still, spent = self._first, set[Lever]()
        for _ in range(_ROUNDS):
            for lever in (repair, *levers):
                turned = {} if lever in spent else _turned(dials, list(lever(still)))
                if turned and len(dials | turned) <= self._most_changes:
                    break
            else:
                return None
            if not self._has_time():
                return None
            before, dials = dials, dials | turned
            scene = self._try(dials)
            if self._starts(scene):
                return dials
            if self._key not in scene.cycle.cluster.jobs:
                return None
            earlier, still = still, Standstill(scene, self._key, self._pod)
            if lever is not levers[-1] and before and still.reason == earlier.reason:
                spent.add(lever)
        return None

    def _cut_down(self, dials: Dials) -> Dials:
        """Until no change can be left out or made one step smaller."""
        settled = 0
        keys = list(dials)[::-1]
        while settled < len(keys):
            key = keys.pop(0)
            keys.append(key)
            dial = dials[key]
            low, high = 0, dial.steps
            # The guess is often just right, or not needed at all.
            probes = [0, high - 1]
            while low < high:
                if not self._has_time():
                    return dials
                steps = probes.pop(0) if probes else (low + high) // 2
                if self._cost(fewer := dials | {key: replace(dial, steps=steps)}) is not None:
                    high, dials = steps, fewer
                else:
                    low = steps + 1
            settled = settled + 1 if high == dial.steps else 1
        return dials

    def remedies(self, better_solver: Policy | None) -> list[Remedy]:
        """`better_solver` is the policy under a solver that has found an arrangement for the job."""
        found: dict[int, Remedy] = {}
        if better_solver and self._starts(Scene(self._scene.snapshot, better_solver)):
            found[-1] = Remedy([Change(f"use the solver {better_solver.solver.name}", [])], 0, True)
        # Those that need few trials go first, so that a time limit cuts off as little as can be.
        for place, levers in sorted(enumerate(APPROACHES), key=lambda each: add_nodes in each[1] or wait in each[1]):
            if dials := self._enough(levers):
                dials = self._cut_down(dials)
                if (evictions := self._cost(dials, final=True)) is not None:
                    effects = [dial.at(dial.steps) for dial in dials.values() if dial.steps]
                    listed = [Change(effect.text, [edit for edit, _ in effect.updates]) for effect in effects]
                    found[place] = Remedy(listed, evictions, not self.out_of_time)
                    self._most_changes = min(self._most_changes, len(listed) + _SPARE_CHANGES)
        distinct: dict[frozenset[str], Remedy] = {}
        for _, remedy in sorted(found.items()):
            distinct.setdefault(frozenset(change.text for change in remedy.changes), remedy)
        ranked = sorted(distinct.values(), key=lambda remedy: len(remedy.changes))
        return [remedy for remedy in ranked if len(remedy.changes) <= len(ranked[0].changes) + 1]


def _turned_up(dials: Dials) -> frozenset[Dial]:
    return frozenset(dial for dial in dials.values() if dial.steps)


def _turned(dials: Dials, wanted: list[Dial]) -> Dials:
    """Those of the wanted dials that can go further. One that is in use keeps its origin in the real snapshot."""
    turned = {}
    for dial in wanted:
        old = dials.get(dial.key)
        new = replace(old, steps=min(max(old.steps + dial.steps, 2 * old.steps), old.most)) if old else dial
        if new != old and new.steps <= new.most:
            turned[dial.key] = new
    return turned
