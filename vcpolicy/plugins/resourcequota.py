"""A job is not admitted if the API server would refuse to create its pods."""

from collections.abc import Mapping

from vcpolicy.api import (
    Amounts,
    Cycle,
    Job,
    JobRecord,
    Plugin,
    PodGroup,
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


def _still_to_create(record: JobRecord, group: PodGroup) -> Amounts:
    """A quota's status already counts the pods that exist. Those that failed or are leaving will be made again."""
    pods = (*record.pending, *record.gated, *record.placed)
    if len(pods) + record.succeeded >= max(group.min_member, 1):
        return {}
    existing = total_of(pod.request for pod in pods)
    return excess(group.quota_usage, existing | {f"requests.{name}": amount for name, amount in existing.items()})


def _promised(cycle: Cycle) -> dict[str, Amounts]:
    """By namespace, what the controllers of admitted jobs have yet to create."""
    promised: dict[str, Amounts] = {}
    for record in cycle.cluster.jobs.values():
        if (group := record.group) and group.phase == "Inqueue" and not record.foreign:
            add_to(promised.setdefault(group.namespace, {}), _still_to_create(record, group))
    return promised


class ResourceQuotas(Plugin):
    """Admits a job only if its `minResources` fit every ResourceQuota of its namespace."""

    impartial = True

    @hookimpl
    def admit(self, job: Job) -> Vote:
        group = job.group
        if group.min_resources is None:
            return None
        for quota in job.cycle.cluster.derived(ResourceQuota, _by_namespace).get(group.namespace, ()):
            admitted = job.cycle.derived[_promised].get(group.namespace, {})
            for name, amount in _still_to_create(job.record, group).items():
                used = quota.used.get(name, 0) + admitted.get(name, 0)
                if name in quota.hard and used + amount > quota.hard[name]:
                    needed, taken, hard = (describe_amount(name, each) for each in (amount, used, quota.hard[name]))
                    message = (
                        f"it needs {needed} {name}, and {taken} of the {hard} in ResourceQuota {quota.key} are taken"
                    )
                    # A quota's status shows a pod before the pod's own event does, and until then it counts twice.
                    job.restless |= quota.used.get(name, 0) + amount <= quota.hard[name]
                    return Reason("not-admitted", message)
        return True

    @hookimpl
    def job_admitted(self, job: Job) -> None:
        group, cycle = job.group, job.cycle
        if group.namespace in cycle.cluster.derived(ResourceQuota, _by_namespace):
            add_to(cycle.derived[_promised].setdefault(group.namespace, {}), _still_to_create(job.record, group))
