"""Scores that depend on the pod's spec and the nodes alone: preferred node affinity, soft taints and images."""

from functools import partial

import numpy as np

from vcpolicy.api import (
    BoolArray,
    Constraints,
    FixedScore,
    FloatArray,
    IntArray,
    Memo,
    NodeTable,
    NodeTerm,
    RelativeScore,
    Score,
    Toleration,
    World,
    tolerates,
)

_SMALLEST_IMAGE, _LARGEST_IMAGE = 23 << 20, 1000 << 20
"""Kubernetes scores the images on a node from 0 at the first size to 100 at the second for each container."""


def _scaled(name: str, counts: IntArray, weight: int, reverse: bool) -> tuple[Score, ...]:
    """Counts as a percentage of the highest on any feasible node."""

    def points(highest: int) -> FloatArray | None:
        if not highest:
            return None
        percent: FloatArray = np.floor(counts * (100 / highest) + 1e-9)
        return (100 - percent if reverse else percent) * weight

    known, top = Memo(points), int(counts.max(initial=0))
    at_top = counts == top

    def values(_: World, feasible: BoolArray) -> FloatArray | None:
        return known[top if np.count_nonzero(at_top & feasible) else int(counts[feasible].max())]

    return (RelativeScore(name, values),) if top else ()


def _nodes_by_image(nodes: NodeTable) -> dict[str, tuple[int, list[int]]]:
    found: dict[str, tuple[int, list[int]]] = {}
    for position, node in enumerate(nodes.nodes):
        for name, size in node.images.items():
            found.setdefault(name, (size, []))[1].append(position)
    return found


class Preferences:
    def __init__(self, nodes: NodeTable, affinity_weight: int, taint_weight: int, image_weight: int) -> None:
        self._nodes = nodes
        self._affinity = Memo(partial(self._score_affinity, affinity_weight))
        self._taints = Memo(partial(self._score_taints, taint_weight))
        self._images = Memo(partial(self._score_images, image_weight))

    def of(self, constraints: Constraints) -> tuple[Score, ...]:
        affinity = self._affinity[constraints.node_preferences]
        return affinity + self._taints[constraints.tolerations] + self._images[constraints.images]

    def _score_affinity(self, weight: int, preferences: tuple[tuple[int, NodeTerm], ...]) -> tuple[Score, ...]:
        if not (weight and preferences):
            return ()
        sums = np.sum([self._nodes.matching_any([term]) * each for each, term in preferences], axis=0)
        return _scaled("node affinity", sums, weight, reverse=False)

    def _score_taints(self, weight: int, tolerations: tuple[Toleration, ...]) -> tuple[Score, ...]:
        if not (weight and self._nodes.taints.values):
            return ()
        counts = self._nodes.taints.map(
            lambda taints: sum(t.effect == "PreferNoSchedule" and not tolerates(tolerations, t) for t in taints or ()),
            int,
        )
        return _scaled("taint toleration", counts, weight, reverse=True)

    def _score_images(self, weight: int, images: tuple[str, ...]) -> tuple[Score, ...]:
        known = self._nodes.derived[_nodes_by_image] if weight else {}
        names = [name if name.rfind(":") > name.rfind("/") else f"{name}:latest" for name in images]
        if known.keys().isdisjoint(names):
            return ()
        sums = np.zeros(len(self._nodes))
        for size, nodes in (known[name] for name in names if name in known):
            sums[nodes] += size * len(nodes) // len(self._nodes)  # a rare image counts less, lest all pods crowd there
        largest = _LARGEST_IMAGE * len(images)
        points = 100 * (sums.clip(_SMALLEST_IMAGE, largest) - _SMALLEST_IMAGE) // (largest - _SMALLEST_IMAGE)
        return (FixedScore("image locality", points * weight),)
