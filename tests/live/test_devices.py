"""Volumes, cards, resource claims and the queue gate, under our manifests' role, with Kubernetes' controllers."""

import json
import subprocess
import time

import pytest
import yaml

from tests.live.builders import condition
from tests.live.plane import REPO, until
from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import claim, node, pod, vgpu, vgpu_node, volume
from vcpolicy import load_snapshot, schedule
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.live.credentials import Target
from vcpolicy.live.settings import Scope
from vcpolicy.live.snapshot import take_snapshot

SELECTED, IDS, LOCK = "volume.kubernetes.io/selected-node", "volcano.sh/vgpu-ids-new", "hamivgpu"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


@pytest.fixture(scope="module")
def controllers(control_plane):
    plane = control_plane
    documents = yaml.safe_load_all(plane.kubectl("kustomize", REPO / "examples/deploy/devices"))
    rules = [rule for each in documents if each["kind"] == "ClusterRole" for rule in each["rules"]]
    role = b.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "devices", rules=rules)
    plane.kubectl("apply", "-f", "-", text=json.dumps(role))
    plane.kubectl("create", "clusterrolebinding", "devices", "--clusterrole=devices", "--user=limited")
    command = [plane.programs / "kube-controller-manager", f"--kubeconfig={plane.kubeconfig('admin')}"]
    flags = [
        "--controllers=persistentvolume-binder,resource-claim-controller",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    with (plane.home / "controllers.log").open("w") as log:
        process = subprocess.Popen(
            [*command, *flags, "--kube-api-qps=500", f"--flex-volume-plugin-dir={plane.home}/flex"],
            stdout=log,
            stderr=log,
        )
    yield
    process.kill()
    process.wait()
    plane.kubectl("delete", "clusterrolebinding", "devices")


@pytest.fixture
def run(plane, controllers, start, tmp_path):
    def started(*plugins, through=None, **options):
        (path := tmp_path / "policy.yaml").write_text(b.policy_text(*plugins, **options))
        return start(f"--scheduler-conf={path}", "--standalone", user="limited", through=through).ready()

    yield started
    for each in plane.call("GET", CLAIMS)["items"]:
        plane.call("PATCH", f"{CLAIMS}/{each['metadata']['name']}", {"metadata": {"finalizers": None}})
    plane.call("DELETE", CLAIMS)


def annotations(plane, item):
    return plane.get(item)["metadata"].get("annotations", {})


def complaint(plane, item):
    return condition(plane.get(item), "PodScheduled").get("message", "")


def available(plane, *volumes):
    until(lambda: all(plane.get(each).get("status", {}).get("phase") == "Available" for each in volumes))


def test_each_pod_is_bound_after_a_volume_of_its_node_is(plane, proxy, run):
    disks = [volume("disk-a", on="a"), volume("disk-b", on="b")]
    disks[0]["metadata"]["labels"] = {"kept": "yes"}
    plane.create(node("a"), node("b"), b.storage_class(), *disks, *map(claim, "pqr"))
    available(plane, *disks)
    proxy.fail("PUT .*/persistentvolumes/disk-a", 500, times=2)
    proxy.fail("PUT .*/persistentvolumes/disk-b", "lose answer", times=1)
    run(through=proxy)
    plane.create(*(pod(name, claims=[name]) for name in "pqr"))
    placed = until(lambda: len(plane.placed()) == 2 and plane.placed())
    assert {name: plane.get(claim(name))["spec"]["volumeName"] for name in placed} == {
        name: f"disk-{host}" for name, host in placed.items()
    }
    assert plane.get(disks[0])["metadata"]["labels"] == {"kept": "yes"}
    (left,) = set("pqr") - set(placed)
    until(lambda: "no volume is free" in complaint(plane, pod(left)))


def provision(plane, name, host):
    made = volume(f"pv-{name}", on=host, owner=name)
    made["spec"]["claimRef"]["uid"] = plane.get(claim(name))["metadata"]["uid"]
    plane.create(made)


def test_a_pod_holds_its_room_while_its_volume_is_provisioned(plane, run):
    plane.create(node("a"), b.storage_class(provisioner=b.CSI), claim("data"), pod("p", {"cpu": "40"}, claims=["data"]))
    run()
    assert until(lambda: annotations(plane, claim("data")).get(SELECTED)) == "a"
    plane.create(rival := pod("rival", {"cpu": "40"}))
    until(lambda: "too little cpu" in complaint(plane, rival))
    assert not plane.placed()
    provision(plane, "data", "a")
    assert until(plane.placed) == {"p": "a"}


@pytest.mark.parametrize("why", ["no volume was provisioned on a", "was not ready within 1s"])
def test_a_pod_whose_volume_does_not_come_gives_its_room_back(plane, run, why):
    plane.create(node("a"), b.storage_class(provisioner=b.CSI), claim("data"), pod("p", {"cpu": "40"}, claims=["data"]))
    run(predicates={"volumebinding.bindTimeoutSeconds": 1 if "1s" in why else 600})
    until(lambda: annotations(plane, claim("data")).get(SELECTED))
    plane.create(pod("rival", {"cpu": "40"}))
    if "provisioned" in why:  # how a provisioner asks for another node
        plane.patch(claim("data"), {"metadata": {"annotations": {SELECTED: None}}})
    assert until(plane.placed) == {"rival": "a"}
    until(lambda: why in complaint(plane, pod("p")))


def test_cards_are_written_by_the_bind_alone_and_held_until_it_lands(plane, proxy, run):
    too_big = [b.group("g", 3), *(pod(f"g{n}", vgpu(9), job="g") for n in range(3))]
    plane.create(vgpu_node("a", 16, 16), *too_big, pod("p", vgpu(10, 30)))
    slow = proxy.fail("POST .*/pods/p/binding", 500, times=3)
    run(b.deviceshare(VGPUEnable=True, SchedulePolicy="binpack"), through=proxy)
    until(lambda: slow.hits)
    plane.create(pod("q", vgpu(10)))
    until(lambda: len(plane.placed()) == 2)
    found = {each["metadata"]["name"]: each["metadata"].get("annotations", {}).get(IDS) for each in plane.pods()}
    assert found == {"p": "GPU-a-0,NVIDIA,10,30:", "q": "GPU-a-1,NVIDIA,10,0:", "g0": None, "g1": None, "g2": None}
    assert not [each for each in plane.writes("limited") if each["resource"] in ("pods", "nodes")]


def test_the_node_lock_lets_one_pod_through_at_a_time_and_expires(plane, run):
    host = vgpu_node("a", 16)
    host["metadata"]["annotations"][LOCK] = stale = timestamp(time.time() - 299)
    plane.create(host, pod("p", vgpu(4)), pod("q", vgpu(4)))
    scheduler = run(b.deviceshare(VGPUEnable=True, NodeLockEnable=True))
    until(plane.placed)
    scheduler.run_cycles(2)
    assert len(plane.placed()) == 1 and annotations(plane, host)[LOCK] > stale
    plane.patch(host, {"metadata": {"annotations": {LOCK: None}}})  # as the device plugin does
    until(lambda: len(plane.placed()) == 2)
    assert LOCK in annotations(plane, host)


def configured(value):
    return {"opaque": {"driver": b.DRIVER, "parameters": {"from": value}}}


def test_claims_are_allocated_reserved_and_given_to_the_next_pod_when_one_ends(plane, run):
    spec = {"spec": b.device_claim("x")["spec"]}
    template = b.manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "one-gpu", True, spec=spec)
    shared = b.device_claim("shared", config=[configured("<claim>")])
    sharers = [pod(f"s{n}", devices=["shared"]) for n in range(5)]
    plane.create(node("a"), node("b"), b.device_class(config=[configured("class")]), template, *sharers)
    plane.kubectl("create", "-f", "-", text=json.dumps(shared))
    plane.create(b.device_slice("b", "g0", on="b"))
    run()
    until(lambda: len(plane.placed()) == 5)
    assert set(plane.placed().values()) == {"b"}
    written = plane.get(shared)
    assert written["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert {each["name"] for each in written["status"]["reservedFor"]} == set(plane.placed())
    assert written["status"]["allocation"] == {
        "devices": {
            "results": [{"request": "gpu", "driver": b.DRIVER, "pool": "b", "device": "g0"}],
            "config": [
                {"source": "FromClass", "requests": ["gpu"], **configured("class")},
                {"source": "FromClaim", **configured("<claim>")},
            ],
        },
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}]
        },
    }
    plane.create(later := pod("later", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]))
    until(lambda: "the cluster has 0 free" in complaint(plane, later))
    plane.delete(*sharers)
    assert until(plane.placed) == {"later": "b"}
    plane.delete(template)


def test_an_allocation_names_the_way_that_was_taken_and_says_who_has_admin_access(plane, run):
    namespace = b.manifest("v1", "Namespace", "default")
    plane.patch(namespace, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    ways = b.first_available("gpu", b.request("pair", count=2), b.request("one"))
    config = [{"requests": [name], **configured(name)} for name in ("gpu/pair", "gpu/one", "gpu")]
    work, watch = b.device_claim("work", ways, config=config), b.device_claim("watch", b.request(adminAccess=True))
    plane.create(node("a"), b.device_class(config=[configured("class")]), b.device_slice("a", "g0", on="a"), watch)
    plane.kubectl("create", "-f", "-", text=json.dumps(work))
    plane.create(pod("p", devices=["work"]), pod("q", devices=["watch"]))
    run()
    until(lambda: len(plane.placed()) == 2)
    working, watching = (plane.get(each)["status"]["allocation"]["devices"] for each in (work, watch))
    device = {"driver": b.DRIVER, "pool": "a", "device": "g0"}
    assert working["results"] == [{"request": "gpu/one", **device}]
    assert [each["opaque"]["parameters"]["from"] for each in working["config"]] == ["class", "gpu/one", "gpu"]
    assert watching["results"] == [{"request": "gpu", "adminAccess": True, **device}]
    plane.patch(namespace, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": None}}})


def test_a_pod_that_cannot_be_bound_gives_its_devices_back(plane, proxy, run):
    plane.create(node("a"), b.device_class(), b.device_slice("a", "g0", on="a"), wanted := b.device_claim("x"))
    refusal = proxy.fail("POST .*/binding", 403)
    plane.create(pod("p", devices=["x"]))
    run(through=proxy)
    until(lambda: refusal.hits)
    until(lambda: not plane.get(wanted)["status"].get("allocation"))
    proxy.faults.clear()
    assert until(plane.placed) == {"p": "a"}
    assert plane.get(wanted)["status"]["reservedFor"][0]["name"] == "p"


def test_a_saved_snapshot_keeps_all_that_volumes_cards_and_claims_need(plane, run, tmp_path):
    selector = b.request("gpu", f'device.attributes["{b.DRIVER}"].index == 0')
    nodes = [vgpu_node("a", 16), vgpu_node("b", 16, 16), b.csi_node("a", 0), b.on_card("x", "b", 1, 14)]
    claims = [
        b.storage_class(),
        disk := volume("disk"),
        claim("data"),
        b.device_class(),
        b.device_claim("gpu", selector),
    ]
    listed = b.device_slice("pool", b.device("g1", index=1), b.device("g0", index=0))
    plane.create(*nodes, *claims, listed, pod("p", vgpu(4), claims=["data"], devices=["gpu"]))
    available(plane, disk)
    scope = Scope(standalone=True)
    (saved := tmp_path / "saved.json").write_bytes(take_snapshot(Target(str(plane.kubeconfig("limited"))), scope))
    plane.delete(b.csi_node("a", 0))
    (bind,) = schedule(load_snapshot(saved), b.policy(b.deviceshare(VGPUEnable=True))).to_json()["binds"]
    assert (bind["node"], bind["annotations"][IDS]) == ("b", "GPU-b-0,NVIDIA,4,0:")
    assert (bind["volumes"][0]["volume"], bind["resourceClaims"][0]["devices"]) == ("disk", [f"{b.DRIVER}/pool/g0"])


def test_the_queue_gate_goes_when_there_is_quota(plane, run):
    plane.patch(b.queue(), {"spec": {"capability": {"cpu": "4"}}})
    first, second = b.gated("p", "3", "p"), b.gated("q", "3", "q")
    plane.create(node("a"), b.group("p", 1), b.group("q", 1), first, second)
    scheduler = run({"name": "capacity"})
    assert until(plane.placed) == {"p": "a"}
    scheduler.run_cycles(2)
    assert plane.get(second)["spec"]["schedulingGates"] == [{"name": b.QUEUE_GATE}]
    plane.delete(first)
    assert until(plane.placed) == {"q": "a"}
