"""A PodGroup with its pods, and what they add to their queue."""

from dataclasses import dataclass, field

from vcpolicy.cluster.objects import Pod, PodGroup
from vcpolicy.cluster.quantity import Amounts, add_to, excess
from vcpolicy.cluster.requests import total_of

QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"
"""The name of a scheduling gate, and of the annotation with which a pod asks for it."""
_NOTHING: Amounts = {}


def opens_with_quota(pod: Pod) -> bool:
    return pod.gates == (QUEUE_GATE,) and pod.annotations.get(QUEUE_GATE) == "true"


def lone_job_key(pod: Pod) -> str:
    """The job of a pod that names no PodGroup. No PodGroup can have this name."""
    return f"{pod.namespace}/pod:{pod.name}"


def job_key_of(pod: Pod) -> str:
    return pod.group or lone_job_key(pod)


def implied_group(pod: Pod) -> PodGroup:
    """The PodGroup that Volcano's controller would make for the pod."""
    head = (lone_job_key(pod), pod.namespace, f"pod:{pod.name}", pod.uid, "", pod.created, pod.labels, pod.annotations)
    amounts = pod.request.amounts
    usage = amounts | {f"requests.{resource}": amount for resource, amount in amounts.items()}
    # Nothing stores its phase. Room is kept only for a pod that was admitted, so a nomination shows that.
    phase = "Running" if pod.state != "pending" else "Inqueue" if pod.nominated else "Pending"
    queue = pod.annotations.get(QUEUE_ANNOTATION, "")
    return PodGroup(*head, queue, phase, 1, amounts, pod.priority_class, quota_usage=usage, implied=True)  # type: ignore[arg-type]


def _total(pods: list[Pod]) -> Amounts:
    if len(pods) > 1:
        return total_of([pod.request for pod in pods])
    return pods[0].request.amounts if pods else _NOTHING


class JobRecord:
    """Everything but `group` and `pods` is worked out by `tally`, after a change."""

    __slots__ = (
        "allocated",
        "elastic",
        "failed",
        "foreign",
        "gated",
        "granted",
        "group",
        "key",
        "pending",
        "placed",
        "pods",
        "queue",
        "reserved",
        "reserving",
        "revision",
        "succeeded",
        "wanted",
    )

    def __init__(self, key: str) -> None:
        self.key = key
        self.group: PodGroup | None = None
        self.pods: dict[str, Pod] = {}
        self.queue = ""
        self.revision = 0
        self.reserving = False
        """Whether `reserved` counts against its queue. The store decides."""

    def tally(self, schedulers: frozenset[str], default_queue: str) -> None:
        pending: list[Pod] = []
        gated: list[Pod] = []
        placed: list[Pod] = []
        succeeded = failed = others = 0
        self.granted = _NOTHING
        """Requested by waiting pods that are through the queue gate."""
        through = False
        for pod in self.pods.values():
            state = pod.state
            if pod.scheduler not in schedulers:
                others += 1
                if state == "pending":
                    continue
            if state == "pending":
                (gated if pod.gates else pending).append(pod)
                through = through or QUEUE_GATE in pod.annotations
            elif state == "running" or state == "bound":
                placed.append(pod)
            elif state == "succeeded":
                succeeded += 1
            elif state == "failed":
                failed += 1
        self.pending, self.gated, self.placed, self.succeeded, self.failed = pending, gated, placed, succeeded, failed
        self.foreign = others > 0 and others == len(self.pods)
        """All of its pods belong to other schedulers."""
        self.allocated = self.elastic = _total(placed)
        self.wanted = _total(pending + gated if gated else pending)
        if through:
            self.granted = _total([pod for pod in pending if pod.annotations.get(QUEUE_GATE) == "true"])
        self.reserved = _NOTHING
        """What admission has set aside for it and its pods do not hold yet."""
        group = self.group
        self.queue = (group.queue or default_queue) if group else ""
        if group and group.min_resources:
            self.elastic = excess(self.allocated, group.min_resources)
            if group.phase == "Inqueue" or (group.phase == "Running" and len(placed) >= group.min_member):
                self.reserved = self.still_to_reserve()

    def still_to_reserve(self) -> Amounts:
        if not (self.group and self.group.min_resources):
            return _NOTHING
        held_back = [pod for pod in self.gated if pod.gates != (QUEUE_GATE,)]
        return excess(excess(self.group.min_resources, self.allocated), _total(held_back))

    @property
    def started(self) -> int:
        """Pods that count towards its minimums: bound, running or succeeded."""
        return len(self.placed) + self.succeeded

    @property
    def unbound(self) -> int:
        """Pods that wait, behind a gate or not."""
        return len(self.pending) + len(self.gated)

    @property
    def waits(self) -> bool:
        """Whether the scheduler owes it anything: admission, or nodes for its pods."""
        if self.foreign:
            return False
        return bool(self.pending or self.gated) or (self.group is not None and self.group.phase == "Pending")


@dataclass(slots=True)
class QueueTotals:
    jobs: int = 0
    allocated: Amounts = field(default_factory=dict)
    wanted: Amounts = field(default_factory=dict)
    """By pods that wait."""
    elastic: Amounts = field(default_factory=dict)
    """Allocated beyond the jobs' `minResources`."""
    reserved: Amounts = field(default_factory=dict)
    """Set aside by admission, for pods that do not hold it yet."""
    granted: int = 0
    """Jobs with waiting pods that are through the queue gate."""

    def count(self, job: JobRecord, sign: int) -> None:
        self.jobs += sign
        if job.allocated:
            add_to(self.allocated, job.allocated, sign)
            add_to(self.elastic, job.elastic, sign)
        if job.reserving:
            add_to(self.reserved, job.reserved, sign)
        if job.wanted:
            add_to(self.wanted, job.wanted, sign)
            self.granted += sign if job.granted else 0
