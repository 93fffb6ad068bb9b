"""What is installed, described for people: plugins, solvers and their arguments."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from vcpolicy.documents.schema import schema_of
from vcpolicy.engine.extension import Plugin
from vcpolicy.policy import registry


@dataclass(frozen=True)
class Argument:
    name: str
    """A nested key follows its parents: `sra > enable`."""
    type: str
    default: str
    description: str


@dataclass(frozen=True)
class Listing:
    name: str
    package: str
    kind: str | None = None
    """`plugin` or `solver`; None if it cannot be loaded."""
    summary: str = ""
    arguments: list[Argument] = field(default_factory=list)
    error: str | None = None


def installed_names(built_in_only: bool = False) -> list[str]:
    return [
        name
        for name, entries in registry.installed().items()
        if not built_in_only or any(entry.dist and entry.dist.name == "vcpolicy" for entry in entries)
    ]


def listing(name: str) -> Listing:
    package = ", ".join(map(registry.package_of, registry.installed()[name]))
    try:
        found = registry.load(name)
    except registry.Unavailable as error:
        return Listing(name, package, error=str(error))
    kind = "plugin" if issubclass(found, Plugin) else "solver"
    return Listing(name, package, kind, summary_of(found), arguments_of(found.arguments_model))


def summary_of(extension: type) -> str:
    """The first paragraph of a class's own docstring."""
    return " ".join(inspect.cleandoc(extension.__doc__ or "").partition("\n\n")[0].split())


def arguments_of(model: type[BaseModel]) -> list[Argument]:
    schema = schema_of(model)
    return list(_arguments(schema, schema.get("$defs", {}), "", ()))


def _arguments(
    schema: Mapping[str, Any], definitions: Mapping[str, Any], prefix: str, within: tuple[str, ...]
) -> Iterator[Argument]:
    reference = schema.get("$ref")
    if reference and reference not in within:
        yield from _arguments(_resolve(schema, definitions), definitions, prefix, (*within, reference))
    for branch in schema.get("anyOf", ()):
        yield from _arguments(branch, definitions, prefix, within)
    if isinstance(schema.get("items"), dict):
        yield from _arguments(schema["items"], definitions, prefix, within)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from _arguments(schema["additionalProperties"], definitions, f"{prefix}NAME > ", within)
    patterns = {_readable(pattern): inner for pattern, inner in schema.get("patternProperties", {}).items()}
    for name, inner in (schema.get("properties", {}) | patterns).items():
        # A nested model's defaults are told with its own keys.
        default = "" if "properties" in _resolve(inner, definitions) else _default(inner.get("default"))
        default = "required" if name in schema.get("required", ()) else default
        yield Argument(prefix + name, _type(inner, definitions), default, inner.get("description", ""))
        yield from _arguments(inner, definitions, f"{prefix}{name} > ", within)


def _resolve(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> Mapping[str, Any]:
    resolved: Mapping[str, Any] = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    return resolved


def _readable(pattern: str) -> str:
    """`^binpack\\.resources\\..+$` as `binpack.resources.NAME`."""
    literal = re.fullmatch(r"\^((?:[\w/-]|\[\.\]|\\\.)+)\.[+*]?\$?", pattern)
    return re.sub(r"[][\\]", "", literal[1]) + "NAME" if literal else pattern


def _default(value: object) -> str:
    return "" if value in (None, "", [], {}) else value if isinstance(value, str) else json.dumps(value)


def _type(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> str:
    schema = _resolve(schema, definitions)
    if "anyOf" in schema or isinstance(schema.get("type"), list):
        branches = schema.get("anyOf") or [{"type": name} for name in schema["type"]]
        kinds = [_type(branch, definitions) for branch in branches if branch.get("type") != "null"]
        return "text" if kinds == ["text", "boolean", "number"] else " or ".join(kinds)
    if "enum" in schema:
        is_flag = any(choice is True for choice in schema["enum"])
        return "boolean" if is_flag else " or ".join(str(choice) for choice in schema["enum"] if choice != "")
    kind = str(schema.get("type", "any"))
    return {"array": "list", "object": "mapping", "string": "text"}.get(kind, kind)
