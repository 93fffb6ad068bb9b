"""The kinds of object that scheduling reads: where the API serves each, and how it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec

from vcpolicy.cluster import decoding, devices, hypernodes, manifests, numa, objects, resource_claims, storage, usage

VOLCANO = "scheduling.volcano.sh/v1beta1"
_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"


class ManifestError(ValueError):
    """A manifest cannot be used. `path` is the field at fault, such as `spec.containers[0].resources`, or empty."""

    def __init__(self, text: str) -> None:
        self.problem, _, path = text.partition(" - at `$")
        self.path = path.strip("`.")
        super().__init__(f"{self.path}: {self.problem}" if self.path else self.problem)


@dataclass(frozen=True)
class Kind:
    name: str
    api_version: str
    plural: str
    namespaced: bool
    manifest: type[manifests.Manifest]
    convert: Callable[[Any], objects.Object]
    served: bool = True
    """False for a kind of our own, which no API server has."""

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(self.manifest)

    def decode(self, text: bytes | msgspec.Raw) -> objects.Object:
        """The object in a JSON manifest. Raises ManifestError."""
        try:
            return self.convert(self._decoder.decode(text))
        except (ValueError, OverflowError) as error:
            raise ManifestError(str(error)) from None


def _selecting(model: type[objects.Selecting], api_version: str, manifest: type[manifests.Manifest]) -> Kind:
    return Kind(model.kind, api_version, f"{model.kind.lower()}s", True, manifest, partial(decoding.selecting, model))


KINDS = {
    kind.name: kind
    for kind in (
        Kind("Pod", "v1", "pods", True, manifests.Pod, decoding.pod),
        Kind("Node", "v1", "nodes", False, manifests.Node, decoding.node),
        Kind("PodGroup", VOLCANO, "podgroups", True, manifests.PodGroup, decoding.pod_group),
        Kind("Queue", VOLCANO, "queues", False, manifests.Queue, decoding.queue),
        Kind("Namespace", "v1", "namespaces", False, manifests.Manifest, decoding.namespace),
        Kind("ResourceQuota", "v1", "resourcequotas", True, manifests.ResourceQuota, decoding.resource_quota),
        Kind(
            "PriorityClass",
            "scheduling.k8s.io/v1",
            "priorityclasses",
            False,
            manifests.PriorityClass,
            decoding.priority_class,
        ),
        Kind(
            "PodDisruptionBudget",
            "policy/v1",
            "poddisruptionbudgets",
            True,
            manifests.PodDisruptionBudget,
            decoding.disruption_budget,
        ),
        Kind("PersistentVolume", "v1", "persistentvolumes", False, storage.VolumeManifest, storage.volume),
        Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True, storage.ClaimManifest, storage.claim),
        Kind("StorageClass", _STORAGE, "storageclasses", False, storage.ClassManifest, storage.storage_class),
        Kind("CSINode", _STORAGE, "csinodes", False, storage.CSINodeManifest, storage.csi_node),
        Kind("VolumeAttachment", _STORAGE, "volumeattachments", False, storage.AttachmentManifest, storage.attachment),
        Kind("DeviceClass", _RESOURCE, "deviceclasses", False, devices.ClassManifest, devices.device_class),
        Kind("ResourceSlice", _RESOURCE, "resourceslices", False, devices.SliceManifest, devices.resource_slice),
        Kind(
            "ResourceClaim",
            _RESOURCE,
            "resourceclaims",
            True,
            resource_claims.ClaimManifest,
            resource_claims.resource_claim,
        ),
        Kind(
            "DeviceTaintRule",
            "resource.k8s.io/v1alpha3",
            "devicetaintrules",
            False,
            devices.TaintRuleManifest,
            devices.taint_rule,
        ),
        Kind(
            "Numatopology",
            "nodeinfo.volcano.sh/v1alpha1",
            "numatopologies",
            False,
            numa.TopologyManifest,
            numa.topology,
        ),
        Kind(
            "HyperNode",
            "topology.volcano.sh/v1alpha1",
            "hypernodes",
            False,
            hypernodes.HyperNodeManifest,
            hypernodes.hyper_node,
        ),
        Kind("NodeUsage", "vcpolicy/v1", "nodeusages", False, usage.UsageManifest, usage.node_usage, served=False),
        _selecting(objects.Service, "v1", manifests.Service),
        _selecting(objects.ReplicationController, "v1", manifests.Service),
        _selecting(objects.ReplicaSet, "apps/v1", manifests.Controller),
        _selecting(objects.StatefulSet, "apps/v1", manifests.Controller),
    )
}
