"""Scores of how full a node would be."""

from functools import reduce
from itertools import combinations
from operator import add

import numpy as np

from vcpolicy.api import ASSUMED, CPU, GPU, MEMORY, FloatArray, Load, NodeTable

_NUDGE = 1e-9
"""Keeps a score that is a whole number on paper from being rounded down to the one below."""


def _spare(load: Load, resource: str) -> FloatArray:
    """The fraction left. It can be below zero only in what the pod does not request."""
    return load.spare(resource) if resource in load.request.amounts else np.maximum(load.spare(resource), 0.0)


def _spare_if_all_used_some(load: Load, resource: str) -> FloatArray:
    assumed = ASSUMED[resource]
    if not (assumed in load.request.footprint or load.world.tracks(assumed)):
        return _spare(load, resource)
    left = load.left(resource) + load.left(assumed)
    return np.maximum(left * load.take(load.world.nodes.per_unit[resource]), 0.0)  # type: ignore[no-any-return]


def _all_have_both(nodes: NodeTable) -> bool:
    """A node in a file that a person wrote may state no cpu or no memory. Scores then leave that resource out."""
    return bool(nodes.capacity[CPU].all() and nodes.capacity[MEMORY].all())


def _mean_points(weight: int, load: Load, cpu: FloatArray, memory: FloatArray) -> FloatArray:
    if not load.world.nodes.derived[_all_have_both]:
        cpu = np.where(load.capacity(CPU), cpu, memory * (load.capacity(MEMORY) > 0))
        memory = np.where(load.capacity(MEMORY), memory, cpu)
    points = np.floor(cpu * (100 + _NUDGE)) + np.floor(memory * (100 + _NUDGE))
    points *= 0.5
    np.floor(points, out=points)
    return points if weight == 1 else points * weight


def least_requested(weight: int, load: Load) -> FloatArray:
    return _mean_points(weight, load, _spare_if_all_used_some(load, CPU), _spare_if_all_used_some(load, MEMORY))


def most_requested(weight: int, load: Load) -> FloatArray:
    return _mean_points(weight, load, 1 - _spare_if_all_used_some(load, CPU), 1 - _spare_if_all_used_some(load, MEMORY))


def balanced(weight: int, load: Load) -> FloatArray:
    """100 less the standard deviation, in percent, of how full cpu, memory and any requested GPUs are."""
    names = (CPU, MEMORY, GPU) if GPU in load.request.amounts else (CPU, MEMORY)
    spare = [_spare(load, name) for name in names]
    # The variance of n values is the sum of their squared differences, pair by pair, over n².
    gaps, count = [np.square(one - other) for one, other in combinations(spare, 2)], len(names)
    if not load.world.nodes.derived[_all_have_both]:
        has = [load.capacity(name) > 0 for name in names]
        gaps = [gap * (one & other) for gap, (one, other) in zip(gaps, combinations(has, 2), strict=True)]
        count = np.maximum(np.sum(has, axis=0), 1)
    deviation: FloatArray = np.sqrt(reduce(add, gaps))
    deviation *= -100 / count
    deviation += 100 + _NUDGE
    np.floor(deviation, out=deviation)
    return deviation if weight == 1 else deviation * weight
