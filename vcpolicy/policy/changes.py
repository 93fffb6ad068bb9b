"""What differs between two policies, once defaults are filled in and layout is set aside."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from vcpolicy.cluster.durations import parse_duration
from vcpolicy.documents.schema import is_secret
from vcpolicy.engine.arguments import Arguments
from vcpolicy.engine.policy import Policy
from vcpolicy.policy.effective import masked, unmasked
from vcpolicy.policy.model import SWITCH_DEFAULTS, default_configurations

_Path = tuple[str, ...]
_QUOTED_OR_SPACE = re.compile(r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|//.*\n?|["'][\s\S]*)|\s+""")


@dataclass(frozen=True)
class Change:
    setting: str
    """Such as `actions`, `gang > enablePreemptable` or `rules > filter > spot-only > require`."""
    old: Any
    new: Any
    """None on either side means that the setting is absent there."""


def policy_changes(old: Policy, new: Policy) -> list[Change]:
    """Credentials are compared, and then masked."""
    before, after = _settings(old), _settings(new)
    defaults = _settings(_with_defaults(old)) | _settings(_with_defaults(new))
    changes = []
    for owner in before | after:
        # Of a plugin that comes or goes, the row `tiers` tells enough, except for what was set on it.
        base = defaults.get(owner, {}) if owner not in before or owner not in after else {}
        differences = _differences((owner[0],), before.get(owner, base), after.get(owner, base))
        for path, was, now in differences:
            secret = any(map(is_secret, path[1:]))
            was, now = was if owner in before else None, now if owner in after else None
            changes.append(Change(" > ".join(path), masked(was, secret), masked(now, secret)))
    return changes


def _settings(policy: Policy) -> dict[tuple[str, str], Any]:
    """The policy by owner. An owner is a label, and what keeps it apart from others with that label."""
    plain = unmasked(policy)
    tiers = [tier["plugins"] for tier in plain["tiers"]]
    solver = plain["solver"].pop("name")
    settings = {
        ("actions", "top"): plain["actions"],
        ("tiers", "top"): " ".join(f"[{', '.join(entry['name'] for entry in tier)}]" for tier in tiers),
        ("solver", "top"): solver,
        (solver, "solver"): plain["solver"],
        ("metrics", "top"): plain["metrics"],
    }
    seen: Counter[str] = Counter()
    for entry in (entry for tier in tiers for entry in tier):
        name, arguments = entry.pop("name"), entry.pop("arguments")
        seen[name] += 1
        settings[name if seen[name] == 1 else f"{name} #{seen[name]}", "plugin"] = entry | arguments
    return settings | {(entry["name"], "action"): entry["arguments"] for entry in plain["configurations"]}


def _with_defaults(policy: Policy) -> Policy:
    """The same actions, plugins and solver with nothing set on them."""
    tiers = tuple(
        tuple(replace(use, arguments=_defaults(use.arguments), switches=SWITCH_DEFAULTS) for use in tier)
        for tier in policy.tiers
    )
    solver = replace(policy.solver, arguments=_defaults(policy.solver.arguments))
    return Policy(policy.actions, tiers, solver, default_configurations())


def _defaults(arguments: Arguments) -> Arguments:
    try:
        return type(arguments)()
    except ValidationError:  # Some are required, so all are worth showing.
        return Arguments()


def _differences(path: _Path, old: Any, new: Any) -> Iterator[tuple[_Path, Any, Any]]:
    before, after = _parts(old), _parts(new)
    if before is None or after is None:
        if _meaning(path[-1], old) != _meaning(path[-1], new):
            yield path, old, new
        return
    if list in (type(old), type(new)) and list(before) != list(after):
        yield path, ", ".join(before) or None, ", ".join(after) or None
    for key in before | after:
        yield from _differences((*path, key), before.get(key), after.get(key))


def _parts(value: Any) -> dict[str, Any] | None:
    """A mapping's entries, or those of a list whose items have names of their own, as rules do."""
    if value is None or isinstance(value, dict):
        return value or {}
    if isinstance(value, list) and all(isinstance(item, dict) and len(item) > 1 and "name" in item for item in value):
        named = {str(item["name"]): {key: inner for key, inner in item.items() if key != "name"} for item in value}
        return named if len(named) == len(value) else None
    return None


def _meaning(key: str, value: Any) -> Any:
    """What is left of a value when its spelling is set aside."""
    if not isinstance(value, str) or is_secret(key):
        return value
    if key.endswith("resources"):
        return {name.strip() for name in value.split(",")}
    try:
        return "seconds", parse_duration(value)
    except ValueError:
        return _QUOTED_OR_SPACE.sub(lambda match: match[1] or " ", value).strip() or None
