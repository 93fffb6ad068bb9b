"""The arguments of `predicates`."""

from typing import Any

from pydantic import Field

from vcpolicy.api import Arguments, Flag


def _switch(name: str, description: str, default: bool = True) -> Any:
    return Field(default, alias=f"predicate.{name}Enable", description=description)


class ShapePoint(Arguments):
    utilization: int = Field(ge=0, le=100)
    score: int = Field(ge=0, le=10)


class PredicatesArguments(Arguments):
    node_affinity: Flag = _switch("NodeAffinity", "Check node selectors and required node affinity.")
    taint_toleration: Flag = _switch("TaintToleration", "Check taints.")
    node_ports: Flag = _switch("NodePorts", "Check host ports.")
    pod_affinity: Flag = _switch("PodAffinity", "Check required pod affinity and anti-affinity.")
    volume_limits: Flag = _switch("NodeVolumeLimits", "Check how many CSI volumes a node can attach.")
    volume_zone: Flag = _switch("VolumeZone", "Check the zone and region labels of bound volumes.")
    topology_spread: Flag = _switch("PodTopologySpread", "Check topology spread constraints.")
    volume_binding: Flag = _switch("VolumeBinding", "Check that claims are bound or can be, and their node affinity.")
    cache: Flag = _switch("Cache", "Accepted for Volcano's sake: filters are always cached.", False)
    volume_weight: int = Field(
        1, alias="volumebinding.weight", description="Accepted for Volcano's sake: storage capacity is not scored."
    )
    volume_shape: list[ShapePoint] = Field(
        default=[], alias="volumebinding.shape", description="Accepted for Volcano's sake, like the weight."
    )
    bind_timeout: int = Field(
        600, alias="volumebinding.bindTimeoutSeconds", ge=0, description="How long a pod waits for its claims to bind."
    )
    filter_timeout: int = Field(
        10, alias="dynamicresources.filterTimeoutSeconds", ge=0, description="Accepted for Volcano's sake."
    )
