"""Dynamic resource allocation: devices, their classes and their taints."""

from collections.abc import Mapping
from typing import ClassVar, Final

from msgspec import field

from vcpolicy.cluster.decoding import amounts_at, identity
from vcpolicy.cluster.manifests import Manifest, NodeSelector, Taint, Wire
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.preparation import DeviceId
from vcpolicy.cluster.quantity import Quantity
from vcpolicy.cluster.selectors import NodeTerm, Requirement, Selector, Value, node_terms_of

_REPELLING: Final = ("NoSchedule", "NoExecute")


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


class Selecting(Wire):
    selectors: list[_Selector] | None = None

    def expressions(self) -> tuple[str, ...]:
        return tuple(each.cel.expression for each in self.selectors or ())


class ClassManifest(Manifest):
    spec: Selecting = field(default_factory=Selecting)


class Attribute(Wire, frozen=True):  # type: ignore[misc]
    """Has one of its fields."""

    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Capacity(Wire):
    value: Quantity


class _Taint(Wire):
    key: str = ""
    value: str = ""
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


class _RuleSelector(Selecting):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None


class _RuleSpec(Wire):
    taint: _Taint
    device_selector: _RuleSelector | None = None


class TaintRuleManifest(Manifest):
    spec: _RuleSpec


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
    taints: tuple[Taint, ...]
    """Those that keep claims away."""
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


class DeviceTaintRule(Object):
    """It taints the devices that meet all that it states."""

    kind: ClassVar[str] = "DeviceTaintRule"

    taints: tuple[Taint, ...]
    """Its taint, if that keeps claims away."""
    driver: str | None
    pool: str | None
    device: str | None
    device_class: str | None
    selectors: tuple[str, ...]

    def names(self, device: DeviceId) -> bool:
        stated = zip((self.driver, self.pool, self.device), (device.driver, device.pool, device.name), strict=True)
        return all(wanted in (None, actual) for wanted, actual in stated)


def only_node(name: str) -> tuple[NodeTerm, ...]:
    return (NodeTerm(Selector(), Selector((Requirement("metadata.name", "In", frozenset([name])),))),)


def _repelling(taints: list[_Taint] | None) -> tuple[Taint, ...]:
    """As in Kubernetes, any other effect is for information."""
    return tuple(Taint(t.key, effect, t.value) for t in taints or () for effect in _REPELLING if effect == t.effect)


def first_set(fields: Mapping[str, object]) -> str:
    return next((name for name, value in fields.items() if value), "")


def device_class(manifest: ClassManifest) -> DeviceClass:
    return DeviceClass(*identity(manifest.metadata, False), manifest.spec.expressions())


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
    name = DeviceId(spec.driver, spec.pool.name, each.name)
    return Device(name, traits, _reach(each) if reach == () else reach, _repelling(each.taints), first_set(unsupported))


def resource_slice(manifest: SliceManifest) -> ResourceSlice:
    spec, pool, reach = manifest.spec, manifest.spec.pool, _reach(manifest.spec)
    devices = tuple(_device(each, spec, reach) for each in spec.devices or ())
    head = identity(manifest.metadata, False)
    return ResourceSlice(*head, (spec.driver, pool.name), pool.generation, pool.resource_slice_count, reach, devices)


def taint_rule(manifest: TaintRuleManifest) -> DeviceTaintRule:
    # The API reference says that a rule without a selector matches nothing, but kube-scheduler taints every device.
    chosen = manifest.spec.device_selector or _RuleSelector()
    names = chosen.driver, chosen.pool, chosen.device, chosen.device_class_name
    return DeviceTaintRule(
        *identity(manifest.metadata, False), _repelling([manifest.spec.taint]), *names, chosen.expressions()
    )
