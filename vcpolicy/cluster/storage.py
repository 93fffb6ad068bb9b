"""Volumes, their claims and classes, and how many a node can attach."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from msgspec import field

from vcpolicy.cluster.decoding import amounts_at, identity
from vcpolicy.cluster.manifests import LabelSelector, Manifest, NodeSelector, Quantities, Wire
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.selectors import NOTHING, NodeTerm, Requirement, Selector, Value, node_terms_of, selector_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_MIGRATED = {
    "kubernetes.io/aws-ebs": ("aws_elastic_block_store", "ebs.csi.aws.com"),
    "kubernetes.io/azure-disk": ("azure_disk", "disk.csi.azure.com"),
    "kubernetes.io/cinder": ("cinder", "cinder.csi.openstack.org"),
    "kubernetes.io/gce-pd": ("gce_persistent_disk", "pd.csi.storage.gke.io"),
    "kubernetes.io/portworx-volume": ("portworx_volume", "pxd.portworx.com"),
}
"""By provisioner that Kubernetes once had built in: its volumes' field, and the CSI driver that now attaches them."""

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]


class _Storage(Wire):
    storage_class_name: str | None = None
    access_modes: list[AccessMode] | None = None
    volume_mode: Literal["Filesystem", "Block"] | None = None
    volume_attributes_class_name: str | None = None


class _Reference(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Csi(Wire):
    driver: str = ""
    volume_handle: str = ""


class _Affinity(Wire):
    required: NodeSelector | None = None


class _VolumeSpec(_Storage):
    capacity: Quantities | None = None
    claim_ref: _Reference | None = None
    node_affinity: _Affinity | None = None
    csi: _Csi | None = None
    aws_elastic_block_store: Wire | None = None
    azure_disk: Wire | None = None
    cinder: Wire | None = None
    gce_persistent_disk: Wire | None = None
    portworx_volume: Wire | None = None


class _Status(Wire):
    phase: str = ""


class VolumeManifest(Manifest):
    spec: _VolumeSpec
    status: _Status | None = None


class _Requests(Wire):
    requests: Quantities | None = None


class _ClaimSpec(_Storage):
    resources: _Requests | None = None
    selector: LabelSelector | None = None
    volume_name: str | None = None


class ClaimManifest(Manifest):
    spec: _ClaimSpec
    status: _Status | None = None


class _TopologyLabel(Wire):
    key: str
    values: list[str]


class _Topology(Wire):
    match_label_expressions: list[_TopologyLabel] | None = None


class ClassManifest(Manifest):
    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] | None = None
    allowed_topologies: list[_Topology] | None = None


class _Count(Wire):
    count: int | None = None


class _Driver(Wire):
    name: str
    allocatable: _Count | None = None


class _Drivers(Wire):
    drivers: list[_Driver] | None = None


class CSINodeManifest(Manifest):
    spec: _Drivers = field(default_factory=_Drivers)


class _Source(Wire):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Wire):
    attacher: str
    node_name: str
    source: _Source


class AttachmentManifest(Manifest):
    spec: _AttachmentSpec


class Storage(Value, frozen=True):
    """What a volume offers, or a claim asks for."""

    storage_class: str
    size: int
    access_modes: frozenset[str]
    block: bool
    attributes_class: str

    def suffices_for(self, wanted: "Storage", kept: bool = False) -> bool:
        """Of a volume that is `kept` for the claim, Kubernetes does not check the access modes."""
        return (
            self.size >= wanted.size
            and (kept or self.access_modes >= wanted.access_modes)
            and (self.storage_class, self.block, self.attributes_class)
            == (wanted.storage_class, wanted.block, wanted.attributes_class)
        )


class PersistentVolume(Object):
    kind: ClassVar[str] = "PersistentVolume"

    storage: Storage
    reach: tuple[NodeTerm, ...] | None
    driver: str
    handle: str
    """What the driver calls it. Several volumes may have the same, and are then attached once."""
    claim: str
    """The key of the claim that it is bound to or kept for."""
    claim_uid: str
    available: bool
    deleting: bool

    def belongs_to(self, claim: "PersistentVolumeClaim") -> bool:
        return self.claim == claim.key and (self.claim_uid == claim.uid or not (self.claim_uid and claim.uid))


class PersistentVolumeClaim(Object):
    kind: ClassVar[str] = "PersistentVolumeClaim"

    storage: Storage
    selector: Selector
    volume: str
    phase: str
    deleting: bool
    made_for: tuple[str, str]
    """The name and UID of the pod whose ephemeral volume it is."""


class StorageClass(Object):
    kind: ClassVar[str] = "StorageClass"

    driver: str
    """Empty if it provisions nothing."""
    waits_for_pod: bool
    reach: tuple[NodeTerm, ...] | None


class CSINode(Object):
    kind: ClassVar[str] = "CSINode"

    limits: Mapping[str, int]
    """How many volumes each driver can attach."""


class VolumeAttachment(Object):
    kind: ClassVar[str] = "VolumeAttachment"

    node: str
    driver: str
    volume: str


def _storage(manifest: VolumeManifest | ClaimManifest, path: str, sizes: Quantities | None) -> Storage:
    spec = manifest.spec
    return Storage(
        (manifest.metadata.annotations or {}).get(_CLASS_ANNOTATION, spec.storage_class_name or ""),
        amounts_at(path, sizes).get("storage", 0),
        frozenset(spec.access_modes or ()),
        spec.volume_mode == "Block",
        spec.volume_attributes_class_name or "",
    )


def volume(manifest: VolumeManifest) -> PersistentVolume:
    spec, owner = manifest.spec, manifest.spec.claim_ref
    migrated = (driver for source, driver in _MIGRATED.values() if getattr(spec, source))
    return PersistentVolume(
        *identity(manifest.metadata, False),
        _storage(manifest, "spec.capacity", spec.capacity),
        node_terms_of(spec.node_affinity.required if spec.node_affinity else None),
        spec.csi.driver if spec.csi else next(migrated, ""),
        (spec.csi and spec.csi.volume_handle) or manifest.metadata.name,
        f"{owner.namespace or 'default'}/{owner.name}" if owner else "",
        owner.uid if owner else "",
        not owner and (manifest.status or _Status()).phase in ("", "Available"),
        manifest.metadata.deletion_timestamp is not None,
    )


def claim(manifest: ClaimManifest) -> PersistentVolumeClaim:
    spec, owners = manifest.spec, manifest.metadata.owner_references or ()
    return PersistentVolumeClaim(
        *identity(manifest.metadata, True),
        _storage(manifest, "spec.resources.requests", spec.resources.requests if spec.resources else None),
        selector_of(spec.selector) if spec.selector else Selector(),
        spec.volume_name or "",
        manifest.status.phase if manifest.status else "",
        manifest.metadata.deletion_timestamp is not None,
        next(((each.name, each.uid) for each in owners if each.controller and each.kind == "Pod"), ("", "")),
    )


def _topology(term: _Topology) -> NodeTerm:
    labels = tuple(Requirement(each.key, "In", frozenset(each.values)) for each in term.match_label_expressions or ())
    return NodeTerm(Selector(labels) if labels else NOTHING)


def storage_class(manifest: ClassManifest) -> StorageClass:
    name = manifest.provisioner
    return StorageClass(
        *identity(manifest.metadata, False),
        _MIGRATED[name][1] if name in _MIGRATED else "" if name == "kubernetes.io/no-provisioner" else name,
        manifest.volume_binding_mode == "WaitForFirstConsumer",
        tuple(map(_topology, manifest.allowed_topologies or ())) or None,
    )


def csi_node(manifest: CSINodeManifest) -> CSINode:
    counts = {each.name: each.allocatable.count for each in manifest.spec.drivers or () if each.allocatable}
    limits = {name: min(max(count, 0), 2**31) for name, count in counts.items() if count is not None}
    return CSINode(*identity(manifest.metadata, False), limits)


def attachment(manifest: AttachmentManifest) -> VolumeAttachment:
    spec = manifest.spec
    head = identity(manifest.metadata, False)
    return VolumeAttachment(*head, spec.node_name, spec.attacher, spec.source.persistent_volume_name or "")
