"""Filters that cannot answer for all nodes at once, such as a service that is asked over HTTP."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from vcpolicy.cluster.nodes import BoolArray
from vcpolicy.engine.domains import Rule
from vcpolicy.engine.world import World

_CAUSES_NAMED = 3


@dataclass(frozen=True, eq=False)
class Check(Rule):
    """Asked about a node only once a solver proposes it. A refusal masks the node, and the solver picks again.

    Each answer stands for the rest of the cycle.
    """

    objection: Callable[[int], str | None]
    """Why the node with this index will not do, if so."""
    _answers: dict[int, str | None] = field(default_factory=dict, init=False, repr=False)
    _refused: list[int] = field(default_factory=list, init=False, repr=False)

    def accepts(self, node: int) -> bool:
        if node not in self._answers:
            self._answers[node] = self.objection(node)
            if self._answers[node] is not None:
                self._refused.append(node)
        return self._answers[node] is None

    def allowed(self, world: World) -> BoolArray | None:
        if not self._refused:
            return None
        allowed = world.nodes.everywhere()
        allowed[self._refused] = False
        return allowed

    def describe(self, world: World, nodes: BoolArray) -> str:
        causes = Counter(self._answers[node] or "" for node in self._refused if nodes[node])
        named = [cause for cause, _ in causes.most_common(_CAUSES_NAMED)] + ["..."] * (len(causes) > _CAUSES_NAMED)
        return f"{self.reason} ({'; '.join(named)})"
