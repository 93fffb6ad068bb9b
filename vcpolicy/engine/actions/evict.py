"""The actions that evict. `preempt`, `reclaim` and their gang forms share one search, and differ in whom they offer."""

from collections.abc import Sequence
from functools import cached_property

from vcpolicy.cluster.nodes import BoolArray, Memo
from vcpolicy.cluster.quantity import Amounts, add_to, dominant_share
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.domain_search import Wanted
from vcpolicy.engine.eviction.audit import eviction_minimums
from vcpolicy.engine.eviction.consent import Consent, protections
from vcpolicy.engine.eviction.field import Field
from vcpolicy.engine.eviction.search import Search
from vcpolicy.engine.eviction.sparing import place_without_evicting, review
from vcpolicy.engine.eviction.victims import Claim, Running, VictimRule, is_preemptable
from vcpolicy.engine.filling import hold, over_limit
from vcpolicy.engine.options import Options
from vcpolicy.engine.order import Turns
from vcpolicy.engine.sub_groups import sub_groups_for
from vcpolicy.engine.vocabulary import Minimum, Reason, counted
from vcpolicy.engine.work import Eviction, Job, QueueState, Run, Shape


def pods_for(job: Job, minimums: Sequence[Minimum], runs: Sequence[Run]) -> Wanted:
    """The first pods of these runs that meet the minimums, or else the next one; largest first. Empty if too few."""
    counts: dict[Shape, int] = {}
    unmet = [minimum for minimum in minimums if job.short_of(minimum, promised=True) > 0]
    if job.sub_groups:
        return _largest_first(job, sub_groups_for(job.sub_groups, unmet, runs))
    for minimum in sorted(unmet, key=lambda each: each.role is None) or [Minimum(job.started + job.promised + 1)]:
        ours = [(shape, end) for shape, end in runs if minimum.role in (None, shape.pod.role)]
        short = job.short_of(minimum, promised=True) - sum(counts.get(shape, 0) for shape in dict(ours))
        for shape, end in ours:
            if (more := min(short, end - shape.placed - counts.get(shape, 0))) > 0:
                counts[shape], short = counts.get(shape, 0) + more, short - more
        if short > 0:
            return ()
    return _largest_first(job, counts)


def _largest_first(job: Job, counts: dict[Shape, int]) -> Wanted:
    total = job.cycle.nodes.total
    return sorted(counts.items(), key=lambda each: -dominant_share(each[0].request.amounts, total))


class _Evicting:
    def __init__(self, action: str, cycle: Cycle) -> None:
        self._action, self._cycle = action, cycle
        self._reclaims, self._by_gang = action.endswith("reclaim"), action.startswith("gang")
        self._whole_gangs = bool(cycle.policy.configurations.get(action, {}).get("allowWholeBundle", True))
        actions = cycle.policy.actions
        self._allocate_follows = "allocate" in actions[actions.index(action) :]
        self._offers: Memo[tuple[QueueState, int, bool], list[VictimRule]] = Memo(self._offer)

    @cached_property
    def _field(self) -> Field:
        return self._cycle.derived[Field]  # type: ignore[no-any-return]

    @cached_property
    def _search(self) -> Search:
        return Search(self._field)

    @cached_property
    def _willing(self) -> BoolArray:
        field = self._field
        return (
            field.preemptable & field.running.per_group(is_preemptable, lasting=True)
            if self._by_gang
            else field.preemptable
        )

    def _offer(self, key: tuple[QueueState, int, bool]) -> list[VictimRule]:
        (queue, priority, best_effort), running = key, self._field.running
        ours = running.in_queues([queue.name])
        if self._reclaims:
            lenders = running.in_queues(other.name for other in running.queues if other.spec.reclaimable)
            rules = [VictimRule("in its own queue", ~ours), VictimRule("in a queue that is not reclaimable", lenders)]
        else:
            rules = [VictimRule("in other queues", ours)]
            if self._by_gang:
                rules.append(VictimRule("whose job's priority is not lower", running.job_priority < priority))
        rules.append(VictimRule("marked as not preemptable", self._willing))
        if best_effort:
            requestless = running.requests.map(lambda request: request and request.best_effort)
            rules.append(VictimRule("that request resources, while it requests none", requestless))
        return rules

    def _candidates(self, claim: Claim, wanted: Wanted) -> list[VictimRule]:
        job, field = claim.job, self._field
        rules = self._offers[job.queue, job.priority, all(shape.request.best_effort for shape, _ in wanted)]
        if not job.record.placed:
            return rules
        own = field.running.per_group(lambda group: group is job.group)
        if not claim.within_job:
            return [*rules, VictimRule("of its own", ~own)]
        precedence = field.precedence(claim.pod)
        for row in own.nonzero()[0]:
            own[row] = field.precedence(field.running.pods[row]) < precedence
        return [*rules, VictimRule("not its own, or of no lower priority", own)]

    def serve(self, job: Job) -> None:
        """Make room for its minimums, then for one pod at a time while it starves."""
        cycle, minimums = self._cycle, eviction_minimums(job)
        runs = [run for run in job.runs if not run[0].statement.refusal]
        refusal, since, evicting_claims = None, len(job.steps), 0
        if self._action == "preempt" and any(shape.togethers for shape in job.shapes):
            refusal = Reason("no-room", "it evicts 0 pods for a job with a networkTopology; gangpreempt would")
            runs = []
        while cycle.hooks.starving(job) and (wanted := pods_for(job, minimums, runs)):
            before, evicted = job.unplaced, len(cycle.evicted)
            refusal = self._claim(job, wanted, within_job=False)
            if refusal and self._action == "preempt" and job.record.placed and job.meets(minimums, promised=True):
                refusal = self._claim(job, wanted, within_job=True) and refusal
            evicting_claims += len(cycle.evicted) > evicted
            if refusal:  # a smaller pod, or a gang that can do without its largest, may still get in
                runs = [run for run in runs if run[0] is not wanted[0][0]]
            elif job.unplaced == before:
                break
        if evicting_claims > 1:
            review(job, since)
        if refusal:
            job.no_victims += ((self._action, refusal),)

    def _claim(self, job: Job, wanted: Wanted, within_job: bool) -> Reason | None:
        """Place the pods, evicting if need be, or say why not."""
        cycle, first = self._cycle, wanted[0][0]
        mark = len(cycle.steps)
        if self._reclaims and (overused := cycle.hooks.objection("queue_overused", job.queue)):
            return overused
        if place_without_evicting(wanted):
            if self._allocate_follows:
                cycle.rollback(mark)
                job.restless = True  # another job may be before it there
            elif not (job.ready and "allocate" in cycle.policy.actions):
                hold(job)
            return None
        if job.reason is None:
            job.reason = self._obstacle(wanted)
        if not any(cycle.cluster.may_evict_others(shape.pod) for shape, _ in wanted):
            return Reason("no-room", "its preemptionPolicy is Never")
        need: Amounts = {}
        for shape, count in wanted:
            add_to(need, shape.request.amounts, count)
        total = dict(job.allocated)
        add_to(total, need)
        claim = Claim(job, self._action, first.pod, total, need, within_job)
        if self._reclaims and (refusal := cycle.hooks.objection("reclaim_refusal", claim)):
            return refusal
        self._field.catch_up()
        consent = Consent(claim, self._field, self._candidates(claim, wanted), self._whole_gangs)
        return self._search.make_room(consent, wanted)

    def _obstacle(self, wanted: Wanted) -> Reason:
        """For a job that `allocate` has not seen."""
        shape, count = wanted[0]
        for limit in shape.job.limits:
            if limit.room_for(shape.request) < count:
                return over_limit(shape, limit, count)
        options = Options(shape, (self._cycle.room.later,))
        if options.has_room():
            return Reason(
                "no-room", f"there is no room for all of {counted(sum(n for _, n in wanted), 'pod')} together"
            )
        return options.no_room()


def evict(action: str, cycle: Cycle) -> None:
    evicting = _Evicting(action, cycle)
    jobs = [job for job in cycle.waiting if job.admitted and job.unplaced and not job.blocked]
    for job in Turns(cycle, jobs).queue_by_queue():
        try:
            if not any(pod in cycle.evicted for pod in job.record.placed):
                evicting.serve(job)
        except Exception as error:
            cycle.fail(job, error)


def shuffle(cycle: Cycle) -> None:
    """Evict the pods that plugins name, for nobody in particular."""
    for tier in cycle.hooks.tiers("shuffle_victims"):
        named = False
        for use, pod in ((hook.use, pod) for hook in tier for pod in hook.call(cycle)):
            running: Running = cycle.derived[Running]
            row, named = running.row_of.get(pod), True
            if row is None or pod in cycle.evicted or (job := running.job(row)).steps:
                continue
            if all(rule.lets_go(row, pod, job) for _, rule in protections(cycle, "shuffle")):
                why = f"plugin {use.name} named it"
                cycle.apply(Eviction(pod, job, int(running.node_of[row]), None, "shuffle", why=why))
        if named:
            return
