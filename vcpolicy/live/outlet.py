"""What everything that writes to the cluster works with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from vcpolicy.cluster.objects import Pod
from vcpolicy.live.client import NO_ANSWER, ApiError, Client
from vcpolicy.live.events import Events
from vcpolicy.live.logs import Problems
from vcpolicy.live.metrics import Metrics
from vcpolicy.live.mirror import Mirror
from vcpolicy.live.wire import path_of
from vcpolicy.live.writer import Write, Writer

# A pod keeps its room through this many refusals, so that a passing fault does not strand half a gang.
PATIENCE = 5
DOUBT_SECONDS = 2.0


@dataclass(frozen=True)
class Outlet:
    client: Client
    mirror: Mirror
    writer: Writer
    events: Events
    problems: Problems
    metrics: Metrics

    async def current(self, pod: Pod) -> dict[str, Any] | None:
        """The server's whole object, or None if this very pod has ended, is going or is gone."""
        try:
            current = await self.client.read(path_of(Pod.kind, pod.key))
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        if current.get("kind") != Pod.kind:
            raise ApiError(NO_ANSWER, "the answer is not a pod")
        metadata, ended = current["metadata"], current["status"].get("phase") in ("Succeeded", "Failed")
        return None if ended or metadata["uid"] != pod.uid or metadata.get("deletionTimestamp") else current

    def unless_it_goes(self, write: Write) -> None:
        """The pod seems gone. If the watch does not agree, the 404 came from something in between."""
        after(DOUBT_SECONDS, partial(self.writer.urgent, write))


def after(seconds: float, action: Callable[[], None]) -> None:
    asyncio.get_running_loop().call_later(seconds, action)
