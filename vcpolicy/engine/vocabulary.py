"""What plugins say about nodes, amounts and counts. Solvers, the audit and `explain` all read the same statements.

Statements are compared by identity. A plugin that hands out the same one again saves the engine work.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from vcpolicy.cluster.nodes import BoolArray, FloatArray
from vcpolicy.cluster.objects import PodGroup
from vcpolicy.cluster.quantity import MOST, Amounts, describe_amount
from vcpolicy.cluster.requests import Request

if TYPE_CHECKING:
    from vcpolicy.engine.world import Load, World

ReasonCode = Literal[
    "no-podgroup",
    "no-queue",
    "queue-closed",
    "not-admitted",
    "too-few-pods",
    "gated",
    "claim",
    "quota",
    "no-room",
    "room-being-freed",
    "solving",
    "no-action",
    "unsupported",
    "error",
]


class Reason(Struct, frozen=True):
    """Why a job waits. The engine fills in `plugin`."""

    code: ReasonCode
    message: str
    plugin: str = ""


Vote = Literal[True] | Reason | None
"""Permit, refuse for a reason, or abstain."""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True, eq=False)
class Mask:
    """The nodes that a pod may use, whatever else runs on them. No eviction changes it.

    Like every filter's, the `reason` describes a refused node after a count: "3 with an untolerated taint".
    """

    allowed: BoolArray
    reason: str


@dataclass(frozen=True, eq=False)
class UsageMask:
    """The nodes that a pod may use, going by how full each would be."""

    allowed: Callable[[Load], BoolArray]
    reason: str


@dataclass(frozen=True, eq=False)
class FixedScore:
    name: str
    values: FloatArray


@dataclass(frozen=True, eq=False)
class UsageScore:
    """A score that depends on how full a node would be with the pod on it, and on no other node."""

    name: str
    values: Callable[[Load], FloatArray]


@dataclass(frozen=True, eq=False)
class RelativeScore:
    """A score that reads where other pods are, or is scaled over the feasible nodes, which it is given.

    It is asked again for every pod. It returns None when all nodes are alike to it.
    """

    name: str
    values: Callable[[World, BoolArray], FloatArray | None]


Score = FixedScore | UsageScore | RelativeScore


class Account:
    """A sum of pods' requests. The engine adds to `used` each pod that it places, and takes off each that it evicts."""

    __slots__ = ("initial", "name", "used")

    def __init__(self, name: str, initial: Mapping[str, int]) -> None:
        self.name, self.initial = name, initial
        self.used: Amounts = dict(initial)


@dataclass(frozen=True, eq=False)
class Limit:
    """A ceiling on an account, in the resources that `ceiling` names. It binds pods that request one of them."""

    account: Account
    ceiling: Mapping[str, int]
    name: str = "limit"
    """What the ceiling is called, such as "capability"."""
    message: str = ""

    def room_for(self, request: Request) -> int:
        """How many more pods with this request stay under the ceiling."""
        room, used, ceiling = MOST, self.account.used, self.ceiling
        for resource, amount in request.needs:
            if resource in ceiling:
                fit = (ceiling[resource] - used.get(resource, 0)) // amount
                if fit < room:
                    room = fit
        return room if room > 0 else 0

    def refusal(self, request: Request, count: int) -> str:
        """Why `count` more pods with this request do not stay under the ceiling."""
        return self.shortage(request.amounts, count)

    def shortage(self, amounts: Mapping[str, int], count: int) -> str:
        """Why `count` times these amounts do not stay under the ceiling; empty if they do."""
        used, ceiling = self.account.used, self.ceiling
        shortages = [
            f"{describe_amount(name, used.get(name, 0))} {name} against its {self.name} of "
            f"{describe_amount(name, ceiling[name])}, and the job needs {describe_amount(name, amount * count)} more"
            for name, amount in amounts.items()
            if name in ceiling and used.get(name, 0) + amount * count > ceiling[name]
        ]
        if not shortages:
            return ""
        return f"{self.account.name} uses {'; '.join(shortages)}" + (f": {self.message}" if self.message else "")


@dataclass(frozen=True)
class Minimum:
    """At least `count` pods of the job, or of one of its roles, start together."""

    count: int
    role: str | None = None
    policy: str | None = None
    """The name of a `subGroupPolicy`. What is counted is then not pods, but its sub-groups that have their size."""


@dataclass(frozen=True, eq=False)
class Entitlement:
    """What a quota plugin grants a queue. It goes into the plan, and `explain` tells how it came about."""

    plugin: str
    account: Account
    deserved: Mapping[str, int]
    ceiling: Mapping[str, int]
    """The most it can ever hold: its capability, less what is guaranteed to others."""


class Gauge(Struct):
    """A metric of the live scheduler."""

    name: str
    text: str
    labels: tuple[str, ...]
    values: Mapping[tuple[str, ...], float]
    """By the labels' values."""


@lru_cache(maxsize=1024)
def _total_only(count: int) -> tuple[Minimum, ...]:
    return (Minimum(count),)


def group_minimums(group: PodGroup) -> tuple[Minimum, ...]:
    """What a PodGroup asks for. As in Volcano, roles' minimums are void if they add up to more than `minMember`."""
    roles = group.min_per_role
    minimums = _total_only(group.min_member)
    if roles and sum(roles.values()) <= group.min_member:
        minimums += tuple(Minimum(count, role) for role, count in sorted(roles.items()) if count)
    for each in group.sub_groups:
        if each.min_sub_groups > 0:
            minimums += (Minimum(each.min_sub_groups, policy=each.name),)
    return minimums
