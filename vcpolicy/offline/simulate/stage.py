"""The objects that the API server, the controllers and the GPU device plugin would make for a simulation."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as changed
from math import ceil, inf
from typing import Any

import msgspec
from msgspec.structs import replace

from vcpolicy.cluster.decoding import Identity
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.nodes import Memo
from vcpolicy.cluster.objects import GROUP_ANNOTATION, ROOT_QUEUE, Node, Object, Pod, PodGroup, PriorityClass, Queue
from vcpolicy.cluster.quantity import GPU, PODS, Amounts, format_amounts
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.documents.schema import suggestion
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.vocabulary import counted
from vcpolicy.errors import InputError
from vcpolicy.offline.simulate.workload import CARD, MODEL_LABEL, Needs, Submission

NUMBER, CORES, PERCENT = (f"volcano.sh/vgpu-{name}" for name in ("number", "cores", "memory-percentage"))
_REGISTER = "volcano.sh/node-vgpu-register"
_SLOTS, _CARD_MIB = 100, 16000


def shares_cards(policy: Policy) -> bool:
    return any(
        use.name == "deviceshare" and use.arguments.model_dump(by_alias=True).get("deviceshare.VGPUEnable")
        for use in policy.plugins()
    )


def plain(amounts: Mapping[str, int]) -> Amounts:
    """As results show them: whole GPUs and shares of cards alike under one name, and no count of pods."""
    kept = {name: amount for name, amount in amounts.items() if name != PODS and "/vgpu-" not in name}
    return kept | {GPU: kept.get(GPU, 0) + amounts[CORES] // 100} if CORES in amounts else kept


def emptied(snapshot: Snapshot) -> Snapshot:
    """Without the jobs, since nobody knows when they would end. Other schedulers' pods, such as daemons, stay."""

    def stays(each: Object) -> bool:
        if isinstance(each, Pod):
            return each.occupies and not each.group and each.scheduler not in snapshot.scheduler_names
        return not isinstance(each, PodGroup)

    objects, notices = list(filter(stays, snapshot.objects)), list(snapshot.notices)
    if gone := sum(isinstance(each, Pod) and not stays(each) for each in snapshot.objects):
        notices.append(f"the simulation starts without the cluster's own jobs ({counted(gone, 'pod')})")
    return changed(snapshot, objects=objects, notices=notices, state={})


def _with_cards(snapshot: Snapshot) -> Iterator[Object]:
    """The same cluster under the vGPU device plugin."""
    taken: Counter[str] = Counter()
    for each in snapshot.objects:
        if isinstance(each, Pod):
            taken[each.node] += each.request.amounts.get(GPU, 0)

    def in_cores(amounts: Amounts) -> Amounts:
        return amounts | {CORES: amounts[GPU] * 100} if GPU in amounts else amounts

    for each in snapshot.objects:
        if isinstance(each, Queue):
            yield replace(
                each, **{key: in_cores(getattr(each, key)) for key in ("capability", "deserved", "guarantee")}
            )
        elif isinstance(each, Node) and GPU in each.allocatable and _REGISTER not in each.annotations:
            cards = max(each.allocatable[GPU] - taken[each.name], 0) // CARD
            listed = "".join(f"{each.name}-{card},{_SLOTS},{_CARD_MIB},NVIDIA,true,hami-core:" for card in range(cards))
            amounts = {GPU: taken[each.name], NUMBER: cards * _SLOTS * CARD}
            amounts |= dict.fromkeys((CORES, PERCENT), cards * 100 * CARD)
            allocatable = {name: amount for name, amount in (each.allocatable | amounts).items() if amount}
            yield replace(each, allocatable=allocatable, annotations={**each.annotations, _REGISTER: listed})
        elif isinstance(each, Node) and _REGISTER in each.annotations:
            whole = sum("," in card for card in each.annotations[_REGISTER].split(":")) * 100 * CARD
            yield replace(each, allocatable={CORES: whole, PERCENT: whole} | each.allocatable)
        else:
            yield each


def missing_objects(snapshot: Snapshot, jobs: Sequence[Submission], file: str) -> Iterator[Object]:
    """A PriorityClass for each number, and the queues if the cluster defines none. Raises InputError for others."""
    queues = {each.name for each in snapshot.objects if isinstance(each, Queue)} | {snapshot.default_queue}
    classes = {each.name for each in snapshot.objects if isinstance(each, PriorityClass)}
    for name, line in {job.queue or snapshot.default_queue: job.line for job in reversed(jobs)}.items():
        if name not in queues and queues - {snapshot.default_queue, ROOT_QUEUE}:
            raise InputError.at(file, f'the cluster has no queue "{name}"; {suggestion(name, sorted(queues))}', line)
        if not any(isinstance(each, Queue) and each.name == name for each in snapshot.objects):
            yield Queue(name, "", name, "", "", 0.0, {}, {})
    for priority, line in {job.priority: job.line for job in reversed(jobs)}.items():
        if isinstance(priority, int):
            yield PriorityClass(name := _class_of(priority), "", name, "", "", 0.0, {}, {}, priority)
        elif priority not in classes:
            raise InputError.at(file, f'the cluster has no PriorityClass "{priority}"; give a number', line)


def _class_of(priority: int | str) -> str:
    return priority if isinstance(priority, str) else f"priority-{priority}"


class Stage:
    """The cluster at the start, and each job's PodGroup and pods."""

    def __init__(self, snapshot: Snapshot, policy: Policy) -> None:
        self._shares = shares_cards(policy)
        self.cluster = changed(
            snapshot, objects=list(_with_cards(snapshot)) if self._shares else snapshot.objects
        ).cluster()
        self._scheduler = snapshot.scheduler_names[0]
        self.templates: Memo[Needs, Pod] = Memo(self._template)
        self._minimums: Memo[tuple[Needs, int], tuple[Amounts, Amounts]] = Memo(self._minimum)

    def _template(self, needs: Needs) -> Pod:
        amounts = dict(needs.amounts)
        if gpu := amounts.pop(GPU, 0):
            cards, percent = ceil(gpu / CARD), min(ceil(gpu / 10), 100)
            shared = {NUMBER: cards * CARD, CORES: percent * CARD, PERCENT: percent * CARD}
            amounts |= shared if self._shares else {GPU: cards * CARD}
        container = {"name": "main", "resources": {"requests": format_amounts(amounts)}}
        spec: dict[str, Any] = {"schedulerName": self._scheduler, "containers": [container]}
        if needs.models:
            terms = [{"matchExpressions": [{"key": MODEL_LABEL, "operator": "In", "values": needs.models}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            spec["affinity"] = {"nodeAffinity": required}
        pod = KINDS[Pod.kind].decode(msgspec.json.encode({"metadata": {"name": "template"}, "spec": spec}))
        assert isinstance(pod, Pod)
        return pod

    def held_by(self, needs: Needs) -> Amounts:
        """What such a pod takes, as results show it."""
        amounts = dict(needs.amounts)
        if gpu := amounts.get(GPU):
            step = 10 if self._shares else CARD
            amounts[GPU] = ceil(gpu / step) * step
        return amounts

    def _minimum(self, key: tuple[Needs, int]) -> tuple[Amounts, Amounts]:
        amounts = {name: amount * key[1] for name, amount in self.templates[key[0]].request.amounts.items()}
        return amounts, amounts | {f"requests.{name}": amount for name, amount in amounts.items() if name != PODS}

    def group(self, job: Submission, now: float) -> PodGroup:
        minimum, usage = self._minimums[job.needs, job.pods]
        head: Identity = (f"{job.namespace}/{job.name}", job.namespace, job.name, "", "", now, {}, {})
        return PodGroup(*head, job.queue, "Pending", job.pods, minimum, _class_of(job.priority), {}, usage)

    def pods(self, job: Submission, group: PodGroup, now: float) -> list[Pod]:
        first = replace(
            self.templates[job.needs],
            key=f"{group.key}-0",
            namespace=job.namespace,
            name=f"{job.name}-0",
            created=now,
            annotations={GROUP_ANNOTATION: job.name},
            group=group.key,
            rank=(0, now, "", ""),
            priority_class=group.priority_class,
            active_deadline=None if job.limit == inf else ceil(job.limit),
            grace_period=ceil(job.grace),
        )
        others = (
            replace(first, key=f"{group.key}-{index}", name=f"{job.name}-{index}", rank=(index, now, "", ""))
            for index in range(1, job.pods)
        )
        return [first, *others]
