"""Changing one condition in an object as the server holds it."""

from typing import Any

from vcpolicy.cluster.timestamps import timestamp


def set_condition(status: dict[str, Any], kind: str, value: str, reason: str, message: str) -> None:
    conditions = status.get("conditions") or []
    old: dict[str, Any] = next((each for each in conditions if each.get("type") == kind), {})
    since = old.get("status") == value and old.get("lastTransitionTime")
    new = {
        "type": kind,
        "status": value,
        "reason": reason,
        "message": message,
        "lastTransitionTime": since or timestamp(),
    }
    status["conditions"] = [old | new if each is old else each for each in conditions] if old else [*conditions, new]
