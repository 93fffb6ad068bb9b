"""A finished cycle, to be questioned."""

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.options import Options
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import PluginUse, Policy
from vcpolicy.engine.scheduler import examine
from vcpolicy.engine.work import Eviction, QueueState
from vcpolicy.errors import InputError
from vcpolicy.explain.model import RuledOut, Source, Victim

EVICTING = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
_UID = r"-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@dataclass(frozen=True)
class Scene:
    snapshot: Snapshot
    policy: Policy
    plan: Plan
    cycle: Cycle

    @staticmethod
    def of(snapshot: Snapshot, policy: Policy) -> "Scene":
        if snapshot.taken_at is None:  # every later trial must see the same clock
            snapshot = replace(snapshot, taken_at=time.time())
        return Scene(snapshot, policy, *examine(snapshot, policy))

    def source_named(self, plugin: str) -> Source | None:
        return source(next((use for use in self.policy.plugins() if use.name == plugin), None))


def source(use: PluginUse | None) -> Source | None:
    return Source(use.name, use.origin) if use else None


def victim(step: Eviction) -> Victim:
    return Victim(step.pod.key, step.pod.node, step.action, step.job.key if step.job else "", step.why)


def ruled_out(options: Options) -> list[RuledOut]:
    names, sources = options.worlds[0].nodes.names, options.statement.source
    return [
        RuledOut(
            int(np.count_nonzero(obstacle.nodes)),
            obstacle.text,
            [names[node] for node in obstacle.nodes.nonzero()[0][:3]],
            None if isinstance(obstacle.cause, str) else source(sources[obstacle.cause]),
        )
        for obstacle in options.obstacles()
    ]


def line_of(cycle: Cycle, queue: QueueState) -> Iterator[QueueState]:
    """The queue, then its ancestors."""
    seen: set[QueueState] = set()
    each: QueueState | None = queue
    while each and each not in seen:
        seen.add(each)
        yield each
        each = cycle.queues.get(each.spec.parent or "root")


def find(kind: str, name: str, keys: Collection[str]) -> str:
    """The key that is meant. A namespace may be left out, and so may the UID that Volcano adds to a job's name."""
    for key in (name, f"default/{name}"):
        if key in keys:
            return key
    namespace, _, short = name.rpartition("/")
    pattern = re.compile(f"{re.escape(namespace) or '[^/]*'}/(pod:)?{re.escape(short)}({_UID})?")
    found = sorted(filter(pattern.fullmatch, keys))
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError.at("", f'"{name}" could be {" or ".join(found[:5])}; give the whole name')
    by_name = {key if namespace else key.rpartition("/")[2]: key for key in keys}
    meant = get_close_matches(name, by_name, 1, 0.75)
    raise InputError.at(
        "", f'there is no {kind} "{name}"' + (f'; did you mean "{by_name[meant[0]]}"?' if meant else "")
    )
