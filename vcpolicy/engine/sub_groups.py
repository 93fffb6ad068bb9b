"""The sub-groups into which a PodGroup's `subGroupPolicy` divides a job."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from vcpolicy.cluster.manifests import NetworkTopology, SubGroupPolicy
from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.selectors import Selector, selector_of
from vcpolicy.engine.vocabulary import Minimum

if TYPE_CHECKING:
    from vcpolicy.engine.together import Together
    from vcpolicy.engine.work import Job, Run, Shape

JobPart: TypeAlias = "Job | SubGroup"
"""Pods that have minimums, and may have to share a domain."""


class SubGroup:
    """The pods that one policy selects and that agree in its `matchLabelKeys`; without a policy, the job's others."""

    def __init__(self, job: Job, policy: SubGroupPolicy | None, values: tuple[str, ...]) -> None:
        self.job, self.policy, self.values = job, policy, values
        self.name = "/".join((policy.name, *values)) if policy else ""
        self.size = policy.sub_group_size if policy else 0
        self.topology: NetworkTopology | None = policy.network_topology if policy else None
        self.pods: list[Pod] = []
        self.running: list[Pod] = []
        """Those that were on a node when the cycle began, and are not terminating."""
        self.started = self.promised = self.unplaced = 0
        """As for a job."""
        self.minimums: Sequence[Minimum] = ()
        self.together: Together | None = None

    @property
    def runs(self) -> list[Run]:
        assert self.job.sub_groups
        return self.job.sub_groups.runs.get(self, [])

    @cached_property
    def shapes(self) -> list[Shape]:
        return list(dict(self.runs))

    @cached_property
    def rank(self) -> tuple[int, str, tuple[str, ...]]:
        """Its place when no plugin tells sub-groups apart: the first value as a number, then the name."""
        first = self.values[0] if self.values else ""
        return int(first) if first.isdecimal() and len(first) < 19 else 0, self.name, self.values

    def order(self) -> tuple[Any, ...]:
        return (*[hook.call(self) for hook in self.job.cycle.hooks.by_name["sub_group_key"]], self.rank)

    def short_of(self, minimum: Minimum, promised: bool = False) -> int:
        return minimum.count - self.started - (self.promised if promised else 0)

    def meets(self, minimums: Iterable[Minimum], promised: bool = False) -> bool:
        return all(self.short_of(minimum, promised) <= 0 for minimum in minimums)

    @property
    def ready(self) -> bool:
        """Whether its pods may be bound, once the job's are."""
        return self.meets(self.minimums)

    @property
    def missing(self) -> int:
        """How many pods it lacks of `subGroupSize`, with kept room counted."""
        return max(self.size - self.started - self.promised, 0)

    def __repr__(self) -> str:
        return f"SubGroup({self.job.key}, {self.name})"


class SubGroups:
    """All sub-groups of one job. A pod belongs to the first policy that selects it and whose keys it has."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.of: dict[Pod, SubGroup] = {}
        policies = [
            (policy, selector_of(policy.label_selector) if policy.label_selector else Selector())
            for policy in job.group.sub_groups
        ]
        found: dict[Hashable, SubGroup] = {}
        for pod in job.record.pods.values():
            policy, values = _membership(pod, policies)
            key = (policy and policy.name, values)
            sub_group = self.of[pod] = found.get(key) or found.setdefault(key, SubGroup(job, policy, values))
            sub_group.pods.append(pod)
            sub_group.started += pod.state in ("bound", "running", "succeeded")
        for pod in job.record.placed:
            self.of[pod].running.append(pod)
        for pod in job.record.pending:
            self.of[pod].unplaced += 1
        self.all = sorted(found.values(), key=lambda each: each.rank)
        self._whole: dict[str, list[int]] = {policy.name: [0, 0] for policy, _ in policies}
        for sub_group in self.all:
            self._count_whole(sub_group, 1)

    def __iter__(self) -> Iterator[SubGroup]:
        return iter(self.all)

    def under(self, policy: str) -> list[SubGroup]:
        return [each for each in self.all if each.policy and each.policy.name == policy]

    def traits_of(self, pod: Pod) -> Hashable:
        """Keeps pods of different sub-groups in different shapes."""
        others = self.job.cycle.traits_of
        return self.of[pod], others and others(pod)

    @cached_property
    def runs(self) -> dict[SubGroup, list[Run]]:
        runs: dict[SubGroup, list[Run]] = {}
        for run in self.job.runs:
            runs.setdefault(self.of[run[0].pod], []).append(run)
        return runs

    def _count_whole(self, sub_group: SubGroup, change: int) -> None:
        if sub_group.policy:
            whole = self._whole[sub_group.policy.name]
            whole[0] += change * (sub_group.started >= sub_group.size)
            whole[1] += change * (not sub_group.missing)

    def whole(self, policy: str, promised: bool) -> int:
        """How many of the policy's sub-groups have `subGroupSize` pods."""
        return self._whole[policy][promised]

    def count_in(self, pod: Pod, pods: int, now: bool) -> None:
        """Note pods like this one that were placed or, with a negative number, taken away."""
        sub_group = self.of[pod]
        self._count_whole(sub_group, -1)
        if now:
            sub_group.started += pods
        else:
            sub_group.promised += pods
        if not pod.node:
            sub_group.unplaced -= pods
        self._count_whole(sub_group, 1)

    def can_spare(self, pod: Pod, minimum: Minimum) -> bool:
        """Whether a minimum of whole sub-groups would hold without this running pod."""
        sub_group = self.of[pod]
        counts = sub_group.policy is not None and sub_group.policy.name == minimum.policy
        return not counts or sub_group.started != sub_group.size or self.job.short_of(minimum) < 0


def _membership(
    pod: Pod, policies: list[tuple[SubGroupPolicy, Selector]]
) -> tuple[SubGroupPolicy | None, tuple[str, ...]]:
    for policy, selector in policies:
        values = tuple([pod.labels.get(key, "") for key in policy.match_label_keys or ()])
        if all(values) and selector.matches(pod.labels):
            return policy, values
    return None, ()


def pods_short(part: JobPart) -> int:
    """The fewest further pods with which it could meet its minimums, with kept room counted."""
    most = for_sub_groups = 0
    for minimum in part.minimums:
        short = part.short_of(minimum, promised=True)
        if minimum.policy is None:
            most = max(most, short)
        elif short > 0 and part.job.sub_groups:
            missing = sorted(each.missing for each in part.job.sub_groups.under(minimum.policy) if each.missing)
            for_sub_groups += sum(missing[:short])
    return max(most, for_sub_groups)


def sub_groups_for(sub_groups: SubGroups, unmet: Sequence[Minimum], runs: Sequence[Run]) -> dict[Shape, int]:
    """The first pods of these runs that meet the minimums, or else the next; no sub-group is left short of its own."""
    job, counts, usable = sub_groups.job, Counter["Shape"](), set(dict(runs))
    taken = Counter[SubGroup]()

    def take(sub_group: SubGroup, pods: int, role: str | None) -> int:
        before = taken[sub_group]
        for shape in sub_group.shapes:
            if shape in usable and role in (None, shape.pod.role):
                more = max(min(before + pods - taken[sub_group], shape.unplaced - counts[shape]), 0)
                counts[shape] += more
                taken[sub_group] += more
        return taken[sub_group] - before

    def offers(sub_group: SubGroup) -> int:
        return sum(shape.unplaced for shape in sub_group.shapes if shape in usable)

    able = sorted((each for each in sub_groups if 0 < offers(each) >= each.missing), key=SubGroup.order)
    for minimum in sorted(unmet, key=lambda each: (each.policy is None, each.role is None)) or [
        Minimum(job.started + job.promised + 1)
    ]:
        short, role = job.short_of(minimum, promised=True), minimum.role
        if minimum.policy is not None:
            for each in able:
                if short > 0 and each.missing and each.policy and each.policy.name == minimum.policy:
                    take(each, each.missing - taken[each], None)
                    short -= 1
        else:
            short -= sum(pods for shape, pods in counts.items() if role in (None, shape.pod.role))
            for each in able:
                if short > 0 and (more := take(each, short, role)):
                    rest = take(each, each.missing - taken[each], None)
                    short -= more + (rest if role is None else 0)
        if short > 0:
            return {}
    return +counts


def sub_group_fault(
    sub_groups: SubGroups, minimums: Iterable[Minimum], there: list[Pod], binds: list[tuple[Pod, int]]
) -> str | None:
    """For the audit, counted afresh: a minimum that these binds, with the pods that are there, would not meet."""
    have = Counter(sub_groups.of[pod] for pod in there)
    for pod, count in binds:
        have[sub_groups.of[pod]] += count
    for each in {sub_groups.of[pod]: None for pod, _ in binds}:
        for minimum in each.minimums:
            if have[each] < minimum.count:
                return f"sub-group {each.name} would start with {have[each]} of the {minimum.count} pods that it needs"
    for minimum in minimums:
        if minimum.policy is not None:
            whole = sum(have[each] >= each.size for each in sub_groups.under(minimum.policy))
            if whole < minimum.count:
                return f'it would start with {whole} of the {minimum.count} sub-groups of "{minimum.policy}"'
    return None
