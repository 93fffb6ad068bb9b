"""The status of PodGroups, pods and Queues.

Each write compares what should be there with what the watch last showed, so none is needless and none is lost.
"""

import re
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from vcpolicy.cluster.jobs import JobRecord, job_key_of
from vcpolicy.cluster.manifests import Condition
from vcpolicy.cluster.objects import Object, Pod, PodGroup, Queue
from vcpolicy.cluster.quantity import CPU, MEMORY, Amounts, format_amounts, nonzero
from vcpolicy.engine.plan import JobOutcome
from vcpolicy.live.binding import Refusal
from vcpolicy.live.client import ApiError, backoff
from vcpolicy.live.conditions import set_condition
from vcpolicy.live.outlet import Outlet, after
from vcpolicy.live.queue_use import queue_use
from vcpolicy.live.wire import path_of

# A job's pods arrive one by one. What was true of it only for a moment is not worth a write.
SETTLE_SECONDS = 0.5
# In a busy cluster the reasons change with every cycle. After a write, a new message must wait this long,
COOLING_SECONDS = {PodGroup.kind: 5.0, Pod.kind: 30.0}
# and one that differs only in its numbers this long.
RESTATE_SECONDS = {PodGroup.kind: 30.0, Pod.kind: 300.0}
SCHEDULED_REASON = "tasks in gang are ready to be scheduled"
_OURS = ("Unschedulable", "Scheduled")

Subject = tuple[str, str]
_without_numbers = partial(re.compile(r"(?<![\w-])\d[\d.]*(?:[KMGTPE]i|m)?\b").sub, "")


@dataclass(frozen=True)
class Statement:
    """A condition as it should be."""

    kind: str
    value: str
    reason: str
    message: str

    def overturns(self, old: Condition) -> bool:
        return (old.status, old.reason) != (self.value, self.reason)

    def is_news(self, old: Condition | None) -> bool:
        if old is None or self.overturns(old):
            return True
        return old.message != self.message and _without_numbers(old.message or "") != _without_numbers(self.message)

    def set_in(self, status: dict[str, Any]) -> None:
        set_condition(status, self.kind, self.value, self.reason, self.message)


class Statuses:
    def __init__(self, out: Outlet, refusals: Mapping[str, Refusal]) -> None:
        self._out, self._refusals = out, refusals
        self._mirror, self._writer, self._client = out.mirror, out.writer, out.client
        self.waiting: Mapping[str, JobOutcome] = {}
        self._settling: OrderedDict[Subject, float] = OrderedDict()
        self._restating: set[Subject] = set()
        self._cooling: dict[Subject, bool] = {}
        """The subjects written lately, and whether a new message waits for each."""
        self._failures: dict[Subject, int] = {}
        self._queue_use: dict[str, Amounts] = {}
        self._writing: dict[Subject, bool] = {}
        """The subjects of writes in flight, and whether each must be looked at again afterwards."""

    def job_changed(self, key: str) -> None:
        self._soon((PodGroup.kind, key))

    def queues_changed(self) -> None:
        self._soon((Queue.kind, ""))

    def write_now(self, kind: str, key: str) -> None:
        """For what others wait on: an admission, or a nomination."""
        self._writer.urgent(partial(self._write, (kind, key), urgent=True))

    def _soon(self, subject: Subject) -> None:
        if not self._settling:
            after(SETTLE_SECONDS, self._release_settled)
        self._settling.setdefault(subject, time.monotonic() + SETTLE_SECONDS)

    def _release_settled(self) -> None:
        now = time.monotonic()
        while self._settling and (due := next(iter(self._settling.values()))) <= now:
            self._submit(self._settling.popitem(last=False)[0])
        if self._settling:
            after(max(due - now, 0.05), self._release_settled)

    def _submit(self, subject: Subject, restate: bool = False) -> None:
        if restate:
            self._restating.discard(subject)
        self._writer.status(subject, partial(self._write, subject, restate))

    async def _write(self, subject: Subject, restate: bool = False, urgent: bool = False) -> None:
        if subject in self._writing:
            self._writing[subject] = True
            return
        kind, key = subject
        writers: dict[str, Callable[[str, bool], Awaitable[None]]]
        writers = {PodGroup.kind: self._write_job, Pod.kind: self._write_pod, Queue.kind: self._write_queue}
        self._writing[subject] = False
        try:
            await writers[kind](key, restate)
        except ApiError as error:
            self._failed(subject, error, urgent)
        else:
            if self._failures.pop(subject, None) and not self._failures:
                self._out.problems.end(("status", kind))
        finally:
            if self._writing.pop(subject):
                self._soon(subject)

    def _failed(self, subject: Subject, error: ApiError, urgent: bool) -> None:
        if error.status == 404 and subject[1] not in self._mirror.served[subject[0]]:
            self._failures.pop(subject, None)
            return
        self._out.metrics.failed_writes.labels("status").inc()
        self._failures[subject] = failures = self._failures.get(subject, 0) + 1
        if error.status not in (404, 409):
            message = f"cannot write the status of {' '.join(subject)}: {error}"
            self._out.problems.report(("status", subject[0]), message)
        again = partial(self.write_now, *subject) if urgent else partial(self._submit, subject)
        after(backoff(failures), again)

    def _differs(self, about: Object, new: Statement, old: Condition | None, restate: bool) -> bool:
        """Whether to write now. A mere change of message may be put off."""
        if old is None or new.overturns(old):
            return True
        subject = about.kind, about.key
        if (old.message or "") == new.message:
            return False
        if subject in self._cooling:
            self._cooling[subject] = True
            return False
        if restate or new.is_news(old):
            return True
        if subject not in self._restating:
            self._restating.add(subject)
            after(RESTATE_SECONDS[about.kind], partial(self._submit, subject, True))
        return False

    def _cool(self, about: Object) -> None:
        def cooled() -> None:
            if self._cooling.pop(subject):
                self._submit(subject)

        if (subject := (about.kind, about.key)) not in self._cooling:
            self._cooling[subject] = False
            after(COOLING_SECONDS[about.kind], cooled)

    async def _write_job(self, key: str, restate: bool) -> None:
        job, intents = self._mirror.cluster.jobs.get(key), self._mirror.intents
        if job is None or job.foreign:
            return
        for pod in (*job.pending, *job.gated):
            served = self._mirror.pods.get(pod.key)
            if served and (wanted := self._of_pod(served)) and self._differs(served, wanted, served.scheduled, False):
                self._submit((Pod.kind, pod.key))
        group: PodGroup | None = self._mirror.served[PodGroup.kind].get(key)
        if group is None or job.group is None or job.group.uid != group.uid:
            return
        if any(pod.key in intents for pod in job.placed):
            return  # Binds are on their way, and each that lands brings us back here.
        phase, old = self._mirror.phase_of(group), group.status
        running = sum(pod.state == "running" for pod in job.placed)
        counts = {"running": running, "succeeded": job.succeeded, "failed": job.failed}
        wanted = self._of_job(job, group)
        conditions = {each.type: each for each in old.conditions or ()}
        holding = [name for name, each in conditions.items() if name in _OURS and each.status == "True"]
        undecided = wanted is None and key in self.waiting
        ended = [] if undecided else [name for name in holding if not (wanted and wanted.kind == name)]
        same = (old.phase, old.running, old.succeeded, old.failed) == (phase, *counts.values()) and not ended
        if same and not (wanted and self._differs(group, wanted, conditions.get(wanted.kind), restate)):
            return
        whole = self._mirror.whole(PodGroup.kind, key)
        whole["status"] = status = (whole.get("status") or {}) | {"phase": phase} | counts
        for name in ended:
            set_condition(status, name, "False", "", "")
        if wanted:
            wanted.set_in(status)
        await self._client.call("PUT", path_of(PodGroup.kind, key), whole)
        self._cool(group)
        if wanted and wanted.is_news(conditions.get(wanted.kind)):
            if wanted.kind == "Scheduled":
                self._out.events.normal(group, "Scheduled", "pod group is ready")
            else:
                self._out.events.warning(group, "Unschedulable", wanted.message)

    def _of_job(self, job: JobRecord, group: PodGroup) -> Statement | None:
        started = job.started
        if started and started >= group.min_member:
            return Statement("Scheduled", "True", SCHEDULED_REASON, "")
        if (why := self._why(job)) is None:
            return None
        if started:
            why = f"only {started} of the {group.min_member} pods that it needs have started; {why}"
        if job.pods:
            why = f"{group.min_member - started}/{len(job.pods)} tasks in gang unschedulable: {why}"
        return Statement("Unschedulable", "True", "NotEnoughResources", why)

    def _why(self, job: JobRecord) -> str | None:
        refusals = self._refusals
        if refusal := next((refusals[key] for key in job.pods if key in refusals), None) if refusals else None:
            return refusal.message
        return self._verdict(job.key)

    def _verdict(self, key: str) -> str | None:
        """None while a solver still searches: to call the job unschedulable would set autoscalers off."""
        reason = outcome.reason if (outcome := self.waiting.get(key)) else None
        return reason.message if reason and reason.code != "solving" else None

    def _of_pod(self, pod: Pod) -> Statement | None:
        intent = self._mirror.intents.get(pod.key)
        if pod.state != "pending" or pod.gates or (intent and intent.node):
            return None
        if refusal := self._refusals.get(pod.key):
            return Statement("PodScheduled", "False", "SchedulerError", refusal.message)
        why = self._verdict(job_key_of(pod))
        return Statement("PodScheduled", "False", "Unschedulable", why) if why else None

    async def _write_pod(self, key: str, restate: bool) -> None:
        pod, intent = self._mirror.pods.get(key), self._mirror.intents.get(key)
        if pod is None:
            return
        wanted, nominated = self._of_pod(pod), intent.nominated if intent else None
        if nominated is None and not (wanted and self._differs(pod, wanted, pod.scheduled, restate)):
            return
        whole = await self._out.current(pod)
        if whole is None or whole["spec"].get("nodeName"):
            return
        before = msgspec.json.encode(status := whole["status"])
        if wanted:
            wanted.set_in(status)
        if nominated is not None:
            status["nominatedNodeName"] = nominated
        if msgspec.json.encode(status) != before:
            await self._client.call("PUT", f"{path_of(Pod.kind, key)}/status", whole)
            self._cool(pod)
            if wanted and wanted.is_news(pod.scheduled):
                self._out.events.warning(pod, "FailedScheduling", wanted.message)

    async def _write_queue(self, name: str, _restate: bool) -> None:
        """With no name, look at them all."""
        queues: dict[str, Queue] = self._mirror.served[Queue.kind]
        if not name:
            self._queue_use = queue_use(self._mirror.cluster)
            for each in filter(self._queue_is_stale, queues.values()):
                self._submit((Queue.kind, each.name))
        elif name in queues and self._queue_is_stale(queues[name]):
            whole = self._mirror.whole(Queue.kind, name)
            allocated = format_amounts({CPU: 0, MEMORY: 0} | self._queue_use.get(name, {}))
            whole["status"] = (whole.get("status") or {}) | {"allocated": allocated}
            await self._client.call("PUT", f"{path_of(Queue.kind, name)}/status", whole)

    def _queue_is_stale(self, queue: Queue) -> bool:
        return nonzero(queue.reported) != self._queue_use.get(queue.name, {})
