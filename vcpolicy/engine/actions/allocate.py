"""The actions that place pods on free room."""

from vcpolicy.engine.actions.enqueue import admit
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.options import Options
from vcpolicy.engine.order import Turns
from vcpolicy.engine.placing import Placer
from vcpolicy.engine.work import Job


def placeable(cycle: Cycle) -> list[Job]:
    """Admitted jobs with pods to place, but for those that already hold room and only wait for it."""
    return [
        job
        for job in cycle.waiting
        if job.admitted and job.unplaced and not job.blocked and (not job.steps or job.ready)
    ]


def resume(cycle: Cycle) -> None:
    """Before any action, finish what an earlier cycle began: gangs bound in part, and room freed for a job."""
    begun = []
    for job in cycle.waiting:
        record = job.record
        if job.unplaced and not job.blocked:
            if record.placed and not job.ready:
                begun.append(job)
                job.admitted = True
            elif job.admitted and any(pod.nominated for pod in record.pending):
                begun.append(job)
    placer = Placer(cycle, resuming=True)
    for job in Turns(cycle, begun):
        try:
            while placer.take_turn(job) and any(shape.pod.nominated and shape.unplaced for shape in job.shapes):
                pass
        except Exception as error:
            cycle.fail(job, error)
    # Only now that each holds its room, or one could take what has come free for another.
    for job in Turns(cycle, [job for job in begun if job.promised and not job.ready]):
        try:
            _start_on_idle_room(job)
        except Exception as error:
            cycle.fail(job, error)


def _start_on_idle_room(job: Job) -> None:
    """Victims may take hours to leave. A job that fits elsewhere by now does not wait for them."""
    cycle = job.cycle
    # The room that it holds ties a job to one domain, so only letting go shows what others offer.
    if not any(shape.togethers or Options(shape, cycle.room.both).has_room() for shape in job.shapes):
        return
    steps, reason = list(job.steps), job.reason
    cycle.withdraw(job)
    job.follows_nominations = False
    Placer(cycle).take_turn(job)
    if not job.ready:
        cycle.withdraw(job)
        job.follows_nominations, job.reason = True, reason
        for step in steps:
            cycle.apply(step)


def allocate(cycle: Cycle) -> None:
    if "enqueue" not in cycle.policy.actions:
        for job in cycle.waiting:
            if not (job.admitted or job.barred):
                try:
                    admit(job)
                except Exception as error:
                    cycle.fail(job, error)
    placer, turns = Placer(cycle), Turns(cycle, placeable(cycle))
    for job in turns:
        try:
            if overused := cycle.hooks.objection("queue_overused", job.queue):
                job.reason = overused
            elif placer.take_turn(job):
                turns.again(job)
        except Exception as error:
            cycle.fail(job, error)


def backfill(cycle: Cycle) -> None:
    """Place the pods that request nothing."""
    placer = Placer(cycle, best_effort=True)
    jobs = [job for job in placeable(cycle) if any(pod.request.best_effort for pod in job.record.pending)]
    for job in Turns(cycle, jobs).queue_by_queue():
        try:
            # A gang with other pods too has had its turn in `allocate`.
            if job.ready or all(shape.request.best_effort for shape in job.shapes):
                while placer.take_turn(job):
                    pass
        except Exception as error:
            cycle.fail(job, error)
