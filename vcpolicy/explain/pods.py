"""Why a pod waits, has its node, or is evicted."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_fields

from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.options import BARRED, Options
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.vocabulary import FixedScore, UsageScore
from vcpolicy.engine.work import Job, Placement
from vcpolicy.engine.world import Load
from vcpolicy.explain.jobs import about_job, summary
from vcpolicy.explain.model import PodAnswer, Points, Ranking
from vcpolicy.explain.scene import Scene, find, ruled_out, source, victim

_RIVALS = 2


def explain_pod(snapshot: Snapshot, policy: Policy, name: str, time_limit: str | None = None) -> PodAnswer:
    """Raises InputError."""
    scene = Scene.of(snapshot, policy)
    cycle = scene.cycle
    pod = cycle.cluster.pods[find("pod", name, cycle.cluster.pods)]
    key = job_key_of(pod)
    if pod.scheduler not in cycle.cluster.scheduler_names:
        return PodAnswer(pod.key, "foreign", pod.node)
    if pod in cycle.evicted:
        return PodAnswer(pod.key, "evicted", pod.node, eviction=victim(cycle.evicted[pod]))
    if pod.state in ("bound", "running"):
        return PodAnswer(pod.key, "running", pod.node, _as_things_stand(scene, pod, key))
    if pod.state != "pending":
        return PodAnswer(pod.key, "finished" if pod.state in ("succeeded", "failed") else pod.state, pod.node)
    if key not in cycle.cluster.jobs:
        return PodAnswer(pod.key, "waiting", "")
    job = summary(scene, key)
    if node := job.binds.get(pod.key) or job.pipelined.get(pod.key):
        ranking = _at_its_turn(cycle.job(cycle.cluster.jobs[key]), pod)
        return PodAnswer(pod.key, "starting" if pod.key in job.binds else "making-room", node, ranking, job=job)
    return PodAnswer(pod.key, "waiting", "", job=about_job(scene, key, pod.key, time_limit))


def _at_its_turn(job: Job, pod: Pod) -> Ranking:
    """The plan gives a shape's pods to its binds in order, and then to the room that is kept."""
    cycle, shape = job.cycle, next(shape for shape in job.shapes if pod in shape.pods)
    steps = [step for step in job.steps if isinstance(step, Placement) and step.shape is shape]
    slots = [(step, at) for step in sorted(steps, key=lambda step: not step.binds) for at in range(len(step.nodes))]
    step, at = slots[shape.pods.index(pod)]
    cycle.rollback(list(cycle.steps).index(step))
    if at:
        cycle.apply(Placement(shape, step.nodes[:at], step.binds))
    return _ranking(Options(shape, cycle.room.worlds(step.binds)), step.nodes[at])


def _as_things_stand(scene: Scene, pod: Pod, key: str) -> Ranking | None:
    """The cluster of the day is gone, so score the pod as if it alone had to be placed again."""
    waiting = with_fields(pod, state="pending", node="")
    objects = [waiting if each is pod else each for each in scene.snapshot.objects]
    cycle = Scene.of(replace(scene.snapshot, objects=objects), replace(scene.policy, actions=())).cycle
    shapes = (shape for job in cycle.waiting if job.key == key for shape in job.shapes if waiting in shape.pods)
    shape = next(shapes, None)
    if shape is None or shape.statement.refusal or pod.node not in cycle.nodes.index:
        return None
    return _ranking(Options(shape, cycle.room.both), cycle.nodes.index[pod.node])


def _ranking(options: Options, node: int) -> Ranking:
    totals, statement, world = options.scores(), options.statement, options.worlds[0]
    feasible, names = totals > BARRED, world.nodes.names
    order = [each for each in np.argsort(-totals, kind="stable").tolist() if feasible[each]]
    shown = [node] * bool(feasible[node]) + [each for each in order if each != node][:_RIVALS]
    scores = []
    for score in statement.scores if shown else ():
        if isinstance(score, FixedScore | UsageScore):
            values = score.values if isinstance(score, FixedScore) else score.values(Load(world, options.request))
        elif (relative := score.values(world, feasible)) is None:
            continue
        else:
            values = relative
        by_node = {names[each]: round(float(values[each]), 3) for each in shown}
        scores.append(Points(score.name, source(statement.source[score]), by_node))
    return Ranking(
        options.shape.job.cycle.policy.solver.name,
        len(order),
        order.index(node) + 1 if feasible[node] else None,
        {names[each]: round(float(totals[each]), 3) for each in shown},
        scores,
        ruled_out(options),
    )
