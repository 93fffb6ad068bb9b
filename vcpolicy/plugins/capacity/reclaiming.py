"""Which queue may reclaim, and from which, so that no two take turns."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from vcpolicy.api import (
    CPU,
    MEMORY,
    PODS,
    ROOT_QUEUE,
    Amounts,
    Claim,
    Job,
    Pod,
    Reason,
    add_to,
    describe_amount,
    total_of,
)
from vcpolicy.plugins.quota import Share, without_pods


def _named(share: Share, resources: Iterable[str]) -> list[str]:
    """Those of the resources of which it states a deserved amount. Zero cpu or memory is no statement."""
    deserved = share.deserved
    return [n for n in resources if n != PODS and n in deserved and (deserved[n] or n not in (CPU, MEMORY))]


def _lends(share: Share, used: Amounts, freed: Amounts) -> bool:
    """Whether pods that hold `freed` run on borrowed resources."""
    named = _named(share, freed)
    return not any(map(share.deserved.get, named)) or share.over_in(named, used)


def _less(used: Amounts, amounts: Amounts) -> Amounts:
    add_to(left := dict(used), amounts, -1)
    return left


def _not_needed_to_return(pods: Sequence[Pod], job: Job) -> Amounts:
    """What these victims hold beyond the least with which their job could start again."""
    needed = max([1, *(minimum.count for minimum in job.minimums if minimum.policy is None)])
    return total_of(sorted((pod.request for pod in pods), key=lambda request: sum(request.amounts.values()))[needed:])


class Reclaiming:
    """One claim. `levels` is how many ancestors' deserved amounts count."""

    def __init__(self, claim: Claim, shares: dict[str, Share], levels: int) -> None:
        self._claim, self._shares, self._levels = claim, shares, levels
        self._claimant = shares[claim.job.queue.name]
        self._ours = self._backers(self._claimant)
        self._at_start = {share: dict(share.account.used) for share in self._ours}

    def _backers(self, share: Share) -> list[Share]:
        return [each for each in share.line[: self._levels + 1] if each is share or each.queue.name != ROOT_QUEUE]

    def _may_reclaim(self, share: Share, after: list[Amounts], resources: Iterable[str]) -> bool:
        """`after` is what each backer would hold."""
        return any(
            name != PODS and used[name] <= backer.deserved.get(name, 0)
            for name in resources
            for backer, used in zip(self._backers(share), after, strict=True)
        )

    def refusal(self) -> Reason | None:
        claim, share = self._claim, self._claimant
        if isinstance(share.limits, Reason):
            return share.limits
        after = [claim.after(backer.account.used) for backer in self._ours]
        held, need = after[0], without_pods(claim.need)
        beyond = [name for name in need if held[name] > share.ceiling.get(name, held[name])]
        if not beyond and self._may_reclaim(share, after, need):
            return None
        bound, word = (share.ceiling, "can have") if beyond else (share.deserved, "deserves")
        amounts = ", ".join(
            f"{describe_amount(name, held[name])} {name} ({word} {describe_amount(name, bound.get(name, 0))})"
            for name in beyond or need
        )
        return Reason("quota", f"queue {share.queue.name} would hold {amounts or '0 more of any resource'}")

    def permits(self, pods: Sequence[Pod], job: Job) -> bool:
        victim, ours = self._shares[job.queue.name], self._ours
        freed, used, theirs = total_of(pod.request for pod in pods), victim.account.used, self._backers(victim)
        for share in theirs:
            self._at_start.setdefault(share, dict(share.account.used))
        guarantee = victim.queue.spec.guarantee
        if any(used.get(name, 0) - freed.get(name, 0) < amount for name, amount in guarantee.items() if name in freed):
            return False
        unshared = [each for level, each in enumerate(theirs) if ours[level : level + 1] != [each]]
        if not all(_lends(each, each.account.used, freed) for each in unshared):
            return False
        related = bool(set(theirs[1:]) & set(ours[1:]))
        if related and not _named(victim, freed) and not _named(self._claimant, self._claim.need):
            return False
        contested = (self._claim.lacking | self._scarce) - {PODS}
        if self._would_swap(victim, freed, contested):
            return False
        # A victim that could return within its deserved amounts might do the same to us once we have borrowed more.
        returning = _less(used, _not_needed_to_return(pods, job))
        return not contested or victim.over_in(contested, returning) or self._serves_more(theirs, freed)

    @cached_property
    def _scarce(self) -> frozenset[str]:
        """Of which the whole cluster has too little for the claim, whatever the node at hand has."""
        cycle, claim = self._claim.job.cycle, self._claim
        still = _less(claim.total, claim.job.allocated)
        return frozenset(name for name in claim.need if cycle.nodes.sum_of(cycle.room.later.free[name]) < still[name])

    def _would_swap(self, victim: Share, freed: Amounts, contested: frozenset[str]) -> bool:
        """Whether the victim's queue could take the room straight back."""
        claim, claimant = self._claim, self._claimant
        after = claim.after(claimant.account.used)
        if freed[PODS] > 1:  # a gang that is served pod by pod goes on to take what else a whole victim leaves
            add_to(after, claim.pod.request.amounts, max(claim.job.group.min_member - claim.total[PODS], 0))
        if victim.over_in(contested) and not claimant.over_in(contested, after):
            return False
        # It could come back with less than it loses: part of an elastic job, or a smaller job.
        all_but_a_bit = {name: amount - 1 for name, amount in freed.items()}
        least = [_less(backer.account.used, all_but_a_bit) for backer in self._backers(victim)]
        return self._may_reclaim(victim, least, freed) and _lends(claimant, after, claim.need)

    def _serves_more(self, theirs: list[Share], freed: Amounts) -> bool:
        """Whether the queues would hold more of what they deserve than before the claim. That cannot go on for ever."""
        total, gain = self._claim.job.cycle.nodes.total, 0.0
        for share, before in self._at_start.items():
            after = self._claim.after(share.account.used) if share in self._ours else share.account.used
            after = _less(after, freed) if share in theirs else after
            for name, deserved in without_pods(share.deserved).items():
                gain += (min(after.get(name, 0), deserved) - min(before.get(name, 0), deserved)) / (
                    total.get(name) or 1
                )
        return gain > 1e-12
