"""A waiting job at the moment when the scheduler gives up on it."""

from functools import cached_property

import numpy as np

from vcpolicy.cluster.nodes import BoolArray, FloatArray
from vcpolicy.cluster.objects import Node, Pod
from vcpolicy.cluster.quantity import Amounts, add_to
from vcpolicy.engine.actions.evict import pods_for
from vcpolicy.engine.filling import place_on_free_room
from vcpolicy.engine.options import Options
from vcpolicy.engine.order import job_order
from vcpolicy.engine.vocabulary import Reason
from vcpolicy.engine.work import Eviction, Job, Shape
from vcpolicy.engine.world import Load
from vcpolicy.explain.scene import Scene


class Standstill:
    """Winds the scene's cycle back to the job's turn, and places as many of its pods as there is room for.

    With `pod`, the job needs that one too, and those before it.
    """

    def __init__(self, scene: Scene, key: str, pod: str | None = None) -> None:
        self.scene, self.cycle = scene, scene.cycle
        self.record = self.cycle.cluster.jobs[key]
        self.job = job = next((job for job in self.cycle.waiting if job.key == key), None)
        outcome = next((each for each in scene.plan.pod_groups if each.name == key), None)
        self.reason = (job.reason if job else None) or (outcome and outcome.reason) or Reason("no-room", "")
        self.need: Amounts = {}
        """What the pods that must start next request together."""
        self.shape: Shape | None = None
        """The first whose pods do not all fit."""
        self.missing = 0
        self.used: dict[object, Amounts] = {}
        """The job's accounts, without those pods."""
        if job is None:
            return
        self._wind_back(job)
        self.used = {account: dict(account.used) for account in job.accounts}
        if not job.admitted and job.group.min_resources:
            self.need = dict(job.group.min_resources)
        elif self.reason.code in ("no-room", "quota") and not job.blocked:
            self._place(job, self.cycle.cluster.pods[pod] if pod else None)

    def _wind_back(self, job: Job) -> None:
        cycle, turns = self.cycle, list(self.cycle.tried)
        if not job.ready:
            cycle.withdraw(job)
        if job in cycle.tried and not job.steps:
            later = set(turns[turns.index(job) + 1 :])
            steps = enumerate(cycle.steps)
            marks = (mark for mark, step in steps if isinstance(step, Eviction) or step.shape.job in later)
            cycle.rollback(next(marks, len(cycle.steps)))

    def _place(self, job: Job, pod: Pod | None) -> None:
        wanted = {} if pod and job.ready else dict(pods_for(job, job.minimums, job.runs))
        for shape in job.shapes:
            if pod in shape.pods:
                wanted[shape] = max(wanted.get(shape, 0), shape.pods.index(pod) + 1 - shape.placed)
            add_to(self.need, shape.request.amounts, wanted.get(shape, 0))
        for shape in job.shapes:
            count = wanted.get(shape, 0)
            if count and not shape.statement.refusal and (missing := count - place_on_free_room(shape, count)):
                self.shape, self.missing = shape, missing
                return

    @cached_property
    def ahead(self) -> list[Job]:
        """The waiting jobs of its queue that go first, and so would be the first to take what is given."""
        job = self.job
        if job is None:
            return []
        rivals = (each for each in self.cycle.waiting if each.queue is job.queue and each.admitted and not each.blocked)
        return [each for each in rivals if job_order(each) < job_order(job)]

    @property
    def claims(self) -> dict[str, Amounts]:
        """If a limit stops the job: what its accounts, by name, hold once it and the jobs before it have their pods."""
        job = self.job
        if job is None or self.reason.code != "quota":
            return {}
        claims = {limit.account: dict(limit.account.initial) for limit in job.limits}
        for each in self.ahead:
            for account in claims.keys() & each.accounts:
                add_to(claims[account], each.record.wanted)
        return {
            account.name: {name: held.get(name, 0) + amount for name, amount in self.need.items()}
            for account, held in claims.items()
        }

    @cached_property
    def options(self) -> Options:
        assert self.shape is not None
        return Options(self.shape, (self.cycle.room.later,))

    @cached_property
    def unmasked(self) -> BoolArray:
        allowed = self.options.statement.allowed
        return self.cycle.nodes.everywhere() if allowed is None else allowed

    @cached_property
    def unfiltered(self) -> BoolArray:
        """The nodes that no filter rules out. One that goes by usage is asked only where there is room."""
        world, statement, allowed = self.cycle.room.later, self.options.statement, self.unmasked
        for rule in statement.rules:
            if (verdict := rule.allowed(world)) is not None:
                allowed = allowed & verdict
        for mask in statement.usage_masks:
            allowed = allowed & (mask.allowed(Load(world, self.options.request)) | (self._distance > 0))
        return allowed

    @cached_property
    def originals(self) -> dict[str, Node]:
        """The nodes as the snapshot has them, before a trial changed or added any."""
        return {each.name: each for each in self.scene.snapshot.objects if type(each) is Node}

    @cached_property
    def real(self) -> BoolArray:
        return np.array([name in self.originals for name in self.cycle.nodes.names], bool)

    @cached_property
    def large_enough(self) -> BoolArray:
        capacity = self.cycle.nodes.capacity
        return np.logical_and.reduce([capacity[name] >= amount for name, amount in self.options.request.needs])  # type: ignore[no-any-return]

    @cached_property
    def _distance(self) -> FloatArray:
        """What each node lacks, in fractions of the pod."""
        free = self.cycle.room.later.free
        lacking = [np.maximum(1 - free[name] / amount, 0) for name, amount in self.options.request.needs]
        return np.asarray(np.sum(lacking, axis=0))

    def nearest(self, among: BoolArray) -> list[int]:
        """Those that lack the least first, and before them all, those that could hold the pod if they were empty."""
        order = np.lexsort((self._distance, ~self.large_enough))
        return order[among[order]].tolist()  # type: ignore[no-any-return]

    def lacks(self, node: int, pods: int = 1) -> Amounts:
        free = self.cycle.room.later.free
        shorts = {name: amount * pods - int(free[name][node]) for name, amount in self.options.request.needs}
        return {name: short for name, short in shorts.items() if short > 0}

    def shortfalls(self, among: BoolArray) -> dict[int, Amounts]:
        """What the nearest nodes lack for all of the missing pods."""
        nodes = self.nearest(among)[: self.missing]
        each, more = divmod(self.missing, len(nodes) or 1)
        return {node: self.lacks(node, each + (place < more)) for place, node in enumerate(nodes)}
