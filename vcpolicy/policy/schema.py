"""The JSON Schema of a whole policy, for editors: the same pieces that `check` applies one by one."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from vcpolicy.engine.extension import Plugin
from vcpolicy.policy import registry
from vcpolicy.policy.catalog import summary_of
from vcpolicy.policy.model import ACTIONS, ACTIONS_PATTERN, PolicyFile

Schema = dict[str, Any]
DIALECT = "https://json-schema.org/draft/2020-12/schema"


def policy_schema(names: Iterable[str]) -> Schema:
    """The schema that admits these plugins and solvers. Raises Unavailable if one cannot be loaded."""
    schema = PolicyFile.model_json_schema()
    definitions = schema["$defs"]
    extensions = {name: registry.load(name) for name in names}
    plugins = {name: found for name, found in extensions.items() if issubclass(found, Plugin)}
    solvers = {name: found for name, found in extensions.items() if name not in plugins}

    def arguments(kind: str, name: str, model: type[BaseModel]) -> Schema:
        # Packages may give their nested models the same name.
        own = model.model_json_schema(ref_template=f"#/$defs/{kind}.{name}.{{model}}")
        definitions.update({f"{kind}.{name}.{inner}": value for inner, value in own.pop("$defs", {}).items()})
        return {key: value for key, value in own.items() if key not in ("title", "description")}

    _choose(
        definitions["PluginEntry"],
        {name: summary_of(found) for name, found in plugins.items()},
        [_nested(arguments("plugin", name, found.arguments_model)) for name, found in plugins.items()],
    )
    _choose(
        definitions["Configuration"],
        {name: summary for name, (_, summary) in ACTIONS.items()},
        [_nested(arguments("action", name, model)) for name, (model, _) in ACTIONS.items()],
    )
    _choose(
        definitions["SolverEntry"],
        {name: summary_of(found) for name, found in solvers.items()},
        [_beside_name(arguments("solver", name, found.arguments_model)) for name, found in solvers.items()],
    )
    schema["properties"]["solver"]["anyOf"][0] = definitions["SolverEntry"]["properties"]["name"]
    schema["properties"]["actions"]["pattern"] = ACTIONS_PATTERN
    return {"$schema": DIALECT, **schema, "title": "vcpolicy policy"}


def _choose(entry: Schema, summaries: dict[str, str], shapes: list[Schema]) -> None:
    """Makes an entry's name one of a list, and its shape depend on that name."""
    entry["properties"]["name"] = {"type": "string", "enum": list(summaries), "enumDescriptions": [*summaries.values()]}
    entry["allOf"] = [
        {"if": {"properties": {"name": {"const": name}}, "required": ["name"]}, "then": shape}
        for name, shape in zip(summaries, shapes, strict=True)
    ]


def _nested(arguments: Schema) -> Schema:
    if arguments.get("required"):
        return {"properties": {"arguments": arguments}, "required": ["arguments"]}
    return {"properties": {"arguments": arguments | {"type": ["object", "null"]}}}


def _beside_name(arguments: Schema) -> Schema:
    return arguments | {"properties": {"name": {}, **arguments.get("properties", {})}}
