"""A node's NUMA layout, as Volcano's resource exporter reports it."""

import re
from collections import Counter
from typing import ClassVar

from msgspec import field

from vcpolicy.cluster.decoding import amounts_at, identity
from vcpolicy.cluster.manifests import Manifest, Quantities, Wire
from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.quantity import CPU

_RANGE = re.compile(r"\s*([0-9]{1,6})(?:-([0-9]{1,6}))?\s*")


class _Cpus(Wire):
    allocatable: str | int = ""


class _Place(Wire):
    numa: int = 0
    socket: int = 0
    core: int = 0


class _Spec(Wire):
    policies: dict[str, str] | None = None
    res_reserved: Quantities | None = None
    numares: dict[str, _Cpus] | None = None
    cpu_detail: dict[int, _Place] | None = None


class TopologyManifest(Manifest):
    spec: _Spec = field(default_factory=_Spec)


class Numatopology(Object):
    """Has its node's name."""

    kind: ClassVar[str] = "Numatopology"

    static: bool
    """Whether the kubelet gives whole cpus to containers."""
    policy: str
    cpus: tuple[int, ...]
    """By NUMA node."""
    free: tuple[int, ...]
    """Those that no container has and the system does not reserve."""


def _ranges(text: str) -> list[range]:
    matches = [_RANGE.fullmatch(part) for part in text.split(",") if part.strip()]
    if not all(matches):
        raise ValueError(f'"{text[:50]}" is not a list of cpus, such as 0-3,8 - at `$.spec.numares.cpu.allocatable`')
    return [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]


def topology(manifest: TopologyManifest) -> Numatopology:
    spec = manifest.spec
    places, policies = spec.cpu_detail or {}, spec.policies or {}
    listed = _ranges(str((spec.numares or {}).get(CPU, _Cpus()).allocatable))
    reserved = -(-amounts_at("spec.resReserved", spec.res_reserved).get(CPU, 0) // 1000)
    # The kubelet reserves whole cores from the lowest up.
    usable = sorted(places, key=lambda cpu: (places[cpu].socket, places[cpu].core, cpu))[reserved:]
    cpus = Counter(place.numa for place in places.values())
    free = Counter(places[cpu].numa for cpu in usable if any(cpu in each for each in listed))
    return Numatopology(
        *identity(manifest.metadata, False),
        policies.get("CPUManagerPolicy") == "static",
        policies.get("TopologyManagerPolicy") or "none",
        tuple(cpus[cell] for cell in sorted(cpus)),
        tuple(free[cell] for cell in sorted(cpus)),
    )
