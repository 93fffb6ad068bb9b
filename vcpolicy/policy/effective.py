"""A policy as plain data: what it means, however it was written."""

import re
from typing import Any

from vcpolicy.documents.schema import is_secret
from vcpolicy.engine.arguments import Arguments
from vcpolicy.engine.policy import Policy
from vcpolicy.policy.model import Metrics

MASK = "***"
_URL_USER = re.compile(r"(?<=://)[^/\s]*@")
_METRICS_DEFAULTS = {
    field.alias or name: field.default for name, field in Metrics.model_fields.items() if field.default is not None
}


def effective(policy: Policy) -> dict[str, Any]:
    """The policy in the shape of its file, with every default filled in and credentials masked."""
    return {key: masked(value) for key, value in unmasked(policy).items()}


def unmasked(policy: Policy) -> dict[str, Any]:
    """As `effective`, for comparing and never for showing."""
    return {
        "actions": ", ".join(policy.actions),
        "solver": {"name": policy.solver.name, **_plain(policy.solver.arguments)},
        "tiers": [
            {"plugins": [{"name": use.name, **use.switches, "arguments": _plain(use.arguments)} for use in tier]}
            for tier in policy.tiers
            if tier
        ],
        "configurations": [
            {"name": action, "arguments": dict(arguments)}
            for action, arguments in policy.configurations.items()
            if arguments and action in policy.actions
        ],
        "metrics": dict(sorted({**_METRICS_DEFAULTS, **policy.metrics}.items())) if policy.metrics else {},
    }


def _plain(arguments: Arguments) -> dict[str, Any]:
    return arguments.model_dump(mode="json", by_alias=True)


def masked(value: Any, secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: masked(inner, secret or is_secret(key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked(inner, secret) for inner in value]
    if isinstance(value, str) and value:
        return MASK if secret else _URL_USER.sub(f"{MASK}@", value)
    return value
