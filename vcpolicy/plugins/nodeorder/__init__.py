"""Kubernetes' own scores, each from 0 to 100 and in whole points."""

from functools import partial
from typing import Any

from pydantic import Field

from vcpolicy.api import (
    CPU,
    GPU,
    MEMORY,
    Arguments,
    Constraints,
    Cycle,
    Memo,
    Plugin,
    Score,
    Shape,
    UsageScore,
    hookimpl,
)
from vcpolicy.plugins.nodeorder import neighbours, preferences, usage


def _weight(name: str, default: int, prefers: str) -> Any:
    return Field(default, alias=f"{name}.weight", description=f"Prefers {prefers}. 0 turns it off.")


class NodeOrderArguments(Arguments):
    least: int = _weight("leastrequested", 1, "the node with the most cpu and memory left")
    most: int = _weight("mostrequested", 0, "the node with the least cpu and memory left")
    balanced: int = _weight("balancedresource", 1, "the node whose cpu, memory and GPUs are equally full")
    node_affinity: int = _weight("nodeaffinity", 2, "nodes that match preferred node affinity")
    pod_affinity: int = _weight("podaffinity", 2, "nodes that suit preferred pod affinity and anti-affinity")
    taints: int = _weight("tainttoleration", 3, "nodes with fewer untolerated PreferNoSchedule taints")
    images: int = _weight("imagelocality", 1, "nodes that already have the pod's images")
    spread: int = _weight("podtopologyspread", 2, "domains with fewer pods of the same kind")


class NodeOrder(Plugin[NodeOrderArguments]):
    """Scores nodes as kube-scheduler does: by usage, preferred affinity, taints, images and spreading."""

    impartial = True

    def __init__(self, arguments: NodeOrderArguments) -> None:
        super().__init__(arguments)
        self._by_usage = Memo(self._usage_scores)

    def _usage_scores(self, requests: tuple[bool, bool, bool]) -> tuple[Score, ...]:
        arguments = self.arguments
        scores = [
            UsageScore(name, partial(score, weight))
            for name, score, weight in (
                ("least requested", usage.least_requested, arguments.least),
                ("most requested", usage.most_requested, arguments.most),
                ("balanced resources", usage.balanced, arguments.balanced if any(requests) else 0),
            )
            if weight
        ]
        return tuple(scores)

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._preferences = preferences.Preferences(
            cycle.nodes, self.arguments.node_affinity, self.arguments.taints, self.arguments.images
        )
        self._own: Memo[Constraints, tuple[Score, ...]] = Memo(self._preferences.of)
        self._neighbours = neighbours.Neighbours(cycle, self.arguments.pod_affinity, self.arguments.spread)
        self._any_selectors = bool(cycle.cluster.selector_keys or cycle.cluster.terms)

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        pod, amounts = shape.pod, shape.request.amounts
        scores = self._by_usage[CPU in amounts, MEMORY in amounts, GPU in amounts] + self._own[pod.constraints]
        return scores + self._neighbours.of(pod) if self._any_selectors or pod.constraints.terms else scores
