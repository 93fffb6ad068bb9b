"""All or nothing."""

from collections.abc import Sequence

from vcpolicy.api import Job, Minimum, Plugin, Reason, SubGroup, VictimRule, counted, group_minimums, hookimpl

_KEEP_GANGS = (VictimRule("that a gang needs for its minimum", minimums=lambda job: group_minimums(job.group)),)


def _too_few_sub_groups(job: Job, policy: str, count: int) -> Reason | None:
    sub_groups = job.sub_groups.under(policy) if job.sub_groups else []
    complete = sum(each.missing <= each.unplaced for each in sub_groups)
    if complete >= count:
        return None
    needs = f'it needs {counted(count, "sub-group")} of "{policy}", and has the pods for only {complete}'
    if gated := len(job.record.gated):
        return Reason("gated", f"{needs}; scheduling gates hold back {counted(gated, 'pod')}")
    return Reason("too-few-pods", needs)


class Gang(Plugin):
    """Starts a job only when `minMember` of its pods, `minTaskMember` of each role and `minSubGroups` can start."""

    impartial = True

    @hookimpl
    def job_invalid(self, job: Job) -> Reason | None:
        record = job.record
        for minimum in group_minimums(job.group):
            if minimum.policy is not None:
                if reason := _too_few_sub_groups(job, minimum.policy, minimum.count):
                    return reason
                continue
            short, role = job.short_of(minimum), minimum.role
            waiting = job.unplaced if role is None else sum(pod.role == role for pod in record.pending)
            if waiting < short:
                gated = sum(role in (None, pod.role) for pod in record.gated)
                needs = f"it needs {counted(minimum.count, 'pod')}" + ("" if role is None else f' of role "{role}"')
                if waiting + gated < short:
                    return Reason("too-few-pods", f"{needs}, and has only {minimum.count - short + waiting + gated}")
                if self.switches.get("enableJobReady", True):  # otherwise the rest may start without them
                    return Reason("gated", f"{needs}, and scheduling gates hold back {gated}")
        return None

    @hookimpl
    def job_minimums(self, job: Job) -> Sequence[Minimum]:
        return group_minimums(job.group)

    @hookimpl
    def eviction_minimums(self, job: Job) -> Sequence[Minimum]:
        return group_minimums(job.group)

    @hookimpl
    def keeps_room(self, job: Job) -> bool:
        return job.meets(group_minimums(job.group), promised=True)

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return not self.keeps_room(job)

    @hookimpl
    def job_key(self, job: Job) -> bool:
        return job.started >= job.group.min_member

    @hookimpl
    def sub_group_minimum(self, sub_group: SubGroup) -> int:
        return sub_group.size

    @hookimpl
    def sub_group_key(self, sub_group: SubGroup) -> bool:
        return sub_group.started >= max(sub_group.size, 1)

    @hookimpl
    def preempt_victims(self) -> tuple[VictimRule, ...]:
        return _KEEP_GANGS

    @hookimpl
    def reclaim_victims(self) -> tuple[VictimRule, ...]:
        return _KEEP_GANGS
