"""The shape of a policy file, apart from the arguments of plugins and solvers, which bring their own models."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from vcpolicy.engine.arguments import Arguments, Duration, Flag

_UNUSED = "Accepted for Volcano's sake; no plugin acts on it."

SWITCHES = {
    "enableQueueOrder": "Lets the plugin order queues.",
    "enableJobOrder": "Lets the plugin order jobs.",
    "enableTaskOrder": "Lets the plugin order the pods of a job.",
    "enableJobEnqueued": "Lets the plugin vote on admitting a job.",
    "enableJobReady": "Lets the plugin say how many of a job's pods must start together.",
    "enableJobPipelined": "Lets the plugin say whether a job that cannot start yet may hold room.",
    "enableJobStarving": "Lets the plugin say whether a job may evict for more room.",
    "enabledOverused": "Lets the plugin stop a queue that has had its share.",
    "enabledAllocatable": "Lets the plugin limit what a queue is given.",
    "enablePreemptive": "Lets the plugin say whether a queue may reclaim.",
    "enablePredicate": "Lets the plugin rule out nodes.",
    "enableNodeOrder": "Lets the plugin score nodes.",
    "enablePreemptable": "Lets the plugin choose and protect victims of preempt.",
    "enableReclaimable": "Lets the plugin choose and protect victims of reclaim.",
    "enabledVictim": "Lets the plugin choose and protect victims of shuffle.",
    "enableHierarchy": "Makes capacity, drf or nodegroup treat queues as a tree.",
    "enabledSubJobOrder": "Lets the plugin order the sub-groups of a job.",
    "enabledSubJobReady": "As enableJobReady, for sub-groups.",
    "enabledSubJobPipelined": "As enableJobPipelined, for sub-groups.",
    "enabledHyperNodeOrder": "Lets the plugin score network domains.",
    "enabledHyperNodeGradient": "Lets the plugin rank the network domains that a job may use.",
    "enableBestNode": _UNUSED,
    "enableTargetJob": _UNUSED,
    "enableReservedNodes": _UNUSED,
    "EnabledClusterOrder": _UNUSED,
}
SWITCH_DEFAULTS = {name: name not in ("enableHierarchy", "EnabledClusterOrder") for name in SWITCHES}

_NOT_NEEDED = "Tunes Volcano's search. Accepted, and has no effect here."


class PlacingArguments(Arguments):
    error_cache: Flag = Field(True, alias="predicateErrorCacheEnable", description=_NOT_NEEDED)


class PreemptArguments(PlacingArguments):
    topology_aware: Flag = Field(False, alias="enableTopologyAwarePreemption", description=_NOT_NEEDED)
    workers: int = Field(16, alias="topologyAwarePreemptWorkerNum", description=_NOT_NEEDED)
    min_percentage: int = Field(10, alias="minCandidateNodesPercentage", description=_NOT_NEEDED)
    min_nodes: int = Field(1, alias="minCandidateNodesAbsolute", description=_NOT_NEEDED)
    max_nodes: int = Field(100, alias="maxCandidateNodesAbsolute", description=_NOT_NEEDED)


class GangEvictionArguments(Arguments):
    max_domains: int = Field(8, alias="maxDomains", description="How many network domains to try; 0 or less means 8.")
    whole: Flag = Field(True, alias="allowWholeBundle", description="Whether a running gang may be evicted whole.")


ACTIONS: dict[str, tuple[type[Arguments], str]] = {
    "enqueue": (Arguments, "Admits waiting jobs. Without it, allocate admits every job."),
    "allocate": (PlacingArguments, "Places the pods of admitted jobs."),
    "backfill": (PlacingArguments, "Places pods that request no resources."),
    "preempt": (PreemptArguments, "Evicts pods to make room for a job of the same queue."),
    "reclaim": (PlacingArguments, "Evicts pods to give a queue back what it has lent."),
    "gangpreempt": (GangEvictionArguments, "As preempt, for a whole gang at once."),
    "gangreclaim": (GangEvictionArguments, "As reclaim, for a whole gang at once."),
    "shuffle": (Arguments, "Evicts the pods that plugins such as tdm name, for no job in particular."),
}


def default_configurations() -> dict[str, dict[str, Any]]:
    return {name: model().model_dump(by_alias=True) for name, (model, _) in ACTIONS.items()}


_ACTION = rf"\s*({'|'.join(ACTIONS)})\s*"
ACTIONS_PATTERN = rf"^{_ACTION}(,{_ACTION})*$"


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Named(_Part):
    name: str
    arguments: dict[str, Any] | None = None


_switch_fields: dict[str, Any] = {
    name: (bool | None, Field(SWITCH_DEFAULTS[name], description=meaning)) for name, meaning in SWITCHES.items()
}
PluginEntry = create_model("PluginEntry", __base__=_Named, __doc__="A plugin with its switches.", **_switch_fields)


class Tier(_Part):
    """Plugins of equal rank. Earlier tiers decide first."""

    plugins: list[PluginEntry] | None = None


class Configuration(_Named):
    """The arguments of one action."""


class SolverEntry(BaseModel):
    """A solver's name, with its arguments beside it."""

    model_config = ConfigDict(extra="allow", strict=True, defer_build=True)

    name: str


_Scalar = str | bool | float | None
"""Volcano reads these values as text, however they are written."""


class Metrics(_Part):
    """Where measured node usage comes from."""

    type: Literal["prometheus", "prometheus_adaptor", "elasticsearch", ""] | None = Field(
        None, description="The kind of source."
    )
    address: str | None = Field(None, description="The source's URL.")
    interval: Duration | None = Field("30s", description="How often to ask.")
    insecure: _Scalar = Field("false", alias="tls.insecureSkipVerify", description="Skips the certificate check.")
    index: _Scalar = Field("metricbeat-*", alias="elasticsearch.index", description="The index to search.")
    hostname: _Scalar = Field(
        "host.hostname", alias="elasticsearch.hostnameFieldName", description="The field that names a node."
    )
    username: _Scalar = Field(None, alias="elasticsearch.username", description="For basic authentication.")
    password: _Scalar = Field(None, alias="elasticsearch.password", description="For basic authentication.")


class PolicyFile(_Part):
    """A scheduling policy for vcpolicy, in the format of volcano-scheduler.conf."""

    actions: Annotated[str, Field(description="The steps of each cycle, in order and separated by commas.")]
    tiers: list[Tier] | None = Field(None, description="The plugins, in tiers.")
    configurations: list[Configuration] | None = Field(None, description="Arguments of actions.")
    metrics: Metrics | None = None
    solver: str | SolverEntry | None = Field("greedy", description="What chooses nodes within the plugins' rules.")


DEFAULT_POLICY = b"""\
actions: enqueue, allocate, backfill
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: proportion}, {name: nodeorder}]
"""
