"""Policies whose parts are each valid, but that cannot work as their author intends."""

from collections.abc import Iterator
from dataclasses import dataclass

from vcpolicy.documents import Located
from vcpolicy.errors import Finding
from vcpolicy.policy.registry import VOLCANO_PLUGINS

_QUOTA = ("proportion", "capacity")
_SAY_WHO_STARVES = ("priority", "gang", "tdm")
_MAKE_ROOM = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
_NAME_VICTIMS = {
    "preempt": ("enablePreemptable", ("priority", "gang", "conformance", "drf", "tdm", "cdp", "pdb")),
    "reclaim": ("enableReclaimable", ("proportion", "capacity", "gang", "conformance", "drf", "cdp", "pdb")),
    "gangpreempt": (None, ("priority", "gang", "conformance", "capacity")),
    "gangreclaim": (None, ("capacity", "priority", "gang", "conformance")),
    "shuffle": ("enabledVictim", ("tdm", "rescheduling")),
}


@dataclass(frozen=True)
class Entry:
    where: Located
    name: str | None
    switches: dict[str, bool]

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
    if any(entry.name not in VOLCANO_PLUGINS and entry.name != "rules" for entry in policy.entries()):
        return  # Another package's plugin may supply whatever is missing.
    anyone_starves = any(entry.switches["enableJobStarving"] for entry in policy.named(*_SAY_WHO_STARVES))
    has_quota = bool(policy.named(*_QUOTA)) or any(entry.switches["enableHierarchy"] for entry in policy.named("drf"))
    for action, offset in dict(reversed(policy.actions)).items():
        if action not in _NAME_VICTIMS:
            continue
        switch, choosers = _NAME_VICTIMS[action]
        if not any(_names_victims(entry, switch) for entry in policy.named(*choosers)):
            fix = f"add {choosers[0]}" + (f" and leave its {switch} on" if switch else "")
            yield policy.warning(f"{action} never evicts, because no plugin names victims for it; {fix}", offset)
        elif action in _MAKE_ROOM and not anyone_starves:
            fix = "add gang or priority and leave its enableJobStarving on"
            yield policy.warning(f"{action} never evicts, because no plugin says that a job is starving; {fix}", offset)
        elif action.endswith("reclaim") and not has_quota:
            message = f"{action} cannot tell what a queue deserves, so any queue may evict any other's pods"
            yield policy.warning(f"{message}; add proportion or capacity", offset)


def _names_victims(entry: Entry, switch: str | None) -> bool:
    if entry.name == "drf" and switch == "enableReclaimable" and not entry.switches["enableHierarchy"]:
        return False
    return switch is None or entry.switches[switch]
