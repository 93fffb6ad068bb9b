"""Choosing the domain for a `Together` rule. Inside one, pods are placed as any others are."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcpolicy.cluster.hypernodes import Tier
from vcpolicy.cluster.nodes import BoolArray, FloatArray, IntArray
from vcpolicy.cluster.quantity import Amounts, describe_amount
from vcpolicy.cluster.requests import Request
from vcpolicy.engine.crowding import crowding_rules, most_by_rules
from vcpolicy.engine.statement import check_array
from vcpolicy.engine.sub_groups import SubGroup
from vcpolicy.engine.together import Together
from vcpolicy.engine.vocabulary import Mask, Reason, counted
from vcpolicy.engine.work import Shape
from vcpolicy.engine.world import World

Wanted = Sequence[tuple[Shape, int]]
"""How many pods of each shape are to be placed."""

Slots = NDArray[Any]


class Domain(NamedTuple):
    tier: Tier
    id: int

    @property
    def name(self) -> str:
        return self.tier.domains.values[self.id]


def slots_in(world: World, shape: Shape) -> IntArray:
    """How many pods of the shape each node that it may use has the resources for."""
    slots = None
    for resource, amount in shape.request.needs:
        fit = world.free[resource] // amount
        slots = fit if slots is None else np.minimum(slots, fit, out=slots)
    assert slots is not None  # every request has `pods`
    for allotment in shape.statement.allotments:
        np.minimum(slots, allotment.room(world), out=slots)
    if shape.statement.allowed is not None:
        slots *= shape.statement.allowed
    return np.maximum(slots, 0, out=slots)


class DomainSearch:
    """The domains in which `count` of the wanted pods, or else all, might fit. Sums over nodes rule out the others."""

    def __init__(self, rule: Together, wanted: Wanted, count: int | None = None) -> None:
        self.rule, self._job = rule, rule.part.job
        self._cycle, self._shapes = self._job.cycle, [shape for shape, _ in wanted]
        kinds: dict[Hashable, tuple[Shape, int]] = {}
        for shape, pods in wanted:
            statement = shape.statement
            key = shape if crowding_rules(shape) else (shape.request.needs, *statement.masks, *statement.allotments)
            kinds[key] = (shape, pods + kinds.get(key, (shape, 0))[1])
        self.kinds = list(kinds.values())
        self._count = sum(pods for _, pods in wanted) if count is None else count
        self._placed = sum(rule.pods_on(self._cycle.room.later, rule.limit).values())

    def _home(self, tier: Tier, more: Iterable[int] = ()) -> int | None:
        return self.rule.home(self._cycle.room.later, tier, more)

    def reserve(self, tier: Tier) -> Amounts:
        """A job's first domain must have room for `minResources`, which may stand for pods that do not exist yet."""
        first = self.rule.part is self._job and not self._placed and not tier.whole
        return (first and self._job.group.min_resources) or {}

    @cached_property
    def _needs(self) -> Amounts:
        """The least that the pods could request together."""
        needs = {}
        for resource in {resource: None for shape, _ in self.kinds for resource in shape.request.amounts}:
            total, left = 0, self._count
            for amount, pods in sorted((shape.request.amounts.get(resource, 0), pods) for shape, pods in self.kinds):
                total, left = total + amount * min(pods, left), max(left - pods, 0)
            needs[resource] = total
        return needs

    @cached_property
    def free_slots(self) -> list[IntArray]:
        """For each kind of pod."""
        return [slots_in(self._cycle.room.later, shape) for shape, _ in self.kinds]

    @cached_property
    def _idle_slots(self) -> list[IntArray]:
        now = [slots_in(self._cycle.room.now, shape) for shape, _ in self.kinds]
        return list(map(np.minimum, now, self.free_slots))

    def room(self, tier: Tier, slots: Sequence[Slots]) -> FloatArray:
        """At most how many of the pods each domain could take."""
        first, *others = [np.minimum(tier.sums(each), pods) for each, (_, pods) in zip(slots, self.kinds, strict=True)]
        return sum(others, first)

    def enough(self, tier: Tier, slots: Sequence[Slots]) -> BoolArray:
        """The domains that have the slots, and the part's pods that are already placed."""
        enough = self.room(tier, slots) >= self._count
        if self._placed:
            shared = self._home(tier)
            enough &= np.arange(len(enough)) == (-1 if shared is None else shared)
        return enough

    def _free(self, tier: Tier, resource: str) -> FloatArray:
        return tier.sums(np.maximum(self._cycle.room.later.free[resource], 0))

    def _within_rules(self, tier: Tier) -> BoolArray:
        room = np.zeros(len(tier.domains.values))
        for (shape, pods), slots in zip(self.kinds, self.free_slots, strict=True):
            room += np.minimum(most_by_rules(shape, slots, tier, self._shapes), pods)
        return room >= self._count

    def _ranked(self, tier: Tier) -> list[int]:
        """Idle room goes before room that is being freed; then the highest score; then the name."""
        enough, room = self.enough(tier, self.free_slots), self._cycle.room
        for amounts in (self._needs if len(self.kinds) > 1 else {}, self.reserve(tier)):
            for resource, amount in amounts.items() if np.count_nonzero(enough) else ():
                enough &= self._free(tier, resource) >= amount
        if any(crowding_rules(shape) for shape, _ in self.kinds) and np.count_nonzero(enough):
            enough &= self._within_rules(tier)
        found = enough.nonzero()[0]
        if len(found) > 1:
            scores = np.zeros(len(enough))
            for hook in self._cycle.hooks.by_name["domain_scores"]:
                if (more := hook.call(self.rule.part, tier)) is not None:
                    check_array(more, "fiu", len(scores), hook.use, "domain")
                    scores += more
            found = found[np.argsort(-scores[found], kind="stable")]
            if room.later is not room.now:
                idle = self.enough(tier, self._idle_slots)
                for resource, amount in self._needs.items():
                    idle &= tier.sums(np.maximum(room.now.free[resource], 0)) >= amount
                found = found[np.argsort(~idle[found], kind="stable")]
        return found.tolist()

    def __iter__(self) -> Iterator[Domain]:
        """Best first: where room was made for the pods, then tier by tier."""
        positions, tiers = self._cycle.nodes.index, self.rule.tiers
        nominated = [positions[shape.pod.nominated] for shape in self._shapes if shape.pod.nominated in positions]
        for tier in tiers if nominated and self._job.follows_nominations else ():
            if (shared := self._home(tier, nominated)) is not None:
                yield Domain(tier, shared)
                break
        for tier in tiers:
            yield from (Domain(tier, each) for each in self._ranked(tier))

    @contextmanager
    def inside(self, domain: Domain) -> Iterator[None]:
        """Meanwhile, the shapes' statements have a plain mask in place of the rule."""
        nodes, limit = domain.tier.domains.of == domain.id, self.rule.limit.domains
        if domain.tier is not self.rule.limit:  # tiers need not nest
            home = self._home(self.rule.limit, () if self._placed else [int(nodes.argmax())])
            nodes &= limit.of == (-1 if home is None else home)
        mask, before = Mask(nodes, f"outside {domain.name}"), [shape.statement for shape in self._shapes]
        for shape in self._shapes:
            shape.statement = shape.statement.narrowed(self.rule, mask, domain.tier)
        try:
            yield
        finally:
            for shape, statement in zip(self._shapes, before, strict=True):
                shape.statement = statement

    def first(self, attempt: Callable[[], bool]) -> bool:
        """Attempt one domain after another until it works. What a failed attempt placed is undone."""
        mark = len(self._cycle.steps)
        for domain in self:
            with self.inside(domain):
                if attempt():
                    return True
            self._cycle.rollback(mark)
            if not all(limit.room_for(Request(self._needs)) for limit in self._job.limits):
                break  # a quota is the same in every domain
        return False

    def fall_short(self, attempt: Callable[[], bool]) -> bool:
        """A last attempt in the roomiest domain, to give the job its reason. What it places is not undone."""
        job, limit = self._job, self.rule.limit
        if self._placed:
            best = self._home(limit)
        else:
            best = int(self.room(limit, self.free_slots).argmax()) if limit.domains.values else None
        if best is None:
            pods = counted(self._placed, "placed pod")
            problem = f"its {pods} do not lie in one" if self._placed else "0 nodes are in any"
            job.reason = self._reason(f"{problem} {limit.name}")
            return False
        shortage = self._shortage(best) if self.rule.hard else None
        if not shortage or (self.rule.part is job and not job.ready and self._cycle.hooks.keeps_room(job)):
            mark, job.reason = len(self._cycle.steps), None
            with self.inside(Domain(limit, best)):
                if attempt():
                    if not shortage:
                        return True
                    self._cycle.rollback(mark)
        if shortage:
            job.reason = self._reason(shortage)
        elif self.rule.hard and job.reason and job.reason.code == "no-room":
            why = "has its placed pods" if self._placed else "has the most room"
            where = f"no {limit.name} can hold it; in {limit.domains.values[best]}, which {why}"
            job.reason = self._reason(f"{where}, {job.reason.message}")
        return False

    def _shortage(self, best: int) -> str | None:
        limit, reserve = self.rule.limit, self.reserve(self.rule.limit)
        needs = {name: max(self._needs.get(name, 0), reserve.get(name, 0)) for name in self._needs | reserve}
        who = "the job" if self.rule.part is self._job else "the sub-group"
        for resource in sorted(needs, key=lambda name: ("/" not in name, name)):
            sums = self._free(limit, resource)
            free = int(sums[best] if self._placed else sums.max())
            if free < needs[resource]:
                has, wants = describe_amount(resource, free), describe_amount(resource, needs[resource])
                if self._placed:
                    where = f"{limit.domains.values[best]}, the {limit.name} of its placed pods,"
                    return f"{where} has {has} free {resource}; {who} needs {wants} more"
                return f"the largest {limit.name} has {has} free {resource}; {who} needs {wants}"
        if reserve and not np.all([self._free(limit, name) >= reserve[name] for name in reserve], axis=0).any():
            return f"none of {counted(len(limit.domains.values), limit.name)} has all of its minResources free"
        return None

    def _reason(self, message: str) -> Reason:
        use = self._shapes[0].statement.source[self.rule]
        return Reason("no-room", message, use.name if use else "")


def by_sub_group(wanted: Wanted) -> Iterable[tuple[Together | None, Wanted]]:
    """The pods of each sub-group that has a rule of its own, and then all others."""
    if not (sub_groups := wanted[0][0].job.sub_groups):
        return [(None, wanted)]
    groups: dict[SubGroup | None, list[tuple[Shape, int]]] = {}
    for shape, count in wanted:
        sub_group = sub_groups.of[shape.pod]
        groups.setdefault(sub_group if sub_group.together else None, []).append((shape, count))
    return [(part.together if part else None, groups[part]) for part in sorted(groups, key=lambda part: part is None)]


def in_domains(wanted: Wanted, place: Callable[[Wanted], bool]) -> bool:
    """Have `place` place all of the pods, in the best domains for their job and sub-groups, or change nothing."""
    job = wanted[0][0].job
    mark = len(job.cycle.steps)

    def inside(rule: Together | None, pods: Wanted, attempt: Callable[[Wanted], bool]) -> bool:
        return DomainSearch(rule, pods).first(lambda: attempt(pods)) if rule else attempt(pods)

    placed = inside(job.together, wanted, lambda pods: all(inside(*each, place) for each in by_sub_group(pods)))
    if not placed:
        job.cycle.rollback(mark)
    return placed
