"""Policies whose parts are each valid, but that cannot work as their author intends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vcpolicy.documents import Located
from vcpolicy.engine.extension import Plugin, hookimpl
from vcpolicy.engine.hookspecs import SWITCHES
from vcpolicy.errors import Finding
from vcpolicy.policy.registry import VOLCANO_PLUGINS

_MAKE_ROOM = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
_VICTIM_HOOKS = {
    "preempt": (("preempt_victims", "protections"), "priority"),
    "reclaim": (("reclaim_victims", "protections"), "proportion or capacity"),
    "shuffle": (("shuffle_victims",), "tdm or rescheduling"),
}
"""For each action that needs victims named: the hooks that do it, the first with the switch, and who offers them."""


@dataclass(frozen=True)
class Entry:
    where: Located
    name: str | None
    switches: dict[str, bool]
    plugin: type[Plugin[Any]] | None
    """None if it cannot be loaded."""

    def implements(self, hook: str) -> bool:
        return hasattr(getattr(self.plugin, hook, None), f"{hookimpl.project_name}_impl")

    def answers(self, hook: str) -> bool:
        return self.implements(hook) and self.switches[SWITCHES[hook]]

    @property
    def is_hierarchical_drf(self) -> bool:
        return self.name == "drf" and self.switches["enableHierarchy"]

    def warning(self, message: str, key: str = "name") -> Finding:
        return self.where.at(key).finding(message, severity="warning")


@dataclass(frozen=True)
class Outline:
    """What a policy names, whether or not its arguments are valid."""

    where: Located
    actions: list[tuple[str, int]]
    tiers: list[list[Entry]]

    def entries(self) -> list[Entry]:
        return [entry for tier in self.tiers for entry in tier]

    def named(self, *names: str) -> list[Entry]:
        return [entry for entry in self.entries() if entry.name in names]

    def warning(self, message: str, offset: int | None = None) -> Finding:
        return self.where.at("actions").finding(message, offset=offset, severity="warning")


def combination_findings(policy: Outline) -> list[Finding]:
    return [*_hierarchies(policy), *_actions(policy), *_plugins(policy), *_evictions(policy)]


def _hierarchies(policy: Outline) -> Iterator[Finding]:
    for tier in policy.tiers:
        beside_proportion = any(entry.name == "proportion" for entry in tier)
        for entry in tier:
            if not entry.switches["enableHierarchy"]:
                continue
            if entry.name == "drf" and beside_proportion:
                yield entry.where.at("enableHierarchy").finding(
                    "drf with enableHierarchy conflicts with proportion in the same tier; remove one of them"
                )
            elif entry.name in VOLCANO_PLUGINS - {"capacity", "drf", "nodegroup"}:
                message = f"enableHierarchy has no effect on {entry.name}; capacity, drf and nodegroup read it"
                yield entry.warning(message, "enableHierarchy")


def _actions(policy: Outline) -> Iterator[Finding]:
    offsets = dict(reversed(policy.actions))
    if "allocate" not in offsets:
        yield policy.warning('no pod that requests resources is ever started; add the action "allocate"')
    if "enqueue" not in offsets:
        for entry in policy.named("overcommit", "resourcequota"):
            yield entry.warning(f'{entry.name} only votes on admission, so it has no effect; add the action "enqueue"')
    for configuration in policy.where.at("configurations").items:
        name = configuration.at("name")
        if name.text not in offsets:
            yield name.finding(f'"{name.text}" is configured but is not among the actions', severity="warning")
    metrics = policy.where.fields.get("metrics")
    if metrics and metrics.key and metrics.fields and not policy.named("usage", "rescheduling"):
        yield metrics.key.finding("no plugin of this policy reads metrics", severity="warning")


def _plugins(policy: Outline) -> Iterator[Finding]:
    first: dict[str | None, Entry] = {}
    for entry in policy.entries():
        if first.setdefault(entry.name, entry) is not entry and entry.name in VOLCANO_PLUGINS:
            line, _ = first[entry.name].where.at("name").position()
            yield entry.warning(f"{entry.name} is also on line {line}, and both entries act; keep one")
    if "proportion" in first and "capacity" in first:
        yield first["capacity"].warning(
            "proportion and capacity each work out what a queue deserves, and disagree; keep one of them"
        )
    if "predicates" not in first and any(name in ("allocate", "backfill") for name, _ in policy.actions):
        tiers = policy.where.at("tiers")
        message = "pods are placed without regard to taints, cordons, selectors or affinity; add the plugin predicates"
        yield (tiers.key or tiers).finding(message, severity="warning")


def _evictions(policy: Outline) -> Iterator[Finding]:
    entries = policy.entries()
    anyone_starves = any(entry.answers("job_starving") for entry in entries)
    has_quota = any(entry.implements("reclaim_refusal") or entry.is_hierarchical_drf for entry in entries)
    for action, offset in dict(reversed(policy.actions)).items():
        hooks, providers = _VICTIM_HOOKS.get(action, ((), ""))
        if hooks and not any(_names_victims(entry, hooks) for entry in entries):
            fix = f"add {providers} and leave its {SWITCHES[hooks[0]]} on"
            yield policy.warning(f"{action} never evicts, because no plugin names victims for it; {fix}", offset)
        elif action in _MAKE_ROOM and not anyone_starves:
            fix = "add gang or priority and leave its enableJobStarving on"
            yield policy.warning(f"{action} never evicts, because no plugin says that a job is starving; {fix}", offset)
        elif action.endswith("reclaim") and not has_quota:
            message = f"{action} cannot tell what a queue deserves, so any queue may evict any other's pods"
            yield policy.warning(f"{message}; add proportion or capacity", offset)
    for entry in policy.named("gang") if any(action in _MAKE_ROOM for action, _ in policy.actions) else ():
        if entry.switches["enableJobReady"] and not entry.switches["enableJobPipelined"]:
            message = "pods are evicted again and again for a gang that then cannot start; leave enableJobPipelined on"
            yield entry.warning(message, "enableJobPipelined")


def _names_victims(entry: Entry, hooks: tuple[str, ...]) -> bool:
    if entry.name == "drf" and "reclaim_victims" in hooks and not entry.is_hierarchical_drf:
        return False
    return entry.switches[SWITCHES[hooks[0]]] and any(map(entry.implements, hooks))
