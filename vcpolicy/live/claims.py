"""Our changes to whole volumes and claims, in the form that Kubernetes' controllers and drivers read."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Raw

from vcpolicy.cluster.objects import Pod
from vcpolicy.cluster.preparation import DeviceChoice
from vcpolicy.cluster.selectors import NodeTerm, Selector
from vcpolicy.cluster.storage import PersistentVolumeClaim

Json = dict[str, Any]
FINALIZER = "resource.kubernetes.io/delete-protection"


def annotate(key: str, value: str, whole: Json) -> None:
    whole["metadata"].setdefault("annotations", {})[key] = value


def keep_volume_for(claim: PersistentVolumeClaim, volume: Json) -> None:
    """The volume controller then completes the binding."""
    if not volume["spec"].get("claimRef"):
        annotate("pv.kubernetes.io/bound-by-controller", "yes", volume)
    names = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    volume["spec"]["claimRef"] = {"apiVersion": "v1", "kind": claim.kind, **names}


def protected(claim: Json) -> bool:
    return FINALIZER in claim["metadata"].get("finalizers", ())


def protect(spec: Raw, claim: Json) -> None:
    """The server compares a driver's parameters byte for byte, so the spec goes back as it came."""
    claim["spec"] = spec
    claim["metadata"].setdefault("finalizers", []).append(FINALIZER)


def reserve(pod: Pod, claim: Json) -> None:
    consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
    claim.setdefault("status", {}).setdefault("reservedFor", []).append(consumer)


def _expressions(selector: Selector) -> list[Json]:
    return [{"key": r.key, "operator": r.operator, "values": sorted(r.values)} for r in selector.requirements]


def _term(term: NodeTerm) -> Json:
    return {"matchExpressions": _expressions(term.labels), "matchFields": _expressions(term.fields)}


def _ways(wanted: Json) -> Iterator[tuple[str, Json]]:
    for request in wanted.get("requests", ()):
        if "exactly" in request:
            yield request["name"], request["exactly"]
        yield from ((f"{request['name']}/{each['name']}", each) for each in request.get("firstAvailable", ()))


def allocate(choice: DeviceChoice, classes: Mapping[str, Json], pod: Pod, claim: Json) -> None:
    """Drivers read their configuration from the allocation alone: each class's first, then the claim's."""
    wanted = claim["spec"].get("devices", {})
    met = {name: way for name, way in _ways(wanted) if name in dict(choice.devices)}
    config = [
        {"source": "FromClass", "requests": [name], **each}
        for name, way in met.items()
        for each in classes[way["deviceClassName"]]["spec"].get("config", ())
    ]
    config += [
        {"source": "FromClaim", **each}
        for each in wanted.get("config", ())
        if not each.get("requests") or any(name in met or "/" not in name for name in each["requests"])
    ]
    # Without its tolerations in the result, Kubernetes would evict the pod from a tainted device.
    results = [
        {"request": name, "driver": device.driver, "pool": device.pool, "device": device.name}
        | {key: met[name][key] for key in ("adminAccess", "tolerations") if key in met[name]}
        for name, device in choice.devices
    ]
    allocation: Json = {"devices": {"results": results, "config": config}}
    if choice.reach is not None:
        allocation["nodeSelector"] = {"nodeSelectorTerms": list(map(_term, choice.reach))}
    claim.setdefault("status", {})["allocation"] = allocation
    reserve(pod, claim)


def release(pod: Pod, deallocate: bool, claim: Json) -> bool:
    """False if the claim is not reserved for the pod."""
    status = claim.get("status", {})
    before = status.get("reservedFor", [])
    status["reservedFor"] = others = [each for each in before if each["uid"] != pod.uid]
    if deallocate and not others:
        status["allocation"] = status["devices"] = None
    return len(others) < len(before)
