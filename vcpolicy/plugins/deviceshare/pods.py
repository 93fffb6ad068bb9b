"""What pods ask of cards, and what is written on them once they have some."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from vcpolicy.api import Cycle, Memo, Pod, Preparation
from vcpolicy.plugins.deviceshare.arguments import DeviceShareArguments
from vcpolicy.plugins.deviceshare.dialects import SharedGpus, VirtualGpus
from vcpolicy.plugins.deviceshare.inventory import Demand, Inventory, Share

MODE = "volcano.sh/vgpu-mode"
_GROUP_POLICY, _USE, _AVOID = "volcano.sh/vgpu-podgroup-policy", "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
READ = frozenset([MODE, _GROUP_POLICY, _USE, _AVOID])
"""The annotations by which a pod narrows its choice of card."""
_LOCK_SECONDS = 360
"""A little longer than a lock that nobody gives back lasts."""


@dataclass(frozen=True)
class Exclusive:
    """Tags a pod with the positions of the rules that it matches."""

    rules: tuple[frozenset[tuple[str, str]], ...]

    def __call__(self, pod: Pod) -> tuple[Hashable, ...]:
        return tuple([at for at, rule in enumerate(self.rules) if pod.labels.items() >= rule])


class CardPods:
    """For one cycle. A mark is the position of an exclusive rule, or the key of a PodGroup that spreads over cards."""

    def __init__(
        self, cycle: Cycle, arguments: DeviceShareArguments, dialect: VirtualGpus | SharedGpus, inventory: Inventory
    ) -> None:
        self._cluster, self._names, self._dialect, self._inventory = (
            cycle.cluster,
            cycle.nodes.names,
            dialect,
            inventory,
        )
        self._virtual, self._lock = arguments.virtual, dialect.lock if arguments.node_lock else ""
        self.exclusive = Exclusive(tuple(frozenset(rule.items()) for rule in arguments.exclusive if rule))
        self.demand = Memo(self._demand).__getitem__
        self.asks, self._spreads = Memo(dialect.asks), Memo(self._spreads_over_cards)
        self._clock = int(cycle.now * 1e6) * 1000

    def _demand(self, pod: Pod) -> Demand | None:
        asks, annotations = self.asks[pod.request], pod.annotations
        if not (asks and self._virtual):
            return Demand(asks) if asks else None
        listed = annotations.get(_USE, annotations.get(_AVOID))
        words = tuple(filter(None, map(str.strip, listed.upper().split(",")))) if listed else ()
        marks, spreads = self.marks(pod), annotations.get(_GROUP_POLICY) == "spread"
        shuns = marks if spreads or not marks else self.exclusive(pod)
        return Demand(asks, (_USE in annotations, words) if words else None, marks, shuns)

    def _spreads_over_cards(self, group: str) -> bool:
        return "spread" in [pod.annotations.get(_GROUP_POLICY) for pod in self.bearers(group)]

    def marks(self, pod: Pod) -> tuple[Hashable, ...]:
        marks = self.exclusive(pod) if self.exclusive.rules else ()
        return (*marks, pod.group) if pod.group and self._spreads[pod.group] else marks

    def bearers(self, mark: Hashable) -> Iterable[Pod]:
        if isinstance(mark, str):
            return self._cluster.jobs[mark].pods.values()
        return self._cluster.placed_pods(self.exclusive).by_tag.get(mark, {}).values()

    def preparation(self, pod: Pod, node: int, share: Share) -> Preparation:
        self._clock += 1  # the device plugin serves a node's pods in the order of their times
        annotations = self._dialect.annotations(self._names[node], self._inventory.cards[node], share.cuts, self._clock)
        return Preparation(annotations, (), (), self._lock, _LOCK_SECONDS)
