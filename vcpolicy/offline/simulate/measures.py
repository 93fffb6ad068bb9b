"""What happens during a simulation, and the figures that sum it up."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any, Literal

import numpy as np

from vcpolicy.cluster.nodes import FloatArray, Memo
from vcpolicy.cluster.objects import Node
from vcpolicy.cluster.quantity import CPU, GPU, Amounts, scale_of
from vcpolicy.engine.plan import JobOutcome, Plan
from vcpolicy.offline.simulate.stage import CORES, Stage, plain
from vcpolicy.offline.simulate.workload import CARD, Submission

Json = dict[str, Any]

POINTS = 200
"""Of each series over time."""
_FATES = ("finished", "timedOut", "withdrawn", "givenUp", "running", "waiting")
_EXAMPLES = 5
_NOTICES = 20


class Level:
    """A quantity that changes in steps."""

    __slots__ = ("_times", "_values", "value")

    def __init__(self) -> None:
        self._times, self._values, self.value = array("d", [0]), array("d", [0]), 0

    def set(self, now: float, value: int) -> None:
        if value != self.value:
            self.value = value
            self._times.append(now)
            self._values.append(value)

    def add(self, now: float, change: int) -> None:
        self.set(now, self.value + change)

    def areas(self, edges: Sequence[float] | FloatArray) -> FloatArray:
        """Its integral between each two of these times."""
        times, values = np.array(self._times), np.array(self._values)
        sums = np.concatenate([[0], np.cumsum(values[:-1] * np.diff(times))])
        at = np.searchsorted(times, edges, side="right") - 1
        so_far: FloatArray = sums[at] + values[at] * (edges - times[at])
        return np.diff(so_far)


class Life:
    """One job's course."""

    __slots__ = ("bound", "first", "held", "job", "key", "left", "queue", "since", "state", "stops", "turn", "waited")

    def __init__(self, job: Submission, key: str, queue: str, held: Amounts) -> None:
        self.job, self.key, self.queue = job, key, queue
        self.held = held
        """By each pod that is bound."""
        self.state: Literal["waiting", "running", "stopping", "over"] = "waiting"
        self.since, self.waited, self.left = job.submit, 0.0, job.duration
        self.first = inf
        """When it first started."""
        self.bound = self.turn = self.stops = 0


def _waits(lives: Sequence[Life]) -> Json:
    """A job that still waits at the end counts with its wait so far, so that starving it improves no figure."""
    median, p95, worst = np.quantile(waits := [life.waited for life in lives], [0.5, 0.95, 1]).tolist()
    figures = {"mean": sum(waits) / len(waits), "median": median, "p95": p95, "worst": worst}
    counts = {"jobs": len(lives), "neverStarted": sum(life.first == inf for life in lives)}
    return counts | {name: round(value, 3) for name, value in figures.items()}


def _size_class(units: float) -> int:
    """0 for none, 1 up to one, then 2 for up to 8, 3 for up to 64..."""
    return next(at for at in range(64) if units <= (8 ** (at - 1) if at else 0))


def _ratio(part: float, whole: float) -> float:
    return round(float(part / whole), 6) if whole else 0.0


class Measures:
    def __init__(self, stage: Stage, jobs: Sequence[Submission]) -> None:
        cluster = self._cluster = stage.cluster
        cluster.refresh()
        self._held = Memo(stage.held_by)
        self._asked = sorted({name for needs in {job.needs for job in jobs} for name, _ in needs.amounts})
        self.resource = next(
            (name for name in (GPU, *(n for n in self._asked if "/" in n)) if name in self._asked), CPU
        )
        """The one by which jobs are sized and shares are measured."""
        self._selected = {name for name, at in cluster.nodes.index.items() if cluster.nodes.selected[at]}
        self._capacity, self._used = defaultdict[str, Level](Level), defaultdict[str, Level](Level)
        self._allocated, self._deserved = defaultdict[str, Level](Level), defaultdict[str, Level](Level)
        self._waiting, self._stranded, self._wanted = Level(), Level(), 0
        self._last_arrival, self._end = jobs[-1].submit, 0.0
        self._fates: Counter[str] = Counter()
        self._stops: Counter[str] = Counter()
        self._lost = 0.0
        self._stuck: list[Json] = []
        self._notices: dict[str, None] = {}
        self.lives: list[Life] = []
        self.running = self.evicted_pods = self.cycles = 0
        self._others = {name: [pod.request for pod in pods.values()] for name, pods in cluster.pods_on.items()}
        for node in cluster.nodes.nodes:
            self.resize(0, node, 1)

    def resize(self, now: float, node: Node, sign: int) -> None:
        """Capacity is what other schedulers' pods leave."""
        if node.name in self._selected:
            for name, amount in plain(node.allocatable).items():
                taken = sum(plain(request.amounts).get(name, 0) for request in self._others.get(node.name, ()))
                self._capacity[name].add(now, sign * max(amount - taken, 0))

    def submitted(self, now: float, job: Submission, key: str) -> Life:
        life = Life(job, key, job.queue or self._cluster.default_queue, self._held[job.needs])
        self.lives.append(life)
        self.queued(now, life)
        return life

    def queued(self, now: float, life: Life) -> None:
        life.state, life.since = "waiting", now
        self._waiting.add(now, 1)
        self._wanted += life.held.get(GPU, 0) * life.job.pods

    def _leave_state(self, now: float, life: Life, state: Literal["running", "stopping", "over"]) -> None:
        if life.state == "waiting":
            life.waited += now - life.since
            self._waiting.add(now, -1)
            self._wanted -= life.held.get(GPU, 0) * life.job.pods
        self.running += (state == "running") - (life.state == "running")
        life.state, life.since = state, now

    def hold(self, now: float, life: Life, pods: int) -> None:
        life.bound += pods
        for name, amount in life.held.items():
            self._used[name].add(now, amount * pods)
        self._allocated[life.queue].add(now, life.held.get(self.resource, 0) * pods)

    def began(self, now: float, life: Life) -> None:
        self._leave_state(now, life, "running")
        life.first = min(life.first, now)

    def stopped(self, now: float, life: Life, cause: str) -> None:
        """What it did since its last checkpoint is lost, and so is its grace period."""
        ran = now - life.since if life.state == "running" else 0.0
        unsaved = ran % life.job.checkpoint
        life.left -= ran - unsaved
        life.stops += 1
        self._lost += (unsaved + life.job.grace) * life.bound * life.held.get(GPU, 0)
        self._stops[cause] += 1
        self._leave_state(now, life, "stopping")

    def ended(self, now: float, life: Life, fate: str) -> None:
        self._leave_state(now, life, "over")
        self._fates[fate] += 1

    def cycled(self, now: float, plan: Plan) -> None:
        self.cycles += 1
        for queue in plan.queues:
            if deserved := queue.deserved:
                shared = self.resource == GPU and CORES in deserved
                self._deserved[queue.name].set(
                    now, deserved[CORES] // 100 if shared else deserved.get(self.resource, 0)
                )
            elif queue.name in self._deserved:
                self._deserved[queue.name].set(now, 0)
        if self._wanted or self._stranded.value:
            self._stranded.set(now, max(min(self._wanted, self._capacity[GPU].value - self._used[GPU].value), 0))
        if plan.notices and len(self._notices) < _NOTICES:
            self._notices |= dict.fromkeys(plan.notices)

    def close(self, end: float, left: Mapping[str, Life], outcomes: Mapping[str, JobOutcome]) -> None:
        self._end = end
        for key, life in left.items():
            if life.state == "waiting":
                life.waited += max(end - life.since, 0)
                if len(self._stuck) < _EXAMPLES and key in outcomes and (reason := outcomes[key].reason):
                    self._stuck.append({"job": key, "reason": reason.message})
            self._fates["waiting" if life.state == "waiting" else "running"] += 1

    def _utilisation(self, end: float) -> dict[str, float]:
        return {
            name: _ratio(self._used[name].areas([0, end])[0], self._capacity[name].areas([0, end])[0])
            for name in self._asked
        }

    def _by_size(self) -> Iterable[tuple[str, list[Life]]]:
        classes, of = defaultdict[int, list[Life]](list), Memo(_size_class)
        for life in self.lives:
            classes[of[life.held.get(self.resource, 0) * life.job.pods / scale_of(self.resource)]].append(life)
        for at, lives in sorted(classes.items()):
            yield ("none", "up to 1", "up to 8")[at] if at < 3 else f"{8 ** (at - 2) + 1} to {8 ** (at - 1)}", lives

    def summary(self) -> Json:
        """Times are in simulated seconds. It holds nothing that differs between two runs."""
        end, queues, namespaces = self._end, defaultdict[str, list[Life]](list), defaultdict[str, list[Life]](list)
        for life in self.lives:
            queues[life.queue].append(life)
            namespaces[life.job.namespace].append(life)
        edges, unit = np.linspace(0, end, POINTS + 1), scale_of(self.resource)

        def mean(level: Level, unit: int) -> float:
            return _ratio(level.areas([0, end])[0] / unit, end)

        def series(level: Level, unit: int = 1) -> list[float]:
            return [_ratio(area / unit, end / POINTS) for area in level.areas(edges).tolist()]

        return {
            "jobs": {"submitted": len(self.lives)} | {fate: self._fates[fate] for fate in _FATES},
            "makespan": round(float(end), 3),
            "utilisation": self._utilisation(end),
            "utilisationUntilLastArrival": self._utilisation(self._last_arrival or end),
            "allocatedAtEnd": {
                name: _ratio(self._used[name].value, self._capacity[name].value) for name in self._asked
            },
            "strandedGpus": mean(self._stranded, CARD),
            "evictions": self._stops["evictions"],
            "evictedPods": self.evicted_pods,
            "nodeLosses": self._stops["nodeLosses"],
            "gpuHoursLost": round(self._lost / CARD / 3600, 6),
            "resource": self.resource,
            "wait": _waits(self.lives),
            "waitByQueue": {name: _waits(lives) for name, lives in sorted(queues.items())},
            "waitByNamespace": {name: _waits(lives) for name, lives in sorted(namespaces.items())},
            "waitBySize": {name: _waits(lives) for name, lives in self._by_size()},
            "shares": {
                name: {"allocated": mean(self._allocated[name], unit)}
                | ({"deserved": mean(self._deserved[name], unit)} if name in self._deserved else {})
                for name in sorted(queues)
            },
            "stuck": self._stuck,
            "notices": list(self._notices),
            "cycles": self.cycles,
            "series": {
                "time": edges[1:].round(3).tolist(),
                "utilisation": {
                    name: list(
                        map(_ratio, self._used[name].areas(edges).tolist(), self._capacity[name].areas(edges).tolist())
                    )
                    for name in self._asked
                },
                "waitingJobs": series(self._waiting),
                "strandedGpus": series(self._stranded, CARD),
                "allocated": {name: series(self._allocated[name], unit) for name in sorted(queues)},
                "deserved": {
                    name: series(self._deserved[name], unit) for name in sorted(queues) if name in self._deserved
                },
            },
        }
