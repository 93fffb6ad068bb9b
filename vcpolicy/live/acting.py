"""Carrying plans out."""

from collections.abc import Mapping
from functools import partial

from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.kinds import VOLCANO
from vcpolicy.cluster.objects import ROOT_QUEUE, Pod, PodGroup, Queue
from vcpolicy.engine.plan import JobOutcome, Plan
from vcpolicy.live.binding import Binder
from vcpolicy.live.client import ApiError, backoff
from vcpolicy.live.evicting import Evictor
from vcpolicy.live.mirror import Intent
from vcpolicy.live.outlet import Outlet, after
from vcpolicy.live.status import Statuses
from vcpolicy.live.wire import path_of


class Actor:
    def __init__(self, out: Outlet) -> None:
        self._out, self._mirror = out, out.mirror
        self._binder, self._evictor = Binder(out), Evictor(out)
        self._statuses = Statuses(out, self._binder.refusals)
        self._revision = 0
        self.wake_at: float | None = None

    def prepare(self) -> None:
        cluster = self._mirror.cluster
        if not cluster.revision and not cluster.standalone:
            for name in {ROOT_QUEUE, cluster.default_queue} - self._mirror.served[Queue.kind].keys():
                self._out.writer.urgent(partial(self._create_queue, name, 0))
        self._mirror.flush()
        if self._mirror.cluster is not cluster:
            self._revision = 0

    def apply(self, plan: Plan, waiting: Mapping[str, JobOutcome]) -> bool:
        """False if part of the plan was left out, because its jobs changed while the cycle ran."""
        cluster, statuses = self._mirror.cluster, self._statuses
        before, statuses.waiting = statuses.waiting, waiting
        stale = {job_key_of(each.pod) for each in (*plan.binds, *plan.pipelined) if not self._still_waits(each.pod)}
        binding = {job_key_of(each.pod) for each in plan.binds}
        promised = {job_key_of(each.pod) for each in plan.pipelined}
        self._nominate(plan, stale)
        for outcome in plan.pod_groups:
            self._advance(outcome, outcome.name in binding, outcome.name in promised)
            if before.get(outcome.name) != waiting.get(outcome.name):
                statuses.job_changed(outcome.name)
        for evicted in plan.evictions:
            if evicted.for_job not in stale:
                self._evictor.evict(evicted.pod, evicted.action, evicted.for_job)
        for bind in plan.binds:
            if job_key_of(bind.pod) not in stale:
                self._binder.bind(bind.pod, bind.node, bind.preparation)
        for pod in plan.ungated:
            self._binder.ungate(pod)
        for job in cluster.changed_since(self._revision):
            statuses.job_changed(job.key)
        statuses.queues_changed()
        self._binder.forget_ended_refusals()
        self._revision = cluster.revision
        return not stale

    def _still_waits(self, pod: Pod) -> bool:
        served = self._mirror.pods.get(pod.key)
        return served is not None and served.uid == pod.uid and served.state == "pending"

    def _nominate(self, plan: Plan, stale: set[str]) -> None:
        for pod, node in plan.nominations.items():
            if job_key_of(pod) not in stale and self._mirror.intend(pod.key, Intent(pod.uid, nominated=node)):
                self._statuses.write_now(Pod.kind, pod.key)

    def _advance(self, outcome: JobOutcome, binding: bool, promised: bool) -> None:
        job = self._mirror.cluster.jobs[outcome.name]
        group = job.group
        if group is None or group.implied or group.phase == outcome.phase:
            return
        self._mirror.intend_phase(group.key, group.uid, outcome.phase)
        self._statuses.job_changed(group.key)
        # Volcano's Job controller makes no pod before this write, and only an admitted job keeps its nominations.
        lacks_pods = not binding and len(job.pending) < max(group.min_member, 1)
        if outcome.phase == "Inqueue" and (lacks_pods or promised):
            self._statuses.write_now(PodGroup.kind, group.key)

    async def _create_queue(self, name: str, failures: int) -> None:
        spec = {"weight": 1, "reclaimable": name != ROOT_QUEUE}
        queue = {"apiVersion": VOLCANO, "kind": Queue.kind, "metadata": {"name": name}, "spec": spec}
        try:
            await self._out.client.call("POST", path_of(Queue.kind), queue)
        except ApiError as error:
            if error.status != 409:
                self._out.problems.report(("create", name), f"cannot create queue {name}: {error}")
                again = partial(self._create_queue, name, failures + 1)
                after(backoff(failures + 1), partial(self._out.writer.urgent, again))
