"""Evictions. Each counts as done until the watch shows it, or until it has surely failed."""

from functools import partial

from vcpolicy.cluster.objects import Pod, PodGroup
from vcpolicy.live.client import ApiError, WriteForbidden, backoff
from vcpolicy.live.conditions import set_condition
from vcpolicy.live.logs import log
from vcpolicy.live.mirror import Intent
from vcpolicy.live.outlet import PATIENCE, Outlet, after
from vcpolicy.live.wire import path_of

# A victim that cannot be deleted counts as leaving for this long, so that it is not chosen again in every cycle.
SPARED_AFTER_SECONDS = 30.0


class Evictor:
    def __init__(self, out: Outlet) -> None:
        self._out, self._mirror = out, out.mirror

    def evict(self, pod: Pod, action: str, beneficiary: str) -> None:
        intent = Intent(pod.uid, pod.node, leaving=True)
        if self._mirror.intend(pod.key, intent):
            self._mirror.debts.incur(pod)
            self._out.writer.urgent(partial(self._evict, pod, intent, action, beneficiary, 0))

    async def _evict(self, pod: Pod, intent: Intent, action: str, beneficiary: str, failures: int) -> None:
        if self._mirror.intents.get(pod.key) is not intent:
            return
        path, why = path_of(Pod.kind, pod.key), f"{action}: evicted" + (f" for {beneficiary}" if beneficiary else "")
        again = partial(self._evict, pod, intent, action, beneficiary, failures + 1)
        try:
            if (current := await self._out.current(pod)) is None:
                self._out.unless_it_goes(again)
                return
            status = current["status"]
            if not any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ())):
                self._mirror.debts.was_unready(pod)
            set_condition(status, "DisruptionTarget", "True", "PreemptionByScheduler", why)
            await self._out.client.call("PUT", f"{path}/status", current)
            await self._out.client.call("DELETE", path, {"preconditions": {"uid": pod.uid}})
        except WriteForbidden:
            raise
        except Exception as error:
            self._out.metrics.failed_writes.labels("evict").inc()
            if failures + 1 < PATIENCE or (isinstance(error, ApiError) and error.may_yet_land):
                self._out.writer.retry(backoff(failures + 1, 5), again)
            else:
                self._out.problems.report(("evict", pod.uid), f"cannot evict {pod.key}: {error}")
                after(SPARED_AFTER_SECONDS, partial(self._spare, pod, intent))
            return
        log.info("%s: %s", pod.key, why)
        self._out.metrics.evictions.labels(action).inc()
        self._out.events.warning(pod, "Evict", why)
        if group := self._mirror.served[PodGroup.kind].get(pod.group):
            self._out.events.normal(group, "Evict", action)

    def _spare(self, pod: Pod, intent: Intent) -> None:
        if self._mirror.intents.get(pod.key) is intent:
            self._mirror.debts.cancel(pod)
            self._mirror.withdraw(pod.key, intent)
