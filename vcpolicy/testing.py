"""Helpers for testing a plugin or a solver, installed or not, on a cluster written as in a test case."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from vcpolicy.engine.extension import Plugin, Solver
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import PluginUse, Policy, SolverUse
from vcpolicy.engine.scheduler import schedule
from vcpolicy.offline.compact import NOW, snapshot
from vcpolicy.policy import load_policy, with_solver
from vcpolicy.policy.model import SWITCH_DEFAULTS

__all__ = ["NOW", "Result", "policy_with", "run", "snapshot"]


def _short(key: str) -> str:
    return key.removeprefix("default/")


@dataclass(frozen=True)
class Result:
    """A plan, by name. Names in the namespace `default` leave it out."""

    plan: Plan

    @property
    def binds(self) -> dict[str, str]:
        """The node of each pod that is bound."""
        return {_short(bind.pod.key): bind.node for bind in self.plan.binds}

    @property
    def waiting(self) -> dict[str, str]:
        """The reason of each job that waits."""
        return {_short(job.name): job.reason.message for job in self.plan.pod_groups if job.reason}

    @property
    def evicted(self) -> list[str]:
        return sorted(_short(eviction.pod.key) for eviction in self.plan.evictions)


def policy_with(
    plugin: type[Plugin[Any]] | None = None,
    arguments: Mapping[str, Any] | None = None,
    *,
    policy: Policy | str | os.PathLike[str] | None = None,
    actions: str | None = None,
    solver: type[Solver[Any]] | str | None = None,
) -> Policy:
    """Volcano's default policy, or another, with the plugin at the head of its first tier.

    `arguments` are the plugin's or, without a plugin, those of the solver's class.
    """
    made = policy if isinstance(policy, Policy) else load_policy(policy)
    if plugin:
        checked = plugin.arguments_model.model_validate(arguments or {}, strict=False)
        first, *others = made.tiers or [()]
        made = replace(made, tiers=((PluginUse(plugin.__name__, plugin, checked, SWITCH_DEFAULTS), *first), *others))
    if actions:
        made = replace(made, actions=tuple(action.strip() for action in actions.split(",")))
    if solver is None or isinstance(solver, str):
        return with_solver(made, solver)
    checked = solver.arguments_model.model_validate({} if plugin else arguments or {}, strict=False)
    return replace(made, solver=SolverUse(solver.__name__, solver, checked))


def run(
    plugin: type[Plugin[Any]] | None = None,
    arguments: Mapping[str, Any] | None = None,
    *,
    policy: Policy | str | os.PathLike[str] | None = None,
    actions: str | None = None,
    solver: type[Solver[Any]] | str | None = None,
    now: float = NOW,
    allow_errors: bool = False,
    **cluster: Any,
) -> Result:
    """One cycle under `policy_with(...)` on `nodes`, `queues`, `jobs` and `objects`.

    The scheduler outlives a plugin that fails, and a test should not: that is an AssertionError unless `allow_errors`.
    """
    made = policy_with(plugin, arguments, policy=policy, actions=actions, solver=solver)
    plan = schedule(snapshot(now, **cluster), made)
    errors = [
        f"{job.name}: {job.reason.message}" for job in plan.pod_groups if job.reason and job.reason.code == "error"
    ]
    if not allow_errors and (errors := errors or [notice for notice in plan.notices if " failed: " in notice]):
        raise AssertionError("\n".join(errors))
    return Result(plan)
