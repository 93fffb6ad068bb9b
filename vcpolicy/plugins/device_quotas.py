"""Queues' capabilities in dynamically allocated devices, for `capacity`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import ClassVar, NamedTuple

import numpy as np

from vcpolicy.api import (
    DEVICE_CLASS,
    Allotment,
    Amounts,
    BoolArray,
    Cycle,
    Filter,
    Job,
    Memo,
    Pod,
    Reason,
    ReasonCode,
    ResourceClaim,
    World,
    add_to,
    describe_amount,
)
from vcpolicy.plugins.claiming import ClaimLedger, device_claims
from vcpolicy.plugins.quota import Share


class Use(NamedTuple):
    """What a pod's claims count against its queue."""

    queue: str
    shared: tuple[str, ...]
    """The keys of those that count once for all of their pods."""
    own: tuple[tuple[str, int], ...] = ()
    """What the others add up to."""


class Usage:
    """By queue. A claim counts once, however many of the queue's pods share it."""

    def __init__(self) -> None:
        self.users: Counter[tuple[str, str]] = Counter()
        self.used: dict[str, Amounts] = {}

    def copy(self) -> "Usage":
        copy = Usage()
        copy.users, copy.used = self.users.copy(), {queue: dict(used) for queue, used in self.used.items()}
        return copy


@dataclass(frozen=True, eq=False)
class _WithinQuota(Allotment):
    code: ClassVar[ReasonCode] = "quota"

    ledger: "DeviceQuotas"
    use: Use

    def allowed(self, world: World) -> BoolArray | None:
        return ~world.nodes.everywhere() if self.ledger.excess(self.use, self.ledger.stocks(world)[-1]) else None

    def curable(self, world: World) -> BoolArray | None:
        return None if self.allowed(world) is None else self.ledger.holding[self.use.queue]

    def describe(self, world: World, refused: BoolArray) -> str:
        return self.ledger.excess(self.use, self.ledger.stocks(world)[-1]) or self.reason


class DeviceQuotas(ClaimLedger[Use | Reason | None, Usage, Use]):
    """Like other quotas, these go by the last stock, in which what is leaving has gone."""

    def __init__(self, cycle: Cycle, shares: Mapping[str, Share], consumable: bool) -> None:
        super().__init__(cycle, device_claims)
        self._shares = shares
        self._claims = cycle.cluster.all(ResourceClaim)
        self._amounts = Memo[str, Amounts](
            lambda key: self._claims[key].amounts(consumable) if key in self._claims else {}
        )
        self._ceilings = Memo(self._ceilings_of)
        self.holding = Memo(self._holding)
        """By queue, the nodes with pods whose claims count against one of its ceilings."""

    def _ceilings_of(self, queue: str) -> list[tuple[str, Amounts]]:
        """The queue and its ancestors, where they state any."""
        line = (share.queue for share in self._shares[queue].line) if queue in self._shares else ()
        stated = (
            (each.name, {n: most for n, most in each.spec.capability.items() if DEVICE_CLASS in n}) for each in line
        )
        return [(name, ceiling) for name, ceiling in stated if ceiling]

    def needs_of(self, pod: Pod, keys: Sequence[str]) -> Use | Reason | None:
        record = self.cluster.job_of(pod)
        if not (record and (ceilings := self._ceilings[record.queue])):
            return None
        if pod.node:
            return Use(record.queue, tuple(keys))
        own: Amounts = {}
        for claim in filter(None, map(self._claims.get, keys)):
            for way in chain(*claim.requests) if claim.allocated is None else ():
                if not (way.count or way.admin) and any(
                    DEVICE_CLASS + way.device_class in ceiling for _, ceiling in ceilings
                ):
                    asked = f"ResourceClaim {claim.key} asks for all {way.device_class} devices of 1 node"
                    return Reason("unsupported", f"{asked}, which vcpolicy cannot count against a queue's capability")
            if not self.if_shared(claim.key):
                add_to(own, self._amounts[claim.key])
        return Use(record.queue, tuple(filter(self.if_shared, keys)), tuple(own.items()))

    def filters_for(self, pod: Pod, needs: Use | Reason | None) -> tuple[Filter, ...]:
        assert needs
        return (
            _WithinQuota("beyond its queue's capability of devices", self, needs) if isinstance(needs, Use) else needs,
        )

    def excess(self, use: Use, usage: Usage) -> str | None:
        """Why the claims do not fit the capability, if so."""
        for queue, ceiling in self._ceilings[use.queue]:
            more = dict(use.own)
            for key in use.shared:
                if not usage.users[queue, key]:
                    add_to(more, self._amounts[key])
            for name, amount in more.items():
                used = usage.used.get(queue, {}).get(name, 0)
                if amount and used + amount > ceiling.get(name, used + amount):
                    taken, most, needed = (describe_amount(name, each) for each in (used, ceiling[name], amount))
                    return (
                        f"queue {queue} uses {taken} {name} against its capability of {most}, and needs {needed} more"
                    )
        return None

    def refusal(self, job: Job) -> Reason | None:
        """Why the pods that the job must start with, as far as they exist, could not have their devices."""
        first = sorted(job.record.pending, key=lambda pod: pod.rank)[: max(job.group.min_member - job.started, 0)]
        keys = tuple(dict.fromkeys(key for pod in first for key in device_claims(pod)))
        message = self.excess(Use(job.queue.name, keys), self._at_start) if keys else None
        return Reason("not-admitted", message) if message else None

    @cached_property
    def _placed(self) -> list[tuple[Pod, Use]]:
        return [(pod, use) for pod in self.placed() if pod.state != "terminating" and (use := self.held(pod, 0))]

    def _holding(self, queue: str) -> BoolArray:
        top = self._ceilings[queue][-1][0]
        names = {pod.node for pod, use in self._placed if self._ceilings[use.queue][-1][0] == top}
        return np.array([name in names for name in self.nodes.names], bool)

    @cached_property
    def _at_start(self) -> Usage:
        usage = Usage()
        for _, use in self._placed:
            self.book(usage, 0, use, 1)
        return usage

    def stock(self, world: World) -> Usage:
        return self._at_start.copy()

    def held(self, pod: Pod, node: int) -> Use | None:
        return use if isinstance(use := self.needs[pod], Use) else None

    def chooser(self, pod: Pod, stocks: Sequence[Usage]) -> Callable[[int], Use | None] | None:
        use = self.needs[pod]
        return (lambda _: None if self.excess(use, stocks[-1]) else use) if isinstance(use, Use) else None

    def book(self, stock: Usage, node: int, share: Use, change: int) -> None:
        for queue, _ in self._ceilings[share.queue]:
            add_to(used := stock.used.setdefault(queue, {}), dict(share.own), change)
            for key in share.shared:
                before = stock.users[queue, key]
                stock.users[queue, key] += change
                if not (before and before + change):
                    add_to(used, self._amounts[key], change)
