"""Filter and score rules, as the engine's masks and scores."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from vcpolicy.api import Cycle, FixedScore, Load, Mask, Memo, UsageMask, UsageScore
from vcpolicy.plugins.rules.bound import Bound
from vcpolicy.plugins.rules.expressions import Failure
from vcpolicy.plugins.rules.fields import Subject, together
from vcpolicy.plugins.rules.model import FilterRule, ScoreRule
from vcpolicy.plugins.rules.vectors import Column, Moving, Program, Scope

Statements = tuple[Any, ...]

_POINTS_FOR_TRUE = 100.0
_MOST_POINTS = 1e12


class NodeRule(Bound[FilterRule | ScoreRule]):
    def __init__(self, rule: FilterRule | ScoreRule) -> None:
        super().__init__(rule, rule.require if isinstance(rule, FilterRule) else rule.value)
        self._program = program = Program(self.when.tree, self.body.tree, isinstance(rule, FilterRule))
        self.moves, getters = program.moves, program.inputs
        self._filters, self._weight = isinstance(rule, FilterRule), 0.0
        if isinstance(rule, ScoreRule):
            is_bool = self.body.tree.primitive(self.body.syntax) == "bool"
            self._weight = rule.weight * (_POINTS_FOR_TRUE if is_bool else 1.0)
        self.inputs: Callable[[Subject], Any] = together(getters)
        if not any(read.of_node for read in self.when.reads):
            self.inputs = self.asker(None, self.inputs)
        else:
            self.inputs = self.alarmed(self.inputs)

    def open(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self.statements: Memo[Any, Statements] = Memo(self._state)
        """By `inputs`."""
        self._by_content: dict[Hashable, Statements] = {}

    def _state(self, inputs: tuple[Any, ...] | Failure | None) -> Statements:
        cycle, failures = self._cycle, dict[Failure, None]()
        if inputs is None:
            return ()
        if isinstance(inputs, Failure):
            return (self.failed(inputs, cycle),)
        column: Column = self._program.column(Scope(inputs, cycle.nodes, failures.setdefault))
        if isinstance(column, Moving):
            return self._by_usage(column, failures)
        failed = column[1]
        cause = next(iter(failures)) if failed is not None and failed.any() else None
        if cause and failed.all():
            return (self.failed(cause, cycle),)
        with np.errstate(all="ignore"):
            verdicts = np.full(len(cycle.nodes), self._verdicts(column[0]))
        content = (verdicts.tobytes(), cause and (cause, failed.tobytes()))
        if content not in self._by_content:
            said: Statements = ()
            if cause:
                said = (Mask(~failed, f"on which {self.failed(cause, cycle).message}"),)
            if isinstance(self.rule, ScoreRule):
                said += (FixedScore(self.rule.title, verdicts),) if verdicts.any() else ()
            elif not verdicts.all():
                said += (Mask(verdicts, f"refused by {self.rule.signature}"),)
            self._by_content[content] = said
        return self._by_content[content]

    def _verdicts(self, values: Any) -> Any:
        """A filter's mask or a score's points. A score that is no finite number, such as 0.0 / 0.0, gives none."""
        if self._filters:
            return values
        points = values * self._weight
        return np.where(np.abs(points) < _MOST_POINTS, points, 0.0)

    def _by_usage(self, column: Moving, failures: dict[Failure, None]) -> Statements:
        cycle = self._cycle

        @np.errstate(all="ignore")
        def verdicts(load: Load) -> Any:
            return _for_each_node(self._verdicts(column.values(load)), load)

        @np.errstate(all="ignore")
        def sound(load: Load) -> Any:
            failed = column.at(load)[1]
            if failed is not None and failed.any():
                self.failed(next(iter(failures)), cycle)
            return _for_each_node(np.True_ if failed is None else ~failed, load)

        said: Statements = (UsageMask(sound, f"on which {self.rule.title} failed"),) if column.checked else ()
        if isinstance(self.rule, ScoreRule):
            return (*said, UsageScore(self.rule.title, verdicts))
        return (*said, UsageMask(verdicts, f"refused by {self.rule.signature}"))


def _for_each_node(values: Any, load: Load) -> Any:
    return values if getattr(values, "ndim", 0) else np.full(load.take(load.world.nodes.selected).shape, values)
