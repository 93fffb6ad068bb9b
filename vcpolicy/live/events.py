"""Events, which are written last and tried once."""

import time
from functools import partial

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.live.client import ApiError, Client
from vcpolicy.live.logs import Problems
from vcpolicy.live.writer import Writer

LONGEST_MESSAGE = 1024


class Events:
    def __init__(self, client: Client, writer: Writer, problems: Problems, scheduler_names: tuple[str, ...]) -> None:
        self._client, self._writer, self._problems = client, writer, problems
        self._source = scheduler_names[0] if len(scheduler_names) == 1 else "volcano"

    def normal(self, about: Object, reason: str, message: str) -> None:
        self._writer.event(partial(self._write, about, "Normal", reason, message, time.time()))

    def warning(self, about: Object, reason: str, message: str) -> None:
        self._writer.event(partial(self._write, about, "Warning", reason, message, time.time()))

    async def _write(self, about: Object, level: str, reason: str, message: str, when: float) -> None:
        event = {
            "metadata": {"name": f"{about.name[:230].rstrip('.-')}.{time.time_ns():x}"},
            "involvedObject": {
                "apiVersion": KINDS[about.kind].api_version,
                "kind": about.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": level,
            "reason": reason,
            "message": message[:LONGEST_MESSAGE],
            "source": {"component": self._source},
            "reportingComponent": self._source,
            "firstTimestamp": timestamp(when),
            "lastTimestamp": timestamp(when),
            "count": 1,
        }
        try:
            await self._client.call("POST", f"/api/v1/namespaces/{about.namespace}/events", event)
        except ApiError as error:
            if error.status != 404 and "being terminated" not in str(error):
                self._problems.report("events", f"cannot write Events: {error}")
        else:
            self._problems.end("events")
