"""Cycles, one after another, under one policy."""

import gc
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import inf
from typing import Any

from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.cluster.store import Cluster
from vcpolicy.engine.actions import ACTIONS
from vcpolicy.engine.actions.allocate import resume
from vcpolicy.engine.audit import audit
from vcpolicy.engine.backlog import Backlog
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.extension import Solver
from vcpolicy.engine.gates import QueueGates
from vcpolicy.engine.hooks import Hooks
from vcpolicy.engine.outcome import plan_of
from vcpolicy.engine.plan import JobOutcome, Plan, SolverReport
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.vocabulary import Gauge

VICTIM_RETRY_SECONDS = 1.0
"""Any change can make a pod a victim, such as new demand that shrinks its queue's share. Jobs that found none look
again after one, but no more often than this."""
REASON_SECONDS = 30.0
"""How long the reason of a job may be out of date because the job stands behind others of its kind."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and frees few, which the cyclic collector would scan again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Scheduler:
    """Remembers which jobs could not start, and looks at them again only when something has changed that could help.

    That presumes that each plan is applied to the store. Call `forget` after one that was not.
    """

    def __init__(
        self, policy: Policy, state: Mapping[str, Any] | None = None, reason_seconds: float = REASON_SECONDS
    ) -> None:
        self.policy, self._reason_seconds = policy, reason_seconds
        self.hooks = Hooks(policy)
        self.solver = policy.solver.solver(policy.solver.arguments)
        self.waiting: dict[str, JobOutcome] = {}
        """Every job that waits, whether or not the last cycle looked at it."""
        for hook in self.hooks.by_name["restore_state"]:
            if state and hook.use.name in state:
                with self._logged("state is not restored"):
                    hook.call(state[hook.use.name])
        self._revision, self._relief, self._wake = 0, -1, inf
        self._again: set[str] = set()
        self._kept: set[tuple[str, str]] = set()
        self._without_victims: set[str] = set()
        self._all_seen_at, self._reasons_due = -inf, inf
        one_by_one = type(self.solver).improve is Solver.improve
        self._backlog = Backlog() if one_by_one and self.hooks.impartial else None

    def state(self) -> dict[str, Any]:
        """What the plugins want to outlive the process, as JSON data."""
        state = {}
        for hook in self.hooks.by_name["save_state"]:
            with self._logged("state is not saved"):
                state[hook.use.name] = hook.call()
        return state

    def gauges(self, cluster: Cluster) -> list[Gauge]:
        """The plugins' own metrics."""
        gauges: list[Gauge] = []
        for hook in self.hooks.by_name["gauges"]:
            with self._logged("metrics are left out"):
                gauges += hook.call(cluster)
        return gauges

    @contextmanager
    def _logged(self, consequence: str) -> Iterator[None]:
        """For a hook that fails outside any cycle, where there is no plan to say so."""
        try:
            yield
        except Exception as error:
            logging.getLogger("vcpolicy").warning("%s: %s", consequence, self.hooks.blame(error).message)

    def forget(self) -> None:
        """Make the next cycle look at every waiting job."""
        self._relief = -1

    def cycle(self, cluster: Cluster, now: float | None = None) -> Plan:
        """Decide what to do. The cluster is left as it is."""
        return self.run(cluster, now)[0]

    def run(self, cluster: Cluster, now: float | None = None, until: str | None = None) -> tuple[Plan, Cycle]:
        """The plan, with the finished cycle behind it, which can be questioned until the cluster changes.

        With `until`, the key of a job, the actions stop once that job is decided, and the plan holds for it alone.
        """
        started = time.perf_counter()
        with collector_paused():
            cluster.refresh()
            cycle = Cycle(cluster, self.policy, self.hooks, self.solver, time.time() if now is None else now)
            changed = list(cluster.changed_since(self._revision))
            due, lines = self._due(cycle, changed)
            while True:
                cycle.open(due)
                cycle.until = next((job for job in cycle.waiting if job.key == until), None) if until else None
                gates = QueueGates(cycle)
                report = self._act(cycle)
                if not (lines and (more := set(lines.next_in_line(cycle)))):
                    break
                due = self._look_at(cluster, more.union(record.key for record in due))
                cycle = Cycle(cluster, self.policy, self.hooks, self.solver, cycle.now)
            audit(cycle)
            cycle.close()
            ungated = gates.open()
            plan = plan_of(cycle, report, (record for record in changed if record.key not in cluster.waiting))
            plan.ungated = ungated
            self._remember(cycle, plan)
        plan.action_seconds, plan.seconds["cycle"] = cycle.action_seconds, time.perf_counter() - started
        return plan, cycle

    def _due(self, cycle: Cycle, changed: list[JobRecord]) -> tuple[list[JobRecord], Backlog | None]:
        """The jobs to look at, and the lines that they were taken from, if any."""
        cluster, now = cycle.cluster, cycle.now
        # Pods that turn out gated or larger than any node give back what their job's admission had set aside.
        gives_back = (r.group and r.group.min_resources and (r.gated or cluster.oversized(r)) for r in changed)
        if changed and self._without_victims:
            self._wake = min(self._wake, self._all_seen_at + VICTIM_RETRY_SECONDS)
        everyone = self._relief < 0 or now >= self._reasons_due
        if not (everyone or cluster.relief != self._relief or now >= self._wake or any(gives_back)):
            return self._look_at(cluster, self._again.union(record.key for record in changed)), None
        self._wake, self._without_victims, self._all_seen_at = inf, set(), now
        if everyone or self._backlog is None:
            self.waiting, self._reasons_due = {}, inf
            return list(cluster.waiting.values()), None
        self._backlog.update(cycle)
        due = self._look_at(cluster, self._again.union(self._backlog.fronts(), (record.key for record in changed)))
        if len(self.waiting) + len(due) > len(cluster.waiting):
            self.waiting = {key: outcome for key, outcome in self.waiting.items() if key in cluster.waiting}
        if self.waiting:
            self._reasons_due = min(self._reasons_due, now + self._reason_seconds)
        return due, self._backlog

    def _look_at(self, cluster: Cluster, keys: set[str]) -> list[JobRecord]:
        for key in keys:
            self.waiting.pop(key, None)
        return [cluster.waiting[key] for key in sorted(keys) if key in cluster.waiting]

    def _act(self, cycle: Cycle) -> SolverReport:
        report, seconds = SolverReport(self.policy.solver.name), cycle.action_seconds
        if "allocate" in self.policy.actions:
            resume(cycle)
        for place, name in enumerate(self.policy.actions, 1):
            if cycle.decided:
                break
            cycle.actions_left = self.policy.actions[place:]
            started = time.perf_counter()
            try:
                ACTIONS[name](cycle)
                seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - started
                report = self.solver.improve(cycle, name) or report
            except Exception as error:  # one that no single job caused
                reason = self.hooks.blame(error)
                cycle.notice(f"action {name} stopped early: {reason.message}")
                for job in cycle.waiting:
                    job.reason = job.reason or reason
        cycle.until = None
        return report

    def _remember(self, cycle: Cycle, plan: Plan) -> None:
        self._revision, self._relief = cycle.cluster.revision, cycle.cluster.relief
        self.waiting |= {outcome.name: outcome for outcome in plan.pod_groups if outcome.reason}
        # Nothing stores the admission of a pod without a PodGroup, so each cycle must count it anew.
        self._again = {j.key for j in cycle.waiting if j.steps or j.restless or (j.admitted and j.group.implied)}
        self._without_victims.update(job.key for job in cycle.waiting if job.no_victims)
        kept = {(each.pod.key, each.node) for each in (*plan.pipelined, *plan.held)}
        if self._kept and self._kept - kept - {(each.pod.key, each.node) for each in plan.binds}:
            self._wake = cycle.now  # room that was kept from other jobs is theirs again
        self._kept, self._wake = kept, min(self._wake, cycle.wake)
        wake = min(self._wake, self._reasons_due)
        plan.wake_at = wake if wake < inf else None


def examine(snapshot: Snapshot, policy: Policy, now: float | None = None) -> tuple[Plan, Cycle]:
    """`schedule`, with the cycle behind the plan."""
    started = time.perf_counter()
    with collector_paused():
        plan, cycle = Scheduler(policy, snapshot.state).run(
            snapshot.cluster(), snapshot.taken_at if now is None else now
        )
        plan.notices[:0] = snapshot.notices
        plan.seconds = {"load": snapshot.load_seconds, "cycle": time.perf_counter() - started}
    return plan, cycle


def schedule(snapshot: Snapshot, policy: Policy, now: float | None = None) -> Plan:
    """One cycle on a snapshot, at `now` (seconds since the epoch), else when it was taken, else at this moment."""
    return examine(snapshot, policy, now)[0]
