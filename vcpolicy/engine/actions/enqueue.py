"""Admission: a pending PodGroup becomes Inqueue, and its controller may then create its pods."""

from vcpolicy.cluster.quantity import add_to
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.hooks import signed
from vcpolicy.engine.order import Turns
from vcpolicy.engine.work import Job


def enqueue(cycle: Cycle) -> None:
    pending = (job for job in cycle.waiting if not job.admitted and not job.barred)
    for job in Turns(cycle, pending).queue_by_queue():
        try:
            if refusal := cycle.hooks.refusal("admit", job):
                job.reason = signed(refusal[1], refusal[0])
            else:
                admit(job)
        except Exception as error:
            cycle.fail(job, error)


def admit(job: Job) -> None:
    cycle = job.cycle
    if not job.blocked:
        job.reason = None
    if job.group.min_resources:
        if cycle.cluster.oversized(job.record):
            job.admitted = True
            return
        add_to(cycle.reserved[job.queue.name], job.record.still_to_reserve())
    for hook in cycle.hooks.by_name["job_admitted"]:
        hook.call(job)
    job.admitted = True
