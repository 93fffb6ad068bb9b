from typing import Any

from pydantic import Field, field_validator
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from vcpolicy.api import Arguments, Duration, Flag


def _verb(name: str, asks: str) -> Any:
    return Field("", alias=f"extender.{name}Verb", description=f"The path, below the prefix, that {asks}.")


class ExtenderArguments(Arguments):
    prefix: str = Field("", alias="extender.urlPrefix", description="The service's URL.")
    timeout: Duration = Field("1s", alias="extender.httpTimeout", description="For each call. 0 means one minute.")
    ignorable: Flag = Field(False, alias="extender.ignorable", description="Go on without it when a call fails.")
    resources: list[str] = Field(
        [], alias="extender.managedResources", description="Ask only about pods that request one of these."
    )
    open: str = _verb("onSessionOpen", "is sent all jobs, nodes and queues when a cycle starts")
    close: str = _verb("onSessionClose", "is told when the cycle ends")
    predicate: str = _verb("predicate", "may refuse a node for a pod")
    prioritize: str = _verb("prioritize", "scores nodes for a pod")
    preemptable: str = _verb("preemptable", "chooses among the victims of preempt")
    reclaimable: str = _verb("reclaimable", "chooses among the victims of reclaim")
    overused: str = _verb("queueOverused", "may end a queue's turns")
    enqueueable: str = _verb("jobEnqueueable", "votes on admission")
    ready: str = _verb("jobReady", "says whether a job's placed pods may be bound")
    allocate: str = _verb("allocateFunc", "is told of each placement, and may refuse it")
    deallocate: str = _verb("deallocateFunc", "is told of each eviction, and each placement that is undone")

    @field_validator("prefix")
    @classmethod
    def _is_a_url(cls, prefix: str) -> str:
        try:
            usable = not prefix or ((url := parse_url(prefix)).scheme in ("http", "https") and url.host)
        except LocationParseError:
            usable = False
        if not usable:
            raise ValueError("write a URL that starts with http:// or https://")
        return prefix
