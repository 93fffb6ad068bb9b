"""A policy compiled into calls. pluggy finds and checks the hooks; the engine then calls them directly."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy
from msgspec.structs import replace

from vcpolicy.engine.answers import checked
from vcpolicy.engine.hookspecs import SWITCHES, HookSpecs
from vcpolicy.engine.policy import PluginUse, Policy
from vcpolicy.engine.statement import PluginError
from vcpolicy.engine.vocabulary import Reason
from vcpolicy.errors import InputError

if TYPE_CHECKING:
    from vcpolicy.cluster.objects import Pod
    from vcpolicy.engine.extension import Plugin
    from vcpolicy.engine.work import Job, QueueState


class Hook(NamedTuple):
    use: PluginUse
    call: Callable[..., Any]
    tier: int


def _with_all_arguments(implementation: pluggy.HookImpl, names: tuple[str, ...]) -> Callable[..., Any]:
    function = implementation.function
    if implementation.argnames == names:
        return function
    positions = [names.index(name) for name in implementation.argnames]
    return lambda *arguments: function(*[arguments[position] for position in positions])


def signed(answer: object, use: PluginUse) -> Reason:
    if not isinstance(answer, Reason):
        raise PluginError(use, f"expected a Reason or None, but got {answer!r}")
    return replace(answer, plugin=use.name)


class Hooks:
    """Makes one instance of each plugin, which lives as long as this does."""

    def __init__(self, policy: Policy) -> None:
        self._solver = policy.solver
        self._manager = pluggy.PluginManager("vcpolicy")
        self._manager.add_hookspecs(HookSpecs)
        self._plugins = [(self._register(use), use, tier) for tier, uses in enumerate(policy.tiers) for use in uses]
        self.impartial = all(plugin.impartial for plugin, _, _ in self._plugins)
        self.by_name = {name: self._collect(name) for name in vars(HookSpecs) if not name.startswith("_")}
        self.queue_key: list[Callable[[QueueState, int], Any]] = self._calls("queue_key")
        self.job_key: list[Callable[[Job], Any]] = self._calls("job_key")
        self.pod_key: list[Callable[[Pod], Any]] = self._calls("pod_key")
        self.job_changed: list[Callable[[Job], None]] = self._calls("job_changed")
        self.shape_traits: list[Callable[[Pod], Hashable]] = self._calls("shape_traits")
        self.placement = self.by_name["shape_limits"] + self.by_name["node_filters"] + self.by_name["node_scores"]

    def _register(self, use: PluginUse) -> Plugin[Any]:
        try:
            plugin = use.plugin(use.arguments)
            plugin.switches = use.switches
            self._manager.register(plugin, f"{use.name}#{len(self._manager.get_plugins())}")
            self._manager.check_pending()
        except Exception as error:
            raise InputError.at(use.origin, f"plugin {use.name} cannot be used: {error}") from error
        return plugin

    def _collect(self, name: str) -> list[Hook]:
        caller = getattr(self._manager.hook, name)
        found = {id(implementation.plugin): implementation for implementation in caller.get_hookimpls()}
        return [
            Hook(use, checked(name, use, _with_all_arguments(found[id(plugin)], caller.spec.argnames)), tier)
            for plugin, use, tier in self._plugins
            if id(plugin) in found and use.switches.get(SWITCHES.get(name, ""), True)
        ]

    def _calls(self, name: str) -> list[Any]:
        return [hook.call for hook in self.by_name[name]]

    def tiers(self, name: str) -> list[list[Hook]]:
        return [list(hooks) for _, hooks in groupby(self.by_name[name], key=lambda hook: hook.tier)]

    def objection(self, name: str, subject: object) -> Reason | None:
        """The first reason that a plugin gives."""
        for use, call, _ in self.by_name[name]:
            answer = call(subject)
            if answer is not None:
                return signed(answer, use)
        return None

    def refusal(self, name: str, job: Job) -> tuple[PluginUse, object] | None:
        """Hold a vote. Returns who refused and what it said, or None if the vote passed."""
        permitted_in = None
        for use, call, tier in self.by_name[name]:
            if permitted_in is not None and tier != permitted_in:
                break
            vote = call(job)
            if vote is True:
                permitted_in = tier
            elif vote is not None:
                return use, vote
        return None

    def keeps_room(self, job: Job) -> bool:
        return self.refusal("keeps_room", job) is None

    def starving(self, job: Job) -> bool:
        hooks = self.by_name["job_starving"]
        return bool(hooks) and all(hook.call(job) for hook in hooks if hook.tier == hooks[0].tier)

    def blame(self, error: Exception) -> Reason:
        """Name the plugin whose code raised. Looking afterwards keeps the calls themselves free of any wrapper."""
        if isinstance(error, PluginError) and error.use:
            return Reason("error", f"plugin {error.use.name} failed: {error}", error.use.name)
        problem = f"{type(error).__name__}: {error}"
        culprit = "scheduling"
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if isinstance(frame.f_locals.get("self"), self._solver.solver):
                culprit = f"solver {self._solver.name}"  # unless a plugin's statement raised below it
            module = f"{frame.f_globals.get('__name__')}."
            for plugin, use, _tier in self._plugins:
                if frame.f_locals.get("self") is plugin:
                    return Reason("error", f"plugin {use.name} failed: {problem}", use.name)
            for _plugin, use, _tier in self._plugins:
                if module.startswith(f"{use.plugin.__module__}."):
                    return Reason("error", f"plugin {use.name} failed: {problem}", use.name)
        return Reason("error", f"{culprit} failed: {problem}")
