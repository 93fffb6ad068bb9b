"""Queues' capabilities in dynamically allocated devices, for `capacity`."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from vcpolicy.api import (
    Allotment,
    Amounts,
    BoolArray,
    Cycle,
    Filter,
    Job,
    Ledger,
    Memo,
    Pod,
    Reason,
    ReasonCode,
    ResourceClaim,
    Shape,
    World,
    add_to,
    describe_amount,
    scale_of,
)
from vcpolicy.plugins.quota import Share

_PREFIX = "deviceclass/"

Use = tuple[str, tuple[str, ...]]
"""A queue, and the keys of the claims of one of its pods."""


class Usage:
    """By queue. A claim counts once, however many of the queue's pods share it."""

    def __init__(self) -> None:
        self.users: Counter[tuple[str, str]] = Counter()
        self.used: dict[str, Amounts] = {}

    def copy(self) -> "Usage":
        copy = Usage()
        copy.users, copy.used = self.users.copy(), {queue: dict(used) for queue, used in self.used.items()}
        return copy


def _claims_tag(pod: Pod) -> Iterable[Hashable]:
    return (None,) if pod.constraints.resource_claims else ()


def _keys(pod: Pod) -> tuple[str, ...]:
    return tuple([f"{pod.namespace}/{name}" for name in pod.constraints.resource_claims])


@dataclass(frozen=True, eq=False)
class _WithinQuota(Allotment):
    code: ClassVar[ReasonCode] = "quota"

    ledger: "DeviceQuotas"
    use: Use

    def allowed(self, world: World) -> BoolArray | None:
        return ~world.nodes.everywhere() if self.ledger.excess(self.use, self.ledger.stocks(world)[-1]) else None

    def curable(self, world: World) -> BoolArray | None:
        return None if self.allowed(world) is None else self.ledger.holding[self.use[0]]

    def describe(self, world: World, refused: BoolArray) -> str:
        return self.ledger.excess(self.use, self.ledger.stocks(world)[-1]) or self.reason


class DeviceQuotas(Ledger[Usage, Use]):
    """Like other quotas, these go by the last stock, in which what is leaving has gone."""

    def __init__(self, cycle: Cycle, shares: Mapping[str, Share], consumable: bool) -> None:
        self._cluster, self._shares, self._consumable = cycle.cluster, shares, consumable
        self._claims = cycle.cluster.all(ResourceClaim)
        self._amounts = Memo(self._amounts_of)
        self._ceilings = Memo(self._ceilings_of)
        self.holding = Memo(self._holding)
        """By queue, the nodes with pods whose claims count against one of its ceilings."""

    def _ceilings_of(self, queue: str) -> list[tuple[str, Amounts]]:
        """The queue and its ancestors, where they state any."""
        line = (share.queue for share in self._shares[queue].line) if queue in self._shares else ()
        stated = ((each.name, {n: most for n, most in each.spec.capability.items() if _PREFIX in n}) for each in line)
        return [(name, ceiling) for name, ceiling in stated if ceiling]

    def _amounts_of(self, key: str) -> Amounts:
        claim, amounts = self._claims.get(key), Amounts()
        for request in claim.requests if claim else ():
            assert claim
            count = request.count or sum(name == request.name for name, _ in claim.allocated or ())
            add_to(amounts, {_PREFIX + request.device_class: count * 1000})
            for name, size in claim.capacity.get(request.name, {}).items() if self._consumable else ():
                add_to(amounts, {f"{name}.{_PREFIX}{request.device_class}": size * 1000 // scale_of(name)}, count)
        return amounts

    def _use(self, pod: Pod) -> Use | None:
        record = self._cluster.job_of(pod) if pod.constraints.resource_claims else None
        return (record.queue, _keys(pod)) if record and self._ceilings[record.queue] else None

    def filters(self, shape: Shape) -> tuple[Filter, ...]:
        use = self._use(shape.pod)
        if use is None:
            return ()
        limited = {name for _, ceiling in self._ceilings[use[0]] for name in ceiling}
        for claim in filter(None, map(self._claims.get, use[1])):
            for request in claim.requests if claim.allocated is None else ():
                if not request.count and _PREFIX + request.device_class in limited:
                    asked = f"ResourceClaim {claim.key} asks for all {request.device_class} devices of 1 node"
                    return (
                        Reason("unsupported", f"{asked}, which vcpolicy cannot count against a queue's capability"),
                    )
        return (_WithinQuota("beyond its queue's capability of devices", self, use),)

    def excess(self, use: Use, usage: Usage) -> str | None:
        """Why the claims do not fit the capability, if so."""
        for queue, ceiling in self._ceilings[use[0]]:
            more: Amounts = {}
            for key in use[1]:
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
        keys = tuple(dict.fromkeys(key for pod in first for key in _keys(pod)))
        message = self.excess((job.queue.name, keys), self._at_start) if keys else None
        return Reason("not-admitted", message) if message else None

    @cached_property
    def _placed(self) -> list[tuple[Pod, Use]]:
        pods = self._cluster.placed_pods(_claims_tag).by_tag.get(None, {}).values()
        return [(pod, use) for pod in pods if pod.state != "terminating" and (use := self._use(pod))]

    def _holding(self, queue: str) -> BoolArray:
        top = self._ceilings[queue][-1][0]
        names = {pod.node for pod, use in self._placed if self._ceilings[use[0]][-1][0] == top}
        return np.array([name in names for name in self._cluster.nodes.names], bool)

    @cached_property
    def _at_start(self) -> Usage:
        usage = Usage()
        for _, use in self._placed:
            self.book(usage, 0, use, 1)
        return usage

    def stock(self, world: World) -> Usage:
        return self._at_start.copy()

    def held(self, pod: Pod, node: int) -> Use | None:
        return self._use(pod)

    def chooser(self, pod: Pod, stocks: Sequence[Usage]) -> Callable[[int], Use | None] | None:
        use = self._use(pod)
        return (lambda _: None if self.excess(use, stocks[-1]) else use) if use else None

    def book(self, stock: Usage, node: int, share: Use, change: int) -> None:
        for queue, _ in self._ceilings[share[0]]:
            for key in share[1]:
                before = stock.users[queue, key]
                stock.users[queue, key] += change
                if not (before and before + change):
                    add_to(stock.used.setdefault(queue, {}), self._amounts[key], change)
