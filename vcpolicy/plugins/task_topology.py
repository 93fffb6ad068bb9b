"""Put roles of one job on the same node, or keep them apart, as the PodGroup's annotations ask."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from pydantic import Field

from vcpolicy.api import (
    MEMORY,
    Arguments,
    BoolArray,
    Cycle,
    FloatArray,
    JobRecord,
    Memo,
    Plugin,
    Pod,
    RelativeScore,
    Score,
    Shape,
    World,
    hookimpl,
    scale_of,
)

_NEAR, _APART, _ORDER = (f"volcano.sh/task-topology-{name}" for name in ("affinity", "anti-affinity", "task-order"))
_UNBUCKETED = (True, 0, 0, 0, 0)


class TaskTopologyArguments(Arguments):
    weight: int = Field(1, alias="task-topology.weight", description="Multiplies the score.")


@dataclass(eq=False)
class _Bucket:
    """Pods that should share a node."""

    index: int
    waiting: int = 0


def _groups(record: JobRecord, annotation: str) -> list[list[str]]:
    """`a,b;c` is two groups of roles. Raises ValueError."""
    said = record.group.annotations.get(annotation, "") if record.group else ""
    groups = [[role for part in group.split(",") if (role := part.strip())] for group in said.split(";")]
    known = {pod.role for pod in record.pods.values()}
    for group in groups:
        for role, times in Counter(group).items():
            if role not in known or times > 1:
                raise ValueError(f'{annotation} names "{role}"' + (" twice" if times > 1 else ", which no pod has"))
    return groups


def _bulk(pod: Pod) -> float:
    """Millicores, MiB and thousandths of other resources, added up."""
    return sum(
        amount / 2**20 if resource == MEMORY else amount * 1000 / scale_of(resource)
        for resource, amount in pod.request.needs
    )


class _Layout:
    """One job's pods in buckets. Each joins the bucket where it has the most friends less foes, or opens a new one."""

    def __init__(self, record: JobRecord) -> None:
        near, apart = _groups(record, _NEAR), _groups(record, _APART)
        order = [role for group in _groups(record, _ORDER) for role in group]
        self.roles = {role: index for index, role in enumerate(sorted({r for group in near + apart for r in group}))}
        self._urgency = dict.fromkeys(self.roles, 0)
        self._order = {role: index - len(order) for index, role in enumerate(order)}
        self._friends, self.foes = self._pairs(near, alone=2, with_others=3), self._pairs(apart, alone=4, with_others=1)
        self.running = [pod for pod in record.placed if pod.role in self.roles]
        self.bucket_of: dict[Pod, _Bucket] = {}
        self._fill(sorted((pod for pod in record.pending if pod.role in self.roles), key=self._turn))

    def _pairs(self, groups: list[list[str]], alone: int, with_others: int) -> BoolArray:
        """Which roles the groups relate. A role that stands alone is related to itself."""
        related = np.zeros((len(self.roles), len(self.roles)), bool)
        for group in groups:
            for left, right in combinations(group if len(group) > 1 else group * 2, 2):
                related[self.roles[left], self.roles[right]] = related[self.roles[right], self.roles[left]] = True
            for role in group:
                self._urgency[role] = max(self._urgency[role], with_others if len(group) > 1 else alone)
        return related

    def _turn(self, pod: Pod) -> tuple[int, int, str]:
        return self._order.get(pod.role, 0), -self._urgency[pod.role], pod.name

    def _fill(self, waiting: list[Pod]) -> None:
        most = len(self.running) + len(waiting)
        liking, bulks = np.zeros((len(self.roles), most)), np.zeros(most)
        feelings = self._friends.astype(float) - self.foes
        by_node = {name: _Bucket(index) for index, name in enumerate(sorted({pod.node for pod in self.running}))}
        buckets = list(by_node.values())
        for pod in (*self.running, *waiting):
            role = self.roles[pod.role]
            if pod.node:
                bucket = by_node[pod.node]
            else:
                likes = liking[role, : len(buckets)]
                if (best := likes.max(initial=-1)) < 0:
                    buckets.append(bucket := _Bucket(len(buckets)))
                else:
                    bucket = buckets[np.where(likes == best, bulks[: len(buckets)], np.inf).argmin()]
                bucket.waiting += 1
                bulks[bucket.index] += _bulk(pod)
            liking[:, bucket.index] += feelings[role]
            self.bucket_of[pod] = bucket

    @cached_property
    def largest(self) -> int:
        return max(Counter(self.bucket_of.values()).values())

    def key(self, pod: Pod) -> tuple[int, ...]:
        bucket = self.bucket_of.get(pod)
        return _UNBUCKETED if bucket is None else (False, -bucket.waiting, bucket.index, *self._turn(pod)[:2])


class _Whereabouts:
    """On which nodes the pods of each bucket, and of each role of a job, are."""

    def __init__(self, layouts: Memo[str, _Layout | None], world: World) -> None:
        self._layouts, self._positions, self._known = layouts, world.nodes.index, set[_Layout]()
        self._counts: Memo[Hashable, Counter[int]] = Memo(lambda _: Counter())

    def _learn(self, layout: _Layout) -> None:
        if layout not in self._known:
            self._known.add(layout)
            for pod in layout.running:
                if pod.node in self._positions:
                    self.move(pod, self._positions[pod.node], 1)

    def move(self, pod: Pod, node: int, change: int) -> None:
        if (layout := self._layouts[pod.group]) and (bucket := layout.bucket_of.get(pod)):
            self._learn(layout)
            self._counts[bucket][node] += change
            self._counts[layout, pod.role][node] += change

    def add(self, points: FloatArray, layout: _Layout, keys: Iterable[Hashable], sign: int) -> None:
        self._learn(layout)
        for key in keys:
            if counts := self._counts[key]:
                points[list(counts)] += np.fromiter(counts.values(), float, len(counts)) * sign


class TaskTopology(Plugin[TaskTopologyArguments]):
    """Prefers to put a job's roles together or apart, as its `volcano.sh/task-topology-*` annotations say."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._layouts = layouts = Memo(self._layout)
        self._tracker = lambda world: _Whereabouts(layouts, world)
        self._shapes_of = Memo(self._shapes_by_bucket)

    def _layout(self, key: str) -> _Layout | None:
        record = self._cycle.cluster.jobs.get(key)
        if not (record and record.pending and record.group and {_NEAR, _APART} & record.group.annotations.keys()):
            return None
        try:
            return _Layout(record)
        except ValueError as error:
            self._cycle.notice(f"job {key}: task-topology does not apply, as {error}")
            return None

    def _shapes_by_bucket(self, key: str) -> dict[_Bucket | None, list[Shape]]:
        shapes: dict[_Bucket | None, list[Shape]] = {}
        for shape in self._cycle.job(self._cycle.cluster.jobs[key]).shapes:
            shapes.setdefault(self.shape_traits(shape.pod), []).append(shape)
        return shapes

    @hookimpl
    def shape_traits(self, pod: Pod) -> _Bucket | None:
        layout = self._layouts[pod.group]
        return layout.bucket_of.get(pod) if layout else None

    @hookimpl
    def pod_key(self, pod: Pod) -> tuple[int, ...]:
        layout = self._layouts[pod.group]
        return layout.key(pod) if layout else _UNBUCKETED

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        pod = shape.pod
        layout, bucket = self._layouts[pod.group], self.shape_traits(pod)
        if not (layout and bucket and self.arguments.weight):
            return ()
        foes = [(layout, role) for role, index in layout.roles.items() if layout.foes[layout.roles[pod.role], index]]
        mates = sorted(self._shapes_of[pod.group][bucket], key=lambda each: each is not shape)

        def values(_: World, feasible: BoolArray) -> FloatArray:
            """The bucket's pods that are on the node or would fit there, less the pod's foes there."""
            world = self._cycle.room.later
            points, whereabouts = _fitting(mates, world), world.track(self._tracker)
            whereabouts.add(points, layout, [bucket], 1)
            whereabouts.add(points, layout, foes, -1)
            return points * (100 * self.arguments.weight / layout.largest)

        return (RelativeScore("task topology", values),)


def _fitting(shapes: list[Shape], world: World) -> FloatArray:
    """How many of the shapes' waiting pods each node could take, in this order."""
    total, free = np.zeros(len(world.nodes)), Memo(world.free.__getitem__)
    waiting = [shape for shape in shapes if shape.unplaced]
    if sum(shape.unplaced for shape in waiting) < 2:  # only the pod itself, which fits wherever it is scored
        return total + 1
    for shape in waiting:
        fit = np.minimum.reduce([free[resource] // amount for resource, amount in shape.request.needs])
        fit = np.minimum(np.maximum(fit, 0), shape.unplaced)
        total += fit
        for resource, amount in shape.request.needs if shape is not waiting[-1] else ():
            free[resource] = free[resource] - fit * amount
    return total
