"""Trying changes on one job. A trial changes the cluster that is already built, and ends once the job is decided."""

from collections.abc import Iterable, Mapping

from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.quantity import Amounts, excess
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.explain.changes import Effect
from vcpolicy.explain.scene import Scene

_Name = tuple[str, str]


class Trials:
    """Takes over the scene's cluster. Each trial ends the life of the cycle before it."""

    def __init__(self, scene: Scene, key: str, pod: str | None) -> None:
        self._snapshot, self._cluster, self._key, self._pod = scene.snapshot, scene.cycle.cluster, key, pod
        record = self._cluster.jobs[key]
        self._waiting = {pod.key for pod in (*record.pending, *record.gated)}
        self._placed = self._placed_in(scene)
        self._originals: dict[_Name, Object | None] = {}
        """Of the objects that are changed now."""

    def _placed_in(self, scene: Scene) -> set[str]:
        return self._waiting.intersection(each.pod.key for each in (*scene.plan.binds, *scene.plan.pipelined))

    def _current(self, name: _Name) -> Object | None:
        return self._cluster.objects.get(name[0], {}).get(name[1])

    def _arrange(self, effects: Iterable[Effect], policy: Policy) -> Scheduler:
        wanted, originals = dict(self._originals), dict[_Name, Object | None]()
        for effect in effects:
            policy = effect.on_policy(policy)
            for edit, update in effect.updates:
                name = edit.kind, edit.name
                originals.setdefault(name, wanted.setdefault(name, self._current(name)))
                wanted[name] = update(wanted[name])
        for name, new in wanted.items():
            if new is None:
                self._cluster.remove(*name)
            elif new is not self._current(name):
                self._cluster.put(new)
        self._originals = originals
        return Scheduler(policy, self._snapshot.state)

    def run(self, effects: Iterable[Effect], policy: Policy) -> Scene:
        scheduler = self._arrange(effects, policy)
        # Any other solver may move a job after its turn.
        until = self._key if policy.solver.name == "greedy" else None
        return Scene(self._snapshot, scheduler.policy, *scheduler.run(self._cluster, self._snapshot.taken_at, until))

    def starts(self, scene: Scene) -> bool:
        """Whether more of its pods get a node than before or, if it has none, it is admitted."""
        if not self._waiting:
            return any(job.admitted for job in scene.cycle.waiting if job.key == self._key)
        placed = self._placed_in(scene)
        return self._pod in placed if self._pod else len(placed) > len(self._placed)

    def allows(self, effects: Iterable[Effect], policy: Policy, claims: Mapping[str, Amounts]) -> bool:
        """Whether the job's limits would let their accounts, by name, hold this much. It takes no scheduling."""
        scheduler = self._arrange(effects, policy)
        self._cluster.refresh()
        cycle = Cycle(self._cluster, scheduler.policy, scheduler.hooks, scheduler.solver, self._snapshot.taken_at or 0)
        cycle.open([self._cluster.jobs[self._key]])
        limits = (limit for job in cycle.waiting for limit in job.limits)
        return not any(excess(claims.get(each.account.name, {}), each.ceiling).keys() & each.ceiling for each in limits)
