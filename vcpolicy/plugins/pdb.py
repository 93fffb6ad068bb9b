"""PodDisruptionBudgets limit evictions."""

from collections import Counter
from collections.abc import Mapping, Sequence

from vcpolicy.api import (
    Job,
    Memo,
    Plugin,
    Pod,
    PodDisruptionBudget,
    Running,
    VictimRule,
    World,
    hookimpl,
    selectors_by_namespace,
)


class _Spent:
    """How many of each budget's pods this cycle evicts."""

    def __init__(self, charged: Mapping[Pod, frozenset[str]]) -> None:
        self._charged = charged
        self.counts: Counter[str] = Counter()

    def move(self, pod: Pod, node: int, change: int) -> None:
        if pod.node:
            self.counts.update(dict.fromkeys(self._charged[pod], -change))


class DisruptionBudgets(Plugin):
    """Evicts no more pods than their PodDisruptionBudgets allow."""

    impartial = True

    @hookimpl
    def protections(self, running: Running) -> tuple[VictimRule, ...]:
        cycle = running.cycle
        budgets = cycle.cluster.all(PodDisruptionBudget)
        indexes = cycle.cluster.derived(PodDisruptionBudget, selectors_by_namespace)

        def budgets_of(pod: Pod) -> frozenset[str]:
            index = indexes.get(pod.namespace)
            return frozenset(
                key for key in (index.matching(pod.labels) if index else ()) if pod.name not in budgets[key].disrupted
            )

        charged = Memo(budgets_of)

        def spent(_: World) -> _Spent:
            return _Spent(charged)

        def permits(pods: Sequence[Pod], _: Job) -> bool:
            so_far = cycle.room.later.track(spent).counts
            more = Counter(key for pod in pods for key in charged[pod])
            return all(so_far[key] + count <= budgets[key].allowed for key, count in more.items())

        reason = "whose disruption budget is used up"
        if not budgets:
            return (VictimRule(reason),)
        allowed = running.per_pod(lambda pod: all(budgets[key].allowed > 0 for key in charged[pod]))
        return (VictimRule(reason, allowed, permits, charged.__getitem__),)
