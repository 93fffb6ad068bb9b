"""Pack some resources and spread others, and keep ordinary pods away from scarce ones."""

from collections.abc import Hashable
from typing import Annotated, Literal

import msgspec
import numpy as np
from pydantic import AfterValidator, Field

from vcpolicy.api import (
    CPU,
    MEMORY,
    Arguments,
    BoolArray,
    Cycle,
    Filter,
    FixedScore,
    Load,
    Memo,
    Plugin,
    Pod,
    Score,
    Shape,
    UsageMask,
    hookimpl,
    scale_of,
)
from vcpolicy.plugins.packing import PackingScores, comma_list

_TYPE, _WEIGHTS = "volcano.sh/resource-strategy-scoring-type", "volcano.sh/resource-strategy-weight"


def _resource_pattern(name: str) -> str:
    if name == "*" or "*" in name[:-1]:
        raise ValueError(f'"{name}": a * may only end a name, after a prefix')
    return name


class Strategy(Arguments):
    type: Literal["MostAllocated", "LeastAllocated"] = Field("LeastAllocated", description="Pack it, or spread it.")
    weight: int = Field(1, ge=0, description="Its weight; 0 counts as 1.")


class ScarceResources(Arguments):
    enable: bool = Field(False, description="Prefer nodes that lack the scarce resources.")
    resources: str = Field("", description="The scarce resources, separated by commas.")
    weight: int = Field(0, ge=0, description="Multiplies the score.")
    resource_weight: dict[str, Annotated[int, Field(ge=0)]] = Field(
        default={}, alias="resourceWeight", description="The weight of each; 1 if not given."
    )


class Proportional(Arguments):
    enable: bool = Field(False, description="Keep cpu and memory free for the idle units of some resources.")
    resources: str = Field("", description="Those resources, separated by commas.")
    resource_proportion: dict[str, Annotated[float, Field(ge=0)]] = Field(
        default={},
        alias="resourceProportion",
        description="Cores (`NAME.cpu`) and decimal GB (`NAME.memory`) to keep for each idle unit; 1 if not given.",
    )


class StrategyArguments(Arguments):
    weight: int = Field(10, alias="resourceStrategyFitWeight", ge=0, description="Multiplies the score.")
    resources: dict[Annotated[str, AfterValidator(_resource_pattern)], Strategy] = Field(
        default={}, description="By resource name, or prefix and `*`. By default cpu and memory are spread."
    )
    sra: ScarceResources = Field(ScarceResources(), description="Scarce resource avoidance.")
    proportional: Proportional = Field(Proportional(), description="Proportional reservation.")


class ResourceStrategyFit(Plugin[StrategyArguments]):
    """Scores each resource as packed or spread, and keeps pods that need no scarce resource out of its way."""

    impartial = True

    def __init__(self, arguments: StrategyArguments) -> None:
        super().__init__(arguments)
        self._strategies = arguments.resources or dict.fromkeys((CPU, MEMORY), Strategy())
        self._kept_for = comma_list(arguments.proportional.resources) if arguments.proportional.enable else []
        self._reserve = (
            UsageMask(self._leaves_enough, f"whose cpu or memory is kept for {', '.join(self._kept_for)}"),
        )

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._packing = Memo(self._packing_for)
        sra, capacity = self.arguments.sra, cycle.nodes.capacity
        weights = {name: sra.resource_weight.get(name, 1) for name in comma_list(sra.resources)}
        self._avoidance: tuple[Score, ...] = ()
        if sra.enable and sra.weight and any(weights.values()):
            lacks = np.sum([(capacity[name] == 0) * float(weight) for name, weight in weights.items()], axis=0)
            self._avoidance = (FixedScore("scarce resources", 100.0 * sra.weight * lacks / sum(weights.values())),)

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return pod.annotations.get(_TYPE), pod.annotations.get(_WEIGHTS)

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        annotations = shape.pod.annotations
        return (
            self._packing[annotations.get(_TYPE, ""), annotations.get(_WEIGHTS, "")].of(shape.request) + self._avoidance
        )

    def _packing_for(self, annotations: tuple[str, str]) -> PackingScores:
        kind, text = annotations
        if not kind:
            return PackingScores("resource strategy", self.arguments.weight, self._weigh)
        try:
            weights = msgspec.json.decode(text, type=dict[str, Annotated[int, msgspec.Meta(ge=0)]])
        except msgspec.MsgspecError:
            weights = {}
        scale = self.arguments.weight if kind in ("MostAllocated", "LeastAllocated") else 0
        return PackingScores("resource strategy", scale, lambda name: (weights.get(name, 0), kind == "MostAllocated"))

    def _weigh(self, resource: str) -> tuple[int, bool] | None:
        patterns = [key for key in self._strategies if key.endswith("*") and resource.startswith(key[:-1])]
        strategy = self._strategies.get(resource) or self._strategies.get(max(patterns, key=len, default=""))
        return (strategy.weight or 1, strategy.type == "MostAllocated") if strategy else None

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        return self._reserve if self._kept_for and shape.request.amounts.keys().isdisjoint(self._kept_for) else ()

    def _leaves_enough(self, load: Load) -> BoolArray:
        rates, enough = self.arguments.proportional.resource_proportion, []
        for name in self._kept_for:
            idle = load.left(name) / scale_of(name)
            cpu, memory = idle * rates.get(f"{name}.cpu", 1) * 1000, idle * rates.get(f"{name}.memory", 1) * 1e9
            enough.append((idle <= 0) | ((load.left(CPU) >= cpu) & (load.left(MEMORY) >= memory)))
        return np.all(enough, axis=0)  # type: ignore[no-any-return]
