"""The decoder's complaints about a manifest, in a user's words and at the field's line."""

import re

import msgspec

from vcpolicy.cluster.kinds import ManifestError
from vcpolicy.errors import Finding
from vcpolicy.offline.files import Entry

_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "datetime": "a time",
    "null": "nothing",
}
_MISMATCH = re.compile(r"Expected `([\w |]+)`, got `(\w+)`")
_MISSING = re.compile(r"Object missing required field `(\w+)`")
_BOUND = re.compile(r"Expected `int` ([<>])= (-?\d+)")
_STEP = re.compile(r"\[(\d+)\]|(\w+)")


def _reworded(problem: str) -> str:
    if missing := _MISSING.fullmatch(problem):
        return f'"{missing[1]}" is missing'
    if mismatch := _MISMATCH.fullmatch(problem):
        wanted, got = [name for name in mismatch[1].split(" | ") if name != "null"], mismatch[2]
        hint = "; put it in quotes" if wanted == ["str"] and got in ("int", "float", "bool") else ""
        if got == "str" and wanted in (["int"], ["bool"]):
            hint = "; write it without quotes"
        return f"expected {' or '.join(_TYPES.get(name, name) for name in wanted)}, not {_TYPES.get(got, got)}{hint}"
    if bound := _BOUND.fullmatch(problem):
        return f"must be at {'least' if bound[1] == '>' else 'most'} {bound[2]}"
    if "RFC3339" in problem:
        return "expected a time such as 2026-03-01T09:00:00Z"
    return problem


def title_of(entry: Entry, kind: str) -> str:
    """Such as `Pod lab/trainer-0`, as far as the manifest says."""
    try:
        metadata = msgspec.json.decode(entry.text)["metadata"]
        name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"]))) if metadata["name"] else ""
        return f"{kind} {name}".strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        return kind


def fault_in(entry: Entry, kind: str, error: Exception) -> Finding:
    error = error if isinstance(error, ManifestError) else ManifestError(str(error))
    field: list[str | int] = [int(index) if index else name for index, name in _STEP.findall(error.path)]
    field.append(error.problem.partition(": ")[0])  # A bad quantity's message starts with its resource.
    parts = (title_of(entry, kind), error.path.replace("[...]", ".*"), _reworded(error.problem))
    return entry.finding(": ".join(filter(None, parts)), field)
