"""The answers. Their JSON is these fields in camel case; amounts are Kubernetes quantities."""

from typing import Any, Literal

from msgspec import Struct


class Answer(Struct, rename="camel"):
    pass


class Source(Answer):
    plugin: str
    origin: str
    """Where the policy names it, as `file:line`."""


class Cause(Answer):
    code: str
    message: str
    source: Source | None


class RuledOut(Answer):
    nodes: int
    reason: str
    examples: list[str]
    source: Source | None


class NearNode(Answer):
    node: str
    lacks: dict[str, str]


class NoEviction(Answer):
    action: str
    message: str
    source: Source | None = None


class Victim(Answer):
    pod: str
    node: str
    action: str
    for_job: str
    why: str


class Edit(Answer):
    """A JSON merge patch for an object, which it creates if absent. A null patch deletes the object."""

    kind: str
    name: str
    patch: dict[str, Any] | None


class Change(Answer):
    text: str
    edits: list[Edit]


class Remedy(Answer):
    """Changes that, made together, were seen to let the job start."""

    changes: list[Change]
    evictions: int
    """Pods that are then evicted for it."""
    minimal: bool
    """False if time ran out before every change was cut down."""


class Proof(Answer):
    solver: str
    verdict: str
    message: str
    conflict: tuple[str, ...]
    nodes: tuple[str, ...]


class JobAnswer(Answer):
    job: str
    queue: str
    state: Literal["waiting", "starting", "making-room", "admitted", "running", "finished", "foreign"]
    min_member: int
    running: int
    waiting: int
    binds: dict[str, str]
    pipelined: dict[str, str]
    evicts: list[Victim]
    loses: list[Victim]
    cause: Cause | None = None
    gang: Source | None = None
    """Who wants `min_member` pods together, if that is part of the cause."""
    next_pod: str | None = None
    """The first pod without a node, which `ruled_out` and `nearest` are about."""
    ruled_out: list[RuledOut] = []
    nearest: list[NearNode] = []
    no_eviction: list[NoEviction] = []
    proof: Proof | None = None
    remedies: list[Remedy] | None = None
    """None if none was looked for."""
    out_of_time: bool = False


class Points(Answer):
    name: str
    source: Source | None
    by_node: dict[str, float]


class Ranking(Answer):
    """The pod's node, and the best of the others."""

    solver: str
    feasible: int
    place: int | None
    """Of its node among the feasible ones, from 1; None if it would not be given that node again."""
    totals: dict[str, float]
    scores: list[Points]
    ruled_out: list[RuledOut]


class PodAnswer(Answer):
    pod: str
    state: Literal[
        "waiting", "starting", "making-room", "running", "evicted", "terminating", "finished", "unknown", "foreign"
    ]
    node: str
    ranking: Ranking | None = None
    eviction: Victim | None = None
    job: JobAnswer | None = None


class Standing(Answer):
    """A queue in one resource, once the plan is carried out. None stands for no statement."""

    resource: str
    cluster: str
    guarantee: str | None
    deserved: str | None
    capability: str | None
    ceiling: str | None
    requested: str
    allocated: str
    borrows: str
    lends: str
    reclaimable: str
    """At most this much of it can be taken back by other queues."""
    can_reclaim: str
    """At most this much it can take back from them."""
    because: str


class QueueAnswer(Answer):
    queue: str
    state: str
    parents: list[str]
    source: Source | None
    nodes: int
    uncounted_nodes: int
    resources: list[Standing]
    notes: list[str]
    waiting: dict[str, str]
