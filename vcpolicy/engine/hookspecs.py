"""The hooks through which a plugin states its rules.

Plugins are asked in the policy's order, tier by tier. A hook is asked only if its switch, given in brackets, is on for
that plugin. An implementation may leave out trailing parameters. No hook is ever called for a pair of pod and node.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from vcpolicy.cluster.hypernodes import Tier
    from vcpolicy.cluster.nodes import FloatArray
    from vcpolicy.cluster.objects import Pod, PodGroup
    from vcpolicy.cluster.store import Cluster
    from vcpolicy.engine.cycle import Cycle
    from vcpolicy.engine.eviction.victims import Claim, Running, VictimRule
    from vcpolicy.engine.statement import Filter
    from vcpolicy.engine.sub_groups import JobPart, SubGroup
    from vcpolicy.engine.together import Together
    from vcpolicy.engine.vocabulary import Account, Gauge, Limit, Minimum, Reason, Score, Vote
    from vcpolicy.engine.work import Job, QueueState, Shape

hookspec = pluggy.HookspecMarker("vcpolicy")

SWITCHES = {
    "queue_key": "enableQueueOrder",
    "queue_branch": "enableQueueOrder",
    "job_key": "enableJobOrder",
    "pod_key": "enableTaskOrder",
    "admit": "enableJobEnqueued",
    "job_admitted": "enableJobEnqueued",
    "job_minimums": "enableJobReady",
    "job_unready": "enableJobReady",
    "keeps_room": "enableJobPipelined",
    "job_starving": "enableJobStarving",
    "queue_overused": "enabledOverused",
    "job_limits": "enabledAllocatable",
    "shape_limits": "enabledAllocatable",
    "sub_group_key": "enabledSubJobOrder",
    "sub_group_minimum": "enabledSubJobReady",
    "together": "enabledHyperNodeGradient",
    "domain_scores": "enabledHyperNodeOrder",
    "node_filters": "enablePredicate",
    "node_scores": "enableNodeOrder",
    "reclaim_refusal": "enablePreemptive",
    "preempt_victims": "enablePreemptable",
    "reclaim_victims": "enableReclaimable",
    "eviction_minimums": "enableJobPipelined",
    "queue_precedence": "enableQueueOrder",
    "job_precedence": "enableJobOrder",
    "pod_precedence": "enableTaskOrder",
    "shuffle_victims": "enabledVictim",
}
"""Volcano's switch for each hook that has one."""


# mypy: disable-error-code="empty-body"
class HookSpecs:
    @hookspec
    def open_cycle(self, cycle: Cycle) -> None:
        """A cycle starts. Drop what was worked out for the last one: node indexes may have moved."""

    @hookspec
    def close_cycle(self, cycle: Cycle) -> None:
        """The cycle's steps are audited, and final."""

    @hookspec
    def save_state(self) -> Any:
        """What must outlive the process, as JSON data. Snapshots carry it."""

    @hookspec
    def restore_state(self, state: Any) -> None:
        """Take back what `save_state` returned, before the first cycle."""

    @hookspec
    def gauges(self, cluster: Cluster) -> Iterable[Gauge]:
        """What `/metrics` shows. It may be asked while a cycle runs, so read only the cluster's objects."""

    @hookspec
    def queue_key(self, queue: QueueState, depth: int) -> Any:
        """[enableQueueOrder] Sorts queues, lowest first; the first plugin to tell two apart decides, then age and name.

        `depth` is how many steps of `queue_branch` the queues being compared have in common.
        """

    @hookspec
    def queue_branch(self, queue: QueueState) -> tuple[str, ...]:
        """[enableQueueOrder] The queue's ancestors from the top down, for an order that follows a tree.

        The first answer that is not empty is used.
        """

    @hookspec
    def job_key(self, job: Job) -> Any:
        """[enableJobOrder] Sorts a queue's jobs, lowest first, then by age and name. Asked again after each change."""

    @hookspec
    def pod_key(self, pod: Pod) -> Any:
        """[enableTaskOrder] Sorts a job's pods, lowest first, then by the index in the name, age and UID."""

    @hookspec
    def admit(self, job: Job) -> Vote:
        """[enableJobEnqueued] A vote on admitting a pending job.

        A refusal is final. A tier with a permit and no refusal admits, and later tiers are not asked. If all abstain,
        the job is admitted.
        """

    @hookspec
    def job_barred(self, job: Job) -> Reason | None:
        """Why a waiting job is neither admitted nor placed, if so. It holds whatever the votes, tiers and actions."""

    @hookspec
    def job_admitted(self, job: Job) -> None:
        """[enableJobEnqueued] The job was admitted, and now counts against the admission of others."""

    @hookspec
    def job_invalid(self, job: Job) -> Reason | None:
        """Why none of the job's pods can be placed, if so. The first reason stands."""

    @hookspec
    def job_minimums(self, job: Job) -> Sequence[Minimum]:
        """[enableJobReady] Counts that must all be reached before any of the job's pods is bound."""

    @hookspec
    def job_unready(self, job: Job) -> Reason | None:
        """[enableJobReady] Why a job that meets its minimums may still not be bound. It gets more pods until it may."""

    @hookspec
    def keeps_room(self, job: Job) -> bool | None:
        """[enableJobPipelined] A vote, counted as for `admit`, on keeping room for a job that cannot be bound yet."""

    @hookspec
    def job_starving(self, job: Job) -> bool:
        """[enableJobStarving] Whether the job may evict for more pods. All of the first tier to answer must agree."""

    @hookspec
    def queue_overused(self, queue: QueueState) -> Reason | None:
        """[enabledOverused] Why the queue gets no more turns, if so."""

    @hookspec
    def job_limits(self, job: Job) -> Sequence[Limit] | Reason:
        """[enabledAllocatable] Ceilings that all hold for the job's pods, or why it may have nothing at all."""

    @hookspec
    def shape_limits(self, shape: Shape) -> tuple[Filter, ...]:
        """[enabledAllocatable] Ceilings that are no sum of requests, as filters: claims that pods share count once."""

    @hookspec
    def job_accounts(self, job: Job) -> Sequence[Account]:
        """Accounts to charge with the job's pods, besides its queue's and those of its limits."""

    @hookspec
    def job_changed(self, job: Job) -> None:
        """`job.allocated` has changed, by a trial step or by undoing one."""

    @hookspec
    def sub_group_key(self, sub_group: SubGroup) -> Any:
        """[enabledSubJobOrder] Sorts a job's sub-groups, lowest first, after those that its minimums call for."""

    @hookspec
    def sub_group_minimum(self, sub_group: SubGroup) -> int:
        """[enabledSubJobReady] How many of its pods must start together for any to. The highest answer holds."""

    @hookspec
    def together(self, part: JobPart) -> Together | Reason | None:
        """[enabledHyperNodeGradient] The domains that a job or sub-group may lie in, or why it cannot be placed.

        The first answer that is not None stands. Without one, a job with a hard `networkTopology` waits.
        """

    @hookspec
    def domain_scores(self, part: JobPart, tier: Tier) -> FloatArray | None:
        """[enabledHyperNodeOrder] A score for each domain of the tier. The highest sum is tried first."""

    @hookspec
    def shape_traits(self, pod: Pod) -> Hashable:
        """Whatever else of a pod the plugin reads, such as a label. Pods that differ in it are separate shapes."""

    @hookspec
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        """[enablePredicate] Conditions that a node must all meet. Asked once for each shape in a cycle."""

    @hookspec
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        """[enableNodeOrder] Scores, weighted by the plugin. The highest sum wins; ties go by node name."""

    @hookspec
    def reclaim_refusal(self, claim: Claim) -> Reason | None:
        """[enablePreemptive] Why the job may take nothing from other queues, if so."""

    @hookspec
    def eviction_minimums(self, job: Job) -> Sequence[Minimum]:
        """[enableJobPipelined] Counts that the job must reach for anything to be evicted. Without any, one pod does."""

    @hookspec
    def preempt_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        """[enablePreemptable] Whom the job may evict in its own queue. An empty answer abstains.

        A victim needs the consent of every rule of one tier, and a later tier is used only if earlier ones do not make
        room. A rule that holds `always` binds every tier, and `gangpreempt` too.
        """

    @hookspec
    def reclaim_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        """[enableReclaimable] Whom the job may evict in other queues; combined as `preempt_victims` is."""

    @hookspec
    def protections(self, running: Running) -> tuple[VictimRule, ...]:
        """Pods that no action evicts, whichever tier names them. Asked once in a cycle.

        `enablePreemptable` turns it off for preemption, `enableReclaimable` for reclaim, `enabledVictim` for `shuffle`.
        """

    @hookspec
    def queue_precedence(self, queue: QueueState) -> int:
        """[enableQueueOrder] No victim comes from a queue with a higher number while lower ones can make room."""

    @hookspec
    def job_precedence(self, group: PodGroup) -> int:
        """[enableJobOrder] The same among jobs whose queues are level."""

    @hookspec
    def pod_precedence(self, pod: Pod) -> int:
        """[enableTaskOrder] The same among pods whose jobs are level."""

    @hookspec
    def shuffle_victims(self, cycle: Cycle) -> Iterable[Pod]:
        """[enabledVictim] Running pods that `shuffle` should evict. The first tier to name any decides.

        Each is evicted, unless it is protected, before the next is asked for.
        """
