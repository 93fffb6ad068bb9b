"""Checking a located value against a JSON Schema or a pydantic model, with findings that name the fix."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

from jsonschema import Draft202012Validator
from jsonschema import ValidationError as SchemaError
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from vcpolicy.documents.located import KeyPath, Located
from vcpolicy.errors import Finding

ModelT = TypeVar("ModelT", bound=BaseModel)
UnknownKey = Callable[[KeyPath, list[str]], str]
"""Words the error for an unknown key, given its path (the key last) and the keys allowed there."""

_Problem = tuple[tuple[str | int, ...], Finding]

_TYPE_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "empty",
}
_BOUNDS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "needs at least {} character(s)",
    "maxLength": "may have at most {} characters",
    "minItems": "needs at least {} item(s)",
    "maxItems": "may have at most {} items",
    "minProperties": "needs at least {} key(s)",
    "maxProperties": "may have at most {} keys",
    "pattern": "must match {}",
}
_SECRET = re.compile(r"passw(or)?d|secret|token|credential|api[-_.]?key|authorization", re.IGNORECASE)


def is_secret(key: object) -> bool:
    """Whether a key's name says that its value must not be shown."""
    return _SECRET.search(str(key)) is not None


def closest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The known word that was probably meant."""
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: what was probably meant, or else what there is."""
    names = list(known)
    if meant := closest(word, names):
        return f'did you mean "{meant}"?'
    return f"choose from {', '.join(names)}" if names else "nothing is allowed here, so remove it"


def unknown_key(path: KeyPath, known: list[str]) -> str:
    return f'unknown key "{path[-1]}"; {suggestion(str(path[-1]), known)}'


def check_model(
    where: Located, model: type[ModelT], unknown: UnknownKey = unknown_key, *, data: Any = None
) -> tuple[ModelT | None, list[Finding]]:
    """The model filled in from a value, or else every error that its JSON Schema and its validators find.

    `data` stands in for `where.value()`. A validator's error may carry `offset`, a position in the faulty string.
    """
    data = where.value() if data is None else data
    problems = list(_problems(where, Draft202012Validator(schema_of(model)).iter_errors(data), unknown))
    faulted = {path for path, _ in problems}
    around_faults = {path[:length] for path in faulted for length in range(len(path))}
    findings = [finding for _, finding in problems]
    try:
        # The schema has settled the types. Lax mode lets lists become tuples and text become enums.
        checked = model.model_validate(data, strict=False)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)
        # Once the schema has had its say, a type error comes from a member of a union that was not meant.
        for error in [error for error in errors if not error["type"].endswith(("_type", "_parsing"))] or errors:
            path = _written_path(data, error["loc"], missing=error["type"] == "missing")
            if path in around_faults or any(path[:length] in faulted for length in range(len(path) + 1)):
                continue
            findings.append(_model_finding(where, path, error))
        return None, list(dict.fromkeys(findings))
    return None if findings else checked, list(dict.fromkeys(findings))


def _model_finding(where: Located, path: KeyPath, error: ErrorDetails) -> Finding:
    message = error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    place = where.at(*path)
    # A check of a whole mapping has no location further in, but may start by quoting the key that it means.
    if (quoted := re.match('"([^"]+)"', message)) and quoted[1] in place.fields:
        return (place.fields[quoted[1]].key or place).finding(message)
    if "[key]" in error["loc"] or error["type"] == "extra_forbidden":
        place = place.key or place
    message = f"{_subject(where, path)}: {message}" if path else message
    return place.finding(message, offset=error.get("ctx", {}).get("offset"))


@cache
def schema_of(model: type[BaseModel]) -> Mapping[str, Any]:
    return model.model_json_schema()


def _written_path(data: Any, location: KeyPath, missing: bool) -> tuple[str | int, ...]:
    """A pydantic location without the steps that name a union's member."""
    path = []
    for step in location:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            path.append(step)
            data = data[step]
    return (*path, location[-1]) if missing else tuple(path)


def _problems(where: Located, errors: Iterable[SchemaError], unknown: UnknownKey) -> Iterator[_Problem]:
    for error in errors:
        path = tuple(error.absolute_path)
        instance: Any = error.instance
        schema: Any = error.schema
        if error.context and (branch := _intended_branch(error)):
            yield from _problems(where, branch, unknown)
        elif error.validator == "additionalProperties":
            known, patterns = list(schema.get("properties", ())), schema.get("patternProperties", ())
            for name in instance:
                if name not in known and not any(re.search(pattern, name) for pattern in patterns):
                    field = where.at(*path, name)
                    yield (*path, name), (field.key or field).finding(unknown((*path, name), known))
        elif error.validator == "required":
            strays = [name for name in instance if name not in schema.get("properties", ())]
            for name in schema["required"]:
                if name not in instance:
                    yield (*path, name), _missing(where, path, name, strays, schema, unknown)
        elif "propertyNames" in error.absolute_schema_path:
            field = where.at(*path, instance)
            yield (*path, instance), (field.key or field).finding(f'the key "{instance}" {_complaint(error)}')
        else:
            yield path, where.at(*path).finding(f"{_subject(where, path)} {_complaint(error)}")


def _missing(where: Located, path: KeyPath, name: str, strays: list[str], schema: Any, unknown: UnknownKey) -> Finding:
    """A required key that is there but misspelt is one mistake, so it gets the unknown key's finding again."""
    stray = closest(name, strays)
    if stray and schema.get("additionalProperties") is False and closest(stray, schema["properties"]) == name:
        field = where.at(*path, stray)
        return (field.key or field).finding(unknown((*path, stray), list(schema["properties"])))
    return where.at(*path).finding(f'"{name}" is missing')


def _intended_branch(error: SchemaError) -> list[SchemaError]:
    """The errors of the alternative that a value comes closest to, among those of its own type."""
    branches: dict[str | int, list[SchemaError]] = {}
    for inner in error.context:
        branches.setdefault(inner.relative_schema_path[0], []).append(inner)
    of_same_type = [
        errors
        for errors in branches.values()
        if not any(inner.validator == "type" and not inner.relative_path for inner in errors)
    ]
    return min(of_same_type, key=len, default=[])


def _subject(where: Located, path: KeyPath) -> str:
    names = [step for step in path if isinstance(step, str)] or ([where.key.text or ""] if where.key else [])
    if not names:
        return "this value"
    return f'an item of "{names[-1]}"' if path and isinstance(path[-1], int) else f'"{names[-1]}"'


def _complaint(error: SchemaError) -> str:
    rule: Any = error.validator_value
    value = error.instance
    shown = _shown(value, hide=any(map(is_secret, error.absolute_path)))
    if error.validator == "type" or error.context:
        types = [name for inner in error.context or [error] for name in _types(inner)]
        wanted = " or ".join(_TYPE_WORDS[name] for name in dict.fromkeys(types) if name != "null")
        return f"must be {wanted or 'empty'}, not {shown}{_quoting_hint(value, types)}"
    if error.validator in ("enum", "const"):
        choices = rule if error.validator == "enum" else [rule]
        if any(choice is True for choice in choices):
            return f"must be true or false, not {shown}"
        return f"cannot be {shown}; {suggestion(str(value), map(str, choices))}"
    if error.validator in _BOUNDS:
        return _BOUNDS[str(error.validator)].format(rule)
    return f"does not meet the schema's {error.validator} rule"


def _types(error: SchemaError) -> list[str]:
    rule: Any = error.validator_value if error.validator == "type" else []
    return [rule] if isinstance(rule, str) else list(rule)


def _shown(value: object, hide: bool) -> str:
    if isinstance(value, dict | list) or value is None:
        return "empty" if value is None else "a list" if isinstance(value, list) else "a mapping"
    text = json.dumps(value, ensure_ascii=False)
    return "this value" if hide else text if len(text) <= 60 else text[:57] + "..."


def _quoting_hint(value: object, types: list[str]) -> str:
    if isinstance(value, str):
        number = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value)
        if number and ("number" in types or ("integer" in types and not number[1])):
            return "; remove the quotes"
        if "boolean" in types and value.lower() in ("true", "false"):
            return f"; write {value.lower()} without quotes"
    return "; put it in quotes" if "string" in types and isinstance(value, int | float) else ""
