"""What the ledgers of claims have in common.

Most claims serve one pod, and those of a job's pods are alike. Leaving their names out makes such pods one shape.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Generic, TypeVar

from vcpolicy.api import Cycle, Filter, Ledger, Memo, Pod

NeedsT = TypeVar("NeedsT")
StockT = TypeVar("StockT")
ShareT = TypeVar("ShareT")


def volume_claims(pod: Pod) -> tuple[str, ...]:
    return pod.claims.volumes if pod.claims else ()


def device_claims(pod: Pod) -> tuple[str, ...]:
    return pod.claims.devices if pod.claims else ()


class ClaimLedger(Ledger[StockT, ShareT], Generic[NeedsT, StockT, ShareT]):
    def __init__(self, cycle: Cycle, keys_of: Callable[[Pod], Sequence[str]]) -> None:
        self.cluster, self.nodes, self._keys_of = cycle.cluster, cycle.nodes, keys_of
        self.needs: Memo[Pod, NeedsT | None] = Memo(
            lambda pod: self.needs_of(pod, keys) if (keys := keys_of(pod)) else None
        )
        """Equal for pods that the ledger cannot tell apart."""

    @abstractmethod
    def needs_of(self, pod: Pod, keys: Sequence[str]) -> NeedsT: ...

    @abstractmethod
    def filters_for(self, pod: Pod, needs: NeedsT) -> tuple[Filter, ...]: ...

    def filters(self, pod: Pod) -> tuple[Filter, ...]:
        return self.filters_for(pod, needs) if (needs := self.needs[pod]) else ()

    @cached_property
    def _waiting(self) -> Counter[str]:
        pods = chain.from_iterable(record.pending for record in self.cluster.waiting.values())
        return Counter(chain.from_iterable(map(self._keys_of, pods)))

    @cached_property
    def users(self) -> dict[Hashable, dict[str, Pod]]:
        """The pods on nodes, by the keys of their claims."""
        return self.cluster.placed_pods(self._keys_of).by_tag

    def placed(self) -> Iterable[Pod]:
        return {pod: None for pods in self.users.values() for pod in pods.values()}

    def if_shared(self, key: str) -> str:
        """The key of a waiting pod's claim, or nothing if that pod alone uses it."""
        return key if self._waiting[key] != 1 or key in self.users else ""
