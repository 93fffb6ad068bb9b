"""Nodes that are lent to the cluster for some hours of each day."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime, time, timedelta
from math import ceil
from typing import Annotated, Any

from pydantic import Field

from vcpolicy.api import (
    Claim,
    Cycle,
    Duration,
    Filter,
    FixedScore,
    Job,
    Mask,
    Memo,
    Minimum,
    Plugin,
    Pod,
    PrefixedArguments,
    Running,
    Score,
    Shape,
    VictimRule,
    hookimpl,
    is_preemptable,
    parse_duration,
)

_ZONE = "volcano.sh/revocable-zone"
_CLOCK = r"([01]?[0-9]|2[0-3]):[0-5][0-9]"


class TdmArguments(PrefixedArguments):
    prefix = "tdm.revocable-zone."
    prefixed_type = Annotated[
        str, Field(pattern=rf"^ *{_CLOCK}-{_CLOCK} *$", description="When the zone is open, as HH:MM-HH:MM local time.")
    ]

    period: Duration = Field("1m", alias="tdm.evict.period", description="How often closed zones are cleared.")


def _window(text: str, now: datetime) -> tuple[bool, datetime]:
    """Whether the window is open, and when that next changes. It may run past midnight."""
    start, end = (time(*map(int, clock.split(":"))) for clock in text.strip().split("-"))  # type: ignore[arg-type]
    clock = now.time()
    is_open = start <= clock < end if start < end else not end <= clock < start
    change = datetime.combine(now.date(), end if is_open else start)
    return is_open, change if change > now else change + timedelta(days=1)


def _revocable(pod: Pod) -> bool:
    if _ZONE in pod.annotations:
        return pod.annotations[_ZONE] == "*"
    return "volcano.sh/preemptable" in pod.annotations and is_preemptable(pod)


def _count(text: str, of: int) -> int:
    number = text.removesuffix("%")
    if not number.isdecimal() or len(number) > 9:
        return 0
    return ceil(int(number) * of / 100) if text.endswith("%") else int(number)


def _may_lose(job: Job) -> int:
    """How many more of the job's pods its own disruption annotations let go."""
    record, annotations = job.record, job.group.annotations
    running = sum(pod.state == "running" for pod in record.placed)
    if available := annotations.get("volcano.sh/jdb-min-available"):
        allowed = running - _count(available, len(record.pods))
        allowed = allowed if allowed >= 0 else 1
    elif most := annotations.get("volcano.sh/jdb-max-unavailable"):
        unavailable = len(record.pods) - record.succeeded - record.failed - running
        allowed = _count(most, len(record.pods)) - unavailable
    else:
        allowed = 1
    return allowed - sum(pod in job.cycle.evicted for pod in record.placed)


class TimeDivision(Plugin[TdmArguments]):
    """Lets revocable pods use a zone's nodes during its daily window, and has `shuffle` clear them afterwards."""

    _cleared_at = 0.0

    @hookimpl
    def save_state(self) -> float:
        return self._cleared_at

    @hookimpl
    def restore_state(self, state: Any) -> None:
        self._cleared_at = float(state)

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._closed: set[str] = set()
        for zone, text in self.arguments.prefixed.items():
            is_open, change = _window(text, datetime.fromtimestamp(cycle.now))
            cycle.wake_at(change.timestamp())
            if not is_open:
                self._closed.add(zone)
        self._zones = zones = cycle.nodes.domains[_ZONE]
        ordinary = zones.map(lambda zone: not zone)
        lent = zones.map(lambda zone: zone in self.arguments.prefixed and zone not in self._closed)
        self._filters = {
            True: (Mask(ordinary | lent, "in a revocable zone that is closed"),),
            False: (Mask(ordinary, "in a revocable zone, which takes revocable pods only"),),
        }
        self._score = (FixedScore("revocable zone", lent * 100.0),)

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return _revocable(pod)

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        return self._filters[_revocable(shape.pod)]

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        return self._score if _revocable(shape.pod) else ()

    @hookimpl
    def job_key(self, job: Job) -> bool:
        return is_preemptable(job.group, default=False)

    @hookimpl
    def eviction_minimums(self, job: Job) -> Sequence[Minimum]:
        return (Minimum(job.group.min_member),)

    @hookimpl
    def keeps_room(self, job: Job) -> bool:
        return job.meets(self.eviction_minimums(job), promised=True)

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return job.unplaced > 0 and not self.job_key(job)

    @hookimpl
    def preempt_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        # Volcano takes an unmarked pod to be preemptable here too, so that hardly any pod may preempt. Going by the
        # mark on both sides lets ordinary pods preempt marked ones, and never the other way.
        running = claim.running
        allowed = running.cycle.derived[self._marked_on_ordinary_nodes]
        if is_preemptable(claim.pod, default=False) or _revocable(claim.pod):
            allowed = allowed & False
        reason = "not marked preemptable, in a revocable zone, or beyond their job's disruption limit"
        return (VictimRule(reason, allowed, lambda pods, job: len(pods) <= _may_lose(job), lambda pod: pod.group),)

    def _marked_on_ordinary_nodes(self, cycle: Cycle) -> Any:
        running: Running = cycle.derived[Running]
        marked = running.per_pod(lambda pod: pod.state == "running" and is_preemptable(pod, default=False))
        return marked & self._filters[False][0].allowed[running.node_of]

    @hookimpl
    def shuffle_victims(self, cycle: Cycle) -> Iterator[Pod]:
        running: Running = cycle.derived[Running]
        closed = self._zones.map(self._closed.__contains__)[running.node_of].nonzero()[0].tolist()
        rows = [row for row in closed if running.pods[row].state == "running" and is_preemptable(running.pods[row])]
        period = parse_duration(self.arguments.period)
        due = bool(rows) and cycle.now >= self._cleared_at + period
        if due:
            self._cleared_at = cycle.now
        if rows:
            cycle.wake_at(self._cleared_at + period)
        may_lose = Memo(_may_lose)
        for row in sorted(rows if due else (), key=lambda row: running.pods[row].rank, reverse=True):
            if may_lose[job := running.job(row)] > 0:
                yield running.pods[row]
                may_lose[job] -= running.pods[row] in cycle.evicted  # a protection may have kept it
