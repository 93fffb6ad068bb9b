"""Victims for a whole gang: the lowest priorities that will do, then the fewest gangs broken, then the fewest pods."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from functools import partial
from math import ceil, inf

import numpy as np

from vcpolicy.cluster.nodes import BoolArray, Domains, FloatArray, IntArray
from vcpolicy.engine.allotting import Allotment
from vcpolicy.engine.checks import Check
from vcpolicy.engine.domain_search import Wanted
from vcpolicy.engine.domains import Near
from vcpolicy.engine.eviction.consent import Consent, Stage
from vcpolicy.engine.eviction.field import Field
from vcpolicy.engine.eviction.in_domains import clear_in_domains, could_share, slots_when_cleared
from vcpolicy.engine.eviction.offer import second_opinion
from vcpolicy.engine.eviction.sparing import spare_the_needless, undermined, within_limits
from vcpolicy.engine.eviction.subsets import NodeSearch, take
from vcpolicy.engine.eviction.survey import BREAK, Survey, least_cost
from vcpolicy.engine.filling import hold, place_on_free_room
from vcpolicy.engine.vocabulary import Reason, counted
from vcpolicy.engine.work import Eviction, Placement, Shape

NODES = 48
"""Once victims are found for a pod, at most this many more nodes are searched for cheaper ones."""
_FRUITLESS = 6
"""After so many nodes without any victims that do, it pays to ask about each kind of victim and not node by node."""
_SURVEYS_KEPT, _REFUSALS_KEPT = 64, 1024


class Search:
    """Serves the claims of one action."""

    def __init__(self, field: Field) -> None:
        self._field, self._cycle = field, field.cycle
        self._surveys: dict[Hashable, Survey] = {}
        self._kinds: dict[Hashable, IntArray] = {}
        self._hopeless: set[Hashable] = set()
        self._refusals: dict[Hashable, Reason] = {}
        self._queue_ranks = np.zeros(0, np.int64)

    def make_room(self, consent: Consent, wanted: Wanted) -> Reason | None:
        """Evict and place; or change nothing, and say why."""
        job, rules = consent.claim.job, consent.identity
        needs = tuple([(shape.statement, shape.request, count) for shape, count in wanted])
        claimant = (needs, tuple(job.limits), job.queue, job.priority, frozenset(job.allocated.items()))
        if known := self._refusals.get((rules, claimant)):
            return known
        for tiers, widest in enumerate(consent.stages()):
            attempt = (widest.identity, tiers, claimant)  # a later tier may let the same pods go on easier terms
            if attempt not in self._hopeless and self._try_levels(widest, wanted):
                self._hopeless.clear()
                self._refusals.clear()
                return None
            if not job.restless:
                self._hopeless.add(attempt)
        refusal = self._refusals.get(rules) or consent.describe()
        if not job.restless and len(self._refusals) < _REFUSALS_KEPT:
            self._refusals[rules, claimant] = self._refusals[rules] = refusal
        return refusal

    def _try_levels(self, widest: Stage, wanted: Wanted) -> bool:
        if not self._could_do(widest, wanted):
            return False
        self._queue_ranks, levels = self._field.queue_ranks(widest.consent.claim.job.queue), widest.levels
        last = len(levels) - 1
        at = bisect_left(levels, True, hi=max(last, 0), key=lambda level: self._could_do(widest.up_to(level), wanted))
        tries = 0
        while at <= last:
            if self._try(widest.up_to(levels[at]), wanted):
                return True
            # A level that passes the survey and fails the search is rare. Ever longer strides bound the tries.
            tries += 1
            at = min(at + (1 << max(tries - 8, 0)), max(last, at + 1))
        return False

    def _survey(self, stage: Stage, shape: Shape, copies: int) -> Survey:
        key = (stage.identity, shape.request, copies)
        survey = self._surveys.pop(key) if key in self._surveys else Survey(stage, shape.request, copies)
        self._surveys[key] = survey
        if len(self._surveys) > _SURVEYS_KEPT:
            del self._surveys[next(iter(self._surveys))]
        return survey.update()

    def _could_do(self, stage: Stage, wanted: Wanted) -> bool:
        """False where even all of the stage's victims would not make room."""
        surveyed = partial(self._survey, stage, copies=1)
        enough = all(slots_when_cleared(shape, surveyed).sum() >= count for shape, count in wanted)
        return enough and could_share(wanted, surveyed)

    def _try(self, stage: Stage, wanted: Wanted) -> bool:
        cycle, job = self._cycle, stage.consent.claim.job
        mark, before = len(cycle.steps), len(job.steps)
        shareable = any(count > 1 and len(shape.statement.rules) == len(shape.togethers) for shape, count in wanted)
        least = least_cost(stage) if shareable else inf
        cost = self._clear(stage, wanted, together=False, below=inf)
        if cost > least:
            # One large victim may make room for several pods, which choosing for one pod at a time does not see.
            steps = job.steps[before:]
            cycle.rollback(mark)
            if (other := self._clear(stage, wanted, together=True, below=cost)) < cost:
                cost = other
            else:
                cycle.rollback(mark)
                for step in steps:
                    cycle.apply(step)
        if cost == inf:
            cycle.rollback(mark)
        else:
            spare_the_needless(job, job.steps[before:], wanted)
        solver = cycle.victim_search if sum(count for _, count in wanted) > 1 else None
        if solver and second_opinion(solver, stage, wanted, mark):
            spare_the_needless(job, job.steps[before:], wanted)
        elif cost == inf:
            return False
        hold(job, before)
        victims = [step.pod for step in job.steps[before:] if isinstance(step, Eviction)]
        keeping = (each for each in cycle.waiting if each.promised) if cycle.cluster.selector_keys else ()
        if any(undermined(each, victims) for each in keeping):
            cycle.rollback(mark)
            return False
        return True

    def _clear(self, stage: Stage, wanted: Wanted, together: bool, below: float) -> float:
        most = self._cycle.policy.configurations.get(stage.consent.claim.action, {}).get("maxDomains", 0)
        return clear_in_domains(
            wanted,
            lambda pods, below: self._pod_by_pod(stage, pods, together, below),
            partial(self._survey, stage, copies=1),
            below,
            most if most > 0 else 8,
        )

    def _pod_by_pod(self, stage: Stage, wanted: Wanted, together: bool, below: float) -> float:
        """With `together`, each node is cleared for as many pods as it can take. Gives up at the cost `below`."""
        cycle, total = self._cycle, 0
        for shape, count in wanted:
            goal = shape.placed + count
            while left := goal - shape.placed:
                if (room := within_limits(shape, left)) and (left := left - place_on_free_room(shape, room)) == 0:
                    break
                copies = 1
                if together and not shape.statement.rules:
                    copies = max(1, min(left, int(self._survey(stage, shape, 1).slots.max(initial=0))))
                found = None
                while found is None and copies and cycle.cluster.may_evict_others(shape.pod):
                    if (found := self._cheapest_node(stage, shape, copies, below - total)) is None:
                        copies = ceil(copies / 2) if copies > 1 else 0
                if found is None:
                    return inf
                node, search = found
                why = _why(search, cycle.nodes.names[node])
                mark = len(cycle.steps)
                cost = sum(take(stage, unit, why) for unit in search.units or ())
                if not shape.statement.accepts(node):  # asked with the victims gone
                    cycle.rollback(mark)
                    continue
                total += cost
                cycle.apply(Placement(shape, [node] * copies, False))
        return total

    def _open_nodes(self, shape: Shape) -> tuple[BoolArray, FloatArray | int]:
        """The nodes where evicting could help, and for each a cost that its filters alone would take."""
        statement, room = shape.statement, self._cycle.room
        open_nodes = self._cycle.nodes.everywhere() if statement.allowed is None else statement.allowed.copy()
        floor: FloatArray | int = 0
        for rule in statement.rules:
            use = statement.source[rule]
            curable = not isinstance(rule, Near | Check) and (
                use is None or use.switches.get("enablePreemptable", True)
            )
            if (allowed := rule.allowed(room.later)) is not None:
                if curable:
                    floor = np.maximum(floor, ~allowed)
                    if isinstance(rule, Allotment) and (hopeful := rule.curable(room.later)) is not None:
                        open_nodes &= hopeful
                else:
                    open_nodes &= allowed
        return open_nodes, floor

    def _cheapest_node(self, stage: Stage, shape: Shape, copies: int, below: float) -> tuple[int, NodeSearch] | None:
        survey, (open_nodes, floor) = self._survey(stage, shape, copies), self._open_nodes(shape)
        plain = not (shape.statement.rules or shape.statement.usage_masks)
        best, more, fruitless = None, NODES, Counter[frozenset[str]]()
        while more:
            node, bound = survey.cheapest(open_nodes, floor, self._queue_ranks)
            if bound >= below:
                break
            search = NodeSearch(stage, shape, node, copies, self._queue_ranks)
            search.run(bound, below)
            if search.units is not None:
                best, below = (node, search), search.cost
            if below <= bound or all(isinstance(what, tuple) for what, _ in search.lacks):
                break  # nothing is cheaper, or only a limit is in the way, which is the same on every node
            open_nodes[node], more = False, more - (best is not None)
            if plain:
                open_nodes &= ~survey.alike(node, self._victim_kinds(stage.consent))
            if plain and best is None:
                fruitless[lacking := frozenset(what for what, _ in search.lacks if isinstance(what, str))] += 1
                if fruitless[lacking] == _FRUITLESS:
                    open_nodes &= ~self._barren(stage, open_nodes & survey.lacking(lacking))
        return best

    def _barren(self, stage: Stage, nodes: BoolArray) -> BoolArray:
        """Those of the nodes on which the budgets let not even a first victim go."""
        field, running = self._field, self._field.running
        rows = (stage.allowed & field.alive & nodes[running.node_of]).nonzero()[0]
        kinds = self._victim_kinds(stage.consent)[rows] + field.size[running.job_of[rows]]
        _, firsts, kind_of = np.unique(kinds, return_index=True, return_inverse=True)

        def may_go(row: int) -> bool:
            job = running.job(row)
            return bool(
                job.steps  # it cannot speak for its kind
                or (stage.singly[row] and stage.permits([row], job, False))
                or (stage.keeps_gangs and stage.wholly[row] and stage.permits(field.living_peers(row), job, True))
            )

        going = rows[np.fromiter(map(may_go, rows[firsts].tolist()), bool)[kind_of]]
        nodes[running.node_of[going]] = False
        return nodes

    def _victim_kinds(self, consent: Consent) -> IntArray:
        """A hash of what matters about each victim, so that a sum of them stands for a set."""
        key = tuple(consent.budgets)
        if key not in self._kinds:
            kinds, pods = self._field.kind, self._field.running.pods
            if key:
                kinds = Domains.by(zip(kinds.tolist(), *(map(budget, pods) for budget in key), strict=True)).of
            self._kinds[key] = np.random.default_rng(0).integers(2**62, size=len(pods))[kinds]
        return self._kinds[key]


def _why(search: NodeSearch, node: str) -> str:
    breaks, pods = divmod(int(search.cost), BREAK)
    return (
        f"making room on {node} takes {counted(pods, 'pod')} and breaks {counted(breaks, 'gang')}, "
        "the least found among the lowest priorities that the policy lets go"
    )
