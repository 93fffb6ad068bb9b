"""The smallest changes that let a job start. Nothing is proposed that the scheduler has not been seen to act on."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isqrt

from vcpolicy.cluster.quantity import Amounts
from vcpolicy.engine.policy import Policy
from vcpolicy.explain.changes import Dial, Effect
from vcpolicy.explain.levers import APPROACHES, Lever, repair, wait
from vcpolicy.explain.model import Change, Remedy
from vcpolicy.explain.scene import Scene
from vcpolicy.explain.standstill import Standstill
from vcpolicy.explain.trials import Trials
from vcpolicy.policy import with_solver

_ROUNDS = 10
_MOST_CHANGES = 12
_SPARE_CHANGES = 2
"""A guess with more changes than this beyond a known remedy is not likely to be cut down to a rival."""
_GROWTH = 4
_PRECISION = 8
"""An amount is cut down to within one step, or one part in this many."""

Dials = dict[Hashable, Dial]


class Search:
    """Questions the standstill at once, since the first trial changes its cluster."""

    def __init__(self, first: Standstill, pod: str | None, seconds: float) -> None:
        self._key, self._pod, self._deadline = first.record.key, pod, time.monotonic() + seconds
        self._policy, self._reason, self._claims = first.scene.policy, first.reason, first.claims
        self._first = {lever: list(lever(first)) for lever in {repair}.union(*APPROACHES)}
        self._trials = Trials(first.scene, self._key, pod)
        # A searching solver takes its whole time limit for each trial, so it has only the last word.
        self._quick = with_solver(self._policy, "greedy")
        self._evictions: dict[frozenset[Dial], int | None] = {frozenset(): None}
        """By the dials tried: how many pods are evicted for the job, or None if it waits."""
        self._found: dict[frozenset[Hashable], tuple[int, Remedy]] = {}
        """By the keys of their dials, each with its place in the answer."""
        self._most_changes = _MOST_CHANGES
        self.out_of_time = False

    def _evicted(self, scene: Scene) -> int | None:
        return sum(each.for_job == self._key for each in scene.plan.evictions) if self._trials.starts(scene) else None

    def _try(self, dials: Dials) -> Scene:
        scene = self._trials.run(_effects(dials), self._quick)
        self._evictions[_turned_up(dials)] = self._evicted(scene)
        return scene

    def _has_time(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return not self.out_of_time

    def _works(self, dials: Dials, dial: Dial, steps: int) -> bool:
        dials = dials | {dial.key: replace(dial, steps=steps)}
        if _turned_up(dials) not in self._evictions and self._has_time():
            self._try(dials)
        return self._evictions.get(_turned_up(dials)) is not None

    def _sized(self, dials: Dials, dial: Dial, claims: Mapping[str, Amounts]) -> Dial:
        """Set to where the job's limits just allow what is claimed, if it can take them there."""

        def allows(steps: int) -> bool:
            return self._trials.allows(_effects(dials | {dial.key: replace(dial, steps=steps)}), self._quick, claims)

        low, high = 1, dial.steps
        for _ in range(_ROUNDS):
            if allows(high):
                return replace(dial, steps=_least(allows, low, high))
            if high == dial.most or not self._has_time():
                break
            low, high = high + 1, min(high * _GROWTH, dial.most)
        return dial

    def _enough(self, levers: Sequence[Lever]) -> Dials | None:
        """Pull levers until the job starts. Other jobs may take what is given, so a dial turned again goes far."""
        dials: Dials = {}
        still: Standstill | None = None
        reason, claims, spent = self._reason, self._claims, set[Lever]()
        for _ in range(_ROUNDS):
            for lever in (each for each in (repair, *levers) if each not in spent):
                turned = _turned(dials, lever(still) if still else self._first[lever])
                if turned and len(dials | turned) <= self._most_changes:
                    break
            else:
                return None
            if frozenset(dials | turned) in self._found or not self._has_time():
                return None
            if claims and len(turned) == 1 and (dial := next(iter(turned.values()))).widens and dial.key not in dials:
                turned = {dial.key: self._sized(dials, dial, claims)}
            before, dials = dials, dials | turned
            if self._trials.starts(scene := self._try(dials)):
                return dials
            if self._key not in scene.cycle.cluster.jobs:
                return None
            still = Standstill(scene, self._key, self._pod)
            if lever is not levers[-1] and before and still.reason == reason:
                spent.add(lever)
            reason, claims = still.reason, still.claims
        return None

    def _failed_with(self, dials: Dials, dial: Dial) -> int:
        """The most steps below the dial's that were seen to be too few, beside these other dials."""
        others = _turned_up(dials) - {dial}
        failed = (tried - others for tried, cost in self._evictions.items() if cost is None and others <= tried)
        alone = (each for more in failed if len(more) == 1 for each in more if each.key == dial.key)
        return max((each.steps for each in alone if each.steps < dial.steps), default=0)

    def _cut_down(self, dials: Dials) -> Dials:
        """Until no change can be left out or made smaller."""
        dials = self._without_spares(dials)
        for dial in reversed(list(dials.values())):
            steps = _least(partial(self._works, dials, dial), self._failed_with(dials, dial) + 1, dial.steps)
            dials = dials | {dial.key: replace(dial, steps=steps)}
        return self._without_spares(dials)

    def _without_spares(self, dials: Dials) -> Dials:
        kept = dials
        for dial in reversed(dials.values()):
            if self._works(kept, dial, 0):
                kept = {key: other for key, other in kept.items() if other is not dial}
        return dials if kept is dials else self._without_spares(kept)

    def _confirmed(self, dials: Dials) -> Remedy | None:
        effects, evictions = _effects(dials), self._evictions[_turned_up(dials)]
        if self._quick is not self._policy:
            evictions = self._evicted(self._trials.run(effects, self._policy))
        listed = [Change(effect.text, [edit for edit, _ in effect.updates]) for effect in effects]
        return None if evictions is None else Remedy(listed, evictions, not self.out_of_time)

    def remedies(self, better_solver: Policy | None) -> list[Remedy]:
        """`better_solver` is the policy under a solver that has found an arrangement for the job."""
        found = self._found
        if better_solver and self._trials.starts(self._trials.run((), better_solver)):
            found[frozenset()] = -1, Remedy([Change(f"use the solver {better_solver.solver.name}", [])], 0, True)
        for place, levers in self._approaches():
            if (dials := self._enough(levers)) and (remedy := self._confirmed(dials := self._cut_down(dials))):
                found.setdefault(frozenset(dials), (place, remedy))
                self._most_changes = min(self._most_changes, len(remedy.changes) + _SPARE_CHANGES)
        ranked = [remedy for _, remedy in sorted(found.values(), key=lambda each: (len(each[1].changes), each[0]))]
        return [remedy for remedy in ranked if len(remedy.changes) <= len(ranked[0].changes) + 1]

    def _approaches(self) -> list[tuple[int, Sequence[Lever]]]:
        """Those that begin differently. Short guesses go first: a remedy among them rules out long ones."""
        by_offers: dict[tuple[Lever, ...], tuple[int, Sequence[Lever]]] = {}
        for place, levers in enumerate(APPROACHES):
            offers = tuple(lever for lever in levers if self._first[lever])
            by_offers.setdefault(levers if self._first[repair] else offers, (place, levers))
        # Other jobs take the room of those that leave, so a list to wait for tends to grow.
        order = sorted(by_offers, key=lambda offers: (wait in offers, sum(len(self._first[each]) for each in offers)))
        return [by_offers[offers] for offers in order]


def _least(works: Callable[[int], bool], low: int, high: int) -> int:
    """About the least amount from `low` on that works, given that `high` does. That is often just right."""
    probe = high - max(high // _PRECISION, 1)
    while high - low >= max(high // _PRECISION, 1):
        if works(probe):
            high = probe
        else:
            low = probe + 1
        probe = max(isqrt(low * high), high // 2)
    return high


def _effects(dials: Dials) -> list[Effect]:
    return [dial.at(dial.steps) for dial in dials.values() if dial.steps]


def _turned_up(dials: Dials) -> frozenset[Dial]:
    return frozenset(dial for dial in dials.values() if dial.steps)


def _turned(dials: Dials, wanted: Iterable[Dial]) -> Dials:
    """Those of the wanted dials that can go further. One that is in use keeps its origin in the real snapshot."""
    turned = {}
    for dial in wanted:
        old = dials.get(dial.key)
        new = replace(old, steps=min(max(old.steps + dial.steps, _GROWTH * old.steps), old.most)) if old else dial
        if new != old and new.steps <= new.most:
            turned[dial.key] = new
    return turned
