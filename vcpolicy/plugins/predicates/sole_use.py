"""A ReadWriteOncePod claim serves one pod at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vcpolicy.api import Allotment, BoolArray, Cycle, Filter, PersistentVolumeClaim, Pod, ReasonCode, World
from vcpolicy.plugins.claiming import ClaimLedger, volume_claims

Keys = tuple[str, ...]


def _free(keys: Keys, stocks: Sequence[Counter[str]]) -> bool:
    return not any(stock[key] for stock in stocks for key in keys)


@dataclass(frozen=True, eq=False)
class _Unused(Allotment):
    code: ClassVar[ReasonCode] = "claim"

    ledger: "SoleUseLedger"
    keys: Keys

    def allowed(self, world: World) -> BoolArray | None:
        return None if _free(self.keys, self.ledger.stocks(world)) else ~world.nodes.everywhere()

    def curable(self, world: World) -> BoolArray | None:
        holding = [pod.node for key in self.keys for pod in self.ledger.users.get(key, {}).values()]
        return None if self.allowed(world) is None else np.isin(world.nodes.names, holding)

    def describe(self, world: World, refused: BoolArray) -> str:
        key = next(key for key in self.keys if not _free((key,), self.ledger.stocks(world)))
        return f"PersistentVolumeClaim {key} is ReadWriteOncePod, and 1 pod has it already"


class SoleUseLedger(ClaimLedger[Keys, Counter[str], Keys]):
    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle, volume_claims)
        self._claims = cycle.cluster.all(PersistentVolumeClaim)

    def needs_of(self, pod: Pod, keys: Sequence[str]) -> Keys:
        claims = filter(None, map(self._claims.get, keys))
        return tuple([c.key for c in claims if "ReadWriteOncePod" in c.storage.access_modes and self.if_shared(c.key)])

    def filters_for(self, pod: Pod, needs: Keys) -> tuple[Filter, ...]:
        return (_Unused("where its ReadWriteOncePod claim is in use", self, needs),)

    def stock(self, world: World) -> Counter[str]:
        return Counter(key for pod in self.placed() if world.holds(pod) for key in self.needs[pod] or ())

    def held(self, pod: Pod, node: int) -> Keys | None:
        return self.needs[pod]

    def chooser(self, pod: Pod, stocks: Sequence[Counter[str]]) -> Callable[[int], Keys | None] | None:
        keys = self.needs[pod]
        return (lambda _: keys if _free(keys, stocks) else None) if keys else None

    def book(self, stock: Counter[str], node: int, share: Keys, change: int) -> None:
        stock.update(dict.fromkeys(share, change))
