"""Whoever has used the least lately goes first."""

from collections import Counter
from math import expm1, log
from typing import Annotated, Any

import msgspec
from pydantic import BeforeValidator, Field, WithJsonSchema

from vcpolicy.api import (
    GPU,
    Cycle,
    Flag,
    Job,
    JobRecord,
    Memo,
    Plugin,
    PrefixedArguments,
    Reason,
    Vote,
    describe_amount,
    hookimpl,
    scale_of,
)
from vcpolicy.plugins.packing import comma_list
from vcpolicy.plugins.proportion import divide

Tenant = tuple[str, str]
"""A queue and a namespace."""

Count = Annotated[
    int,
    Field(ge=1, le=10**9),
    BeforeValidator(lambda value: int(value) if isinstance(value, str) else value),
    WithJsonSchema({"type": ["integer", "string"], "minimum": 1, "pattern": "^ *[1-9][0-9]* *$"}),
]
"""A whole number that may be quoted."""


def _key(name: str, default: object, description: str) -> Any:
    return Field(default, alias=f"fairshare.{name}", description=description)


class FairShareArguments(PrefixedArguments):
    prefix = "fairshare.resourceKey."
    prefixed_type = Annotated[str, Field(description="The resource that counts in the queue of that name.")]

    queues: str = _key("targetQueues", "", "The queues whose jobs it orders, separated by commas. By default, all.")
    resource: str = _key("resourceKey", GPU, "The resource that counts.")
    half_life: Count = _key("halfLifeMinutes", 240, "Past usage counts half as much after this many minutes.")
    gate: Flag = _key(
        "enableEnqueueGate", False, "Admit no job of a namespace that holds its equal share of the queue."
    )
    persist: Flag = _key("persistState", False, "Not read: usage is always kept on the scheduler's Lease.")
    state_namespace: str = _key("stateNamespace", "volcano-system", "Not read, like `persistState`.")
    state_name: str = _key("stateConfigMap", "fairshare-usage-state", "Not read, like `persistState`.")
    flush_interval: Count = _key("flushIntervalSeconds", 30, "Not read, like `persistState`.")


class _Usage(msgspec.Struct, array_like=True):
    resource: str
    used: Annotated[float, msgspec.Meta(ge=0)]
    """Decayed unit-seconds, as of `at`."""
    at: float
    held: Annotated[int, msgspec.Meta(ge=0)]


class FairShare(Plugin[FairShareArguments]):
    """Orders each queue's jobs by how much their namespaces have used, with older usage counting for less."""

    def __init__(self, arguments: FairShareArguments) -> None:
        super().__init__(arguments)
        self._decay = log(2) / (60 * arguments.half_life)
        self._targets, self._own_resources = set(comma_list(arguments.queues)), arguments.prefixed
        self._usage: dict[Tenant, _Usage] = {}
        self._holdings: dict[str, tuple[Tenant, int]] = {}
        self._tried: set[str] = set()
        self._cluster: object = None
        self._revision, self._now, self._swept, self._problem = 0, 0.0, 0.0, ""

    @hookimpl
    def save_state(self) -> Any:
        return {"/".join(tenant): msgspec.structs.astuple(usage) for tenant, usage in self._usage.items()}

    @hookimpl
    def restore_state(self, state: Any) -> None:
        try:
            saved = msgspec.convert(state, dict[str, _Usage])
        except msgspec.ValidationError as error:
            self._problem = f"fairshare starts afresh, as its saved usage cannot be read: {error}"
            return
        for name, usage in saved.items():
            queue, _, namespace = name.partition("/")
            if usage.resource == self._resource(queue):
                self._usage[queue, namespace] = usage

    def _resource(self, queue: str) -> str:
        return str(self._own_resources.get(queue) or self.arguments.resource or GPU)

    def _counts(self, queue: str) -> bool:
        return queue in self._targets if self._targets else bool(queue)

    def _settled(self, tenant: Tenant) -> _Usage:
        """The exact integral, so that the result does not depend on how often cycles run."""
        usage = self._usage.get(tenant)
        if usage is None:
            usage = self._usage[tenant] = _Usage(self._resource(tenant[0]), 0.0, self._now, 0)
        elif usage.at < self._now:
            ceiling = usage.held / scale_of(usage.resource) / self._decay
            usage.used += (usage.used - ceiling) * expm1(self._decay * (usage.at - self._now))
            usage.at = self._now
        return usage

    def _holding(self, record: JobRecord | None, allocated: dict[str, int] | None = None) -> tuple[Tenant, int] | None:
        if record is None or record.group is None or record.foreign or not self._counts(record.queue):
            return None
        amount = (record.allocated if allocated is None else allocated).get(self._resource(record.queue))
        return ((record.queue, record.group.namespace), amount) if amount else None

    def _note(self, key: str, holding: tuple[Tenant, int] | None) -> None:
        if before := self._holdings.pop(key, None):
            self._settled(before[0]).held -= before[1]
        if holding:
            self._holdings[key] = holding
            self._settled(holding[0]).held += holding[1]

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        cluster, self._now = cycle.cluster, cycle.now
        if self._problem:
            cycle.notice(self._problem)
            self._problem = ""
        if cluster is not self._cluster:
            self._resume(cycle)
        changed = {record.key for record in cluster.changed_since(self._revision)}
        for key in changed | self._tried | (self._holdings.keys() - cluster.jobs.keys()):
            self._note(key, self._holding(cluster.jobs.get(key)))
        self._cluster, self._revision, self._tried = cluster, cluster.revision, set()
        if self._now > self._swept + 60:
            self._swept = self._now
            for tenant in [t for t, usage in self._usage.items() if not usage.held and self._settled(t).used < 0.5]:
                del self._usage[tenant]
        self._cycle, self._shares = cycle, Memo(self._shares_in)
        self._ahead: dict[str, int] | None = None

    def _resume(self, cycle: Cycle) -> None:
        """For the time that nobody watched, charge what was held both before and after it."""
        held: Counter[Tenant] = Counter()
        for tenant, amount in filter(None, map(self._holding, cycle.cluster.jobs.values())):
            held[tenant] += amount
        for tenant, usage in self._usage.items():
            usage.held = min(usage.held, held[tenant])
            self._settled(tenant).held = 0
        self._holdings, self._revision = {}, 0

    @hookimpl
    def job_changed(self, job: Job) -> None:
        self._tried.add(job.key)
        self._note(job.key, self._holding(job.record, job.allocated))

    def _wanted(self, record: JobRecord) -> int:
        """By its pods or, while its controller waits for admission, by `minResources`."""
        amounts = record.wanted if record.pods or not record.group else record.group.min_resources or {}
        return amounts.get(self._resource(record.queue), 0)

    @hookimpl
    def job_key(self, job: Job) -> tuple[int, int]:
        if not self._counts(job.queue.name):
            return 0, 0
        if self._ahead is None:
            # Between namespaces that have used the same, jobs alternate as if each earlier one had started.
            self._ahead, held = {}, Memo[Tenant, int](lambda tenant: self._settled(tenant).held)
            for each in sorted(self._cycle.waiting, key=lambda each: (-each.priority, each.group.created, each.key)):
                self._ahead[each.key] = held[tenant := (each.queue.name, each.group.namespace)]
                held[tenant] += self._wanted(each.record)
        usage = self._settled((job.queue.name, job.group.namespace))
        return round(usage.used), self._ahead.get(job.key, usage.held)

    def _shares_in(self, queue: str) -> dict[str, int]:
        """Equal shares for the namespaces, but none larger than what its namespace holds and wants."""
        cycle, resource = self._cycle, self._resource(queue)
        wants = Counter({namespace: usage.held for (of, namespace), usage in self._usage.items() if of == queue})
        for record in cycle.cluster.waiting.values():
            if record.queue == queue and record.group:
                wants[record.group.namespace] += self._wanted(record)
        total = cycle.queues[queue].spec.capability.get(resource) or cycle.nodes.total.get(resource, 0)
        return dict(zip(wants, divide(total, [1] * len(wants), [0] * len(wants), list(wants.values())), strict=True))

    @hookimpl
    def admit(self, job: Job) -> Vote:
        queue, namespace = tenant = job.queue.name, job.group.namespace
        if not (self.arguments.gate and self._counts(queue) and self._wanted(job.record)):
            return None
        usage, share = self._settled(tenant), self._shares[queue][namespace]
        if not usage.held or usage.held < share:
            return None
        held, fair = (describe_amount(usage.resource, amount) for amount in (usage.held, share))
        message = f"namespace {namespace} holds {held} {usage.resource}, and its fair share of queue {queue} is {fair}"
        return Reason("not-admitted", message)
