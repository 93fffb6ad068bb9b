"""Small manifests for the live tests."""

GPU = "nvidia.com/gpu"
VOLCANO = "scheduling.volcano.sh/v1beta1"


def node(name, gpus=8, **labels):
    amounts = {"cpu": "64", "memory": "256Gi", "pods": "2000", GPU: str(gpus)}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "status": {"allocatable": amounts, "capacity": amounts},
    }


def nodes(count, gpus=8):
    return [node(f"n{index}", gpus) for index in range(count)]


def queue(name="default", state="Open", **spec):
    manifest = {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": {"weight": 1, **spec}}
    return manifest | ({"status": {"state": state}} if state else {})


def group(name, members, queue="default", **spec):
    metadata = {"name": name, "namespace": "default"}
    return {
        "apiVersion": VOLCANO,
        "kind": "PodGroup",
        "metadata": metadata,
        "spec": {"minMember": members, "queue": queue, **spec},
    }


def pod(name, group=None, gpus=1, scheduler="volcano", **spec):
    amounts = {"cpu": "10m"} | ({GPU: str(gpus)} if gpus else {})
    container = {"name": "main", "image": "example.com/work", "resources": {"requests": amounts, "limits": amounts}}
    metadata = {"name": name, "namespace": "default"}
    if group:
        metadata |= {"labels": {"job": group}, "annotations": {"scheduling.k8s.io/group-name": group}}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
    status = {"status": {"phase": "Running"}} if "nodeName" in spec else {}
    return manifest | {"spec": {"schedulerName": scheduler, "containers": [container], **spec}} | status


def gang(name, size, gpus=1, queue="default", **spec):
    """A PodGroup and then its pods. With a `nodeName` it is running."""
    head = group(name, size, queue) | ({"status": {"phase": "Running"}} if "nodeName" in spec else {})
    return [head, *(pod(f"{name}-{index}", name, gpus, **spec) for index in range(size))]


def condition(manifest, kind):
    return next((each for each in manifest.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def overfilled(plane):
    """The nodes whose pods ask for more GPUs than they have."""
    free = {
        each["metadata"]["name"]: int(each["status"]["allocatable"][GPU])
        for each in plane.call("GET", "/api/v1/nodes")["items"]
    }
    for each in plane.pods():
        if name := each["spec"].get("nodeName"):
            free[name] -= int(each["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0))
    return [name for name, left in free.items() if left < 0]
