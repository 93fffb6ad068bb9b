"""One pass of scheduling. Decisions are laid over the store, which is never changed, and each can be undone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

from vcpolicy.cluster.jobs import JobRecord, QueueTotals, job_key_of
from vcpolicy.cluster.nodes import Memo
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.quantity import Amounts, add_to
from vcpolicy.cluster.store import Cluster
from vcpolicy.engine.hooks import Hooks, signed
from vcpolicy.engine.policy import PluginUse, Policy
from vcpolicy.engine.statement import PluginError, Statement
from vcpolicy.engine.sub_groups import JobPart
from vcpolicy.engine.together import Together
from vcpolicy.engine.vocabulary import Limit, Mask, Minimum, Reason, counted
from vcpolicy.engine.work import Eviction, Job, Placement, QueueState, Shape, Step
from vcpolicy.engine.world import Load, Room

if TYPE_CHECKING:
    from vcpolicy.engine.eviction.offer import VictimSearch
    from vcpolicy.engine.extension import Solver

_NO_JOBS = QueueTotals()


class Cycle:
    def __init__(self, cluster: Cluster, policy: Policy, hooks: Hooks, solver: Solver[Any], now: float) -> None:
        self.cluster, self.nodes, self.policy, self.hooks, self.solver = cluster, cluster.nodes, policy, hooks, solver
        self.now = now
        """The clock, in seconds since the epoch."""
        self.room = Room(cluster)
        totals = cluster.queue_totals
        self.queues = {name: QueueState(q, totals.get(name, _NO_JOBS)) for name, q in sorted(cluster.queues().items())}
        self.waiting: list[Job] = []
        """The jobs that this cycle looks at."""
        self.strays: list[tuple[JobRecord, Reason]] = []
        """Waiting jobs that lack a PodGroup or a queue."""
        self.tried: dict[Job, None] = {}
        """Jobs in the order of their first turn at placement."""
        self.steps: dict[Step, None] = {}
        """The journal: every decision that stands, in order."""
        self.evicted: dict[Pod, Eviction] = {}
        self.victim_search: VictimSearch | None = None
        """While a solver sets this, the evicting actions ask it for cheaper victims for each gang."""
        self.until: Job | None = None
        """In a trial, the job whose fate is all that matters."""
        self.actions_left: Sequence[str] | None = None
        """Those after the one that is running."""
        self.decided = False
        self.action_seconds: dict[str, float] = {}
        """How long each action has taken so far, without the solver's `improve`."""
        self.notices: dict[str, None] = {}
        self.wake = inf
        self.derived: Memo[Callable[[Cycle], Any], Any] = Memo(lambda derive: derive(self))
        """Whatever a function works out from the cycle, once."""
        several = cluster.selector_keys or len(hooks.shape_traits) > 1
        self.traits_of = self._traits_of if several else next(iter(hooks.shape_traits), None)
        self._rule_sources: dict[Together, PluginUse] = {}
        self._jobs: dict[str, Job] = {}
        self._statements: dict[tuple[Any, ...], Statement] = {}
        self._failures: Counter[str] = Counter()
        self._checked: set[Any] = set()
        self.limit_sources: dict[Limit, PluginUse] = {}
        selected = self.nodes.selected
        self._own_masks = () if selected.all() else (Mask(selected, "outside --node-selector"),)

    def open(self, records: Iterable[JobRecord]) -> None:
        broken = None
        for hook in self.hooks.by_name["open_cycle"]:
            try:
                hook.call(self)
            except Exception as error:
                broken = self.hooks.blame(error)  # its rules are unknown, so nothing may be placed
                self.notice(broken.message)
        for record in records:
            if record.queue in self.queues and not broken:
                self.waiting.append(self.job(record))
            else:
                self.strays.append((record, broken or _stray_reason(record)))

    def close(self) -> None:
        for hook in self.hooks.by_name["close_cycle"]:
            try:
                hook.call(self)
            except Exception as error:
                self.notice(self.hooks.blame(error).message)

    def ends_with(self, job: Job) -> bool:
        """Asked after the last turn of `until` in an action: whether no later action has anything for it."""
        if self.actions_left is not None:
            useful = set(self.actions_left) - {"shuffle"}
            if not job.admitted:
                useful &= {"enqueue", "allocate"}
            elif not job.unplaced:
                useful.clear()
            elif not any(pod.request.best_effort for pod in job.record.pending):
                useful -= {"backfill"}
            self.decided = not useful
        return self.decided

    def notice(self, text: str) -> None:
        """Say something in the plan, once."""
        self.notices[text] = None

    def wake_at(self, time: float) -> None:
        """Ask for a cycle at that time, because the clock alone will have changed an answer."""
        if self.now < time < self.wake:
            self.wake = time

    def job(self, record: JobRecord) -> Job:
        """This cycle's view of a job that has a PodGroup and a queue."""
        job = self._jobs.get(record.key)
        if job is None:
            group = record.group
            assert group is not None
            job = Job(self, record, group, self.queues[record.queue], self.cluster.group_priority(group))
            self._jobs[record.key] = job
            try:
                self._ask_about(job)
            except Exception as error:
                self.fail(job, error)
        return job

    def _ask_about(self, job: Job) -> None:
        hooks, accounts = self.hooks.by_name, job.accounts
        if hooks["job_barred"] and job.record.waits:
            job.reason = self.hooks.objection("job_barred", job)
            job.barred = job.reason is not None
        for hook in hooks["job_minimums"]:
            job.minimums = (*job.minimums, *hook.call(job))
        for hook in hooks["job_accounts"]:
            accounts += [account for account in hook.call(job) if account not in accounts]
        for hook in hooks["job_limits"]:
            limits = hook.call(job)
            if type(limits) is Reason:
                job.reason = job.reason or signed(limits, hook.use)
                continue
            job.limits = (*job.limits, *limits)
            for limit in limits:
                if type(limit) is not Limit:
                    raise PluginError(hook.use, f"expected a Limit, but got {type(limit).__name__}")
                self.limit_sources[limit] = hook.use
                if limit.account not in accounts:
                    accounts.append(limit.account)
        if job.unplaced or job.record.gated:
            job.reason = job.reason or self.hooks.objection("job_invalid", job)
            if job.sub_groups or job.group.network_topology or hooks["together"]:
                job.reason = job.reason or self._ask_about_parts(job)
        job.blocked = job.reason is not None

    def source_of(self, limit: Limit) -> PluginUse:
        return self.limit_sources[limit]

    def _traits_of(self, pod: Pod) -> Hashable:
        keys = self.cluster.selector_keys
        labels = frozenset([label for label in pod.labels.items() if label[0] in keys]) if keys else None
        return (labels, *[traits(pod) for traits in self.hooks.shape_traits])

    def _ask_about_parts(self, job: Job) -> Reason | None:
        hooks = self.hooks.by_name
        for sub_group in job.sub_groups or ():
            if count := max((hook.call(sub_group) for hook in hooks["sub_group_minimum"]), default=0):
                sub_group.minimums = (Minimum(count),)
        parts: list[JobPart] = [job, *(job.sub_groups or ())]
        for part in parts:
            for use, call, _ in hooks["together"]:
                if isinstance(answer := call(part), Together):
                    part.together, self._rule_sources[answer] = answer, use
                    break
                if answer is not None:
                    return signed(answer, use)
            if part.together is None and part.topology and part.topology.mode == "hard":
                problem = "it has a hard networkTopology, which 0 of the policy's plugins enforce"
                return Reason("unsupported", f"{problem}; add network-topology-aware")
        return None

    def parts_of(self, pod: Pod) -> tuple[JobPart, ...]:
        """The job and any sub-group of a pod that this cycle has placed or evicted."""
        job = self._jobs.get(job_key_of(pod))
        return () if job is None else (job, job.sub_groups.of[pod]) if job.sub_groups else (job,)

    def statement_for(self, shape: Shape) -> Statement:
        statement = self._common_statement(shape)
        if shape.job.together or shape.job.sub_groups:
            for rule in shape.togethers:
                statement = statement.with_rule(rule, self._rule_sources[rule])
        return statement

    def _common_statement(self, shape: Shape) -> Statement:
        hooks = self.hooks.placement
        answers = tuple([hook.call(shape) for hook in hooks])
        try:
            return self._statements[answers]
        except (KeyError, TypeError):  # TypeError: a list, or something that is no answer at all
            pass
        said: list[tuple[PluginUse | None, tuple[Any, ...]]] = [(None, self._own_masks)]
        for hook, answer in zip(hooks, answers, strict=True):
            if not isinstance(answer, tuple | list | None):
                raise PluginError(hook.use, f"expected a tuple of filters or scores, but got {type(answer).__name__}")
            said.append((hook.use, tuple(answer or ())))
        statement = Statement(said, Load(self.room.now, shape.request), self._checked)
        return self._statements.setdefault(tuple(items for _, items in said[1:]), statement)

    @cached_property
    def reserved(self) -> dict[str, Amounts]:
        """By queue, what admission has set aside for jobs whose pods do not hold it yet."""
        return {name: dict(queue.totals.reserved) for name, queue in self.queues.items()}

    def apply(self, step: Step) -> None:
        self.steps[step] = None
        owner = step.shape.job if type(step) is Placement else step.job  # type: ignore[union-attr]
        if owner:
            owner.steps.append(step)
        self.book(step, 1)

    def undo(self, step: Step) -> None:
        del self.steps[step]
        self._revert(step)

    def rollback(self, mark: int) -> None:
        """Undo the latest steps, until `len(steps)` is `mark` again."""
        while len(self.steps) > mark:
            self._revert(self.steps.popitem()[0])

    def withdraw(self, job: Job) -> None:
        """Undo the job's placements and the evictions made for it."""
        while job.steps:
            self.undo(job.steps[-1])

    def _revert(self, step: Step) -> None:
        owner = step.shape.job if isinstance(step, Placement) else step.job
        if owner and owner.steps[-1] is step:
            owner.steps.pop()
        elif owner:
            owner.steps.remove(step)
        self.book(step, -1)

    def book(self, step: Step, sign: int) -> None:
        """Count a step in (+1) or out (-1) of the room and the accounts, without touching the journal."""
        if isinstance(step, Placement):
            shape, pods = step.shape, len(step.nodes) * sign
            job, pod = shape.job, shape.pod
            self.room.move(pod, step.nodes, sign, step.binds)
            shape.placed += pods
            job.unplaced -= pods
            job.count_in(pod, pods, step.binds)
        else:
            job, pod, pods = step.victim, step.pod, -sign
            self.room.worlds(False)[0].move(pod, (step.node,), -sign)
            job.count_in(pod, pods, True)
            if sign > 0:
                self.evicted.setdefault(pod, step)
            elif self.evicted.get(pod) is step:  # the audit must be able to undo a second eviction of one pod
                del self.evicted[pod]
        add_to(job.allocated, pod.request.amounts, pods)
        for account in job.accounts:
            add_to(account.used, pod.request.amounts, pods)
        for changed in self.hooks.job_changed:
            changed(job)

    def fail(self, job: Job, error: Exception) -> None:
        """Something raised while this job was handled. It waits, and the others go on."""
        self.block(job, self.hooks.blame(error))

    def block(self, job: Job, reason: Reason) -> None:
        self.withdraw(job)
        job.reason, job.blocked, job.barred = reason, True, True
        self._failures[reason.message] += 1
        self.notice(f"{f'job {job.key}' if self._failures[reason.message] <= 3 else 'more jobs'}: {reason.message}")


def _stray_reason(record: JobRecord) -> Reason:
    pods = counted(record.unbound, "pod")
    if record.group is None:
        return Reason("no-podgroup", f"PodGroup {record.key} does not exist; it is named by {pods}")
    return Reason("no-queue", f"queue {record.queue} does not exist, and the job waits for it with {pods}")
