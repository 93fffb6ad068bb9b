"""Room is gathered for one big gang, and lent to jobs that will be gone before it is needed."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
from pydantic import Field

from vcpolicy.api import (
    PODS,
    Amounts,
    Arguments,
    BoolArray,
    Cycle,
    Duration,
    Filter,
    Job,
    JobRecord,
    Load,
    Plugin,
    Pod,
    Request,
    Shape,
    UsageMask,
    Vote,
    World,
    add_to,
    dominant_share,
    group_minimums,
    hookimpl,
    parse_duration,
    timestamp,
)
from vcpolicy.plugins.reservation.forecast import RUN_TIME, Booking, Forecast, declared

_RETRY_SECONDS = 600
"""A gang for which no room can be gathered, or that did not start on it, is passed over for this long."""
_CLAIM_SECONDS = 1


class ReservationArguments(Arguments):
    least_share: float = Field(
        0.05,
        alias="reservation.minShare",
        ge=0,
        le=1,
        description="A gang is big if it needs this part of the cluster.",
    )
    after: Duration = Field("0s", alias="reservation.after", description="How long a gang waits before room is held.")
    assumed: Duration = Field(
        "24h",
        alias="reservation.assumedRunTime",
        description="When a running pod that declares no time is expected to end.",
    )


class _Outlook:
    """Follows one world: what each node will have got back by the booked time, less what is held of it."""

    def __init__(self, hold: "_Hold") -> None:
        self._hold, self.unplaced = hold, hold.booking.pods
        self.surplus = {name: hold.booking.returning[name] - held for name, held in hold.booking.held.items()}

    def move(self, pod: Pod, node: int, change: int) -> None:
        hold = self._hold
        if pod.key in hold.job.record.pods:
            self.unplaced -= change
        elif hold.forecast.ends_by(pod, node, hold.booking.time) if pod.node else hold.is_over_in_time(pod):
            for name, amount in pod.request.needs:
                if name in self.surplus:
                    self.surplus[name][node] += amount * change


class _Hold:
    """One cycle's reservation."""

    def __init__(self, job: Job, booking: Booking, forecast: Forecast) -> None:
        self.job, self.booking, self.forecast = job, booking, forecast

    @cached_property
    def masks(self) -> tuple[Filter, ...]:
        time = timestamp(min(self.booking.time, 2**37))
        return (UsageMask(self._spares, f"held for job {self.job.key}, which is due by {time}"),)

    def is_over_in_time(self, pod: Pod) -> bool:
        cycle = self.job.cycle
        return cycle.now + declared(pod, cycle.cluster) <= self.booking.time

    def _outlook(self, world: World) -> _Outlook:
        outlook, nodes = _Outlook(self), world.nodes
        for name, surplus in outlook.surplus.items() if world.later else ():
            surplus -= np.minimum(nodes.releasing[name], self.booking.returning[name])  # it is free already
        return outlook

    def _spares(self, load: Load) -> BoolArray:
        outlook, allowed = load.world.track(self._outlook), load.left(PODS) * 0 == 0
        if outlook.unplaced > 0:
            for name in load.request.amounts.keys() & outlook.surplus.keys():
                unheld = load.take(self.booking.held[name]) == 0
                allowed = allowed & (unheld | (load.left(name) + load.take(outlook.surplus[name]) >= 0))
        return allowed  # type: ignore[no-any-return]


class Reservation(Plugin[ReservationArguments]):
    """Holds room for the big gang that has waited longest. Others may use it if they declare that they end in time."""

    def __init__(self, arguments: ReservationArguments) -> None:
        super().__init__(arguments)
        self._after, self._forecast = parse_duration(arguments.after), Forecast(parse_duration(arguments.assumed))
        self._passed_over: dict[str, float] = {}
        self._due: tuple[str, float] | None = None
        self._big: set[str] = set()
        self._table: object = None
        self._revision = 0

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        cluster, self._cycle = cycle.cluster, cycle
        waiting = cluster.waiting
        changed = cluster.changed_since(self._revision) if cycle.nodes is self._table else waiting.values()
        for record in changed:
            (self._big.add if self._is_big(record) else self._big.discard)(record.key)
        self._table, self._revision = cycle.nodes, cluster.revision
        self._big = {key for key in self._big if key in waiting}
        if self._due and cycle.now >= self._due[1]:
            self._passed_over[self._due[0]], self._due = cycle.now + _RETRY_SECONDS, None
        self._passed_over = {key: at for key, at in self._passed_over.items() if at > cycle.now and key in self._big}
        self._decided = False
        self._held: _Hold | None = None
        self._invited = ""

    def _is_big(self, record: JobRecord) -> bool:
        group = record.group
        if not (group and record.waits) or group.min_member < 2 or record.placed:
            return False
        return (
            dominant_share(record.wanted or group.min_resources or {}, self._cycle.nodes.total)
            >= self.arguments.least_share
        )

    def _in_line(self) -> Iterator[Job]:
        cycle = self._cycle
        records = (cycle.cluster.waiting[key] for key in self._big - self._passed_over.keys())
        jobs = [cycle.job(record) for record in records if record.queue in cycle.queues]
        for job in sorted(jobs, key=lambda job: (-job.priority, job.group.created, job.key)):
            cycle.wake_at(job.group.created + self._after)
            if cycle.now >= job.group.created + self._after and not job.blocked:
                yield job

    @property
    def _hold(self) -> _Hold | None:
        """Worked out on first use, since it needs the other plugins' filters."""
        if not self._decided:
            self._decided = True
            self._held = self._decide() if self._big else None
        return self._held

    def _decide(self) -> _Hold | None:
        cycle = self._cycle
        for job in self._in_line():
            if not job.record.pods:
                self._invited = self._invited or job.key
                continue
            try:
                booking = self._book(job)
            except Exception:  # a rule that fails for this job is reported at its own turn
                booking = None
            if booking is None:
                self._passed_over[job.key] = cycle.now + _RETRY_SECONDS
                continue
            if booking.time > cycle.now:
                self._due = None
            elif not self._due or self._due[0] != job.key:
                self._due = job.key, cycle.now + _CLAIM_SECONDS
            cycle.wake_at(self._due[1] if self._due else booking.time)
            return _Hold(job, booking, self._forecast)
        return None

    def _book(self, job: Job) -> Booking | None:
        nodes, counts = self._cycle.nodes, dict.fromkeys(job.shapes, 0)
        for minimum in reversed(group_minimums(job.group)):  # each role's, then the whole job's
            shapes = [shape for shape in counts if minimum.role in (None, shape.pod.role)]
            short = minimum.count - job.record.succeeded * (minimum.role is None) - sum(map(counts.__getitem__, shapes))
            for shape in shapes:
                more = max(min(short, len(shape.pods) - counts[shape]), 0)
                counts[shape], short = counts[shape] + more, short - more
        wanted: list[tuple[Request, int, BoolArray]] = []
        total: Amounts = {}
        for shape, count in counts.items():
            if shape.statement.refusal:
                return None
            if count:
                allowed = shape.statement.allowed
                wanted.append((shape.request, count, nodes.everywhere() if allowed is None else allowed))
                add_to(total, shape.request.amounts, count)
        if not wanted or any(total.get(name, 0) > most for limit in job.limits for name, most in limit.ceiling.items()):
            return None
        self._forecast.update(self._cycle)
        return self._forecast.book(sorted(wanted, key=lambda each: -dominant_share(each[0].amounts, nodes.total)))

    @hookimpl
    def job_key(self, job: Job) -> bool:
        return not (self._hold and self._hold.job is job)

    @hookimpl
    def admit(self, job: Job) -> Vote:
        """A controller makes a job's pods only once it is admitted, and only pods show what to hold."""
        hold = self._hold
        due = hold and hold.job is job and hold.booking.time <= job.cycle.now
        return True if due or job.key == self._invited else None

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return pod.active_deadline, pod.annotations.get(RUN_TIME)

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        job, hold = shape.job, self._hold
        if hold is None or job is hold.job or job.priority > hold.job.priority or hold.is_over_in_time(shape.pod):
            return ()
        # What an earlier cycle began is finished: holding it up would waste evictions, or leave half a gang.
        return () if shape.pod.nominated or (job.record.placed and not job.ready) else hold.masks
