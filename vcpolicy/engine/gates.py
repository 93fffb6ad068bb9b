"""Volcano's queue gate, which hides a pod from autoscalers until its queue has quota for it."""

from dataclasses import replace

from vcpolicy.cluster.jobs import opens_with_quota
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.quantity import Amounts, add_to, excess
from vcpolicy.cluster.requests import total_of
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.order import Turns
from vcpolicy.engine.vocabulary import Account, Limit, Reason, counted
from vcpolicy.engine.work import Job


def _outstanding(cycle: Cycle) -> dict[Account, Amounts]:
    """What pods that were let through will take of each account once they have nodes."""
    owed: dict[Account, Amounts] = {}
    if any(totals.granted for totals in cycle.cluster.queue_totals.values()):
        for record in cycle.cluster.waiting.values():
            if record.granted and record.queue in cycle.queues:
                job = cycle.job(record)
                left = excess(record.granted, excess(job.allocated, record.allocated))
                for account in job.accounts:
                    add_to(owed.setdefault(account, {}), left)
    return owed


def _barred(job: Job) -> bool:
    return job.blocked and not (job.reason and job.reason.code == "gated")


class QueueGates:
    """Made before the actions. It keeps other jobs from the quota of pods that are through and wait for a node."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._whole: dict[Limit, Limit] = {}
        owed, narrowed = _outstanding(cycle), dict[Limit, Limit]()
        for job in cycle.waiting if owed else ():
            if not job.record.granted and any(limit.account in owed for limit in job.limits):
                for limit in job.limits:
                    narrowed[limit] = narrowed.get(limit) or self._narrow(limit, owed.get(limit.account, {}))
                job.limits, job.restless = tuple(narrowed[limit] for limit in job.limits), True

    def _narrow(self, limit: Limit, owed: Amounts) -> Limit:
        ceiling = {name: max(most - owed.get(name, 0), 0) for name, most in limit.ceiling.items()}
        narrow = replace(limit, ceiling=ceiling, name=f"{limit.name}, less what ungated pods are owed,")
        self._whole[narrow] = limit
        self._cycle.limit_sources[narrow] = self._cycle.limit_sources[limit]
        return narrow

    def open(self) -> list[Pod]:
        """After the actions: the pods whose gate can go. Those that must start together go through together."""
        cycle, opened = self._cycle, list[Pod]()
        jobs = [job for job in cycle.waiting if job.record.gated and job.admitted and not _barred(job)]
        if not jobs or "allocate" not in cycle.policy.actions:
            return opened
        owed = _outstanding(cycle)
        for job in Turns(cycle, jobs):
            pods = sorted(filter(opens_with_quota, job.record.gated), key=lambda pod: pod.rank)
            first = max(job.group.min_member - job.started - job.unplaced, 1)
            for batch in [pods[:first], *([pod] for pod in pods[first:])] if pods else ():
                amounts = total_of(pod.request for pod in batch)
                if refusal := self._refusal(job, len(batch), amounts, owed):
                    job.reason = refusal
                    break
                opened += batch
                for account in job.accounts:
                    add_to(owed.setdefault(account, {}), amounts)
        return opened

    def _refusal(self, job: Job, pods: int, amounts: Amounts, owed: dict[Account, Amounts]) -> Reason | None:
        for each in job.limits:
            limit = self._whole.get(each, each)
            if shortage := self._narrow(limit, owed.get(limit.account, {})).shortage(amounts, 1):
                message = f"the queue gate holds back {counted(pods, 'pod')}: {shortage}"
                return Reason("quota", message, self._cycle.source_of(limit).name)
        return None
