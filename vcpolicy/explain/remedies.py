"""The smallest changes that let a job start. Nothing is proposed that the scheduler has not been seen to act on."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vcpolicy.engine.policy import Policy
from vcpolicy.explain.changes import Dial, applied
from vcpolicy.explain.levers import APPROACHES, Lever, repair
from vcpolicy.explain.model import Change, Remedy
from vcpolicy.explain.scene import Scene
from vcpolicy.explain.standstill import Standstill
from vcpolicy.policy import with_solver

_ROUNDS = 10
_MOST_CHANGES = 12

Dials = dict[Hashable, Dial]


class Search:
    def __init__(self, first: Standstill, pod: str | None, seconds: float) -> None:
        self._first, self._scene, self._pod = first, first.scene, pod
        self._key, self._deadline = first.record.key, time.monotonic() + seconds
        # A searching solver takes its whole time limit for each trial, so it has only the last word.
        self._quick = with_solver(self._scene.policy, "greedy")
        self._placed = len(self._placed_in(self._scene))
        self._verdicts: dict[frozenset[Dial], bool] = {}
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
        return Scene(*applied(self._scene.snapshot, self._scene.policy if final else self._quick, effects))

    def _has_time(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return not self.out_of_time

    def _works(self, dials: Dials) -> bool:
        key = frozenset(dial for dial in dials.values() if dial.steps)
        if key not in self._verdicts:
            self._verdicts[key] = bool(key) and self._starts(self._try(dials))
        return self._verdicts[key]

    def _enough(self, levers: Sequence[Lever]) -> Dials | None:
        """Pull levers until the job starts. Other jobs may take what is given, so a dial turned again is doubled."""
        dials: Dials = {}
        still, spent = self._first, set[Lever]()
        for _ in range(_ROUNDS):
            for lever in (repair, *levers):
                turned = {} if lever in spent else _turned(dials, list(lever(still)))
                if turned and len(dials | turned) <= _MOST_CHANGES:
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
                if self._works(fewer := dials | {key: replace(dial, steps=steps)}):
                    high, dials = steps, fewer
                else:
                    low = steps + 1
            settled = settled + 1 if high == dial.steps else 1
        return dials

    def remedies(self, better_solver: Policy | None) -> list[Remedy]:
        """`better_solver` is the policy under a solver that has found an arrangement for the job."""
        found: dict[frozenset[str], Remedy] = {}
        if better_solver and self._starts(Scene(self._scene.snapshot, better_solver)):
            found[frozenset()] = Remedy([Change(f"use the solver {better_solver.solver.name}", [])], 0, True)
        for levers in APPROACHES:
            if dials := self._enough(levers):
                dials = self._cut_down(dials)
                effects = [dial.at(dial.steps) for dial in dials.values() if dial.steps]
                texts = frozenset(effect.text for effect in effects)
                if texts not in found and self._starts(scene := self._try(dials, final=True)):
                    evictions = sum(each.for_job == self._key for each in scene.plan.evictions)
                    listed = [Change(effect.text, [edit for edit, _ in effect.updates]) for effect in effects]
                    found[texts] = Remedy(listed, evictions, not self.out_of_time)
        ranked = sorted(found.values(), key=lambda remedy: len(remedy.changes))
        return [remedy for remedy in ranked if len(remedy.changes) <= len(ranked[0].changes) + 1]


def _turned(dials: Dials, wanted: list[Dial]) -> Dials:
    """Those of the wanted dials that can go further. One that is in use keeps its origin in the real snapshot."""
    turned = {}
    for dial in wanted:
        old = dials.get(dial.key)
        new = replace(old, steps=min(max(old.steps + dial.steps, 2 * old.steps), old.most)) if old else dial
        if new != old and new.steps <= new.most:
            turned[dial.key] = new
    return turned
