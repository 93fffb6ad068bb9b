"""Higher priority goes first, and may evict lower."""

from vcpolicy.api import Claim, Cycle, Job, Memo, Plugin, Pod, PodGroup, Running, SubGroup, VictimRule, hookimpl

_ANNOTATION = "volcano.sh/task-priority"


class Priority(Plugin):
    """Orders jobs and pods by priority, and lets a job preempt those with a lower one."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cluster = cycle.cluster
        self._rules: Memo[int, tuple[VictimRule, ...]] = Memo(
            lambda priority: self._rules_for(priority, cycle.derived[Running])
        )

    @hookimpl
    def job_key(self, job: Job) -> int:
        return -job.priority

    @hookimpl
    def job_precedence(self, group: PodGroup) -> int:
        return self._cluster.group_priority(group)

    @hookimpl
    def pod_key(self, pod: Pod) -> int:
        return -self.pod_precedence(pod)

    @hookimpl
    def sub_group_key(self, sub_group: SubGroup) -> int:
        return -max(0, *map(self.pod_precedence, sub_group.pods))

    @hookimpl
    def pod_precedence(self, pod: Pod) -> int:
        if _ANNOTATION in pod.annotations:
            said = pod.annotations[_ANNOTATION]
            if said.removeprefix("-").isdecimal() and len(said) < 12:
                return int(said)
        return self._cluster.priority_of(pod)

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return job.unplaced > 0

    @hookimpl
    def preempt_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        if claim.within_job:  # the action itself offers only pods of lower precedence
            return (VictimRule("whose priority is not lower"),)
        return self._rules[claim.job.priority]

    @staticmethod
    def _rules_for(priority: int, running: Running) -> tuple[VictimRule, ...]:
        # A later tier may choose among equals. If it could take from higher priorities, they would take it back.
        return (
            VictimRule("whose job has a higher priority", running.job_priority <= priority, always=True),
            VictimRule("whose job has the same priority", running.job_priority < priority),
        )
