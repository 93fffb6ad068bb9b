import pytest

from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import Run, claim, node, pod, reason, schedule, volume, written

NODES = [node("a", "east"), node("b", "west"), node("c", "west")]
LOCAL = [*NODES, b.storage_class()]


def volumes(result):
    return {each["claim"][8:]: each["volume"] for bind in written(result).values() for each in bind.get("volumes", ())}


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ({"on": "c"}, "c"),
        ({"zone": "west"}, "b"),
        ({"labels": {b.ZONE: "north__west"}}, "b"),
        ({"labels": {"failure-domain.beta.kubernetes.io/zone": "west"}}, "b"),
        ({}, "a"),
    ],
)
def test_a_pod_goes_where_its_bound_volume_is(place, expected):
    result = schedule([*NODES, *b.bound("data", **place), pod("p", claims=["data"])])
    assert written(result) == {"p": {"pod": "default/p", "node": expected}}


def test_a_node_without_any_zone_is_in_every_zone():
    objects = [node("a", "east"), node("bare"), *b.bound("data", labels={b.ZONE: "west"}), pod("p", claims=["data"])]
    assert schedule(objects).binds == {"p": "bare"}


@pytest.mark.parametrize(
    ("switch", "place"), [("VolumeBinding", {"on": "c"}), ("VolumeZone", {"labels": {b.ZONE: "west"}})]
)
def test_a_check_can_be_turned_off(switch, place):
    rules = b.policy(predicates={f"predicate.{switch}Enable": False})
    assert schedule([*NODES, *b.bound("data", **place), pod("p", claims=["data"])], rules).binds == {"p": "a"}


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([], "does not exist"),
        ([claim("data")], "its StorageClass local does not exist"),
        ([claim("data"), b.storage_class(mode="Immediate")], "is not bound yet"),
        ([claim("data", volumeName="v")], "names the volume v, which does not exist"),
        ([claim("data", volumeName="v"), volume("v", owner="other")], "belongs to another claim"),
        ([claim("data", volumeName="v") | {"status": {"phase": "Pending"}}, volume("v")], "is not bound yet"),
    ],
)
def test_a_claim_that_cannot_be_used_is_named(objects, why):
    found = reason(schedule([*NODES, *objects, pod("p", claims=["data"])]))
    assert found.code == "claim"
    assert "PersistentVolumeClaim default/data" in found.message and why in found.message


def test_a_pod_starts_once_its_claim_is_bound():
    run = Run([*NODES, pod("p", claims=["data"])])
    assert not run.cycle().binds
    assert run.add(*b.bound("data", on="b")).cycle().binds == {"p": "b"}


def test_an_ephemeral_volume_uses_the_claim_named_after_its_pod():
    made = pod("p")
    made["spec"]["volumes"] = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
    made["metadata"]["uid"] = "new"
    disk, scratch = b.bound("p-scratch", on="c")
    assert "was not made for it" in reason(schedule([*NODES, disk, scratch, made])).message
    scratch["metadata"]["ownerReferences"] = [owner := {"kind": "Pod", "name": "p", "uid": "old", "controller": True}]
    assert "belongs to an earlier pod" in reason(schedule([*NODES, disk, scratch, made])).message
    owner["uid"] = "new"
    assert schedule([*NODES, disk, scratch, made]).binds == {"p": "c"}


def test_the_smallest_volume_that_suffices_is_chosen():
    unfit = [
        volume("small", "1Gi"),
        volume("read-only", "5Gi", accessModes=["ReadOnlyMany"]),
        volume("block", "5Gi", volumeMode="Block"),
        volume("other-class", "5Gi", storageClassName="fast"),
        volume("promised", "5Gi", owner="somebody"),
        volume("released", "5Gi") | {"status": {"phase": "Released"}},
    ]
    objects = [*LOCAL, *unfit, volume("big", "9Gi"), volume("right", "6Gi"), claim("data"), pod("p", claims=["data"])]
    assert volumes(schedule(objects)) == {"data": "right"}


def test_a_volume_kept_for_the_claim_beats_a_smaller_one():
    objects = [*LOCAL, volume("free", "5Gi"), volume("kept", on="c", owner="data"), claim("data")]
    result = schedule([*objects, pod("p", claims=["data"])])
    assert (result.binds, volumes(result)) == ({"p": "c"}, {"data": "kept"})


@pytest.mark.parametrize("flaw", [{"volumeMode": "Block"}, {"storageClassName": "fast"}, {"size": "1Gi"}, {}])
def test_a_kept_volume_that_the_claim_cannot_bind_is_passed_over(flaw):
    kept = volume("kept", owner="data", **flaw)
    kept["metadata"] |= {} if flaw else {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    assert volumes(schedule([*LOCAL, volume("free"), kept, claim("data"), pod("p", claims=["data"])])) == {
        "data": "free"
    }


def test_a_gangs_own_claims_get_volumes_in_one_run_as_they_would_one_by_one():
    disks = [volume("a1", on="a"), volume("west1", zone="west"), volume("west2", zone="west"), volume("c1", on="c")]
    pods = [each for n in "1234" for each in (claim(f"d{n}", f"{n}Gi"), pod(f"p{n}", job="g", claims=[f"d{n}"]))]
    run = Run([*LOCAL, *disks, b.group("g", 4), *pods])
    assert [len(job.shapes) for job in run.scheduler.run(run.cluster)[1].waiting] == [1]
    result = run.cycle()
    assert result.binds == {"p1": "a", "p2": "b", "p3": "b", "p4": "c"}
    assert volumes(result) == {"d1": "a1", "d2": "west1", "d3": "west2", "d4": "c1"}


def test_no_volume_is_given_twice_in_one_cycle_or_while_it_is_being_bound():
    run = Run([*LOCAL, volume("v1", zone="west"), volume("v2", on="a")])
    for name in "pqr":
        run.add(claim(name), pod(name, claims=[name]))
    result = run.cycle()
    assert (result.binds, volumes(result)) == ({"p": "a", "q": "b"}, {"p": "v2", "q": "v1"})
    assert "3 where no volume is free or can be made for r (5Gi)" in result.waiting["pod:r"]
    assert not run.add(node("d", "west")).cycle().binds
    assert volumes(run.finish("q").cycle()) == {"r": "v1"}


def test_a_gang_that_fails_gives_its_volumes_back():
    gang = [
        b.group("g", 2),
        *(each for name in ("g0", "g1") for each in (claim(name), pod(name, job="g", claims=[name]))),
    ]
    result = schedule([*LOCAL, volume("v"), *gang, claim("z"), pod("z", claims=["z"])])
    assert volumes(result) == {"z": "v"}


def test_two_claims_get_two_volumes_of_one_node_where_only_one_pairing_works():
    disks = [
        volume("a1", on="a", labels={"ssd": "y"}),
        volume("b1", on="b", labels={"ssd": "y"}),
        volume("b2", "20Gi", on="b"),
    ]
    claims = [claim("any", "1Gi"), claim("fast", selector={"matchLabels": {"ssd": "y"}})]
    result = schedule([*LOCAL, *disks, *claims, pod("p", claims=["any", "fast"])])
    assert (result.binds, volumes(result)) == ({"p": "b"}, {"any": "b2", "fast": "b1"})


def test_pods_that_share_an_unbound_claim_follow_the_first():
    pods = [pod("p", claims=["data"], nodeSelector={b.HOST: "c"}), pod("q", claims=["data"])]
    static = schedule([*LOCAL, volume("v1", zone="west"), volume("v2", on="a"), claim("data"), *pods])
    assert (static.binds, volumes(static)) == ({"p": "c", "q": "b"}, {"data": "v1"})
    assert schedule([*NODES, b.storage_class(provisioner=b.CSI), claim("data"), *pods]).binds == {"p": "c", "q": "c"}


def test_a_volume_is_provisioned_within_the_allowed_topologies_or_on_the_selected_node():
    objects = [*NODES, b.storage_class(provisioner=b.CSI, zone="west"), pod("p", claims=["data"])]
    result = schedule([*objects, claim("data")])
    assert (result.binds, volumes(result)) == ({"p": "b"}, {"data": None})
    assert schedule([*objects, claim("data", annotations={"volume.kubernetes.io/selected-node": "c"})]).binds == {
        "p": "c"
    }


def attached(*names):
    return [each for name in names for each in b.bound(name)]


def test_attach_limits_count_each_volume_once():
    running = [pod("old", claims=["x"], nodeName="a"), pod("twin", claims=["x"], nodeName="a")]
    waiting = [pod("p", claims=["y"]), pod("q", claims=["z"]), pod("r", claims=["x", "y"])]
    result = schedule([node("a"), b.csi_node("a", 2), *attached("x", "y", "z"), *running, *waiting])
    assert result.binds == {"p": "a", "r": "a"}
    assert f"1 that can attach no more volumes ({b.CSI}: needs 1, at most 0 free)" in result.waiting["pod:q"]


def test_volumes_with_one_handle_are_attached_once():
    disks = [each for name in "xyz" for each in b.bound(name, handle="share")]
    pods = [pod("p", claims=["x", "y"]), pod("q", claims=["z"])]
    assert schedule([node("a"), b.csi_node("a", 1), *disks, *pods]).binds == {"p": "a", "q": "a"}


def test_volumes_still_to_be_made_and_those_still_attached_count():
    source = {"attacher": b.CSI, "nodeName": "a", "source": {"persistentVolumeName": "pv-x"}}
    lingering = b.manifest("storage.k8s.io/v1", "VolumeAttachment", "left", spec=source)
    objects = [node("a"), node("b"), b.csi_node("a", 2), b.storage_class(provisioner=b.CSI), *attached("x"), lingering]
    result = schedule([*objects, claim("p"), claim("q"), pod("p", claims=["p"]), pod("q", claims=["q"])])
    assert result.binds == {"p": "a", "q": "b"}
    objects[2] = b.csi_node("a", 1)
    assert schedule([*objects, pod("again", claims=["x"])]).binds == {"again": "a"}


def test_an_attachment_that_is_being_freed_is_waited_for_and_eviction_frees_one():
    objects = [node("a"), b.csi_node("a", 1), *attached("x", "y"), pod("new", claims=["y"], job="new")]
    objects += [
        b.group("new", 1, priorityClassName="high"),
        b.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9),
    ]
    result = schedule([*objects, pod("old", claims=["x"], nodeName="a", leaving=True)])
    assert (result.binds, [each.node for each in result.plan.pipelined]) == ({}, ["a"])
    running = [pod("idle", nodeName="a"), pod("old", claims=["x"], nodeName="a")]
    assert schedule([*objects, *running], b.policy(actions="enqueue, allocate, preempt")).evicted == ["old"]


def test_a_read_write_once_pod_claim_serves_one_pod_at_a_time():
    objects = [*NODES, *b.bound("x")[:1], claim("x", volumeName="pv-x", accessModes=["ReadWriteOncePod"])]
    run = Run([*objects, pod("p", claims=["x"]), pod("q", claims=["x"])])
    result = run.cycle()
    assert set(result.binds) == {"p"} and "default/x is ReadWriteOncePod" in reason(result).message
    run.cluster.put(run.cluster.pods["default/p"].leaving())
    assert not run.cycle().binds
    assert set(run.finish("p").cycle().binds) == {"q"}
    urgent = [b.group("g", 1, priorityClassName="high"), pod("new", claims=["x"], job="g")]
    urgent.append(b.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9))
    running = [pod("idle", nodeName="a"), pod("old", claims=["x"], nodeName="b")]
    assert schedule([*objects, *urgent, *running], b.policy(actions="enqueue, allocate, preempt")).evicted == ["old"]
