"""How busy nodes are, as measured. No API server has these: they come from the policy's `metrics`, or a file."""

from datetime import datetime
from math import inf
from typing import Annotated, ClassVar

from msgspec import Meta

from vcpolicy.cluster import manifests
from vcpolicy.cluster.decoding import identity, seconds_of
from vcpolicy.cluster.objects import Object

Percent = Annotated[float, Meta(ge=0, le=100)]


class UsageManifest(manifests.Manifest):
    cpu: Percent
    memory: Percent
    measured_at: datetime | None = None


class NodeUsage(Object):
    """Of the node with the same name: averages over ten minutes, in percent."""

    kind: ClassVar[str] = "NodeUsage"

    cpu: float
    memory: float
    measured_at: float
    """Infinite where a file does not say, so that it never grows stale."""


def node_usage(manifest: UsageManifest) -> NodeUsage:
    measured_at = seconds_of(manifest.measured_at) if manifest.measured_at else inf
    return NodeUsage(*identity(manifest.metadata, False), manifest.cpu, manifest.memory, measured_at)
