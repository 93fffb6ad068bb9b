"""The cluster is divided among the queues that want it, by weight."""

from collections.abc import Sequence

import numpy as np

from vcpolicy.api import (
    PODS,
    Amounts,
    Claim,
    Cycle,
    Job,
    Limit,
    Pod,
    QueueState,
    Reason,
    VictimRule,
    describe_amount,
    dominant_share,
    hookimpl,
)
from vcpolicy.plugins.quota import QuotaPlugin, Share, ceilings, closed, cluster_total, without_pods


def _fill(
    total: int, weights: Sequence[int], starts: Sequence[int], floors: Sequence[int], tops: Sequence[int]
) -> list[int]:
    """Raise all shares together from their starts, each at the rate of its weight and within its floor and top, until
    `total` is used up. Results are rounded down."""
    # At the level rise/weight a share starts or stops rising. In between, the shares add up to fixed + rate * level.
    bends = [(floor - start, w, 1) for w, start, floor in zip(weights, starts, floors, strict=True)]
    bends += [(top - start, w, -1) for w, start, top in zip(weights, starts, tops, strict=True)]
    fixed, rate = sum(floors), 0
    for rise, weight, sign in sorted(bends, key=lambda bend: bend[0] / bend[1]):
        if rate * rise >= (total - fixed) * weight:
            break
        fixed, rate = fixed - sign * rise, rate + sign * weight
    shares = (start + (total - fixed) * w // rate if rate else start for w, start in zip(weights, starts, strict=True))
    return [max(floor, min(share, top)) for share, floor, top in zip(shares, floors, tops, strict=True)]


def divide(total: int, weights: Sequence[int], guarantees: Sequence[int], wants: Sequence[int]) -> list[int]:
    """Each queue's share of one resource: at least its guarantee, and beyond that no more than it wants.

    As in Volcano, each first gets its weighted share or its guarantee, and what is not wanted goes round again. Where
    those first shares exceed the total, the queues without such a guarantee give way.
    """
    tops = list(map(max, guarantees, wants))
    if sum(tops) <= total:
        return tops
    scale = sum(weights)  # keeps the first shares exact
    floors, tops = [guarantee * scale for guarantee in guarantees], [top * scale for top in tops]
    first = [max(floor, min(total * weight, top)) for weight, floor, top in zip(weights, floors, tops, strict=True)]
    if sum(first) <= total * scale:
        shares = _fill(total * scale, weights, first, first, tops)
    else:
        shares = _fill(total * scale, weights, [0] * len(weights), floors, tops)
    return [share // scale for share in shares]


class Proportion(QuotaPlugin):
    """Divides the cluster by queue weight among the queues with work, and keeps each within its share."""

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        total, queues = cluster_total(cycle), list(cycle.queues.values())
        ceiling = dict(zip(queues, ceilings(cycle, total, queues, "the cluster"), strict=True))
        deserved: dict[QueueState, Amounts] = {queue: {} for queue in queues}
        busy = [queue for queue in queues if queue.totals.jobs]
        weights, requests = [queue.spec.weight for queue in busy], [queue.requested() for queue in busy]
        for name, amount in total.items():
            guarantees = [queue.spec.guarantee.get(name, 0) for queue in busy]
            wants = [min(request.get(name, 0), ceiling[q][name]) for q, request in zip(busy, requests, strict=True)]
            for queue, part in zip(busy, divide(amount, weights, guarantees, wants), strict=True):
                deserved[queue][name] = part
        self.reset()
        for queue in queues:
            share = self.shares[queue.name] = Share("proportion", queue, queue.account, deserved[queue], ceiling[queue])
            # A guarantee above the capability does not lift it.
            most = {name: min(amount, share.ceiling[name]) for name, amount in without_pods(share.deserved).items()}
            share.limits = closed(queue) or (Limit(queue.account, most, "deserved share"),)

    @hookimpl
    def queue_key(self, queue: QueueState) -> tuple[int, float]:
        return -queue.spec.priority, dominant_share(queue.account.used, self.shares[queue.name].deserved)

    @hookimpl
    def queue_overused(self, queue: QueueState) -> Reason | None:
        used, deserved = queue.account.used, self.shares[queue.name].deserved
        for name, amount in deserved.items():
            if amount > used.get(name, 0):
                return None
        held = ", ".join(f"{describe_amount(name, amount)} {name}" for name, amount in deserved.items() if amount)
        return Reason(
            "quota", f"queue {queue.name} already uses all of its deserved share: {held or '0 of everything'}"
        )

    @hookimpl
    def reclaim_refusal(self, claim: Claim) -> Reason | None:
        share = self.shares[claim.job.queue.name]
        if isinstance(share.limits, Reason):
            return share.limits
        after = claim.after(share.account.used)
        for name in claim.need:
            if name != PODS and after[name] > share.deserved.get(name, 0):
                held, deserved = describe_amount(name, after[name]), describe_amount(name, share.deserved.get(name, 0))
                return Reason("quota", f"queue {share.queue.name} would hold {held} {name} and deserves {deserved}")
        return None

    @hookimpl
    def reclaim_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        # Only pods that hold some of their queue's excess: then every eviction lessens the excess, and reclaim ends.
        running = claim.running
        allowed = np.zeros(len(running), bool)
        for name, queues in self.over_deserved().items():
            if queues:
                allowed |= running.in_queues(queues) & (running.amounts[name] > 0)
        return (VictimRule("whose queue is within its deserved share", allowed, self._in_excess, always=True),)

    def _in_excess(self, pods: Sequence[Pod], job: Job) -> bool:
        share = self.shares[job.queue.name]
        return any(share.over_in(pod.request.amounts) for pod in pods)
