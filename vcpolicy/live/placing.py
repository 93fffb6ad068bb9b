"""Binds and evictions: each holds its intent until the watch shows it, or until it has surely failed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vcpolicy.cluster.objects import Node, Pod, PodGroup
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.live.client import NO_ANSWER, REQUEST_SECONDS, ApiError, Client, WriteForbidden, backoff
from vcpolicy.live.conditions import set_condition
from vcpolicy.live.events import Events
from vcpolicy.live.logs import Problems, log
from vcpolicy.live.metrics import Metrics
from vcpolicy.live.mirror import Intent, Mirror
from vcpolicy.live.preparing import Attempt, Preparer
from vcpolicy.live.watch import path_of
from vcpolicy.live.writer import Write, Writer

# A pod keeps its room through this many refusals, so that a passing fault does not strand half a gang.
PATIENCE = 5
DOUBT_SECONDS = 2.0
SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 1.0, 60.0


@dataclass(slots=True)
class Refusal:
    uid: str
    message: str
    rests: int = 0


@dataclass
class Placer:
    client: Client
    mirror: Mirror
    writer: Writer
    events: Events
    problems: Problems
    metrics: Metrics
    refusals: dict[str, Refusal] = field(default_factory=dict)
    """Why the API server would not bind a pod, by the pod's key."""

    def __post_init__(self) -> None:
        self._preparer = Preparer(self.client, self.mirror, self.writer)

    def bind(self, pod: Pod, node: str, preparation: Preparation | None = None) -> None:
        intent = Intent(pod.uid, node, preparation=preparation)
        if not self.mirror.intend(pod.key, intent):
            return
        if preparation and (preparation.volumes or preparation.devices or preparation.lock):
            bind, rest = partial(self._bind, pod, intent, 0), partial(self._rest, pod, intent, "prepare")
            Attempt(self._preparer, pod, intent, bind, rest).wake()
        else:
            self.writer.urgent(partial(self._bind, pod, intent, 0))

    def ungate(self, pod: Pod) -> None:
        intent = Intent(pod.uid, ungated=True)
        if self.mirror.intend(pod.key, intent):
            self.writer.urgent(partial(self._ungate, pod, 0))

    async def _ungate(self, pod: Pod, failures: int) -> None:
        served = self.mirror.pods.get(pod.key)
        if served is None or served.uid != pod.uid or not served.gates:
            return
        try:  # No gate can be added to a pod, so its only one is still ours.
            change = {"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": None}}
            await self.client.call("PATCH", path_of(Pod.kind, pod.key), change)
        except ApiError as error:
            self.metrics.failed_writes.labels("ungate").inc()
            if failures + 1 < PATIENCE:
                self.writer.retry(backoff(failures + 1, 5), partial(self._ungate, pod, failures + 1))
            elif intent := self.mirror.intents.get(pod.key):
                self._rest(pod, intent, "ungate", f"its queue gate cannot be removed: {error}")

    def evict(self, pod: Pod, action: str, beneficiary: str) -> None:
        intent = Intent(pod.uid, pod.node, leaving=True)
        if self.mirror.intend(pod.key, intent):
            self.mirror.debts.incur(pod)
            self.writer.urgent(partial(self._evict, pod, intent, action, beneficiary, 0))

    def forget_ended_refusals(self) -> None:
        for key, refusal in list(self.refusals.items()):
            pod = self.mirror.pods.get(key)
            if pod is None or pod.uid != refusal.uid or pod.state != "pending":
                del self.refusals[key]

    async def _bind(self, pod: Pod, intent: Intent, failures: int) -> None:
        if self.mirror.intents.get(pod.key) is not intent:
            return
        if intent.node not in self.mirror.served[Node.kind]:
            self.mirror.withdraw(pod.key, intent)
            return
        binding: dict[str, Any] = {
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": intent.node},
        }
        if intent.preparation:
            binding["metadata"]["annotations"] = intent.preparation.annotations
        started = time.monotonic()
        try:
            await self.client.call("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/binding", binding)
        except ApiError as error:
            await self._bind_failed(pod, intent, failures + 1, error)
            return
        self.metrics.bound(pod, time.monotonic() - started)
        self._announce(pod, intent.node)

    def _announce(self, pod: Pod, node: str) -> None:
        log.debug("bound %s to %s", pod.key, node)
        self.events.normal(pod, "Scheduled", f"Successfully assigned {pod.key} to {node}")

    async def _bind_failed(self, pod: Pod, intent: Intent, failures: int, error: ApiError) -> None:
        again, sure = partial(self._bind, pod, intent, failures), error.status != 429
        if error.may_yet_land:
            intent.unsure_until = time.monotonic() + REQUEST_SECONDS
        try:
            current = await current_pod(self.client, pod)
        except ApiError:
            sure = False
        else:
            if current is None:
                self._unless_it_goes(again)
                return
            if node := current["spec"].get("nodeName"):
                if node == intent.node:
                    self._announce(pod, node)
                return  # The watch will bring that, and end the intent.
        self.metrics.failed_writes.labels("bind").inc()
        if sure and failures >= PATIENCE and time.monotonic() >= intent.unsure_until:
            self._rest(pod, intent, error.status, str(error), "the API server refused to bind")
        else:
            if failures >= PATIENCE:
                self.problems.report(("bind", pod.group or pod.key), f"still trying to bind {pod.key}: {error}")
            # To the same node: if an earlier request still lands, the two agree.
            self.writer.retry(backoff(failures, 5), again)

    def _unless_it_goes(self, write: Write) -> None:
        """The pod seems gone. If the watch does not agree, the 404 came from something in between."""
        _after(DOUBT_SECONDS, partial(self.writer.urgent, write))

    def _rest(self, pod: Pod, intent: Intent, cause: object, why: str, what: str = "cannot bind") -> None:
        """Give the pod's room back, and leave it out of cycles for a while."""
        if self.mirror.intents.get(pod.key) is intent:
            self.problems.report(("bind", pod.group or pod.key, cause), f"cannot bind {pod.key}: {why}")
            refusal = self.refusals.setdefault(pod.key, Refusal(pod.uid, ""))
            refusal.message = f"{what} {pod.name}: {why}"
            self.mirror.intend(pod.key, resting := Intent(pod.uid, refused=True))
            rest = min(SHORTEST_REST_SECONDS * 2 ** min(refusal.rests, 10), LONGEST_REST_SECONDS)
            refusal.rests += 1
            _after(rest, partial(self.mirror.withdraw, pod.key, resting))

    async def _evict(self, pod: Pod, intent: Intent, action: str, beneficiary: str, failures: int) -> None:
        if self.mirror.intents.get(pod.key) is not intent:
            return
        path, why = path_of(Pod.kind, pod.key), f"{action}: evicted" + (f" for {beneficiary}" if beneficiary else "")
        again = partial(self._evict, pod, intent, action, beneficiary, failures + 1)
        try:
            if (current := await current_pod(self.client, pod)) is None:
                self._unless_it_goes(again)
                return
            status = current.setdefault("status", {})
            if not any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())):
                self.mirror.debts.was_unready(pod)
            set_condition(status, "DisruptionTarget", "True", "PreemptionByScheduler", why)
            await self.client.call("PUT", f"{path}/status", current)
            await self.client.call("DELETE", path, {"preconditions": {"uid": pod.uid}})
        except WriteForbidden:
            raise
        except Exception as error:
            self.metrics.failed_writes.labels("evict").inc()
            if failures + 1 < PATIENCE or (isinstance(error, ApiError) and error.may_yet_land):
                self.writer.retry(backoff(failures + 1, 5), again)
            else:
                self.problems.report(("evict", pod.uid), f"cannot evict {pod.key}: {error}")
                _after(LONGEST_REST_SECONDS / 2, partial(self._spare, pod, intent))
            return
        log.info("%s: %s", pod.key, why)
        self.metrics.evictions.labels(action).inc()
        self.events.warning(pod, "Evict", why)
        if group := self.mirror.served[PodGroup.kind].get(pod.group):
            self.events.normal(group, "Evict", action)

    def _spare(self, pod: Pod, intent: Intent) -> None:
        if self.mirror.intents.get(pod.key) is intent:
            self.mirror.debts.cancel(pod)
            self.mirror.withdraw(pod.key, intent)


async def current_pod(client: Client, pod: Pod) -> dict[str, Any] | None:
    """The server's whole object, or None if this very pod is gone or going."""
    try:
        current = await client.read(path_of(Pod.kind, pod.key))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    if current.get("kind") != Pod.kind:
        raise ApiError(NO_ANSWER, "the answer is not a pod")
    metadata = current["metadata"]
    return current if metadata["uid"] == pod.uid and not metadata.get("deletionTimestamp") else None


def _after(seconds: float, action: Callable[[], None]) -> None:
    asyncio.get_running_loop().call_later(seconds, action)
