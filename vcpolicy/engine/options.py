"""Where the pods of one shape may go, and how good each place is. This is what a solver picks from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vcpolicy.cluster.nodes import BoolArray, FloatArray, IntArray
from vcpolicy.cluster.quantity import describe_amount
from vcpolicy.engine.allotting import Allotment
from vcpolicy.engine.checks import Check
from vcpolicy.engine.statement import Filter, check_array
from vcpolicy.engine.vocabulary import Reason, counted
from vcpolicy.engine.world import Load, World

if TYPE_CHECKING:
    from vcpolicy.engine.work import Shape

BARRED = -np.inf
"""The score of a node that the pod may not use."""


@dataclass(frozen=True)
class Obstacle:
    """Nodes that one thing rules out: a filter, or too little of the resource named."""

    cause: Filter | str
    nodes: BoolArray
    text: str


class Options:
    """Reads the worlds as they are at each call, so it stays right while pods are placed."""

    __slots__ = ("independent", "request", "shape", "statement", "worlds")

    def __init__(self, shape: Shape, worlds: tuple[World, ...]) -> None:
        self.shape, self.worlds, self.request = shape, worlds, shape.request
        self.statement = statement = shape.statement
        self.independent = not (len(statement.rules) > len(statement.allotments) or statement.relative_scores)
        """Placing a pod changes its own node's score and no other: `values` is all there is to know."""

    def values(self, nodes: IntArray | None = None, copies: int | IntArray = 1) -> FloatArray:
        """The score of each node for the last of `copies` pods, without the parts that depend on other nodes.

        `nodes` and `copies` broadcast against each other, so a column and a row give a table.
        """
        statement, request = self.statement, self.request
        fits = statement.allowed if nodes is None or statement.allowed is None else statement.allowed[nodes]
        for world in reversed(self.worlds):
            free = world.free
            for resource, amount in request.needs:
                enough = (free[resource] if nodes is None else free[resource][nodes]) >= amount * copies
                fits = enough if fits is None else fits & enough
            assert fits is not None  # every request has `pods`
            load = Load(world, request, nodes, copies)
            for mask in statement.usage_masks:
                fits = fits & mask.allowed(load)
            for allotment in statement.allotments:
                fits = fits & (load.take(allotment.room(world)) >= copies)
        assert fits is not None
        total = None if statement.fixed is None else load.take(statement.fixed)
        if np.count_nonzero(fits):
            for score in statement.usage_scores:
                total = score.values(load) if total is None else total + score.values(load)
        return np.where(fits, 0.0 if total is None else total, BARRED)

    def adjusted(self, values: FloatArray) -> FloatArray:
        """`values` for all nodes, with the rules and scores that depend on other nodes."""
        statement, by_all = self.statement, None
        for rule in statement.rules:
            for world in self.worlds:
                allowed = rule.allowed(world)
                if allowed is not None:
                    check_array(allowed, "b", len(values), statement.source[rule])
                    by_all = allowed if by_all is None else by_all & allowed
        if by_all is not None:
            values = np.where(by_all, values, BARRED)
        if statement.relative_scores and np.count_nonzero(feasible := values > BARRED):
            for score in statement.relative_scores:
                more = score.values(self.worlds[0], feasible)
                if more is not None:
                    check_array(more, "fiu", len(values), statement.source[score])
                    values = values + more
        return values

    def scores(self) -> FloatArray:
        """The whole score of each node for one more pod; `BARRED` where it may not go."""
        return self.adjusted(self.values())

    def has_room(self) -> bool:
        return bool(np.count_nonzero(self.scores() > BARRED))

    def obstacles(self) -> Iterator[Obstacle]:
        """Each node that cannot take one more pod, under the first thing that is in the way."""
        statement, request = self.statement, self.request
        open_nodes = self.worlds[0].nodes.everywhere()

        def ruled_out(cause: Filter | str, allowed: BoolArray | None, text: str) -> Iterator[Obstacle]:
            if allowed is not None and np.count_nonzero(refused := open_nodes & ~allowed):
                np.logical_and(open_nodes, allowed, out=open_nodes)
                yield Obstacle(cause, refused, text)

        for mask in statement.masks:
            yield from ruled_out(mask, mask.allowed, mask.reason)
        for world in reversed(self.worlds):
            # Extended resources first: a node that is full in every way is best described as out of GPUs.
            for resource, amount in sorted(request.needs, key=lambda need: ("/" not in need[0], need[0])):
                free = world.free[resource]
                for obstacle in ruled_out(resource, free >= amount, ""):
                    most = describe_amount(resource, max(int(free[obstacle.nodes].max()), 0))
                    text = (
                        f"with too little {resource} (needs {describe_amount(resource, amount)}, at most {most} free)"
                    )
                    yield Obstacle(resource, obstacle.nodes, text)
            for usage_mask in statement.usage_masks:
                yield from ruled_out(usage_mask, usage_mask.allowed(Load(world, request)), usage_mask.reason)
            for rule in statement.rules:
                for obstacle in ruled_out(rule, rule.allowed(world), rule.reason):
                    text = rule.describe(world, obstacle.nodes) if isinstance(rule, Allotment | Check) else rule.reason
                    yield Obstacle(rule, obstacle.nodes, text)

    def no_room(self) -> Reason:
        found = sorted(((int(np.count_nonzero(o.nodes)), o) for o in self.obstacles()), key=lambda each: -each[0])
        nodes = len(self.worlds[0].nodes)
        if not found:
            return Reason(
                "no-room", f"the solver chose none of {counted(nodes, 'node')}" if nodes else "there are 0 nodes"
            )
        for _, obstacle in found:
            if isinstance(rule := obstacle.cause, Allotment) and rule.code != "no-room":
                source = self.statement.source[rule]
                return Reason(rule.code, obstacle.text, source.name if source else "")
        cause = found[0][1].cause
        use = None if isinstance(cause, str) else self.statement.source[cause]
        counts = ", ".join(f"{count} {obstacle.text}" for count, obstacle in found)
        return Reason("no-room", f"0 of {counted(nodes, 'node')} fit: {counts}", use.name if use else "")
