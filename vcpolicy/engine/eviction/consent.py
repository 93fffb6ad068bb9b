"""Whom the policy lets a claim evict: the action's candidates, narrowed by protections and the tiers' rules."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vcpolicy.cluster.nodes import BoolArray
from vcpolicy.cluster.objects import Pod
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.eviction.field import Field
from vcpolicy.engine.eviction.victims import Claim, Running, VictimRule
from vcpolicy.engine.policy import PluginUse
from vcpolicy.engine.statement import PluginError, check_array
from vcpolicy.engine.vocabulary import Minimum, Reason, counted, group_minimums
from vcpolicy.engine.work import Job

Signed = tuple[PluginUse | None, VictimRule]


def _checked(use: PluginUse, answer: Iterable[VictimRule] | None, running: Running) -> list[Signed]:
    rules = list(answer or ())
    for rule in rules:
        if not isinstance(rule, VictimRule):
            raise PluginError(use, f"expected a VictimRule, but got {type(rule).__name__}")
        if rule.allowed is not None:
            check_array(rule.allowed, "b", len(running), use, "running pod")
    return [(use, rule) for rule in rules]


def _all_protections(cycle: Cycle) -> list[Signed]:
    running = cycle.derived[Running]
    hooks = cycle.hooks.by_name["protections"]
    return [signed for hook in hooks for signed in _checked(hook.use, hook.call(running), running)]


def protections(cycle: Cycle, action: str) -> list[Signed]:
    switch = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}.get(action[-7:], "enabledVictim")
    return [(use, rule) for use, rule in cycle.derived[_all_protections] if use.switches.get(switch, True)]


def _narrow(allowed: BoolArray, rules: Iterable[Signed]) -> BoolArray:
    for _, rule in rules:
        if rule.allowed is not None:
            allowed = allowed & rule.allowed
    return allowed


def _permit(rules: Iterable[Signed], pods: Sequence[Pod], job: Job) -> bool:
    return all(rule.permits is None or rule.permits(pods, job) for _, rule in rules)


@dataclass(frozen=True, eq=False)
class _Tier:
    rules: list[Signed]
    allowed: BoolArray
    withholds_gangs: bool


class Consent:
    """`candidates` are the action's own rules. A gang action keeps gangs whole or at their minimums by itself."""

    def __init__(self, claim: Claim, field: Field, candidates: Sequence[VictimRule], whole_gangs: bool) -> None:
        self.claim, self.field = claim, field
        cycle, running, gang_action = field.cycle, field.running, claim.action.startswith("gang")
        protecting = protections(cycle, claim.action)
        answers = [
            [signed for hook in tier for signed in _checked(hook.use, hook.call(claim), running)]
            for tier in cycle.hooks.tiers(f"{claim.action[-7:]}_victims")
        ]
        said = [signed for tier in answers for signed in tier]
        self.binding = [*((None, rule) for rule in candidates), *protecting, *(s for s in said if s[1].always)]
        self.minimums: Callable[[Job], Sequence[Minimum]] | None = next(
            (r.minimums for _, r in said if r.minimums), None
        )
        self.whole_gangs = whole_gangs and not claim.within_job
        self.protecting_budgets = tuple(rule for _, rule in protecting if rule.permits)
        named = [[signed for signed in tier if not signed[1].always] for tier in answers if tier]
        if gang_action:
            self.minimums = lambda job: group_minimums(job.group)
        if gang_action or (protecting and not named):
            named = [[]]
            if claim.action == "preempt" and not claim.within_job:  # or equals would preempt each other for ever
                lower = running.job_priority < claim.job.priority
                named = [[(None, VictimRule("whose job's priority is not lower", lower))]]
        self._named = named
        self.identity = tuple(rule for _, rule in (*self.binding, *said))
        rules = (rule for tier in (self.binding, *named) for _, rule in tier)
        self.budgets: list[Callable[[Pod], Hashable]] = [rule.budget_of for rule in rules if rule.budget_of]

    @cached_property
    def tiers(self) -> list[_Tier]:
        allowed = _narrow(self.field.alive, self.binding)
        return [_Tier(rules, _narrow(allowed, rules), any(r.minimums for _, r in rules)) for rules in self._named]

    def stages(self) -> Iterator[Stage]:
        """What the first tier allows, then the first two, and so on."""
        for count, tier in enumerate(self.tiers, 1):
            if np.count_nonzero(tier.allowed):
                yield Stage(self, self.tiers[:count], None)

    def describe(self) -> Reason:
        """Why these are not enough."""
        running = self.field.running
        if not self.tiers:
            return Reason("no-room", f"no plugin names victims among the {counted(len(running), 'running pod')}")
        left, parts, plugin = self.field.alive, [], ""
        for use, rule in (*self.binding, *self.tiers[-1].rules):
            allowed = self.field.surplus(np.arange(len(running))) > 0 if rule.minimums else rule.allowed
            if allowed is not None and (withheld := np.count_nonzero(left & ~allowed)):
                parts.append(f"{withheld} {rule.reason}")
                left, plugin = left & allowed, use.name if use else plugin
        offered = int(np.count_nonzero(left))
        verdict = f"the {offered} that may go do not make room within their budgets" if offered else "none may go"
        spared = f" ({', '.join(parts)})" if parts else ""
        return Reason("no-room", f"of {counted(len(running), 'running pod')}, {verdict}{spared}", plugin)


class Stage:
    """The victims that some tiers allow, up to a level of priority."""

    def __init__(self, consent: Consent, tiers: Sequence[_Tier], level: int | None) -> None:
        self.consent, self._tiers = consent, tiers
        self.field = field = consent.field
        field.catch_up()  # the search of an earlier stage may have been undone since
        self.keeps_gangs = consent.minimums is not None
        named, named_whole = np.zeros_like(field.alive), np.zeros_like(field.alive)
        for tier in tiers:
            named |= tier.allowed
            if self.keeps_gangs and consent.whole_gangs and not tier.withholds_gangs:
                named_whole |= tier.allowed
        if level is not None:
            named &= field.level <= level
        self.singly = self.wholly = self.allowed = named
        if self.keeps_gangs:
            jobs = field.running.job_of
            self.singly = named & (field.surplus(np.arange(len(named))) > 0)
            self.wholly = (np.bincount(jobs, named & named_whole, len(field.size)) == field.size)[jobs] & named
            if consent.protecting_budgets and self.wholly.any():
                self.wholly &= field.affordable_whole[consent.protecting_budgets]
            self.allowed = self.singly | self.wholly

    @cached_property
    def levels(self) -> list[int]:
        return np.bincount(self.field.level[self.allowed]).nonzero()[0].tolist()

    @cached_property
    def identity(self) -> Hashable:
        return self.keeps_gangs, np.packbits(self.allowed).tobytes()

    def up_to(self, level: int) -> Stage:
        return self if level == self.levels[-1] else Stage(self.consent, self._tiers, level)

    def permits(self, rows: Sequence[int], job: Job, whole: bool) -> bool:
        """Whether these pods of one job may go too, after the evictions so far."""
        consent, claim = self.consent, self.consent.claim
        if job.steps and job is not claim.job:
            claim.job.restless = True  # what this cycle has just placed can be reconsidered in the next
            return False
        pods = [self.field.running.pods[row] for row in rows]
        if consent.minimums and not whole:
            minimums = consent.minimums(job)
            if not (job.meets(minimums) and all(job.can_spare(pods[0], minimum) for minimum in minimums)):
                return False
        return _permit(consent.binding, pods, job) and any(
            not (whole and tier.withholds_gangs)
            and all(tier.allowed[row] for row in rows)
            and _permit(tier.rules, pods, job)
            for tier in self._tiers
        )
