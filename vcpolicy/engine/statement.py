"""All that the policy says about placing one shape."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from vcpolicy.cluster.hypernodes import Tier
from vcpolicy.cluster.nodes import BoolArray, FloatArray
from vcpolicy.engine.allotting import Allotment
from vcpolicy.engine.checks import Check
from vcpolicy.engine.domains import Rule
from vcpolicy.engine.policy import PluginUse
from vcpolicy.engine.together import Closeness, Together
from vcpolicy.engine.vocabulary import FixedScore, Mask, Reason, RelativeScore, Score, UsageMask, UsageScore
from vcpolicy.engine.world import Load

Filter = Mask | UsageMask | Rule | Reason
"""A `Reason` among the filters says that the pod cannot be placed anywhere, and why."""


class PluginError(Exception):
    """A plugin broke its hook's contract."""

    def __init__(self, use: PluginUse | None, problem: str) -> None:
        super().__init__(problem)
        self.use = use


def check_array(array: object, kinds: str, length: int, use: PluginUse | None, each: str = "node") -> None:
    if not (isinstance(array, np.ndarray) and array.shape == (length,) and array.dtype.kind in kinds):
        found = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
        wanted = "booleans" if kinds == "b" else "numbers"
        raise PluginError(use, f"expected an array of {length} {wanted}, one for each {each}, but got {found}")


def _probe(item: object, use: PluginUse, load: Load) -> None:
    """Try what a solver will ask of another package's statement, where a fault could no longer be traced to it."""
    if isinstance(item, UsageMask | UsageScore):
        some = Load(load.world, load.request, np.zeros(len(load.world.nodes) + 1, np.int64))
        answer = item.allowed(some) if isinstance(item, UsageMask) else item.values(some)
        check_array(answer, "bfiu", len(load.world.nodes) + 1, use, "node of the Load (see Load.take)")
    elif isinstance(item, RelativeScore):
        values = item.values(load.world, load.world.nodes.everywhere())
        if values is not None and not np.isfinite(values).all():
            raise PluginError(use, f'the score "{item.name}" is not a finite number on every node')


class Statement:
    """Shapes about which the plugins say the same share one statement, whatever they request."""

    __slots__ = (
        "allotments",
        "allowed",
        "checks",
        "fixed",
        "masks",
        "refusal",
        "relative_scores",
        "rules",
        "scores",
        "source",
        "usage_masks",
        "usage_scores",
    )

    def __init__(
        self, answers: Iterable[tuple[PluginUse | None, Iterable[Any]]], load: Load, checked: set[Any]
    ) -> None:
        self.masks: list[Mask] = []
        self.usage_masks: list[UsageMask] = []
        self.rules: list[Rule] = []
        self.allotments: list[Allotment] = []
        """Some of the rules."""
        self.checks: list[Check] = []
        """Some of the rules."""
        self.scores: list[Score] = []
        self.usage_scores: list[UsageScore] = []
        self.relative_scores: list[RelativeScore] = []
        self.allowed: BoolArray | None = None
        """All masks together; None without any."""
        self.fixed: FloatArray | None = None
        """All fixed scores together."""
        self.refusal: Reason | None = None
        self.source: dict[Filter | Score, PluginUse | None] = {}
        for use, items in answers:
            for item in items:
                if item not in checked:
                    self._check(item, use, load)
                    checked.add(item)
                self._add(item, use)

    def accepts(self, node: int) -> bool:
        """Whether the checks pass a node that is proposed."""
        return all(check.accepts(node) for check in self.checks)

    def _copy(self) -> Statement:
        """It shares this one's lists, so replace those that are to differ."""
        other = object.__new__(Statement)
        for name in self.__slots__:
            setattr(other, name, getattr(self, name))
        return other

    def with_rule(self, rule: Rule, use: PluginUse) -> Statement:
        other = self._copy()
        other.rules, other.source = [*self.rules, rule], {**self.source, rule: use}
        return other

    def narrowed(self, rule: Together, domain: Mask, tier: Tier) -> Statement:
        """For pods that are kept to one domain of a tier, where the rule holds by itself."""
        other = self._copy()
        other.rules = [each for each in self.rules if each is not rule]
        other.masks, other.source = [domain, *self.masks], {**self.source, domain: self.source[rule]}
        other.allowed = domain.allowed if self.allowed is None else self.allowed & domain.allowed
        other.relative_scores = [
            score for score in self.relative_scores if type(score) is not Closeness or score.tier.number < tier.number
        ]
        return other

    @staticmethod
    def _check(item: object, use: PluginUse | None, load: Load) -> None:
        if use and use.built_in and type(item) is UsageScore:
            return  # trying it would cost as much as placing a pod
        nodes = len(load.world.nodes)
        if isinstance(item, Mask | UsageMask):
            check_array(item.allowed if isinstance(item, Mask) else item.allowed(load), "b", nodes, use)
        elif isinstance(item, FixedScore | UsageScore):
            values = item.values if isinstance(item, FixedScore) else item.values(load)
            check_array(values, "fiu", nodes, use)
            if not np.isfinite(values).all():
                raise PluginError(use, f'the score "{item.name}" is not a finite number on every node')
        elif not isinstance(item, Rule | RelativeScore | Reason):
            raise PluginError(use, f"expected a filter or a score, but got {type(item).__name__}")
        if use and not use.built_in and nodes:
            _probe(item, use, load)

    def _add(self, item: Filter | Score, use: PluginUse | None) -> None:
        self.source[item] = use
        if isinstance(item, Reason):
            self.refusal = self.refusal or replace(item, plugin=use.name if use else "")
        elif isinstance(item, Mask):
            self.masks.append(item)
            self.allowed = item.allowed if self.allowed is None else self.allowed & item.allowed
        elif isinstance(item, UsageMask):
            self.usage_masks.append(item)
        elif isinstance(item, Rule):
            self.rules.append(item)
            if isinstance(item, Check):
                self.checks.append(item)
            if isinstance(item, Allotment):
                self.allotments.append(item)
        else:
            self.scores.append(item)
            if isinstance(item, FixedScore):
                self.fixed = item.values if self.fixed is None else self.fixed + item.values
            elif isinstance(item, UsageScore):
                self.usage_scores.append(item)
            else:
                self.relative_scores.append(item)
