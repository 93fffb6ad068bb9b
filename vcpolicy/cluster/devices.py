"""Dynamic resource allocation: devices, their classes and the claims on them."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from vcpolicy.cluster.decoding import amounts_at, identity
from vcpolicy.cluster.manifests import Manifest, NodeSelector, Quantities, Wire
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.preparation import DeviceId
from vcpolicy.cluster.quantity import Amounts, Quantity
from vcpolicy.cluster.selectors import NodeTerm, Requirement, Selector, Value, node_terms_of


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


class _ClassSpec(Wire):
    selectors: list[_Selector] | None = None


class ClassManifest(Manifest):
    spec: _ClassSpec = field(default_factory=_ClassSpec)


class Attribute(Wire, frozen=True):  # type: ignore[misc]
    """Has one of its fields."""

    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Capacity(Wire):
    value: Quantity


class _Taint(Wire):
    effect: str = ""


class _Reach(Wire):
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool | None = None


class _Device(_Reach):
    name: str = ""
    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, _Capacity] | None = None
    taints: list[_Taint] | None = None
    consumes_counters: list[Wire] | None = None
    allow_multiple_allocations: bool | None = None
    binding_conditions: list[str] | None = None
    binds_to_node: bool | None = None
    basic: Wire | None = None


class _Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(_Reach, kw_only=True):
    driver: str
    pool: _Pool
    devices: list[_Device] | None = None


class SliceManifest(Manifest):
    spec: _SliceSpec


class _CapacityRequests(Wire):
    requests: Quantities | None = None


class _Exactly(Wire):
    device_class_name: str
    selectors: list[_Selector] | None = None
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    admin_access: bool | None = None
    tolerations: list[Wire] | None = None
    capacity: _CapacityRequests | None = None


class _Request(Wire):
    name: str
    exactly: _Exactly | None = None
    first_available: list[Wire] | None = None


class _Constraint(Wire):
    requests: list[str] | None = None
    match_attribute: str | None = None


class _Wanted(Wire):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None


class _ClaimSpec(Wire):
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


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class ClaimManifest(Manifest):
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _ClaimStatus | None = None


class DeviceClass(Object):
    kind: ClassVar[str] = "DeviceClass"

    selectors: tuple[str, ...]


class Traits(Value, frozen=True):
    """All that a selector can see of a device. Names carry their domain."""

    driver: str
    attributes: tuple[tuple[str, Attribute], ...]
    capacity: tuple[tuple[str, str], ...]


class Device(Value, frozen=True):
    id: DeviceId
    traits: Traits
    reach: tuple[NodeTerm, ...] | None
    tainted: bool
    unsupported: str
    """A field of it that vcpolicy does not evaluate, if it has one."""


class ResourceSlice(Object):
    kind: ClassVar[str] = "ResourceSlice"

    pool: tuple[str, str]
    """The driver's name and the pool's."""
    generation: int
    slices: int
    """How many make up the pool."""
    reach: tuple[NodeTerm, ...] | None
    devices: tuple[Device, ...]


class DeviceRequest(Value, frozen=True):
    name: str
    device_class: str
    selectors: tuple[str, ...]
    count: int
    """0 for all that match."""


class SameAttribute(Value, frozen=True):
    attribute: str
    requests: frozenset[str]
    """Empty for all."""


class ResourceClaim(Object):
    kind: ClassVar[str] = "ResourceClaim"

    requests: tuple[DeviceRequest, ...]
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


def only_node(name: str) -> tuple[NodeTerm, ...]:
    return (NodeTerm(Selector(), Selector((Requirement("metadata.name", "In", frozenset([name])),))),)


def _expressions(selectors: list[_Selector] | None) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in selectors or ())


def _first_set(fields: Mapping[str, object]) -> str:
    return next((name for name, value in fields.items() if value), "")


def device_class(manifest: ClassManifest) -> DeviceClass:
    return DeviceClass(*identity(manifest.metadata, False), _expressions(manifest.spec.selectors))


def _reach(holder: _Reach) -> tuple[NodeTerm, ...] | None:
    if holder.node_name:
        return only_node(holder.node_name)
    return None if holder.all_nodes else node_terms_of(holder.node_selector) or ()


def _device(each: _Device, spec: _SliceSpec, reach: tuple[NodeTerm, ...] | None) -> Device:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{spec.driver}/{name}"

    capacity = {name: size.value for name, size in (each.capacity or {}).items()}
    amounts_at("spec.devices", capacity)
    traits = Traits(
        spec.driver,
        tuple((qualified(name), value) for name, value in (each.attributes or {}).items()),
        tuple((qualified(name), str(size)) for name, size in capacity.items()),
    )
    unsupported = {
        "consumesCounters": each.consumes_counters,
        "allowMultipleAllocations": each.allow_multiple_allocations,
        "bindingConditions": each.binding_conditions,
        "bindsToNode": each.binds_to_node,
        "basic (resource.k8s.io/v1beta1)": each.basic,
    }
    tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in each.taints or ())
    name = DeviceId(spec.driver, spec.pool.name, each.name)
    return Device(name, traits, _reach(each) if reach == () else reach, tainted, _first_set(unsupported))


def resource_slice(manifest: SliceManifest) -> ResourceSlice:
    spec, pool, reach = manifest.spec, manifest.spec.pool, _reach(manifest.spec)
    devices = tuple(_device(each, spec, reach) for each in spec.devices or ())
    head = identity(manifest.metadata, False)
    return ResourceSlice(*head, (spec.driver, pool.name), pool.generation, pool.resource_slice_count, reach, devices)


def resource_claim(manifest: ClaimManifest) -> ResourceClaim:
    wanted, status = manifest.spec.devices, manifest.status or _ClaimStatus()
    exact = {each.name: each.exactly for each in wanted.requests or () if each.exactly}
    requests = tuple(
        DeviceRequest(
            name,
            each.device_class_name,
            _expressions(each.selectors),
            0 if each.allocation_mode == "All" else each.count or 1,
        )
        for name, each in exact.items()
    )
    constraints = tuple(
        SameAttribute(each.match_attribute or "", frozenset(each.requests or ())) for each in wanted.constraints or ()
    )
    capacity = {
        name: amounts_at("spec.devices.requests", each.capacity.requests)
        for name, each in exact.items()
        if each.capacity
    }
    allocation, allocated = status.allocation, None
    unsupported: dict[str, object]
    if allocation:
        results = allocation.devices.results or ()
        allocated = tuple((r.request, DeviceId(r.driver, r.pool, r.device)) for r in results if not r.admin_access)
        unsupported = {"bindingConditions": any(each.binding_conditions for each in results)}
    else:
        unsupported = {
            "firstAvailable": any(each.first_available for each in wanted.requests or ()),
            "a request without `exactly`": len(exact) < len(wanted.requests or ()),
            "adminAccess": any(each.admin_access for each in exact.values()),
            "tolerations": any(each.tolerations for each in exact.values()),
            "capacity": any(capacity.values()),
            "a constraint other than matchAttribute": not all(each.attribute for each in constraints),
        }
    return ResourceClaim(
        *identity(manifest.metadata, True),
        requests,
        constraints,
        capacity,
        _first_set(unsupported),
        allocated,
        node_terms_of(allocation.node_selector) if allocation else None,
        frozenset(each.uid for each in status.reserved_for or ()),
        manifest.metadata.deletion_timestamp is not None,
    )
