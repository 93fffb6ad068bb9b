"""Label selectors, for pods, namespaces and nodes."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from vcpolicy.cluster import manifests

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Value(Struct, frozen=True, cache_hash=True):
    """Compared by content, and quick to use as a key."""


def compares(left: str, operator: str, right: str) -> bool:
    """`Gt` or `Lt` on two 64-bit integers written as text; false where either is something else."""
    if not all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in (left, right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        return value is not None and len(self.values) == 1 and compares(value, self.operator, min(self.values))


class Selector(Value, frozen=True):
    """Matches what meets all of its requirements; with none, everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - twice as fast as all()
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def anchors(self) -> list[list[tuple[str, str]]]:
        """Lists of labels. Whatever matches has one label of each list, so any list can serve to look it up."""
        return [[(r.key, value) for value in r.values] for r in self.requirements if r.operator == "In"]

    def also(self, more: Iterable[Requirement]) -> "Selector":
        return Selector(tuple(dict.fromkeys((*self.requirements, *more))))


NOTHING = Selector((Requirement("", "In"),))


def equal_to(labels: Mapping[str, str] | None) -> Selector:
    return Selector(tuple(Requirement(key, "In", frozenset([value])) for key, value in sorted((labels or {}).items())))


def requirements_of(expressions: list[manifests.Expression] | None) -> tuple[Requirement, ...]:
    return tuple(Requirement(e.key, e.operator, frozenset(e.values or ())) for e in expressions or ())


def selector_of(manifest: manifests.LabelSelector | None) -> Selector:
    """An absent selector matches nothing and an empty one everything, as in Kubernetes."""
    if manifest is None:
        return NOTHING
    return equal_to(manifest.match_labels).also(requirements_of(manifest.match_expressions))


class NodeTerm(Value, frozen=True):
    labels: Selector
    fields: Selector = Selector()


def node_term_of(manifest: manifests.NodeSelectorTerm) -> NodeTerm:
    labels, fields = requirements_of(manifest.match_expressions), requirements_of(manifest.match_fields)
    return NodeTerm(Selector(labels), Selector(fields)) if labels or fields else NodeTerm(NOTHING)


def node_terms_of(manifest: manifests.NodeSelector | None) -> tuple[NodeTerm, ...] | None:
    """Terms of which a node must match one, or None where any node will do."""
    return None if manifest is None else tuple(map(node_term_of, manifest.node_selector_terms or ()))
