"""What a pod is given besides its node, and so what must be written before it is bound."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from vcpolicy.cluster.selectors import NodeTerm, Value


class VolumeChoice(Value, frozen=True):
    claim: str
    """The key of a PersistentVolumeClaim that is not bound yet."""
    volume: str = ""
    """Empty if one is to be provisioned for the pod's node."""


class DeviceId(Value, frozen=True):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return f"{self.driver}/{self.pool}/{self.name}"


class DeviceChoice(Value, frozen=True):
    """A ResourceClaim to reserve for the pod, and to allocate unless it already is."""

    claim: str
    devices: tuple[tuple[str, DeviceId], ...] = ()
    """Each with the name of the request that it meets."""
    reach: tuple[NodeTerm, ...] | None = None
    """The nodes that can use all of the devices; None for every node."""
    allocates: bool = True
    """False if the cluster showed the claim with these devices."""
    admin: tuple[str, ...] = ()
    """The requests with admin access."""

    def taken(self) -> list[DeviceId]:
        """The devices that it keeps from others."""
        return [device for request, device in self.devices if request not in self.admin]


class Preparation(Struct, frozen=True, gc=False):
    annotations: Mapping[str, str] = {}
    """They are part of the bind itself, so no pod has them without its node."""
    volumes: tuple[VolumeChoice, ...] = ()
    devices: tuple[DeviceChoice, ...] = ()
    lock: str = ""
    """A node annotation to take first, which the node's device plugin gives back."""
    seconds: float = 0
    """How long the pod may hold its room while it waits for these."""

    def joined(self, other: "Preparation") -> "Preparation":
        return Preparation(
            {**self.annotations, **other.annotations},
            self.volumes + other.volumes,
            self.devices + other.devices,
            self.lock or other.lock,
            max(self.seconds, other.seconds),
        )

    def to_json(self) -> dict[str, Any]:
        parts = {
            "annotations": dict(self.annotations),
            "volumes": [{"claim": each.claim, "volume": each.volume or None} for each in self.volumes],
            "resourceClaims": [
                {"claim": each.claim, "devices": [str(device) for _, device in each.devices]} for each in self.devices
            ],
            "nodeLock": self.lock,
        }
        return {name: part for name, part in parts.items() if part}
