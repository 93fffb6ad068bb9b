"""The arguments of `deviceshare`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vcpolicy.api import Arguments, Flag


def _key(name: str, default: object, description: str, **limits: Any) -> Any:
    return Field(default, alias=f"deviceshare.{name}", description=description, **limits)


def _off(enabled: bool) -> bool:
    if enabled:
        raise ValueError("vcpolicy cannot share Ascend NPUs; keep Volcano for the pods that need them")
    return enabled


Ascend = Annotated[Flag, AfterValidator(_off)]


class DeviceShareArguments(Arguments):
    virtual: Flag = _key("VGPUEnable", False, "Share cards by `volcano.sh/vgpu-number`, `-memory` and `-cores`.")
    by_memory: Flag = _key("GPUSharingEnable", False, "Share cards by `volcano.sh/gpu-memory`.")
    by_number: Flag = _key("GPUNumberEnable", False, "Assign whole cards by `volcano.sh/gpu-number`.")
    node_lock: Flag = _key("NodeLockEnable", False, "Bind one pod to a node until its device plugin has seen it.")
    policy: Literal["", "binpack", "spread"] = _key("SchedulePolicy", "", "Which of a node's vGPU cards a pod gets.")
    weight: int = _key("ScheduleWeight", 0, "Multiplies the score that the same policy gives to nodes.", ge=0)
    exclusive: list[dict[str, str]] = _key(
        "GPUExclusiveRules", [], "Sets of labels. Two pods that both have one set share no vGPU card."
    )
    ascend_mind_cluster: Ascend = _key("AscendMindClusterVNPUEnable", False, "Must be false: Ascend is not supported.")
    ascend_hami: Ascend = _key("AscendHAMiVNPUEnable", False, "Must be false: Ascend is not supported.")
    geometries: str = _key("KnownGeometriesCMName", "volcano-vgpu-device-config", "Not read: MIG is not supported.")
    geometries_namespace: str = _key("KnownGeometriesCMNamespace", "kube-system", "Not read, like the name.")

    @model_validator(mode="after")
    def _one_way_to_share(self) -> Self:
        if self.virtual + self.by_memory + self.by_number > 1:
            raise ValueError("turn on only one of deviceshare.VGPUEnable, GPUSharingEnable and GPUNumberEnable")
        return self
