"""Our evictions count against a disruption budget until its status shows them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from vcpolicy.cluster.objects import Pod, PodDisruptionBudget

# As long as Kubernetes remembers an eviction that a budget's status has not followed.
LAPSE_SECONDS = 120.0


@dataclass(slots=True)
class _Debt:
    lapses: float
    may_go_unseen: bool
    """The status may never show it: the pod was not ready, or its replacement came between two updates."""


class Debts:
    def __init__(self, budgets: Mapping[str, PodDisruptionBudget], touch: Callable[[str], None]) -> None:
        self._budgets, self._touch = budgets, touch
        self._owed: dict[str, dict[str, _Debt]] = {}
        """By the budget's key, then by the pod's UID, oldest first."""

    @property
    def next_lapse(self) -> float | None:
        debts = (debt for owed in self._owed.values() for debt in owed.values())
        return min((debt.lapses for debt in debts if debt.may_go_unseen), default=None)

    def charged(self, budget: PodDisruptionBudget) -> PodDisruptionBudget:
        return replace(budget, allowed=max(budget.allowed - len(self._owed.get(budget.key, ())), 0))

    def incur(self, victim: Pod) -> None:
        for key, budget in self._budgets.items():
            covered = budget.namespace == victim.namespace and budget.selector.matches(victim.labels)
            if covered and victim.name not in budget.disrupted:
                debt = _Debt(time.monotonic() + LAPSE_SECONDS, may_go_unseen=False)
                self._owed.setdefault(key, {})[victim.uid] = debt
                self._touch(key)

    def was_unready(self, victim: Pod) -> None:
        for key, owed in self._owed.items():
            if victim.uid in owed:
                owed[victim.uid].may_go_unseen = True
                self._touch(key)

    def cancel(self, victim: Pod) -> None:
        """The eviction did not happen."""
        for key in list(self._owed):
            self._clear(key, [victim.uid])

    def cancel_budget(self, key: str) -> None:
        self._owed.pop(key, None)

    def settle(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget) -> None:
        owed = self._owed.get(new.key)
        if old and owed and (old.healthy, old.allowed) != (new.healthy, new.allowed):
            for debt in owed.values():
                debt.may_go_unseen = True
            self._clear(new.key, list(owed)[: max(old.healthy - new.healthy, old.allowed - new.allowed, 0)])

    def expire(self, now: float) -> None:
        for key, owed in list(self._owed.items()):
            self._clear(key, [uid for uid, debt in owed.items() if debt.may_go_unseen and debt.lapses <= now])

    def _clear(self, key: str, uids: list[str]) -> None:
        for uid in uids:
            if self._owed[key].pop(uid, None):
                self._touch(key)
        if not self._owed[key]:
            del self._owed[key]
