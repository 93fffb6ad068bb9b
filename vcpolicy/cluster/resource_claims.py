"""Dynamic resource allocation: the claims on devices."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from vcpolicy.cluster.decoding import amounts_at, identity
from vcpolicy.cluster.devices import Selecting, first_set
from vcpolicy.cluster.manifests import Manifest, NodeSelector, Quantities, Toleration, Wire
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.preparation import DeviceId
from vcpolicy.cluster.quantity import Amounts, add_to, scale_of
from vcpolicy.cluster.selectors import NodeTerm, Value, node_terms_of

DEVICE_CLASS = "deviceclass/"
"""With a class's name after it, the resource under which a queue counts its devices."""


class _Capacity(Wire):
    requests: Quantities | None = None


class _Toleration(Wire):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "None", "NoSchedule", "NoExecute"] = ""


class _Exactly(Selecting, kw_only=True):
    name: str = ""
    device_class_name: str
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    admin_access: bool | None = None
    tolerations: list[_Toleration] | None = None
    capacity: _Capacity | None = None


class _Request(Wire):
    name: str
    exactly: _Exactly | None = None
    first_available: list[_Exactly] | None = None


class _Constraint(Wire):
    requests: list[str] | None = None
    match_attribute: str | None = None


class _Wanted(Wire):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None


class _Spec(Wire):
    devices: _Wanted = field(default_factory=_Wanted)


class _Result(Wire):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    binding_conditions: list[str] | None = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results = field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _Consumer(Wire):
    uid: str = ""


class _Status(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class ClaimManifest(Manifest):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status | None = None


class DeviceRequest(Value, frozen=True):
    name: str
    """`request/subrequest` for an entry of `firstAvailable`."""
    device_class: str
    selectors: tuple[str, ...]
    count: int
    """0 for all that match."""
    tolerations: tuple[Toleration, ...]
    admin: bool
    """It may have devices that are in use, and keeps them from nobody."""


class SameAttribute(Value, frozen=True):
    attribute: str
    requests: frozenset[str]
    """Empty for all."""

    def binds(self, request: DeviceRequest) -> bool:
        return not self.requests or not self.requests.isdisjoint([request.name, request.name.partition("/")[0]])


class ResourceClaim(Object):
    kind: ClassVar[str] = "ResourceClaim"

    requests: tuple[tuple[DeviceRequest, ...], ...]
    """Each as the ways to meet it, best first."""
    constraints: tuple[SameAttribute, ...]
    capacity: Mapping[str, Amounts]
    """What each device of a request must give of its consumable capacity."""
    unsupported: str
    """A field that vcpolicy does not evaluate, if one stands between the claim and its use."""
    allocated: tuple[tuple[str, DeviceId], ...] | None
    """The devices that it keeps from others, each with its request's name; None until it is allocated."""
    reach: tuple[NodeTerm, ...] | None
    consumers: frozenset[str]
    """The UIDs that it is reserved for."""
    deleting: bool

    def amounts(self, consumable: bool) -> Amounts:
        """What it counts against a queue. Until it is allocated, a request counts as the most that any way takes."""
        total: Amounts = {}
        for ways in self.requests:
            most: Amounts = {}
            for way in (each for each in ways if not each.admin):
                count = way.count if self.allocated is None else sum(name == way.name for name, _ in self.allocated)
                each = {DEVICE_CLASS + way.device_class: 1000}
                for name, size in self.capacity.get(way.name, {}).items() if consumable else ():
                    each[f"{name}.{DEVICE_CLASS}{way.device_class}"] = size * 1000 // scale_of(name)
                most |= {name: max(amount * count, most.get(name, 0)) for name, amount in each.items()}
            add_to(total, most)
        return total


def _ways(request: _Request) -> dict[str, _Exactly]:
    if request.exactly:
        return {request.name: request.exactly}
    return {f"{request.name}/{each.name}": each for each in request.first_available or ()}


def _request(name: str, way: _Exactly) -> DeviceRequest:
    count = 0 if way.allocation_mode == "All" else way.count or 1
    tolerations = tuple(
        Toleration(t.key, t.operator, t.value, t.effect) for t in way.tolerations or () if t.effect != "None"
    )
    return DeviceRequest(name, way.device_class_name, way.expressions(), count, tolerations, bool(way.admin_access))


def resource_claim(manifest: ClaimManifest) -> ResourceClaim:
    wanted, status = manifest.spec.devices, manifest.status or _Status()
    requests = list(map(_ways, wanted.requests or ()))
    constraints = tuple(
        SameAttribute(each.match_attribute or "", frozenset(each.requests or ())) for each in wanted.constraints or ()
    )
    capacity = {
        name: amounts_at("spec.devices.requests", way.capacity.requests)
        for ways in requests
        for name, way in ways.items()
        if way.capacity
    }
    allocation, allocated = status.allocation, None
    if allocation:
        results = allocation.devices.results or ()
        allocated = tuple((r.request, DeviceId(r.driver, r.pool, r.device)) for r in results if not r.admin_access)
        unsupported = {"bindingConditions": any(each.binding_conditions for each in results)}
    else:
        unsupported = {
            "a request without `exactly` or `firstAvailable`": not all(requests),
            "capacity": any(capacity.values()),
            "a constraint other than matchAttribute": not all(each.attribute for each in constraints),
        }
    return ResourceClaim(
        *identity(manifest.metadata, True),
        tuple(tuple(map(_request, ways, ways.values())) for ways in requests),
        constraints,
        capacity,
        first_set(unsupported),
        allocated,
        node_terms_of(allocation.node_selector) if allocation else None,
        frozenset(each.uid for each in status.reserved_for or ()),
        manifest.metadata.deletion_timestamp is not None,
    )
