"""What an expression can read: each variable's type, and where its value comes from."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from vcpolicy.api import CPU, GPU, MEMORY, PODS, Cycle, JobRecord, Node, Pod, Queue, scale_of

Kind = Literal["string", "int", "duration", "timestamp", "map", "resources"]

_NO_QUEUE = Queue("", "", "", "", "", 0.0, {}, {})
_PLAIN_RESOURCES = (CPU, MEMORY, "gpu", PODS, "ephemeral-storage")


class Subject(Struct, gc=False):
    """What a rule is asked about: a job, or one of its pods."""

    cycle: Cycle
    record: JobRecord
    pod: Pod | None = None

    @property
    def queue(self) -> Queue:
        state = self.cycle.queues.get(self.record.queue)
        return state.spec if state else _NO_QUEUE


class Field(NamedTuple):
    kind: Kind
    get: Callable[[Any], Any]
    """Takes a `Node` for a node's field, else a `Subject`."""
    since: Callable[[Any], float] | None = None
    """For a field that follows the clock: the time at which it is zero."""


def _at(kind: Kind, path: str) -> Field:
    return Field(kind, attrgetter(path))


def _age(since: Callable[[Any], float]) -> Field:
    return Field("duration", lambda subject: timedelta(0, subject.cycle.now - since(subject)), since)


def _job_requests(subject: Subject) -> Mapping[str, int]:
    wanted, held = subject.record.wanted, subject.record.allocated
    return {name: wanted.get(name, 0) + held.get(name, 0) for name in {**wanted, **held}} if held else wanted


def _usage(subject: object) -> None:
    raise AssertionError("a node's usage comes from a Load")


FIELDS = {
    "pod.name": _at("string", "pod.name"),
    "pod.namespace": _at("string", "pod.namespace"),
    "pod.labels": _at("map", "pod.labels"),
    "pod.annotations": _at("map", "pod.annotations"),
    "pod.role": _at("string", "pod.role"),
    "pod.ownerKind": Field("string", lambda s: s.pod.owner.kind if s.pod.owner else ""),
    "pod.priority": Field("int", lambda s: s.cycle.cluster.priority_of(s.pod)),
    "pod.priorityClass": _at("string", "pod.priority_class"),
    "pod.requests": _at("resources", "pod.request.amounts"),
    "pod.age": _age(attrgetter("pod.created")),
    "pod.runtime": _age(lambda s: s.pod.started or s.cycle.now),
    "job.name": Field("string", lambda s: s.record.group.name.removeprefix("pod:")),
    "job.namespace": _at("string", "record.group.namespace"),
    "job.labels": _at("map", "record.group.labels"),
    "job.annotations": _at("map", "record.group.annotations"),
    "job.queue": _at("string", "record.queue"),
    "job.priority": Field("int", lambda s: s.cycle.cluster.group_priority(s.record.group)),
    "job.priorityClass": _at("string", "record.group.priority_class"),
    "job.minMember": _at("int", "record.group.min_member"),
    "job.minResources": Field("resources", lambda s: s.record.group.min_resources or {}),
    "job.requests": Field("resources", _job_requests),
    "job.age": _age(attrgetter("record.group.created")),
    "queue.name": _at("string", "record.queue"),
    "queue.labels": _at("map", "queue.labels"),
    "queue.annotations": _at("map", "queue.annotations"),
    "queue.parent": _at("string", "queue.parent"),
    "queue.weight": _at("int", "queue.weight"),
    "queue.priority": _at("int", "queue.priority"),
    "queue.capability": _at("resources", "queue.capability"),
    "queue.deserved": _at("resources", "queue.deserved"),
    "queue.guarantee": _at("resources", "queue.guarantee"),
    "node.name": _at("string", "name"),
    "node.labels": _at("map", "labels"),
    "node.annotations": _at("map", "annotations"),
    "node.taints": Field("map", lambda node: {taint.key: taint.value or "" for taint in node.taints}),
    "node.allocatable": _at("resources", "allocatable"),
    "node.free": Field("resources", _usage),
    "node.used": Field("resources", _usage),
    "now": Field("timestamp", lambda s: datetime.fromtimestamp(s.cycle.now, UTC), lambda _: 0.0),
}
USAGE = ("node.free", "node.used")


def resource_name(written: str) -> str:
    """Raises ValueError for a name that no resource can have, which would otherwise count as zero for ever."""
    if written in _PLAIN_RESOURCES or "/" in written or written.startswith(("hugepages-", "attachable-volumes-")):
        return GPU if written == "gpu" else written
    meant = get_close_matches(written.lower(), _PLAIN_RESOURCES, 1)
    fix = f'did you mean "{meant[0]}"?' if meant else f'write it in full, like "{GPU}"'
    raise ValueError(f'unknown resource "{written}"; {fix}')


class Read(NamedTuple):
    """One input of an expression: a variable or, with a `key`, one entry of a map."""

    variable: str
    key: str | None = None

    @property
    def of_node(self) -> bool:
        return self.variable.startswith("node.")

    def getter(self) -> Callable[[Any], Hashable]:
        """Like its field's `get`. A whole map comes as pairs, and a missing entry as None."""
        (kind, get, _), key = FIELDS[self.variable], self.key
        if kind == "resources":
            name = resource_name(key or "")
            scale = scale_of(name)
            return lambda source: get(source).get(name, 0) / scale
        if kind == "map":
            return (lambda source: tuple(sorted(get(source).items()))) if key is None else lambda s: get(s).get(key)
        return get

    def from_subject(self) -> Callable[[Subject], Hashable]:
        """As `getter`, where `node` is the one that the subject's pod runs on."""
        get = self.getter()
        return (lambda subject: get(_host(subject))) if self.of_node else get


def together(getters: Sequence[Callable[[Any], Hashable]]) -> Callable[[Any], tuple[Hashable, ...]]:
    """All of their values. This runs for every pod, so the usual counts go without a loop."""
    match getters:
        case []:
            return lambda _: ()
        case [only]:
            return lambda source: (only(source),)
        case [first, second]:
            return lambda source: (first(source), second(source))
    return lambda source: tuple([get(source) for get in getters])


def _host(subject: Subject) -> Node:
    assert subject.pod is not None
    nodes = subject.cycle.nodes
    return nodes.nodes[nodes.index[subject.pod.node]]
