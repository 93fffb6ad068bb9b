"""A node scores for each card that the pod would get: how full its memory would be, or whether it is idle."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcpolicy.api import BoolArray, FloatArray, Load, RelativeScore, Score, UsageScore, World
from vcpolicy.plugins.deviceshare.arguments import DeviceShareArguments
from vcpolicy.plugins.deviceshare.cards import MEMORY, SLOTS, Cards, Demand


def card_scores(cards: Cards, arguments: DeviceShareArguments, demand: Demand) -> tuple[Score, ...]:
    if demand.one_card:
        return (UsageScore("deviceshare", partial(_of_last_copy, cards, arguments, demand)),)
    return (RelativeScore("deviceshare", partial(_of_best_cards, cards, arguments, demand)),)


def _points(fractions: NDArray[Any], weight: int) -> FloatArray:
    points: FloatArray = np.floor(100 * fractions + 0.5) * weight
    return points


def _of_last_copy(cards: Cards, arguments: DeviceShareArguments, demand: Demand, load: Load) -> FloatArray:
    def taken(cells: NDArray[Any]) -> NDArray[Any]:
        return cells if load.nodes is None else cells[:, load.nodes]

    free, total = cards.free(load.world), cards.inventory.total
    takes = taken(cards.room(load.world, demand)[0])
    if arguments.policy == "spread":
        idle = (takes > 0) & (taken(free[SLOTS]) == taken(total[SLOTS]))
        return _points(idle.sum(axis=0) >= load.copies, arguments.weight)
    # The fullest card takes pods until it can take no more, then the next. `rank` breaks ties by position.
    memory, size = taken(total[MEMORY]), cards.memory_of(demand.asks[0])
    used, position = memory - taken(free[MEMORY]), np.arange(len(takes)).reshape(-1, *[1] * (takes.ndim - 1))
    rank = np.where(takes > 0, used.astype(np.int64) * len(takes) - position, -len(takes))
    left, score = np.asarray(load.copies), np.zeros(np.broadcast_shapes(takes.shape[1:], np.shape(load.copies)))
    for _ in range(min(len(takes), int(left.max()))):
        fullest = rank == rank.max(axis=0)
        room, before, whole = ((cells * fullest).max(axis=0) for cells in (takes, used, memory))
        each = size if isinstance(size, int) else (taken(size) * fullest).max(axis=0)
        score = np.where((left > 0) & (left <= room), (before + left * each) / np.maximum(whole, 1), score)
        if (left := left - room).max(initial=0) <= 0:
            break
        rank, takes = np.where(fullest, -len(takes), rank), takes * ~fullest
    return _points(score, arguments.weight)


def _of_best_cards(
    cards: Cards, arguments: DeviceShareArguments, demand: Demand, world: World, feasible: BoolArray
) -> FloatArray:
    """Each container is scored as if it came first."""
    free, total, score = cards.free(world), cards.inventory.total, np.zeros(len(feasible))
    for ask in demand.asks:
        if arguments.policy == "binpack":
            each = (total[MEMORY] - free[MEMORY] + cards.memory_of(ask)) / np.maximum(total[MEMORY], 1)
        else:
            each = free[SLOTS] == total[SLOTS]
        score += np.sort(each * (cards.takes(world, demand, ask) > 0), axis=0)[-ask.cards :].sum(axis=0)
    return _points(score, arguments.weight)
