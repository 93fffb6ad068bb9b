"""A Kubernetes batch scheduler whose policy is data.

plan = vcpolicy.schedule(vcpolicy.load_snapshot("cluster.json"), vcpolicy.load_policy("policy.yaml"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vcpolicy.engine.plan import Plan
    from vcpolicy.engine.scheduler import Scheduler, schedule
    from vcpolicy.errors import InputError
    from vcpolicy.offline.snapshot import load_snapshot
    from vcpolicy.policy import load_policy

__all__ = ["InputError", "Plan", "Scheduler", "load_policy", "load_snapshot", "schedule"]

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "InputError": "errors",
    "Plan": "engine.plan",
    "Scheduler": "engine.scheduler",
    "load_policy": "policy",
    "load_snapshot": "offline.snapshot",
    "schedule": "engine.scheduler",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
