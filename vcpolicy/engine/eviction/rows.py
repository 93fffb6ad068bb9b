"""The rows of the table of running pods. They outlast the cycle: the next one redoes only the jobs that changed."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.nodes import BoolArray, IntArray
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.store import Cluster

_Columns = dict[Callable[[Any], Any], NDArray[Any]]


class _Listing:
    """Items, of which the first are left from an earlier listing, and values worked out from each."""

    def __init__(self, items: list[Any], inherited: _Columns | None = None, stay: BoolArray | None = None) -> None:
        self.items, self._inherited, self._stay = items, inherited or {}, stay
        self._columns: _Columns = {}

    def after(self, stay: BoolArray, new: list[Any]) -> _Listing:
        return _Listing([*compress(self.items, stay.tolist()), *new], self._columns, stay)

    def column(self, function: Callable[[Any], Any], dtype: type, lasting: bool) -> NDArray[Any]:
        if not lasting:
            return np.fromiter(map(function, self.items), dtype, len(self.items))
        if function not in self._columns:
            known = self._inherited[function][self._stay] if function in self._inherited else np.empty(0, dtype)
            more: NDArray[Any] = np.fromiter(map(function, self.items[len(known) :]), dtype)
            self._columns[function] = np.concatenate([known, more])
            self._columns[function].flags.writeable = False
        return self._columns[function]


class Rows:
    """Jobs in the store's order, and their pods that hold room on our nodes. `Rows.of` gives the current ones."""

    def __init__(self) -> None:
        self.jobs, self.groups, self.pods = _Listing([]), _Listing([]), _Listing([])
        self.job_of: IntArray = np.zeros(0, np.int64)
        self.node_of: IntArray = np.zeros(0, np.int64)
        self.queue_of: IntArray = np.zeros(0, np.int64)
        """The queue's place in the order of names."""
        self._revision = 0

    @staticmethod
    def of(cluster: Cluster) -> Rows:
        before: Rows = cluster.lasting.get(Rows) or Rows()
        if before._revision != cluster.revision:
            before = cluster.lasting[Rows] = before._updated(cluster)
        return before

    def _updated(self, cluster: Cluster) -> Rows:
        queues, positions = {name: place for place, name in enumerate(sorted(cluster.queues()))}, cluster.nodes.index
        records: list[JobRecord] = [r for r in cluster.changed_since(self._revision) if r.placed and r.queue in queues]
        records.reverse()
        pods: list[Pod] = list(chain.from_iterable(map(attrgetter("placed"), records)))
        jobs = np.repeat(np.arange(len(records)), [len(record.placed) for record in records])
        nodes = np.fromiter(map(positions.get, map(attrgetter("node"), pods), repeat(-1)), np.int64)
        ours = np.append(cluster.nodes.selected, False)[nodes]
        ours &= np.fromiter(map(cluster.scheduler_names.__contains__, map(attrgetter("scheduler"), pods)), bool)

        jobs_stay = np.fromiter(map(attrgetter("revision"), self.jobs.items), np.int64) <= self._revision
        pods_stay, rows = jobs_stay[self.job_of], Rows()
        rows.jobs = self.jobs.after(jobs_stay, records)
        rows.groups = self.groups.after(jobs_stay, [record.group for record in records])
        rows.pods = self.pods.after(pods_stay, list(compress(pods, ours.tolist())))
        rows.job_of = np.concatenate([jobs_stay.cumsum()[self.job_of[pods_stay]] - 1, jobs[ours] + jobs_stay.sum()])
        rows.node_of = np.concatenate([self.node_of[pods_stay], nodes[ours]])
        new_queues = np.array([queues[record.queue] for record in records], np.int64)
        rows.queue_of = np.concatenate([self.queue_of[pods_stay], new_queues[jobs[ours]]])
        rows._revision = cluster.revision
        return rows
