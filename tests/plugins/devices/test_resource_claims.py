import pytest

from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import Run, device, device_claim, device_slice, node, pod, reason, request, schedule

BASE = [node("a", "east"), node("b", "west"), b.device_class()]
ATTRIBUTES, CAPACITY = f'device.attributes["{b.DRIVER}"]', f'device.capacity["{b.DRIVER}"]'


def devices(result):
    claims = (each for bind in b.written(result).values() for each in bind["resourceClaims"])
    return {each["claim"][8:]: [name.partition("/")[2] for name in each["devices"]] for each in claims}


def user(name, *requests, job=None, **parts):
    return [device_claim(name, *requests, **parts), pod(name, devices=[name], job=job)]


def test_no_device_is_given_twice_in_one_cycle_or_while_it_is_being_written():
    slices = [
        device_slice("a", "g0", "g1", on="a"),
        device_slice("b", "g0", "g1", on="b"),
        b.allocated("old", "a", "g0"),
    ]
    run = Run([*BASE, *slices, *user("p", request(count=2)), *user("q"), *user("r")])
    result = run.cycle()
    assert (result.binds, devices(result)) == ({"p": "b", "q": "a"}, {"p": ["b/g0", "b/g1"], "q": ["a/g1"]})
    assert "2 without the devices for r (needs 1 gpu; the cluster has 0 free)" in result.waiting["pod:r"]
    assert not run.add(node("c")).cycle().binds
    assert devices(run.finish("q").cycle()) == {"r": ["a/g1"]}


def test_a_gang_that_fails_gives_its_devices_back():
    gang = [b.group("g", 2), *user("g0", job="g"), *user("g1", job="g")]
    assert devices(schedule([*BASE, device_slice("b", "g0", on="b"), *gang, *user("z")])) == {"z": ["b/g0"]}


@pytest.mark.parametrize(
    "expression",
    [
        f'{ATTRIBUTES}.model == "h100"',
        f"{ATTRIBUTES}.index > 0 && {ATTRIBUTES}.fast",
        f'{CAPACITY}.memory.compareTo(quantity("80Gi")) >= 0',
        f'{CAPACITY}.memory == quantity("81920Mi")',
        f'{CAPACITY}.memory.sub(quantity("40Gi")).asInteger() > 0',
        f'{ATTRIBUTES}.driver.isGreaterThan(semver("1.10.0-rc.2")) && {ATTRIBUTES}.driver.minor() == 10',
        'has(device.attributes["other.example.com"].link)',
        f'cel.bind(a, {ATTRIBUTES}, a.?model.orValue("").lowerAscii().startsWith("h"))',
    ],
)
def test_selectors_choose_devices(expression):
    small = device("small", "40Gi", model="a100", index=0, fast=False, driver={"version": "1.9.0"})
    large = device(
        "large", model="h100", index=1, fast=True, driver={"version": "1.10.0"}, **{"other.example.com/link": 1}
    )
    result = schedule([*BASE, device_slice("b", small, large, on="b"), *user("p", request("gpu", expression))])
    assert devices(result) == {"p": ["b/large"]}


@pytest.mark.parametrize(
    ("objects", "code", "why"),
    [
        ([pod("p", devices=["p"])], "claim", "ResourceClaim default/p does not exist"),
        ([pod("p", resourceClaims=[{"name": "x", "resourceClaimTemplateName": "t"}])], "claim", "from its template"),
        (user("p", request(of="tpu")), "claim", "DeviceClass tpu, which does not exist"),
        (user("p", request("gpu", f"{ATTRIBUTES}.absent")), "claim", "selector that fails"),
        (user("p", request("gpu", "device.driver")), "claim", "selector that fails"),
        (user("p", request("gpu", 'isURL("x")')), "unsupported", "isURL"),
        (user("p", {"name": "x", "firstAvailable": [{"name": "y"}]}), "unsupported", "firstAvailable"),
        (user("p", request(adminAccess=True)), "unsupported", "adminAccess"),
        (user("p", request(tolerations=[{"operator": "Exists"}])), "unsupported", "tolerations"),
        (user("p", request(capacity={"requests": {"memory": "1Gi"}})), "unsupported", "capacity"),
        (user("p", constraints=[{"distinctAttribute": "x/y"}]), "unsupported", "other than matchAttribute"),
    ],
)
def test_a_claim_that_cannot_be_met_or_evaluated_says_why(objects, code, why):
    found = reason(schedule([*BASE, device_slice("a", "g0", on="a"), *objects]))
    assert found.code == code and why in found.message


def test_devices_with_features_that_are_not_evaluated_are_never_given():
    partition = device("part") | {"consumesCounters": [{"counterSet": "gpu"}]}
    found = reason(schedule([*BASE, device_slice("a", partition, on="a"), *user("p")]))
    assert found.code == "unsupported" and "consumesCounters" in found.message


def test_tainted_devices_and_old_or_incomplete_pools_are_passed_over():
    slices = [
        device_slice("a", device("sick") | {"taints": [{"key": "k", "effect": "NoSchedule"}]}, on="a"),
        device_slice("half", "g0", on="a", pool={"resourceSliceCount": 2}),
        device_slice("old", "gone", on="a", pool={"name": "moved"}),
        device_slice("new", "here", on="b", pool={"name": "moved", "generation": 2}),
    ]
    assert devices(schedule([*BASE, *slices, *user("p")])) == {"p": ["moved/here"]}


def test_all_means_every_device_of_the_node():
    slices = [
        device_slice("a", "g0", "g1", on="a"),
        device_slice("b", "g0", "g1", on="b"),
        b.allocated("old", "a", "g0"),
    ]
    assert devices(schedule([*BASE, *slices, *user("p", request(allocationMode="All"))])) == {"p": ["b/g0", "b/g1"]}


def test_requests_are_met_together_where_taking_the_first_device_would_fail():
    requests = request("any"), request("fast", f"{ATTRIBUTES}.fast")
    listed = device_slice("a", device("g0", fast=True), device("g1", fast=False), on="a")
    assert devices(schedule([*BASE, listed, *user("p", *requests)])) == {"p": ["a/g1", "a/g0"]}


def test_match_attribute_pairs_devices_of_two_drivers():
    def at(name, root):
        return device(name, **{"example.com/root": root})

    objects = [*BASE, b.device_class("nic", "nic.example.com")]
    for name, nic in (("a", 7), ("b", 1)):
        objects.append(device_slice(name, at("g0", 0), at("g1", 1), on=name))
        objects.append(device_slice(f"{name}-nics", at("n0", nic), on=name, driver="nic.example.com"))
    both = user("p", request(), request("nic", of="nic"), constraints=[{"matchAttribute": "example.com/root"}])
    assert devices(schedule([*objects, *both])) == {"p": ["b/g1", "b-nics/n0"]}


def test_pods_that_share_a_claim_go_where_its_devices_reach():
    objects = [*BASE, node("c", "west"), device_slice("fabric", "link", zone="west"), device_claim("x")]
    result = schedule([*objects, pod("p", devices=["x"], nodeSelector={b.HOST: "c"}), pod("q", devices=["x"])])
    assert (result.binds, devices(result)) == ({"p": "c", "q": "b"}, {"x": ["fabric/link"]})


def test_an_allocated_claim_takes_no_more_than_256_pods():
    full = b.allocated("x", "b", "g0", consumers=map(str, range(255)))
    result = schedule([*BASE, full, pod("p", devices=["x"]), pod("q", devices=["x"])])
    assert result.binds == {"p": "b"} and "shared by 256 pods" in result.waiting["pod:q"]


def test_a_claim_from_a_template_is_found_through_the_pods_status():
    made = pod("p", resourceClaims=[{"name": name, "resourceClaimTemplateName": "t"} for name in ("gpu", "unneeded")])
    made["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "p-x1"}, {"name": "unneeded"}]}
    assert devices(schedule([*BASE, device_slice("b", "g0", on="b"), device_claim("p-x1"), made])) == {"p-x1": ["b/g0"]}


PLENTY = [*BASE, device_slice("a", "g0", "g1", "g2", "g3", on="a")]


def test_a_queues_capability_counts_a_shared_claim_once():
    running = [b.allocated("old", "a", "g0"), pod("old", devices=["old"], nodeName="a")]
    waiting = [*user("p"), pod("q", devices=["p"]), pod("r", devices=["old"]), *user("s")]
    objects = [*PLENTY, b.queue(capability={"deviceclass/gpu": 2}), *running, *waiting]
    result = schedule(objects, b.policy({"name": "capacity"}))
    assert set(result.binds) == {"p", "q", "r"}
    assert (reason(result).code, reason(result).plugin) == ("quota", "capacity")
    assert (
        "queue default uses 2 deviceclass/gpu against its capability of 2, and needs 1 more" in reason(result).message
    )
    off = {"name": "capacity", "arguments": {"capacity.DynamicResourceAllocationEnable": False}}
    assert len(schedule(objects, b.policy(off)).binds) == 4


def test_a_parents_capability_holds_and_refuses_admission():
    queues = [b.queue("root"), b.queue("org", parent="root", capability={"deviceclass/gpu": 1}), b.queue(parent="org")]
    gang = [b.group("g", 2), *user("g0", job="g"), *user("g1", job="g")]
    found = reason(schedule([*PLENTY, *queues, *gang], b.policy({"name": "capacity", "enableHierarchy": True})))
    assert found.code == "not-admitted" and "queue org uses 0" in found.message


def test_a_claim_for_all_devices_cannot_slip_past_a_capability():
    objects = [*PLENTY, b.queue(capability={"deviceclass/gpu": 1}), *user("p", request(allocationMode="All"))]
    assert reason(schedule(objects, b.policy({"name": "capacity"}))).code == "unsupported"


def test_preemption_frees_a_queues_device_quota_but_no_device():
    urgent = [
        b.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9),
        b.group("g", 1, priorityClassName="high"),
    ]
    running = [pod("idle", nodeName="a"), b.allocated("old", "a", "g0"), pod("old", devices=["old"], nodeName="a")]
    objects = [*BASE, b.queue(capability={"deviceclass/gpu": 1}), *urgent, *running, *user("p", job="g")]
    rules = b.policy({"name": "capacity", "enableJobEnqueued": False}, actions="enqueue, allocate, preempt")
    assert schedule([*objects, device_slice("a", "g0", "g1", on="a")], rules).evicted == ["old"]
    assert schedule([*objects, device_slice("a", "g0", on="a")], rules).evicted == []
