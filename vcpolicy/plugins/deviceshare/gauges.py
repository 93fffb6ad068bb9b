"""Volcano's `vgpu_device_*` metrics."""

from collections import Counter

from vcpolicy.api import Cluster, Gauge, Node
from vcpolicy.plugins.deviceshare.inventory import Dialect

_CARD, _POD = ("devID", "NodeName"), ("devID", "NodeName", "podName")
_GAUGES = (
    ("memory_limit", "The card's memory.", _CARD),
    ("shared_number", "Containers that share the card.", _CARD),
    ("allocated_memory", "Memory of the card that pods have.", _CARD),
    ("allocated_cores", "Percent of the card's cores that pods have.", _CARD),
    ("memory_allocation_for_a_certain_pod", "Memory of the card that the pod has.", _POD),
    ("core_allocation_for_a_certain_pod", "Percent of the card's cores that the pod has.", _POD),
)


def card_gauges(cluster: Cluster, dialect: Dialect) -> list[Gauge]:
    """Counted from the objects, since a running cycle may be changing the inventory."""
    limit, shared, memory, cores, pod_memory, pod_cores = values = [Counter[tuple[str, ...]]() for _ in _GAUGES]
    for node in cluster.all(Node).values():
        cards = dialect.cards(node)
        for card in cards:
            key = card.name, node.name
            limit[key], shared[key], memory[key], cores[key] = card.memory, 0, 0, 0
        for pod in cluster.pods_on.get(node.name, {}).values() if cards else ():
            for _, position, size, share in dialect.cuts(pod, cards):
                key = cards[position].name, node.name
                shared[key] += 1
                memory[key] += size
                cores[key] += share
                pod_memory[*key, pod.name] += size
                pod_cores[*key, pod.name] += share
    return [
        Gauge(f"volcano_vgpu_device_{name}", text, labels, counts)
        for (name, text, labels), counts in zip(_GAUGES, values, strict=True)
    ]
