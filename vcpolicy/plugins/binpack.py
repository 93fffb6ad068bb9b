"""Fill nodes up, so that others stay whole."""

from typing import Annotated

from pydantic import Field

from vcpolicy.api import Plugin, Score, Shape, hookimpl
from vcpolicy.plugins.packing import PackingScores, ResourceWeights


class BinpackArguments(ResourceWeights):
    prefix = "binpack.resources."
    prefixed_type = Annotated[int, Field(ge=0, description="The weight of a resource listed in `binpack.resources`.")]

    weight: int = Field(1, alias="binpack.weight", description="Multiplies the score.")
    cpu: int = Field(1, alias="binpack.cpu", ge=0, description="The weight of cpu.")
    memory: int = Field(1, alias="binpack.memory", ge=0, description="The weight of memory.")
    resources: str = Field("", alias="binpack.resources", description="More resources to pack, separated by commas.")


class Binpack(Plugin[BinpackArguments]):
    """Prefers the node that would be fullest in the resources that the pod requests."""

    impartial = True

    def __init__(self, arguments: BinpackArguments) -> None:
        super().__init__(arguments)
        weights = arguments.weights()
        self._scores = PackingScores("binpack", arguments.weight, lambda name: (weights.get(name, 0), True))

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        return self._scores.of(shape.request)
