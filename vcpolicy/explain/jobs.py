"""Why a job waits."""

from collections.abc import Iterator
from contextlib import suppress

from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.quantity import format_amounts
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.options import Options
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import collector_paused
from vcpolicy.engine.work import Job
from vcpolicy.engine.world import Room
from vcpolicy.errors import InputError
from vcpolicy.explain.model import Cause, JobAnswer, NearNode, NoEviction, Proof
from vcpolicy.explain.remedies import Search
from vcpolicy.explain.scene import EVICTING, Scene, find, ruled_out, source, victim
from vcpolicy.explain.standstill import Standstill
from vcpolicy.policy import with_solver

TIME_LIMIT = "10s"
_NEAREST = 3
_PROVER = "cpsat"


def explain_job(snapshot: Snapshot, policy: Policy, name: str, time_limit: str | None = None) -> JobAnswer:
    """`time_limit` bounds the search for remedies, and again a solver's proof. Raises InputError."""
    scene = Scene.of(snapshot, policy)
    return about_job(scene, find("job", name, scene.cycle.cluster.jobs), None, time_limit)


def summary(scene: Scene, key: str) -> JobAnswer:
    """What the plan does with the job."""
    plan, record, steps = scene.plan, scene.cycle.cluster.jobs[key], scene.cycle.evicted.values()
    binds, kept = (
        {a.pod.key: a.node for a in part if a.pod.key in record.pods} for part in (plan.binds, plan.pipelined)
    )
    outcome = next((each for each in plan.pod_groups if each.name == key), None)
    waiting = record.unbound - len(binds) - len(kept)
    answer = JobAnswer(
        key,
        record.queue,
        "running" if record.placed else "finished" if record.succeeded or record.failed else "admitted",
        record.group.min_member if record.group else 0,
        len(record.placed),
        waiting,
        binds,
        kept,
        [victim(step) for step in steps if step.job and step.job.key == key],
        [victim(step) for step in steps if step.victim.key == key],
    )
    if record.foreign:
        answer.state = "foreign"
    elif binds or kept:
        answer.state = "making-room" if kept else "starting"
    elif outcome and outcome.reason:
        answer.state = "waiting"
    return answer


def about_job(scene: Scene, key: str, pod: str | None, time_limit: str | None) -> JobAnswer:
    """Uses the scene up."""
    answer = summary(scene, key)
    if answer.state != "waiting" and not answer.waiting:
        return answer
    job = next((job for job in scene.cycle.waiting if job.key == key), None)
    if job:
        answer.no_eviction, answer.proof = list(_no_eviction(scene, job)), _proof(scene, job, time_limit)
    still = Standstill(scene, key, pod)
    reason = still.reason
    answer.cause = Cause(reason.code, reason.message, scene.source_named(reason.plugin))
    if job and still.shape:
        if len(job.record.pending) > job.unplaced and not (answer.binds or answer.pipelined):
            answer.gang = next((source(hook.use) for hook in scene.cycle.hooks.by_name["job_minimums"]), None)
        answer.next_pod, answer.ruled_out = still.shape.pods[still.shape.placed].key, ruled_out(still.options)
        names = scene.cycle.nodes.names
        answer.nearest = [
            NearNode(names[node], format_amounts(lacks))
            for node in still.nearest(still.unfiltered)[:_NEAREST]
            if (lacks := still.lacks(node))
        ]
    search = Search(still, pod, parse_duration(time_limit or TIME_LIMIT))
    proof, policy = answer.proof, scene.policy
    jointly = proof and proof.verdict == "feasible" and proof.solver != policy.solver.name
    with collector_paused():
        answer.remedies = search.remedies(with_solver(policy, _PROVER, time_limit) if jointly else None)
    answer.out_of_time = search.out_of_time
    return answer


def _no_eviction(scene: Scene, job: Job) -> Iterator[NoEviction]:
    for action, why in job.no_victims:
        yield NoEviction(action, why.message, scene.source_named(why.plugin))
    if job.no_victims or job.blocked:
        return
    if not set(EVICTING) & set(scene.policy.actions):
        yield NoEviction("", "the policy has no action that evicts, such as preempt or reclaim")
    elif not job.admitted:
        yield NoEviction("", "nothing is evicted for a job that is not admitted")
    elif any(pod in scene.cycle.evicted for pod in job.record.placed):
        yield NoEviction("", "nothing is evicted for a job that is losing pods itself")
    elif not scene.cycle.hooks.starving(job):
        yield NoEviction("", "the policy does not count the job as starving, so it evicts nobody")


def _proof(scene: Scene, job: Job, time_limit: str | None) -> Proof | None:
    """Placing one pod after another can miss an arrangement. The counts of nodes are the proof where no pod fits."""
    if job.blocked or job.ready or job.unplaced < 2 or not (job.reason and job.reason.code == "no-room"):
        return None
    start = (Room(scene.cycle.cluster).later,)
    if not any(shape.statement.rules or Options(shape, start).has_room() for shape in job.shapes):
        return None
    for name in dict.fromkeys((scene.policy.solver.name, _PROVER)):
        with suppress(InputError):  # it cannot be imported here, and the rest of the answer stands without it
            use = with_solver(scene.policy, name, time_limit).solver
            if found := use.solver(use.arguments).diagnose(job):
                return Proof(name, found.verdict, found.message, found.conflict, found.nodes)
    return None
