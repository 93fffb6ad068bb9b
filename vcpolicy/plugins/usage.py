"""Keep pods off the nodes that are busy by measurement, whatever their pods request."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from math import inf

import numpy as np
from pydantic import Field

from vcpolicy.api import (
    Arguments,
    BoolArray,
    Cycle,
    Filter,
    FixedScore,
    FloatArray,
    Mask,
    NodeTable,
    NodeUsage,
    Plugin,
    Score,
    counted,
    hookimpl,
)

FRESH_SECONDS = 300


def _tables(usages: Mapping[str, NodeUsage]) -> Callable[[NodeTable], FloatArray]:
    rows = {name: (each.cpu, each.memory, each.measured_at) for name, each in usages.items()}

    @lru_cache(1)  # nodes may change many times before usage does
    def table(nodes: NodeTable) -> FloatArray:
        return np.array([rows.get(name, (0, 0, -inf)) for name in nodes.names], float).reshape(-1, 3).T

    return table


class Measured:
    """Each node's usage in percent. It means nothing where it is not `fresh`."""

    def __init__(self, cycle: Cycle) -> None:
        table = cycle.cluster.derived(NodeUsage, _tables)(cycle.nodes)
        self.cpu: FloatArray = table[0]
        self.memory: FloatArray = table[1]
        self.stale_at: FloatArray = table[2] + FRESH_SECONDS
        self.fresh: BoolArray = self.stale_at > cycle.now
        if cycle.cluster.waiting and len(self.fresh) and not self.fresh.any():
            cycle.notice(f"usage is ignored: none of {counted(len(self.fresh), 'node')} was measured in the last 5m")


class Thresholds(Arguments):
    cpu: int = Field(80, ge=0, description="A node whose cpu usage is above this percentage takes no pods.")
    mem: int = Field(80, ge=0, description="The same for memory.")


class UsageArguments(Arguments):
    weight: int = Field(5, alias="usage.weight", description="Multiplies the score.")
    cpu: int = Field(1, alias="cpu.weight", ge=0, description="The weight of cpu.")
    memory: int = Field(1, alias="memory.weight", ge=0, description="The weight of memory.")
    thresholds: Thresholds = Thresholds()


class Usage(Plugin[UsageArguments]):
    """Rules out nodes whose measured usage is above a threshold, and prefers the least busy."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        arguments, measured = self.arguments, cycle.derived[Measured]
        limits = {
            "cpu": (measured.cpu, arguments.thresholds.cpu),
            "memory": (measured.memory, arguments.thresholds.mem),
        }
        masks = []
        for resource, (percent, most) in limits.items():
            if (busy := measured.fresh & (percent > most)).any():
                masks.append(Mask(~busy, f"with {resource} usage above {most}% (at least {percent[busy].min():.4g}%)"))
                cycle.wake_at(float(measured.stale_at[busy].min()))
        self._masks = tuple(masks)
        self._scores: tuple[Score, ...] = ()
        if (total := arguments.cpu + arguments.memory) and arguments.weight and measured.fresh.any():
            idle = 100 - (measured.cpu * arguments.cpu + measured.memory * arguments.memory) / total
            self._scores = (FixedScore("usage", idle * measured.fresh * arguments.weight),)

    @hookimpl
    def node_filters(self) -> tuple[Filter, ...]:
        return self._masks

    @hookimpl
    def node_scores(self) -> tuple[Score, ...]:
        return self._scores
