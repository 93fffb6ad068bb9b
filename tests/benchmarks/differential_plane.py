"""Putting a random cluster on a real API server, and taking it off again."""

from tests.live.plane import path_of
from tests.properties.generate import VOLCANO

_PODS = [f"/api/v1/namespaces/{namespace}/pods" for namespace in ("default", "other", "kube-system")]
_COLLECTIONS = [
    *(f"{path}?gracePeriodSeconds=0" for path in _PODS),
    *(f"/apis/{VOLCANO}/namespaces/{namespace}/podgroups" for namespace in ("default", "other", "kube-system")),
    f"/apis/{VOLCANO}/queues",
    "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    "/api/v1/namespaces/default/resourcequotas",
    "/apis/topology.volcano.sh/v1alpha1/hypernodes",
    "/api/v1/nodes",
]
_LASTING = ("Namespace", "PriorityClass")


def load(plane, manifests):
    """Replace what the server holds. With no kubelet, a deleted pod stays terminating until it is deleted by force."""
    for collection in _COLLECTIONS:
        plane.call("DELETE", collection)
    plane.create(*(each for each in manifests if each["kind"] in _LASTING and not plane.answers(path_of(each))))
    plane.create(*(each for each in manifests if each["kind"] not in _LASTING))
    for each in manifests:
        if "deletionTimestamp" in each["metadata"]:
            plane.call("DELETE", path_of(each))


def listed(plane, kind):
    version, plural = (VOLCANO if kind == "PodGroup" else "v1"), f"{kind.lower()}s"
    items = plane.call("GET", f"/{'apis' if '/' in version else 'api'}/{version}/{plural}")["items"]
    return [each | {"apiVersion": version, "kind": kind} for each in items]
