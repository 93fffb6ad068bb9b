"""The format of a test case. These models also yield its JSON Schema."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from vcpolicy.cluster.objects import Phase
from vcpolicy.engine.arguments import Duration
from vcpolicy.offline.compact import CompactCluster, Strict

Count = Annotated[int, Field(ge=0)]
Feature = Literal["hypernodes", "subgroups", "volumes", "dra", "devices"]
MAX_CYCLES = 1000


def _time(text: str) -> str:
    try:
        year = datetime.fromisoformat(text).year
    except ValueError:
        raise ValueError("write a time such as 2026-03-01T09:00:00Z") from None
    if not 1970 < year < 9999:
        raise ValueError("the year must be from 1971 to 9998")
    return text


class Expectation(Strict):
    """What must happen. A missing key is not checked; an empty value means "none".

    Pods and jobs are named `namespace/name`, or `name` in the namespace `default`.
    """

    started: list[str] | None = Field(None, description="Exactly these jobs had pods bound.")
    waiting: list[str] | dict[str, str] | None = Field(
        None, description="Exactly these jobs still wait. As a map: each job's reason contains this text."
    )
    reasons: dict[str, str] | None = Field(None, description="These jobs wait, and each reason contains this text.")
    binds: dict[str, str] | None = Field(None, description="Exactly these pods were bound, to these nodes.")
    bind_count: Count | None = Field(None, description="This many pods were bound.")
    bound: list[str] | None = Field(None, description="These pods were bound. Others are not checked.")
    unbound: list[str] | None = Field(None, description="These pods were not bound. Others are not checked.")
    node_labels: dict[str, dict[str, str]] | None = Field(
        None, description="Each job or pod was bound, and only to nodes with these labels."
    )
    node_count: dict[str, Count] | None = Field(None, description="Each job's binds went to this many nodes.")
    evictions: list[str] | None = Field(None, description="Exactly these pods were evicted, once each.")
    eviction_count: Count | None = Field(None, description="This many pods were evicted.")
    evicted: dict[str, Count] | None = Field(None, description="Exactly these jobs lost pods, and this many each.")
    pipelined: dict[str, list[str]] | None = Field(
        None, description="Each job is promised room that is being freed, and only on these nodes."
    )
    phases: dict[str, Phase] | None = Field(None, description="Each PodGroup ends in this phase.")
    bind_counts_per_hyper_node: list[Count] | None = Field(
        None, description="The binds in each lowest-tier HyperNode, ascending, without zeros."
    )


class Step(CompactCluster):
    """One cycle. Its nodes, queues, jobs and objects join the cluster before it."""

    after: Duration | None = Field(None, description="The time since the previous cycle. By default, 1s.")
    finish: list[str] = Field([], description="These jobs end, and leave the cluster, before the cycle.")
    expect: Expectation | None = Field(None, description="What this cycle alone must do.")


class Case(CompactCluster):
    """A cluster, a policy and what should happen."""

    name: str | None = Field(None, description="What reports call the case.")
    about: str | None = Field(None, description="What the case shows.")
    source: str | None = Field(None, description="Where the case comes from.")
    needs: list[Feature] = Field([], description="For people: what the case uses beyond pods, nodes and queues.")
    policy: str | dict[str, Any] | None = Field(
        None, description="A policy, or the path of one relative to this file. --policy overrides it."
    )
    snapshot: str | list[str] = Field([], description="Snapshot files or folders, relative to this file.")
    now: Annotated[str, AfterValidator(_time)] | None = Field(
        None, description="The clock at the first cycle, such as 2026-03-01T09:00:00Z."
    )
    cycles: (
        Annotated[int, Field(ge=1, le=MAX_CYCLES)] | Annotated[list[Step], Field(min_length=1, max_length=MAX_CYCLES)]
    ) = Field(1, description="How many cycles to run, or one entry for each.")
    expect: Expectation | None = Field(None, description="What all cycles together must do.")

    def expectations(self) -> list[Expectation]:
        steps = self.cycles if isinstance(self.cycles, list) else []
        return [each for each in (*(step.expect for step in steps), self.expect) if each]
