"""A job is not admitted if the API server would refuse to create its pods."""

from collections.abc import Mapping

from vcpolicy.api import (
    Amounts,
    Job,
    Plugin,
    Reason,
    ResourceQuota,
    Vote,
    add_to,
    describe_amount,
    excess,
    hookimpl,
    total_of,
)


def _by_namespace(quotas: Mapping[str, ResourceQuota]) -> dict[str, list[ResourceQuota]]:
    grouped: dict[str, list[ResourceQuota]] = {}
    for _, quota in sorted(quotas.items()):
        grouped.setdefault(quota.namespace, []).append(quota)
    return grouped


def _still_to_create(job: Job) -> Amounts:
    """A quota's status already counts the pods that exist."""
    existing = total_of(pod.request for pod in (*job.record.pending, *job.record.gated, *job.record.placed))
    existing |= {f"requests.{name}": amount for name, amount in existing.items()}
    enough = len(job.record.pods) >= max(job.group.min_member, 1)
    return {} if enough else excess(job.group.quota_usage, existing)


class ResourceQuotas(Plugin):
    """Admits a job only if its `minResources` fit every ResourceQuota of its namespace."""

    @hookimpl
    def open_cycle(self) -> None:
        self._admitted: dict[str, Amounts] = {}

    @hookimpl
    def admit(self, job: Job) -> Vote:
        group = job.group
        if group.min_resources is None:
            return None
        admitted = self._admitted.get(group.namespace, {})
        for quota in job.cycle.cluster.derived(ResourceQuota, _by_namespace).get(group.namespace, ()):
            for name, amount in _still_to_create(job).items():
                used = quota.used.get(name, 0) + admitted.get(name, 0)
                if name in quota.hard and used + amount > quota.hard[name]:
                    needed, taken, hard = (describe_amount(name, each) for each in (amount, used, quota.hard[name]))
                    message = (
                        f"it needs {needed} {name}, and {taken} of the {hard} in ResourceQuota {quota.key} are taken"
                    )
                    return Reason("not-admitted", message)
        return True

    @hookimpl
    def job_admitted(self, job: Job) -> None:
        if job.group.quota_usage:
            add_to(self._admitted.setdefault(job.group.namespace, {}), _still_to_create(job))
