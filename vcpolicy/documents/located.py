"""A YAML value together with its place in a file."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import yaml
from yaml.constructor import SafeConstructor

from vcpolicy.documents.source import Source
from vcpolicy.errors import Finding, InputError

KeyPath = Sequence[str | int]
"""Keys and list indexes that lead from one value to another inside it."""

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}
_CONVERTED_TAGS = {_TAG + name for name in ("null", "bool", "int", "float")}
_CONSTRUCTOR = SafeConstructor()


@dataclass(frozen=True, eq=False)
class Located:
    source: Source
    node: yaml.Node
    key: Located | None = None
    """The key that this value stands under, if it is in a mapping."""

    @property
    def text(self) -> str | None:
        """A scalar as it was written, without its quotes. None for a list, a mapping or null."""
        return self.node.value if isinstance(self.node, yaml.ScalarNode) and self.node.tag != _TAG + "null" else None

    @property
    def is_null(self) -> bool:
        return isinstance(self.node, yaml.ScalarNode) and self.text is None

    @cached_property
    def items(self) -> list[Located]:
        """A list's items; empty for anything else."""
        if not isinstance(self.node, yaml.SequenceNode):
            return []
        return [Located(self.source, item) for item in self.node.value]

    @cached_property
    def fields(self) -> dict[str, Located]:
        """A mapping's values by key, with `<<` merged in; empty for anything else."""
        merged: dict[str, Located] = {}
        own: dict[str, Located] = {}
        for key, value in self._pairs():
            if key.node.tag == _TAG + "merge":
                for other in value.items or [value]:
                    if not isinstance(other.node, yaml.MappingNode):
                        raise InputError(key.finding("<< merges mappings only"))
                    merged = other.fields | merged
            elif isinstance(key.node, yaml.ScalarNode):
                own[key.node.value] = value
            else:
                raise InputError(key.finding("a key must be text; if this is a {{ template }}, render it first"))
        return merged | own

    def at(self, *path: str | int) -> Located:
        """The value at a path. Steps that do not exist are skipped, which gives the nearest value that does."""
        here = self
        for step in path:
            if isinstance(step, int):
                here = here.items[step] if step < len(here.items) else here
            else:
                here = here.fields.get(step, here)
        return here

    def walk(self) -> Iterator[Located]:
        """This value and all that it holds, in the order written."""
        waiting = [self]
        while waiting:
            here = waiting.pop()
            yield here
            waiting += reversed(here.items or list(here.fields.values()))

    def value(self) -> Any:
        """Plain data, as JSON could hold it. Keys, timestamps and times of day stay text, as in Kubernetes."""
        node = self.node
        if isinstance(node, yaml.MappingNode):
            return {name: field.value() for name, field in self.fields.items()}
        if isinstance(node, yaml.SequenceNode):
            return [item.value() for item in self.items]
        if node.tag in _TEXT_TAGS or (node.tag in _CONVERTED_TAGS and ":" in node.value):
            return node.value
        if node.tag not in _CONVERTED_TAGS:
            raise InputError(self.finding(f"the tag {node.tag} is not supported; quote text that starts with !"))
        try:
            value = SafeConstructor.yaml_constructors[node.tag](_CONSTRUCTOR, node)
        except (ValueError, LookupError):
            raise InputError(self.finding(f"this is not a valid {node.tag.removeprefix(_TAG)}")) from None
        if isinstance(value, int | float) and not abs(value) < math.ldexp(1, 1023):
            raise InputError(self.finding("a number must be finite"))
        if isinstance(value, int) and abs(value) >= 2**63:
            raise InputError(self.finding("a whole number must fit in 64 bits"))
        return value

    def duplicate_keys(self) -> list[Finding]:
        """An error for each key, here or further in, that repeats an earlier key of its mapping."""
        findings = []
        for mapping in self.walk():
            first: dict[str, Located] = {}
            for key, _ in mapping._pairs():
                name = key.node.value
                if first.setdefault(name, key) is not key and name != "<<":
                    line, _ = first[name].position()
                    findings.append(key.finding(f'duplicate key "{name}"; it is also on line {line}, so remove one'))
        return list(dict.fromkeys(findings))

    def position(self, offset: int | None = None) -> tuple[int, int]:
        """Line and column, counted from 1: of the value, or of the character at `offset` in a string."""
        if offset is not None and isinstance(self.node, yaml.ScalarNode):
            return self.source.position(self.source.index_within(self.node, offset))
        if self.key and self.node.value == "":
            return self.key.position()
        return self.source.position(self.node.start_mark.index)

    def finding(
        self, message: str, *, offset: int | None = None, severity: Literal["error", "warning"] = "error"
    ) -> Finding:
        return Finding(self.source.file, *self.position(offset), severity, message)

    def _pairs(self) -> Iterator[tuple[Located, Located]]:
        if isinstance(self.node, yaml.MappingNode):
            for key_node, value_node in self.node.value:
                key = Located(self.source, key_node)
                yield key, Located(self.source, value_node, key)
