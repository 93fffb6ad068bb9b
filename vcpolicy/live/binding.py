"""Binds. Each holds its pod's room until the watch shows it, or until it has surely failed."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from vcpolicy.cluster.objects import Node, Pod
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.live.client import REQUEST_SECONDS, ApiError, backoff
from vcpolicy.live.logs import log
from vcpolicy.live.mirror import Intent
from vcpolicy.live.outlet import PATIENCE, Outlet, after
from vcpolicy.live.preparing import Attempt, Preparer
from vcpolicy.live.wire import path_of

SHORTEST_REST_SECONDS, LONGEST_REST_SECONDS = 1.0, 60.0


@dataclass(slots=True)
class Refusal:
    uid: str
    message: str
    rests: int = 0


class Binder:
    def __init__(self, out: Outlet) -> None:
        self._out, self._mirror = out, out.mirror
        self._preparer = Preparer(out.client, out.mirror, out.writer)
        self.refusals: dict[str, Refusal] = {}
        """Why the API server would not bind a pod, by the pod's key."""

    def bind(self, pod: Pod, node: str, preparation: Preparation | None = None) -> None:
        intent = Intent(pod.uid, node, preparation=preparation)
        if not self._mirror.intend(pod.key, intent):
            return
        if preparation and (preparation.volumes or preparation.devices or preparation.lock):
            bind, rest = partial(self._bind, pod, intent, 0), partial(self._rest, pod, intent, "prepare")
            Attempt(self._preparer, pod, intent, bind, rest).wake()
        else:
            self._out.writer.urgent(partial(self._bind, pod, intent, 0))

    def ungate(self, pod: Pod) -> None:
        intent = Intent(pod.uid, ungated=True)
        if self._mirror.intend(pod.key, intent):
            self._out.writer.urgent(partial(self._ungate, pod, 0))

    async def _ungate(self, pod: Pod, failures: int) -> None:
        served = self._mirror.pods.get(pod.key)
        if served is None or served.uid != pod.uid or not served.gates:
            return
        try:  # No gate can be added to a pod, so its only one is still ours.
            change = {"metadata": {"uid": pod.uid}, "spec": {"schedulingGates": None}}
            await self._out.client.call("PATCH", path_of(Pod.kind, pod.key), change)
        except ApiError as error:
            self._out.metrics.failed_writes.labels("ungate").inc()
            if failures + 1 < PATIENCE:
                self._out.writer.retry(backoff(failures + 1, 5), partial(self._ungate, pod, failures + 1))
            elif intent := self._mirror.intents.get(pod.key):
                self._rest(pod, intent, "ungate", f"its queue gate cannot be removed: {error}")

    def forget_ended_refusals(self) -> None:
        for key, refusal in list(self.refusals.items()):
            pod = self._mirror.pods.get(key)
            if pod is None or pod.uid != refusal.uid or pod.state != "pending":
                del self.refusals[key]

    async def _bind(self, pod: Pod, intent: Intent, failures: int) -> None:
        if self._mirror.intents.get(pod.key) is not intent:
            return
        if intent.node not in self._mirror.served[Node.kind]:
            self._mirror.withdraw(pod.key, intent)
            return
        binding: dict[str, Any] = {
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": intent.node},
        }
        if intent.preparation:
            binding["metadata"]["annotations"] = intent.preparation.annotations
        started = time.monotonic()
        try:
            await self._out.client.call("POST", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/binding", binding)
        except ApiError as error:
            await self._bind_failed(pod, intent, failures + 1, error)
            return
        self._out.metrics.bound(pod, time.monotonic() - started)
        self._announce(pod, intent.node)

    def _announce(self, pod: Pod, node: str) -> None:
        log.debug("bound %s to %s", pod.key, node)
        self._out.events.normal(pod, "Scheduled", f"Successfully assigned {pod.key} to {node}")

    async def _bind_failed(self, pod: Pod, intent: Intent, failures: int, error: ApiError) -> None:
        again, sure = partial(self._bind, pod, intent, failures), error.status != 429
        if error.may_yet_land:
            intent.unsure_until = time.monotonic() + REQUEST_SECONDS
        try:
            current = await self._out.current(pod)
        except ApiError:
            sure = False
        else:
            if current is None:
                self._out.unless_it_goes(again)
                return
            if node := current["spec"].get("nodeName"):
                if node == intent.node:
                    self._announce(pod, node)
                return  # The watch will bring that, and end the intent.
        self._out.metrics.failed_writes.labels("bind").inc()
        if sure and failures >= PATIENCE and time.monotonic() >= intent.unsure_until:
            self._rest(pod, intent, error.status, str(error), "the API server refused to bind")
        else:
            if failures >= PATIENCE:
                self._out.problems.report(("bind", pod.group or pod.key), f"still trying to bind {pod.key}: {error}")
            # To the same node: if an earlier request still lands, the two agree.
            self._out.writer.retry(backoff(failures, 5), again)

    def _rest(self, pod: Pod, intent: Intent, cause: object, why: str, what: str = "cannot bind") -> None:
        """Give the pod's room back, and leave it out of cycles for a while."""
        if self._mirror.intents.get(pod.key) is intent:
            self._out.problems.report(("bind", pod.group or pod.key, cause), f"cannot bind {pod.key}: {why}")
            refusal = self.refusals.setdefault(pod.key, Refusal(pod.uid, ""))
            refusal.message = f"{what} {pod.name}: {why}"
            self._mirror.intend(pod.key, resting := Intent(pod.uid, refused=True))
            rest = min(SHORTEST_REST_SECONDS * 2 ** min(refusal.rests, 10), LONGEST_REST_SECONDS)
            refusal.rests += 1
            after(rest, partial(self._mirror.withdraw, pod.key, resting))
