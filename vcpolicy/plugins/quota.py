"""The arithmetic of queues that `proportion` and `capacity` share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from vcpolicy.api import (
    CPU,
    MEMORY,
    PODS,
    Account,
    Amounts,
    ArgumentsT,
    Cycle,
    Entitlement,
    Job,
    Limit,
    Plugin,
    QueueState,
    Reason,
    Vote,
    add_to,
    counted,
    describe_amount,
    excess,
    hookimpl,
)


def stated_capability(queue: QueueState) -> Amounts:
    """As in Volcano, a capability of zero cpu or memory is no capability."""
    return {name: amount for name, amount in queue.spec.capability.items() if amount or name not in (CPU, MEMORY)}


def ceilings(cycle: Cycle, whole: Mapping[str, int], siblings: Sequence[QueueState], owner: str) -> list[Amounts]:
    """The most that each queue can hold of `whole`: its capability, less what is guaranteed to the others."""
    guaranteed: Amounts = {}
    for queue in siblings:
        add_to(guaranteed, queue.spec.guarantee)
    for name in sorted(excess(guaranteed, dict.fromkeys(guaranteed, 0) | dict(whole)).keys() & whole.keys()):
        promised, there = describe_amount(name, guaranteed[name]), describe_amount(name, whole[name])
        cycle.notice(f"guarantees are over-promised: queues are guaranteed {promised} {name}, and {owner} has {there}")
    unpromised = {name: max(amount - guaranteed.get(name, 0), 0) for name, amount in whole.items()}
    results = []
    for queue in siblings:
        ceiling = unpromised
        if queue.spec.guarantee or queue.spec.capability:
            ceiling = {name: amount + queue.spec.guarantee.get(name, 0) for name, amount in unpromised.items()}
            ceiling |= {name: min(cap, ceiling.get(name, cap)) for name, cap in stated_capability(queue).items()}
        results.append(ceiling)
    return results


def cluster_total(cycle: Cycle) -> Amounts:
    """With a zero for each resource that queues or jobs name and no node has."""
    named: set[str] = set()
    for queue in cycle.queues.values():
        named.update(queue.spec.guarantee, queue.totals.wanted, queue.totals.allocated)
    return dict.fromkeys(sorted(named), 0) | cycle.nodes.total


def without_pods(amounts: Mapping[str, int]) -> Amounts:
    """Queues' limits do not count pods."""
    return {name: amount for name, amount in amounts.items() if name != PODS}


class Share:
    """One queue's standing under a quota plugin."""

    def __init__(self, plugin: str, queue: QueueState, account: Account, deserved: Amounts, ceiling: Amounts) -> None:
        self.queue, self.account, self.deserved, self.ceiling = queue, account, deserved, ceiling
        self.line: list[Share] = [self]
        """It and its ancestors, nearest first."""
        self.members: list[QueueState] = [queue]
        """The queues whose jobs count against it."""
        self.limits: Sequence[Limit] | Reason = ()
        self.committed: Amounts | None = None
        queue.entitlement = Entitlement(plugin, account, deserved, ceiling)

    @cached_property
    def capability_limit(self) -> Limit:
        own = stated_capability(self.queue)
        stated = all(own.get(name) == amount for name, amount in self.ceiling.items() if name in own)
        name = "capability" if own and stated else "ceiling"
        return Limit(self.account, without_pods(self.ceiling), name)

    def commitments(self, cycle: Cycle) -> Amounts:
        """What admitted jobs hold or have set aside, up to their `minResources`."""
        if self.committed is None:
            self.committed = {}
            for member in self.members:
                add_to(self.committed, member.totals.allocated)
                add_to(self.committed, member.totals.elastic, -1)
                add_to(self.committed, cycle.reserved[member.name])
        return self.committed

    def over_in(self, resources: Iterable[str], used: Amounts | None = None) -> bool:
        """Whether it holds more than it deserves of one of these, or would with `used`."""
        used, deserved = self.account.used if used is None else used, self.deserved
        return any(name != PODS and used.get(name, 0) > deserved.get(name, 0) for name in resources)


def closed(queue: QueueState) -> Reason | None:
    state = queue.spec.state
    if state == "Open":
        return None
    how = f"is {state}" if state else "has no state yet; is Volcano's queue controller running?"
    return Reason("queue-closed", f"queue {queue.name}, with {counted(queue.totals.jobs, 'job')}, {how}")


class QuotaPlugin(Plugin[ArgumentsT]):
    """Admission and limits, given each queue's `Share`."""

    impartial = True
    shares: dict[str, Share]
    unlisted_is_zero = True
    """Whether a resource that a ceiling does not name is out of bounds for admission."""

    def reset(self) -> None:
        """At the start of a cycle."""
        self.shares = {}
        self._over: dict[str, set[str]] = {}
        self._moved: set[str] | None = None

    @hookimpl
    def job_changed(self, job: Job) -> None:
        if self._moved is not None:
            self._moved.add(job.queue.name)

    def over_deserved(self) -> Mapping[str, set[str]]:
        """For each resource, the queues that hold more of it than they deserve. Only queues that moved are redone."""
        moved = self.shares if self._moved is None else self._moved
        for share in {each: None for name in moved for each in self.shares[name].line}:
            for name, amount in without_pods(share.account.used).items():
                queues = self._over.setdefault(name, set())
                (queues.add if amount > share.deserved.get(name, 0) else queues.discard)(share.queue.name)
        self._moved = set()
        return self._over

    @hookimpl
    def admit(self, job: Job) -> Vote:
        share = self.shares[job.queue.name]
        if isinstance(share.limits, Reason):
            return share.limits
        wanted = job.group.min_resources
        if wanted is None:
            return None
        for each in share.line:
            committed = each.commitments(job.cycle)
            for name, amount in wanted.items():
                ceiling = each.ceiling.get(name, 0 if self.unlisted_is_zero else None)
                if amount and name != PODS and ceiling is not None and committed.get(name, 0) + amount > ceiling:
                    needed, taken, most = (describe_amount(name, x) for x in (amount, committed.get(name, 0), ceiling))
                    message = f"it needs {needed} {name}, and admitted jobs take {taken} of the {most}"
                    return Reason("not-admitted", f"{message} that queue {each.queue.name} can have")
        return True

    @hookimpl
    def job_admitted(self, job: Job) -> None:
        if job.group.min_resources:
            for share in self.shares[job.queue.name].line:
                if share.committed is not None:
                    add_to(share.committed, job.record.still_to_reserve())

    @hookimpl
    def job_limits(self, job: Job) -> Sequence[Limit] | Reason:
        return self.shares[job.queue.name].limits

    @hookimpl
    def queue_precedence(self, queue: QueueState) -> int:
        return queue.spec.priority
