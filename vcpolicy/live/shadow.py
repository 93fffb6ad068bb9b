"""Deciding beside the scheduler in charge, and saying where the two part."""

import time
from collections import Counter
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.engine.plan import JobOutcome, Plan
from vcpolicy.engine.vocabulary import counted
from vcpolicy.live.metrics import Metrics
from vcpolicy.live.mirror import Mirror


class Shadow:
    """Which node a pod gets is not compared: Volcano samples nodes, and picks among equals at random."""

    def __init__(self, mirror: Mirror, metrics: Metrics, grace: float, as_json: bool) -> None:
        self._mirror, self._metrics, self._grace, self._as_json = mirror, metrics, grace, as_json
        self._just_bound: list[Pod] = []
        self._wanted_since: dict[tuple[str, str], float] = {}
        self._reported: dict[str, str] = {}
        """The UID of each job that has been reported, by its key."""
        self.wake_at: float | None = None

    def prepare(self) -> None:
        """Pods that were bound since the last cycle wait for one more, so that we give our own verdict on them."""
        mirror, cluster = self._mirror, self._mirror.cluster
        judged = {pod.key for pod in self._just_bound}
        self._just_bound = [
            pod
            for key in (mirror.touched(Pod.kind) if cluster.revision else ())
            if key not in judged and (pod := mirror.pods.get(key)) and pod.state in ("bound", "running")
            if pod.scheduler in cluster.scheduler_names and not ((old := cluster.pods.get(key)) and old.node)
        ]
        mirror.flush()
        for pod in self._just_bound:
            cluster.put(replace(pod, node="", state="pending"))
            mirror.touch(Pod.kind, pod.key)
        cluster.refresh()

    def apply(self, plan: Plan, waiting: Mapping[str, JobOutcome]) -> bool:
        """True only if the plan would have changed nothing, as nothing of it is kept."""
        jobs, wanted = self._mirror.cluster.jobs, self._wanted(plan)
        self._reported = {key: uid for key, uid in self._reported.items() if key in jobs}
        started = Counter(map(job_key_of, self._just_bound))
        for key, count in started.items():
            reason = waiting[key].reason if key in waiting else None
            # A PodGroup may simply reach us later than its pods do.
            if reason and reason.code != "no-podgroup" and wanted.get(key, ("",))[0] != "start":
                self._report(
                    key, "wait", f"{counted(count, 'pod')} started; vcpolicy would have waited: {reason.message}"
                )
        now, since = time.time(), self._wanted_since
        self._wanted_since = {}
        for key, (would, what) in wanted.items():
            first = since.get((key, would), now) if key not in started else now
            if now - first >= self._grace:
                self._report(key, would, f"still waits after {now - first:.0f}s; vcpolicy would have {what}")
            self._wanted_since[key, would] = first
        deadlines = (first + self._grace for first in self._wanted_since.values())
        self.wake_at = min((deadline for deadline in deadlines if deadline > now), default=None)
        return not (wanted or plan.pipelined or plan.held)

    def _wanted(self, plan: Plan) -> dict[str, tuple[str, str]]:
        """What we would do for each job, in a word and in full."""
        jobs, wanted = self._mirror.cluster.jobs, {}
        for outcome in plan.pod_groups:
            group = jobs[outcome.name].group
            if group and not group.implied and (group.phase, outcome.phase) == ("Pending", "Inqueue"):
                wanted[outcome.name] = "admit", "admitted it"
        for key, count in Counter(each.for_job for each in plan.evictions if each.for_job).items():
            wanted[key] = "evict", f"evicted {counted(count, 'pod')} for it"
        for key, count in Counter(job_key_of(each.pod) for each in plan.binds).items():
            wanted[key] = "start", f"bound {counted(count, 'pod')}"
        return wanted

    def _report(self, key: str, would: str, message: str) -> None:
        group = self._mirror.cluster.jobs[key].group
        uid = group.uid if group else ""
        if self._reported.get(key) != uid:
            self._reported[key] = uid
            self._metrics.differences.labels(would).inc()
            fields = {"time": timestamp(), "job": key, "would": would, "message": message}
            line = msgspec.json.encode(fields).decode() if self._as_json else f"{fields['time']} {key}: {message}"
            print(line, flush=True)
