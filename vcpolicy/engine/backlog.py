"""Waiting jobs in lines of their like, so that a cycle costs as much as the backlog has kinds of job, not jobs."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable, Iterator

from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.engine.cycle import Cycle

_Entry = tuple[float, str]
"""A job's age and key."""
_Line = list[_Entry]

_FRONT, _GROWTH = 2, 4
"""How many jobs of a line are looked at first, and how that grows while even the last of them gets something."""


def _kind_of(record: JobRecord, cycle: Cycle) -> Hashable:
    """All that an impartial plugin reads. A job that holds anything, or heeds other pods, is one of a kind."""
    group, pods, traits_of = record.group, record.pending, cycle.traits_of
    if group is None or len(pods) < len(record.pods) or group.network_topology or group.sub_groups:
        return record.key
    if any(pod.nominated or pod.claims or pod.constraints.terms or pod.constraints.spreading for pod in pods):
        return record.key
    shapes = Counter(
        (p.request, p.constraints, p.role, p.preemption_policy, p.priority_class, traits_of and traits_of(p))
        for p in pods
    )
    mappings = (shapes, group.annotations, group.quota_usage, group.min_per_role)
    plain = (group.namespace, record.queue, group.phase, group.min_member, group.priority_class, bool(record.granted))
    return (*plain, group.min_resources is None, *[frozenset(each.items()) for each in mappings])


class Backlog:
    """Jobs of one kind take their turns by age, and room only shrinks. So when one gets nothing, so do those behind."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, _Line] = {}
        self._places: dict[str, tuple[Hashable, _Entry]] = {}
        self._open: list[tuple[_Line, int]] = []
        """The lines that this cycle looks at in part, and how far."""
        self._revision, self._selector_keys = 0, frozenset[str]()

    def update(self, cycle: Cycle) -> None:
        cluster = cycle.cluster
        if cluster.selector_keys.keys() != self._selector_keys:  # other labels now tell pods apart
            self._lines, self._places, self._revision = {}, {}, 0
            self._selector_keys = frozenset(cluster.selector_keys)
        for record in cluster.changed_since(self._revision):
            self._drop(record.key)
            if record.key in cluster.waiting:
                kind, entry = _kind_of(record, cycle), (record.group.created if record.group else 0.0, record.key)
                self._places[record.key] = (kind, entry)
                insort(self._lines.setdefault(kind, []), entry)
        if len(self._places) > len(cluster.waiting):
            for key in self._places.keys() - cluster.waiting.keys():
                self._drop(key)
        self._revision = cluster.revision

    def _drop(self, key: str) -> None:
        if place := self._places.pop(key, None):
            line = self._lines[place[0]]
            del line[bisect_left(line, place[1])]
            if not line:
                del self._lines[place[0]]

    def fronts(self) -> set[str]:
        """The keys of the first jobs of each line."""
        self._open = [(line, _FRONT) for line in self._lines.values() if len(line) > _FRONT]
        return {key for line in self._lines.values() for _, key in line[:_FRONT]}

    def next_in_line(self, cycle: Cycle) -> Iterator[str]:
        """After the actions: more of each line whose last job got something. The cycle must be run anew with them."""
        lines, self._open = self._open, []
        for line, count in lines:
            record = cycle.cluster.waiting[line[count - 1][1]]
            job = cycle.job(record) if record.queue in cycle.queues else None
            if job and (job.steps or job.restless or (job.admitted and job.group.phase == "Pending")):
                yield from (key for _, key in line[count : count * _GROWTH])
                count *= _GROWTH
            if count < len(line):
                self._open.append((line, count))
