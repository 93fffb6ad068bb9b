"""The loop: move the clock to the next event, change the store, run a cycle and carry out its plan."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from msgspec.structs import replace

from vcpolicy.cluster.manifests import Condition
from vcpolicy.cluster.objects import Node, Pod, PodGroup
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.offline.simulate.measures import Life, Measures
from vcpolicy.offline.simulate.stage import Stage
from vcpolicy.offline.simulate.workload import Outage, Submission

_STALL_SECONDS = 7 * 86400
"""With no event to come, a plugin's wish to be woken is granted for this long after the last start or end."""
_CYCLES_AT_ONCE = 100
"""The clock then moves on by a second, as it would in a cluster."""
_STOPS = 1000
"""A job that is stopped this often is given up, so that a policy which evicts in circles cannot run for ever."""


class Replay:
    """Times count from the start of the simulation; the engine's clock is ahead of them by `start`.

    Cycles are at least `period` apart.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        jobs: Sequence[Submission],
        outages: Sequence[Outage],
        start: float,
        period: float,
    ) -> None:
        self._stage, self._scheduler = Stage(snapshot, policy), Scheduler(policy, reason_seconds=inf)
        self._cluster, self._jobs, self._start = self._stage.cluster, jobs, start
        self._groups: dict[str, PodGroup] = self._cluster.objects.setdefault(PodGroup.kind, {})
        self._events: list[tuple[float, int, Callable[[Any], None], Any, int]] = []
        self._numbers = count()
        self._lives: dict[str, Life] = {}
        self._impatient: list[Life] = []
        self._nodes, self._away = dict(self._cluster.all(Node)), dict[str, int]()
        self._now = self._progressed = 0.0
        self._period = period
        self.measures = Measures(self._stage, jobs)
        for outage in outages:
            self._at(outage.leave, self._leave, outage.node)
            self._at(outage.join, self._join, outage.node)

    def _at(self, time: float, action: Callable[[Any], None], subject: Life | str) -> None:
        """An event about a job lapses if the job starts or stops before it."""
        if time < inf:
            heappush(self._events, (time, next(self._numbers), action, subject, getattr(subject, "turn", 0)))

    def run(self, progress: Callable[[float], object] | None = None) -> Measures:
        jobs, events, arrived, step = self._jobs, self._events, 0, max(len(self._jobs) // 200, 1)
        due, rested, repeats = inf, 0.0, 0
        while arrived < len(jobs) or self._lives:
            while events and getattr(events[0][3], "turn", 0) != events[0][4]:
                heappop(events)
            time = min(events[0][0] if events else inf, jobs[arrived].submit if arrived < len(jobs) else inf)
            if time == inf and due > self._progressed + _STALL_SECONDS + self._period:
                break
            self._now = now = min(time, max(due, rested, self._now))
            while events and events[0][0] <= now:
                _, _, action, subject, turn = heappop(events)
                if getattr(subject, "turn", 0) == turn:
                    action(subject)
            while arrived < len(jobs) and jobs[arrived].submit <= now:
                self._submit(jobs[arrived])
                arrived += 1
                if progress and not arrived % step:
                    progress(arrived / len(jobs))
            due = now
            if now >= rested:
                due = self._cycle()
                repeats = repeats + 1 if due <= now else 0
                rested = now + max(self._period, repeats > _CYCLES_AT_ONCE)
        if self._lives:  # only now do the reasons matter
            self._scheduler.forget()
            self._scheduler.cycle(self._cluster, self._start + self._now)
        self.measures.close(self._progressed, self._lives, self._scheduler.waiting)
        return self.measures

    def _cycle(self) -> float:
        """Returns when the next one is due if nothing happens."""
        clock, relief = self._start + self._now, self._cluster.relief
        plan = self._scheduler.cycle(self._cluster, clock)
        self._carry_out(plan, clock)
        self.measures.cycled(self._now, plan)
        while self._impatient:
            life = self._impatient.pop()
            if not life.turn:
                self._end(life, "withdrawn")
        if self._cluster.relief != relief and len(self._lives) > self.measures.running:
            return self._now
        # The engine's clock has fewer decimals than ours, so a time that it calls due may round to just before it.
        return inf if plan.wake_at is None else plan.wake_at - self._start + 1e-6 * (plan.wake_at > clock)

    def _carry_out(self, plan: Plan, clock: float) -> None:
        cluster, lives = self._cluster, self._lives
        for outcome in plan.pod_groups:
            group = self._groups[outcome.name]
            phase = "Running" if outcome.started >= group.min_member else outcome.phase
            if phase != group.phase:
                cluster.put(group.in_phase(phase))
        if plan.binds:
            scheduled = Condition("PodScheduled", "True", last_transition_time=datetime.fromtimestamp(clock, UTC))
            bound: dict[Life, int] = {}
            for each in plan.binds:
                pod = each.pod.bound_to(each.node, each.preparation)
                cluster.put(replace(pod, state="running", started=clock, scheduled=scheduled))
                life = lives[pod.group]
                bound[life] = bound.get(life, 0) + 1
            for life, pods in bound.items():
                self.measures.hold(self._now, life, pods)
                if life.bound == life.job.pods:
                    self._begin(life)
        for waiting, node in plan.nominations.items():
            cluster.put(waiting.nominated_to(node))
        for victim in plan.evictions:
            self.measures.evicted_pods += 1
            if victim.pod.group:
                self._stop(lives[victim.pod.group], "evictions")

    def _submit(self, job: Submission) -> None:
        group = self._stage.group(job, self._start + self._now)
        life = self._lives[group.key] = self.measures.submitted(self._now, job, group.key)
        self._queue(life, group)
        self._progressed = self._now
        if job.patience:
            self._at(self._now + job.patience, self._impatient.append, life)
        else:
            self._impatient.append(life)

    def _queue(self, life: Life, group: PodGroup) -> None:
        self._cluster.put(group)
        for pod in self._stage.pods(life.job, group, self._start + self._now):
            self._cluster.put(pod)

    def _pods(self, life: Life) -> list[Pod]:
        pods = self._cluster.pods
        return [pods[f"{life.key}-{index}"] for index in range(life.job.pods)]

    def _begin(self, life: Life) -> None:
        self.measures.began(self._now, life)
        life.turn, self._progressed = life.turn + 1, self._now
        self._at(self._now + min(life.left, life.job.limit), self._finish, life)

    def _finish(self, life: Life) -> None:
        self._end(life, "finished" if life.left <= life.job.limit else "timedOut")

    def _end(self, life: Life, fate: str) -> None:
        self._clear(life)
        self._cluster.remove(PodGroup.kind, life.key)
        self.measures.ended(self._now, life, fate)
        life.turn, self._progressed = life.turn + 1, self._now
        del self._lives[life.key]

    def _clear(self, life: Life) -> None:
        for index in range(life.job.pods):
            self._cluster.remove(Pod.kind, f"{life.key}-{index}")
        if life.bound:
            self.measures.hold(self._now, life, -life.bound)

    def _stop(self, life: Life, cause: str) -> None:
        """A job that loses a pod stops whole, and is queued again once its grace period is over."""
        if life.state != "stopping":
            self.measures.stopped(self._now, life, cause)
            life.turn += 1
            for pod in self._pods(life):
                self._cluster.put(pod.leaving())
            self._at(self._now + life.job.grace, self._return, life)

    def _return(self, life: Life) -> None:
        if life.stops >= _STOPS:
            self._end(life, "givenUp")
            return
        self._clear(life)
        self.measures.queued(self._now, life)
        self._queue(life, self._groups[life.key].in_phase("Inqueue"))

    def _leave(self, name: str) -> None:
        self._away[name] = self._away.get(name, 0) + 1
        if self._away[name] == 1:
            for pod in list(self._cluster.pods_on.get(name, {}).values()):
                if pod.group:
                    self._stop(self._lives[pod.group], "nodeLosses")
            self._cluster.remove(Node.kind, name)
            self.measures.resize(self._now, self._nodes[name], -1)

    def _join(self, name: str) -> None:
        self._away[name] -= 1
        if not self._away[name]:
            self._cluster.put(self._nodes[name])
            self.measures.resize(self._now, self._nodes[name], 1)
