"""Evict pods from busy nodes while others are idle, so that their replacements spread out."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from vcpolicy.api import CPU, MEMORY, Arguments, Cycle, Duration, Plugin, Pod, hookimpl, parse_duration
from vcpolicy.plugins.usage import Measured


class Percentages(Arguments):
    cpu: int = Field(100, ge=0, description="Of cpu.")
    memory: int = Field(100, ge=0, description="Of memory.")
    pod: int = Field(100, description="Accepted, and has no effect, as in Volcano.")


class Parameters(Arguments):
    low: Percentages = Field(Percentages(), alias="thresholds", description="A node below all of these is idle.")
    target: Percentages = Field(Percentages(), alias="targetThresholds", description="One above any of these is busy.")


class Strategy(Arguments):
    name: Literal["lowNodeUtilization"] = Field(description="The only strategy.")
    params: Parameters = Parameters()


class ReschedulingArguments(Arguments):
    interval: Duration = Field("5m", description="The least time between two rounds of evictions.")
    period: str = Field(
        "5m", alias="metricsPeriod", description="Accepted, and has no effect: usage is a ten-minute average."
    )
    strategies: list[Strategy] = Field([], description="How victims are chosen. The last entry counts.")


class Rescheduling(Plugin[ReschedulingArguments]):
    """Names pods of busy nodes to the action `shuffle`, as long as idle nodes could take their load."""

    impartial = True
    _evicted_at = 0.0

    @hookimpl
    def save_state(self) -> float:
        return self._evicted_at

    @hookimpl
    def restore_state(self, state: Any) -> None:
        self._evicted_at = float(state)

    @hookimpl
    def shuffle_victims(self, cycle: Cycle) -> Iterator[Pod]:
        if not self.arguments.strategies:
            return
        if cycle.now < (due := self._evicted_at + parse_duration(self.arguments.interval)):
            cycle.wake_at(due)
            return
        nodes, measured, params = cycle.nodes, cycle.derived[Measured], self.arguments.strategies[-1].params
        percent = np.array([measured.cpu, measured.memory]).T
        low, target = ([each.cpu, each.memory] for each in (params.low, params.target))
        known = measured.fresh & nodes.selected
        idle = known & (percent < low).all(axis=1)
        idle[[node for node in idle.nonzero()[0] if nodes.nodes[node].unschedulable]] = False
        busy = (known & ~idle & (percent > target).any(axis=1)).nonzero()[0]
        if not idle.any():
            return
        per_percent = np.array([nodes.capacity[CPU], nodes.capacity[MEMORY]]).T / 100
        headroom = (np.maximum(target - percent, 0) * per_percent)[idle].sum(axis=0)
        for node in busy[np.argsort(-percent[busy].sum(axis=1), kind="stable")]:
            excess = (percent[node] - target) * per_percent[node]
            for pod in _least_important_first(cycle, nodes.names[node]):
                load = np.array([pod.request.amounts.get(resource, 0) for resource in (CPU, MEMORY)])
                if (excess < 0).all() or (headroom <= 0).any():
                    break
                if (load <= headroom).all():
                    yield pod
                    if pod in cycle.evicted:  # a protection may have kept it
                        excess, headroom, self._evicted_at = excess - load, headroom - load, cycle.now
                        cycle.wake_at(cycle.now + parse_duration(self.arguments.interval))


def _least_important_first(cycle: Cycle, node: str) -> list[Pod]:
    def importance(pod: Pod) -> tuple[int, bool, bool, str]:
        request = pod.request
        guaranteed = bool(request.parts) and all(part.fixed for part in request.parts)
        return cycle.cluster.priority_of(pod), CPU in request.amounts or MEMORY in request.amounts, guaranteed, pod.key

    pods = cycle.cluster.pods_on.get(node, {}).values()
    return sorted((pod for pod in pods if pod.state == "running" and pod not in cycle.evicted), key=importance)
