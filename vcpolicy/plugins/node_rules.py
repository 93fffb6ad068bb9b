"""A pod's own rules about nodes as masks, which both filtering and scoring need."""

from collections.abc import Sequence

from vcpolicy.api import Constraints, Cycle, Mask, Memo, NodeTerm, Selector, Spreading, Taint, Toleration, tolerates


class NodeRules:
    """One for each cycle: `cycle.derived[NodeRules]`. Pods that state the same rule get the same mask."""

    def __init__(self, cycle: Cycle) -> None:
        self._nodes = cycle.nodes
        self.selected: Memo[tuple[Selector, tuple[NodeTerm, ...] | None], Mask] = Memo(self._selected)
        self.tolerated: Memo[tuple[Toleration, ...], Mask] = Memo(self._tolerated)
        self.labelled: Memo[frozenset[str], Mask] = Memo(self._labelled)
        """The nodes that have all of these label keys."""
        self._all_of: Memo[tuple[Mask, ...], Mask] = Memo(self._intersect)

    def _selected(self, rule: tuple[Selector, tuple[NodeTerm, ...] | None]) -> Mask:
        selector, terms = rule
        allowed = self._nodes.matching(selector)
        if terms is not None:
            allowed &= self._nodes.matching_any(terms)
        return Mask(allowed, "not matching the pod's node selector or affinity")

    def _tolerated(self, tolerations: tuple[Toleration, ...]) -> Mask:
        keys: set[str] = set()

        def bearable(taints: Sequence[Taint] | None) -> bool:
            barring = [t.key for t in taints or () if t.effect != "PreferNoSchedule" and not tolerates(tolerations, t)]
            keys.update(barring[:1])
            return not barring

        allowed = self._nodes.taints.map(bearable)
        named = ", ".join(sorted(keys)[:3]) + (", ..." if len(keys) > 3 else "")
        return Mask(allowed, f"with an untolerated taint ({named})")

    def _labelled(self, keys: frozenset[str]) -> Mask:
        allowed = self._nodes.everywhere()
        for key in keys:
            allowed &= self._nodes.domains[key].labelled
        return Mask(allowed, f"without the label {' or '.join(sorted(keys))}")

    def _intersect(self, masks: tuple[Mask, ...]) -> Mask:
        allowed = self._nodes.selected.copy()
        for mask in masks:
            allowed &= mask.allowed
        return Mask(allowed, "that spreading does not count")

    def counted_by(self, rule: Spreading, constraints: Constraints, keys: frozenset[str]) -> Mask:
        """The nodes that a spread constraint looks at. `keys` are those of all constraints that it stands with."""
        masks = [self.labelled[keys]]
        if rule.honours_affinity:
            masks.append(self.selected[constraints.node_selector, constraints.node_terms])
        if rule.honours_taints:
            masks.append(self.tolerated[constraints.tolerations])
        return self._all_of[tuple(masks)]
