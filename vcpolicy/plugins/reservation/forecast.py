"""When running pods will end, and so when and where a gang will fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from vcpolicy.api import BoolArray, Cluster, Cycle, FloatArray, IntArray, Memo, Pod, Request, parse_duration

RUN_TIME = "vcpolicy/run-time"
_LEAST_OVERRUN = 60.0


def declared(pod: Pod, cluster: Cluster) -> float:
    """The longest that the pod says it will run; infinite if it does not say, or not readably."""
    seconds, text = pod.active_deadline or inf, pod.annotations.get(RUN_TIME)
    if text is None and (record := cluster.jobs.get(pod.group)) and record.group:
        text = record.group.annotations.get(RUN_TIME)
    try:
        return min(seconds, parse_duration(text)) if text else seconds
    except ValueError:
        return seconds


@dataclass(frozen=True, eq=False)
class Booking:
    time: float
    pods: int
    held: Mapping[str, IntArray]
    """By resource, what the gang will take of each node."""
    returning: Mapping[str, IntArray]
    """What pods will have given back by then."""


class Forecast:
    """Tables indexed `[node, slot]`, with a slot for each pod. It outlives cycles, and redoes changed nodes."""

    def __init__(self, assumed: float) -> None:
        self._assumed = assumed
        self._table: object = None
        self._revision = 0

    def update(self, cycle: Cycle) -> None:
        cluster, nodes = cycle.cluster, cycle.nodes
        self._cluster, self._now = cluster, cycle.now
        changed: Iterable[str] = cluster.nodes_whose_pods_changed(self._revision)
        if nodes is not self._table:
            self._ends = np.full((len(nodes), 1), inf)
            self._amounts: Memo[str, IntArray] = Memo(lambda _: np.zeros(self._ends.shape, np.int64))
            self._seen: dict[int, dict[str, float]] = {}
            changed = cluster.pods_on
        for name in changed:
            if (node := nodes.index.get(name)) is not None:
                self._recount(node, list(cluster.pods_on.get(name, {}).values()))
        self._table, self._revision = nodes, cluster.revision
        # A pod that has outstayed its time is given as long again, and after `assumed` is taken to stay.
        late = self._now - self._ends
        later = np.where(late > self._assumed, inf, self._now + np.maximum(late, _LEAST_OVERRUN))
        self._expected = np.where(late < 0, self._ends, later)

    def _recount(self, node: int, pods: Sequence[Pod]) -> None:
        if (more := len(pods) - self._ends.shape[1]) > 0:
            self._ends = np.pad(self._ends, ((0, 0), (0, more)), constant_values=inf)
            self._amounts.update({name: np.pad(table, ((0, 0), (0, more))) for name, table in self._amounts.items()})
        before = self._seen.get(node, {})
        self._seen[node] = seen = {
            pod.key: before.get(pod.key, self._now) for pod in pods if pod.state == "terminating" or not pod.started
        }
        self._ends[node] = [self._end(pod, seen) for pod in pods] + [inf] * -min(more, 0)
        for name in {name for pod in pods for name in pod.request.amounts}.union(self._amounts):
            self._amounts[name][node] = [pod.request.amounts.get(name, 0) for pod in pods] + [0] * -min(more, 0)

    def _end(self, pod: Pod, seen: Mapping[str, float]) -> float:
        """`seen` stands in for the times that a pod does not record."""
        if pod.state == "terminating":
            return seen[pod.key] + pod.grace_period
        seconds = declared(pod, self._cluster)
        if seconds == inf and pod.scheduler in self._cluster.scheduler_names:
            seconds = self._assumed
        return (pod.started or seen[pod.key]) + seconds

    def ends_by(self, pod: Pod, node: int, time: float) -> bool:
        """For a pod of the store."""
        slot = list(self._cluster.pods_on[pod.node]).index(pod.key)
        return bool(self._expected[node, slot] <= time)

    def book(self, wanted: Sequence[tuple[Request, int, BoolArray]]) -> Booking | None:
        """The earliest room for so many pods of each request on its nodes, taken in this order. None if never."""
        nodes, order = self._cluster.nodes, np.argsort(self._expected, axis=1, kind="stable")
        rows = np.arange(len(nodes))[:, None]
        times: FloatArray = np.hstack([np.full((len(nodes), 1), self._now), self._expected[rows, order]])
        free: dict[str, IntArray] = {}
        for name in {name for request, _, _ in wanted for name in request.amounts}:
            now = (nodes.capacity[name] - nodes.used[name])[:, None]
            free[name] = np.hstack([now, self._amounts[name][rows, order]]).cumsum(axis=1)
        held, time = {name: np.zeros(len(nodes), np.int64) for name in free}, self._now
        for request, count, allowed in wanted:
            each = [(free[name] - held[name][:, None]) // amount for name, amount in request.needs]
            fits = np.clip(np.minimum.reduce(each), 0, count) * allowed[:, None]
            gains = np.diff(fits, axis=1, prepend=0)
            at, slot = gains.nonzero()
            # Of room that comes at the same time, that on the nodes with the least to spare is taken first.
            soonest = np.lexsort((fits[at, 0], times[at, slot]))
            at, slot = at[soonest], slot[soonest]
            sums = np.minimum(gains[at, slot].cumsum(), count)
            last = int(np.searchsorted(sums, count))
            if last == len(sums) or (time := max(time, float(times[at[last], slot[last]]))) == inf:
                return None
            pods = np.bincount(at, np.diff(sums, prepend=0), len(nodes)).astype(np.int64)
            for name, amount in request.needs:
                held[name] += pods * amount
        gone = self._expected <= time
        returning = {name: (self._amounts[name] * gone).sum(axis=1) for name in held}
        return Booking(time, sum(count for _, count, _ in wanted), held, returning)
