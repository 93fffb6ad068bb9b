"""Which updates of an object matter to jobs that wait."""

from msgspec.structs import replace

from vcpolicy.cluster.objects import Object, Pod, PodGroup, Queue

_ADVANCES = {("pending", "bound"), ("pending", "running"), ("bound", "running"), ("running", "bound")}
_PHASE_ADVANCES = {("Pending", "Inqueue"), ("Pending", "Running"), ("Inqueue", "Running")}


def pod_eases(old: Pod, new: Pod) -> bool:
    """Whether the update could let another job start."""
    if old.state != new.state and (old.state, new.state) not in _ADVANCES:
        return True
    if old.group != new.group or old.request.amounts != new.request.amounts:
        return True
    return bool(old.node) and (old.node, old.labels, old.annotations) != (new.node, new.labels, new.annotations)


def group_eases(old: PodGroup, new: PodGroup) -> bool:
    settled = old.phase == new.phase or (old.phase, new.phase) in _PHASE_ADVANCES
    return not (settled and same(old, replace(new, phase=old.phase, status=old.status)))


def same(old: Object, new: Object) -> bool:
    """Whether the update changes nothing that a decision rests on."""
    if isinstance(old, Queue):
        return replace(new, version=old.version, reported=old.reported) == old
    return replace(new, version=old.version) == old
