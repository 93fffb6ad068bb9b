"""The score that `binpack` and `resource-strategy-fit` share: a weighted mean of how full, or how empty, a node is."""

from collections.abc import Callable
from functools import lru_cache
from typing import Self

from pydantic import model_validator

from vcpolicy.api import CPU, MEMORY, PODS, FloatArray, Load, PrefixedArguments, Request, UsageScore

Weigh = Callable[[str], tuple[int, bool] | None]
"""For a resource: its weight and whether fuller is better, or None if it does not count."""


class ResourceWeights(PrefixedArguments):
    """Arguments that weigh cpu, memory and a list of further resources. A subclass gives the fields their keys."""

    cpu: int
    memory: int
    resources: str

    @model_validator(mode="after")
    def _weights_are_listed(self) -> Self:
        for name in self.prefixed.keys() - set(comma_list(self.resources)):
            raise ValueError(f'"{self.prefix}{name}" has no effect until "{self.prefix[:-1]}" lists {name}')
        return self

    def weights(self) -> dict[str, int]:
        listed = {name: self.prefixed.get(name, 1) for name in comma_list(self.resources)}
        return listed | {CPU: self.cpu, MEMORY: self.memory}


class PackingScores:
    """One score for each set of requested resources, as only those count."""

    def __init__(self, name: str, weight: int, weigh: Weigh) -> None:
        self._name, self._weight, self._weigh = name, weight, weigh
        self._scores = lru_cache(4096)(self._make)

    def of(self, request: Request) -> tuple[UsageScore, ...]:
        return self._scores(tuple(request.amounts))

    def _make(self, resources: tuple[str, ...]) -> tuple[UsageScore, ...]:
        counted = [(name, *weighed) for name in sorted(resources) if name != PODS and (weighed := self._weigh(name))]
        counted = [each for each in counted if each[1]]
        if not (counted and self._weight):
            return ()
        scale = 100 * self._weight / sum(weight for _, weight, _ in counted)
        base = scale * sum(weight for _, weight, fuller in counted if fuller)
        by_slope: dict[float, list[str]] = {}
        for name, weight, fuller in counted:
            by_slope.setdefault(scale * (-weight if fuller else weight), []).append(name)

        def values(load: Load) -> FloatArray:
            total: FloatArray | float = base
            for slope, (first, *others) in by_slope.items():
                spare = load.spare(first)
                for name in others:
                    spare = spare + load.spare(name)
                total = spare * slope + total
            return total  # type: ignore[return-value]

        return (UsageScore(self._name, values),)


def comma_list(text: str) -> list[str]:
    return [name for part in text.split(",") if (name := part.strip())]
