"""The PersistentVolumeClaims and ResourceClaims that a pod names."""

from msgspec import Struct

from vcpolicy.cluster import manifests


class Claims(Struct, frozen=True, gc=False):
    """Each is a claim's key, and is listed once."""

    volumes: tuple[str, ...]
    ephemeral: tuple[str, ...]
    """Those of the `volumes` that must have been made for this very pod."""
    devices: tuple[str, ...]
    """Empty for one that has yet to be made from its template."""


def claims_of(pod: manifests.Pod, namespace: str) -> Claims | None:
    volumes: dict[str, bool] = {}
    for each in pod.spec.volumes or ():
        if each.ephemeral:
            volumes[f"{namespace}/{pod.metadata.name}-{each.name}"] = True
        elif each.persistent_volume_claim:
            volumes.setdefault(f"{namespace}/{each.persistent_volume_claim.claim_name}", False)
    if not (volumes or pod.spec.resource_claims):
        return None
    statuses = pod.status.resource_claim_statuses if pod.status else None
    made = {each.name: each.resource_claim_name for each in statuses or ()}
    names = [each.resource_claim_name or made.get(each.name, "") for each in pod.spec.resource_claims or ()]
    devices = {name and f"{namespace}/{name}": None for name in names if name is not None}  # None: it needs none
    return Claims(tuple(volumes), tuple(filter(volumes.get, volumes)), tuple(devices))
