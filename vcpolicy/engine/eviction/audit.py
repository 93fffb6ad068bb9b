"""The audit's checks on evictions."""

from collections.abc import Iterator

from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.eviction.consent import protections
from vcpolicy.engine.eviction.victims import Running, is_preemptable
from vcpolicy.engine.vocabulary import Minimum, group_minimums
from vcpolicy.engine.work import Eviction, Job, Placement


def eviction_minimums(job: Job) -> list[Minimum]:
    return [minimum for hook in job.cycle.hooks.by_name["eviction_minimums"] for minimum in hook.call(job)]


def _protected(cycle: Cycle, step: Eviction) -> str | None:
    row = cycle.derived[Running].row_of.get(step.pod)
    if row is None:
        return f"{step.pod.key} is not a running pod of this scheduler"
    if step.job and not is_preemptable(step.pod):
        return f"{step.pod.key} is marked as not preemptable"
    for _, rule in protections(cycle, step.action):
        if not rule.lets_go(row, step.pod, step.victim):
            return f"{step.pod.key} is among the pods {rule.reason}"
    return None


def _pointless(job: Job) -> str | None:
    placed = [step.shape.pod for step in job.steps if isinstance(step, Placement)]
    if not placed or not job.meets(eviction_minimums(job), promised=True):
        return "it would evict and still not fit"
    return None if any(map(job.cycle.cluster.may_evict_others, placed)) else "its preemptionPolicy is Never"


def eviction_faults(cycle: Cycle) -> Iterator[tuple[Job, str]]:
    """An eviction for nobody is the fault of the victim's own job."""
    steps = [step for step in cycle.steps if isinstance(step, Eviction)]
    if len(steps) != len({step.pod for step in steps}):
        yield from (
            (step.job or step.victim, "a pod is evicted twice") for step in steps if cycle.evicted[step.pod] is not step
        )
        return
    found = []
    for step in steps:
        cycle.book(step, -1)
    for step in steps:  # one at a time again, as budgets are used up
        try:
            found.append((step, _protected(cycle, step)))
        except Exception as error:
            found.append((step, cycle.hooks.blame(error).message))
        cycle.book(step, 1)
    for step in {step.victim: step for step in steps if step.keeps_gang}.values():
        victim = step.victim
        left = any(pod not in cycle.evicted for pod in victim.record.placed)
        careless = any(not each.keeps_gang for pod in victim.record.placed if (each := cycle.evicted.get(pod)))
        if left and not careless and not victim.meets(group_minimums(victim.group)):
            found.append((step, f"it would leave {victim.key} below its minimums"))
    yield from ((step.job or step.victim, fault) for step, fault in found if fault)
    for job in {step.job: None for step in steps}:
        if job and (fault := _pointless(job)):
            yield job, fault
