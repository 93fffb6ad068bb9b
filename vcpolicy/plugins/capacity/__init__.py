"""Each queue states what it deserves, and may borrow idle resources beyond that up to its capability."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain

from pydantic import Field

from vcpolicy.api import (
    PODS,
    ROOT_QUEUE,
    Account,
    Amounts,
    Arguments,
    Claim,
    Cycle,
    Filter,
    Flag,
    Job,
    Pod,
    QueueState,
    Reason,
    ResourceClaim,
    Shape,
    VictimRule,
    Vote,
    add_to,
    counted,
    dominant_share,
    hookimpl,
)
from vcpolicy.plugins.capacity.reclaiming import Reclaiming
from vcpolicy.plugins.device_quotas import DeviceQuotas
from vcpolicy.plugins.queue_tree import ancestors
from vcpolicy.plugins.quota import QuotaPlugin, Share, ceilings, closed, cluster_total, stated_capability


class CapacityArguments(Arguments):
    ancestor_reclaim_level: int = Field(
        0,
        alias="ancestorReclaimLevel",
        ge=0,
        description="How many ancestors' deserved amounts may justify a reclaim, and shield a victim.",
    )
    device_quotas: Flag = Field(
        True,
        alias="capacity.DynamicResourceAllocationEnable",
        description="Count dynamically allocated devices against `deviceclass/` capabilities.",
    )
    consumable_capacity: Flag = Field(
        False,
        alias="capacity.DRAConsumableCapacityEnable",
        description="Count such devices' consumable capacity too.",
    )


def _deserved(queue: QueueState, cap: Mapping[str, int]) -> Amounts:
    deserved = {name: min(amount, cap.get(name, amount)) for name, amount in queue.spec.deserved.items()}
    return deserved | {name: max(amount, deserved.get(name, 0)) for name, amount in queue.spec.guarantee.items()}


class Capacity(QuotaPlugin[CapacityArguments]):
    """Lets queues borrow up to their capability, and reclaim what they deserve. With `enableHierarchy`, as a tree."""

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self.reset()
        self._cycle = cycle
        self.unlisted_is_zero = not self.switches.get("enableHierarchy")
        if self.switches.get("enableHierarchy"):
            self._open_tree(cycle)
        else:
            queues = list(cycle.queues.values())
            for queue, ceiling in zip(
                queues, ceilings(cycle, cluster_total(cycle), queues, "the cluster"), strict=True
            ):
                self.shares[queue.name] = Share("capacity", queue, queue.account, _deserved(queue, ceiling), ceiling)
        for share in self.shares.values():
            limits = tuple(each.capability_limit for each in share.line if each.ceiling)
            share.limits = share.limits or closed(share.queue) or limits

    def _open_tree(self, cycle: Cycle) -> None:
        lines, children = ancestors(cycle), dict[str, list[QueueState]]()
        members: dict[str, list[QueueState]] = {name: [queue] for name, queue in cycle.queues.items()}
        for queue in cycle.queues.values():
            line = lines[queue.name]
            if isinstance(line, str):
                share = self.shares[queue.name] = Share("capacity", queue, queue.account, {}, {})
                jobs = counted(queue.totals.jobs, "job")
                share.limits = Reason("no-queue", f"queue {queue.name}, with {jobs}, is cut off: {line}")
            elif line:
                children.setdefault(line[0], []).append(queue)
                for name in line:
                    members.setdefault(name, []).append(queue)
        root = cycle.queues.get(ROOT_QUEUE)
        top = stated_capability(root) if root else {}
        todo = [(root, top, None)] if root else self._below(cycle, top, children.get(ROOT_QUEUE, []), None)
        while todo:
            queue, ceiling, parent = todo.pop()
            account = queue.account
            if queue.name in children:
                allocated: Amounts = {}
                for member in members[queue.name]:
                    add_to(allocated, member.totals.allocated)
                account = Account(f"queue {queue.name}", allocated)
            share = self.shares[queue.name] = Share("capacity", queue, account, _deserved(queue, {}), ceiling)
            share.line, share.members = [share, *(parent.line if parent else ())], members[queue.name]
            if queue.name in children:
                below = counted(len(children[queue.name]), "queue")
                share.limits = Reason("no-queue", f"queue {queue.name} has {below} below it, so it holds no jobs")
                todo += self._below(cycle, ceiling, children[queue.name], share)

    @staticmethod
    def _below(
        cycle: Cycle, whole: Amounts, queues: list[QueueState], parent: Share | None
    ) -> list[tuple[QueueState, Amounts, Share | None]]:
        if parent is None or parent.queue.name == ROOT_QUEUE:
            ceilings(cycle, cluster_total(cycle), queues, "the cluster")  # only to notice guarantees beyond it
        found = ceilings(cycle, whole, queues, f"queue {parent.queue.name if parent else ROOT_QUEUE}")
        return [(queue, ceiling, parent) for queue, ceiling in zip(queues, found, strict=True)]

    def _device_quotas(self, cycle: Cycle) -> DeviceQuotas:
        return DeviceQuotas(cycle, self.shares, self.arguments.consumable_capacity)

    @hookimpl
    def admit(self, job: Job) -> Vote:
        vote = super().admit(job)
        if self.arguments.device_quotas and not isinstance(vote, Reason) and job.cycle.cluster.all(ResourceClaim):
            return job.cycle.derived[self._device_quotas].refusal(job) or vote
        return vote

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return pod.claims and self.arguments.device_quotas and self._cycle.derived[self._device_quotas].needs[pod]

    @hookimpl
    def shape_limits(self, shape: Shape) -> tuple[Filter, ...]:
        if not (shape.pod.claims and self.arguments.device_quotas):
            return ()
        quotas: DeviceQuotas = shape.job.cycle.derived[self._device_quotas]
        return quotas.filters(shape.pod)

    @hookimpl
    def job_accounts(self, job: Job) -> Sequence[Account]:
        return [share.account for share in self.shares[job.queue.name].line]

    def _path(self, queue: QueueState) -> list[Share]:
        """From the top down to the queue, without the root."""
        return [share for share in reversed(self.shares[queue.name].line) if share.queue.name != ROOT_QUEUE]

    @hookimpl
    def queue_branch(self, queue: QueueState) -> tuple[str, ...]:
        return tuple(share.queue.name for share in self._path(queue)[:-1])

    @hookimpl
    def queue_key(self, queue: QueueState, depth: int) -> tuple[int, float, bool]:
        line = self.shares[queue.name].line
        share = line[max(len(line) - 1 - depth - (line[-1].queue.name == ROOT_QUEUE), 0)]
        has_deserved = any(share.deserved.values())
        return (
            -queue.spec.priority,
            dominant_share(share.account.used, share.deserved) if has_deserved else 1.0,
            not has_deserved,
        )

    @hookimpl
    def reclaim_refusal(self, claim: Claim) -> Reason | None:
        return Reclaiming(claim, self.shares, self.arguments.ancestor_reclaim_level).refusal()

    @hookimpl
    def reclaim_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        running = claim.running
        allowed = running.amounts[PODS] < 0
        for name in claim.need.keys() - {PODS}:
            allowed |= running.amounts[name] > 0
        # A first sieve only: a queue that is within all it deserves, and states each resource it uses, lends nothing.
        allowed &= running.in_queues(chain.from_iterable(self.over_deserved().values()))
        reason = "whose queue is within its deserved or guaranteed amounts"
        permits = Reclaiming(claim, self.shares, self.arguments.ancestor_reclaim_level).permits
        return (VictimRule(reason, allowed, permits, always=True),)
