"""A job that has waited too long is admitted, and gathers room as it comes free."""

from math import inf

from pydantic import Field

from vcpolicy.api import Arguments, Duration, Job, Plugin, Vote, hookimpl, parse_duration

_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")


class SlaArguments(Arguments):
    waiting_time: Duration | None = Field(
        None,
        alias="sla-waiting-time",
        description="How long a job may wait, such as 1h. A PodGroup's `volcano.sh/sla-waiting-time` overrides it.",
    )


class Sla(Plugin[SlaArguments]):
    """Orders jobs by deadline. Once one is overdue, admits it and keeps for it whatever room it finds."""

    impartial = True

    @hookimpl
    def job_key(self, job: Job) -> float:
        annotations = job.group.annotations
        for text in (*(annotations[key] for key in _KEYS if key in annotations), self.arguments.waiting_time):
            try:
                if text and (seconds := parse_duration(text)):
                    return job.group.created + seconds
            except ValueError as error:
                job.cycle.notice(f"job {job.key}: its sla-waiting-time is ignored: {error}")
        return inf

    @hookimpl
    def admit(self, job: Job) -> Vote:
        deadline = self.job_key(job)
        job.cycle.wake_at(deadline)
        return True if job.cycle.now >= deadline else None

    @hookimpl
    def keeps_room(self, job: Job) -> bool | None:
        return True if self.admit(job) else None
