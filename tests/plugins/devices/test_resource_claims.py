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
        '"other.example.com" in device.attributes && device.attributes["other.example.com"].link == 1',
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
        (user("p", {"name": "x"}), "unsupported", "without `exactly` or `firstAvailable`"),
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


TWO = device_slice("a", device("g0", model="old"), device("g1", model="new"), on="a")
OLD, NEW = (f'{ATTRIBUTES}.model == "{model}"' for model in ("old", "new"))


def test_a_gang_whose_claims_are_alike_is_one_shape_and_each_pod_has_its_own_claim():
    gang = [b.group("g", 3), *(each for n in range(3) for each in user(f"g{n}", job="g"))]
    run = Run([*BASE, TWO, device_slice("b", "g0", on="b"), *gang])
    assert [len(job.shapes) for job in run.scheduler.run(run.cluster)[1].waiting] == [1]
    binds = b.written(run.cycle())
    assert {name: (bind["node"], *bind["resourceClaims"][0].values()) for name, bind in binds.items()} == {
        "g0": ("a", "default/g0", [f"{b.DRIVER}/a/g0"]),
        "g1": ("a", "default/g1", [f"{b.DRIVER}/a/g1"]),
        "g2": ("b", "default/g2", [f"{b.DRIVER}/b/g0"]),
    }


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"device": "g0"}, "a/g1"),
        ({"driver": b.DRIVER, "pool": "a", "device": "g0"}, "a/g1"),
        ({"pool": "other"}, "a/g0"),
        ({"deviceClassName": "gpu", "selectors": [{"cel": {"expression": OLD}}]}, "a/g1"),
        ({"deviceClassName": "absent"}, "a/g0"),
        ({"selectors": [{"cel": {"expression": f"{ATTRIBUTES}.absent"}}]}, "a/g0"),
        ({"selectors": [{"cel": {"expression": 'isURL("x")'}}]}, None),
        ({}, None),
    ],
)
def test_a_taint_rule_keeps_claims_from_the_devices_that_it_selects(selector, expected):
    result = schedule([*BASE, TWO, b.taint_rule("sick", **selector), *user("p")])
    assert devices(result) == ({"p": [expected]} if expected else {})
    assert expected or "the cluster has 0 free and 2 tainted" in reason(result).message


def test_a_taint_rule_counts_from_when_it_is_made_until_it_is_deleted():
    run = Run([*BASE, TWO, *user("p")])
    assert devices(run.cycle()) == {"p": ["a/g0"]}
    assert not run.add(b.taint_rule("sick"), *user("q")).cycle().binds
    run.cluster.remove("DeviceTaintRule", "sick")
    assert devices(run.cycle()) == {"q": ["a/g1"]}


@pytest.mark.parametrize(
    ("effect", "toleration", "placed"),
    [
        ("NoSchedule", {"key": "sick", "value": "very"}, True),
        ("NoExecute", {"operator": "Exists"}, True),
        ("NoSchedule", {"key": "sick", "value": "slightly"}, False),
        ("NoSchedule", {"operator": "Exists", "effect": "NoExecute"}, False),
        ("NoSchedule", {"operator": "Exists", "effect": "None"}, False),
        ("None", {"key": "other"}, True),
    ],
)
def test_a_request_may_tolerate_a_taint(effect, toleration, placed):
    objects = [*BASE, TWO, b.taint_rule("sick", effect), *user("p", request(tolerations=[toleration]))]
    assert bool(schedule(objects).binds) == placed


def test_a_request_takes_the_first_of_its_ways_that_is_available():
    ways = b.first_available("gpu", request("pair", count=3), request("new", NEW), request("any"))
    result = schedule([*BASE, TWO, *user("p", ways), *user("q", ways), *user("r", ways)])
    given = [bind.preparation.devices[0].devices for bind in result.plan.binds]
    assert [(name, each.name) for ((name, each),) in given] == [("gpu/new", "g1"), ("gpu/any", "g0")]
    assert "needs 3 gpu; the cluster has 0 free, or needs 1 gpu" in reason(result).message


@pytest.mark.parametrize(
    ("bound", "expected"), [("gpu", ("gpu/any", "g2")), ("gpu/new", ("gpu/any", "g1")), ("gpu/any", ("gpu/new", "g1"))]
)
def test_a_constraint_names_a_request_or_one_of_its_ways(bound, expected):
    listed = [device(f"g{at}", model=model) for at, model in enumerate(["old", "new", "old"])]
    requests = request("first", OLD), b.first_available("gpu", request("new", NEW), request("any"))
    same = [{"matchAttribute": f"{b.DRIVER}/model", "requests": ["first", bound]}]
    result = schedule([*BASE, device_slice("a", *listed, on="a"), *user("p", *requests, constraints=same)])
    given = result.plan.binds[0].preparation.devices[0].devices
    assert [(name, each.name) for name, each in given] == [("first", "g0"), expected]


def test_admin_access_sees_devices_in_use_and_keeps_none():
    monitor = user("monitor", request(adminAccess=True, allocationMode="All"))
    result = schedule([*BASE, TWO, b.allocated("old", "a", "g0"), *monitor, *user("p")])
    assert devices(result) == {"monitor": ["a/g0", "a/g1"], "p": ["a/g1"]}
    both = [monitor[0], device_claim("work"), pod("p", devices=["monitor", "work"])]
    assert devices(schedule([*BASE, TWO, *both])) == {"monitor": ["a/g0", "a/g1"], "work": ["a/g0"]}


def test_all_waits_for_a_pool_whose_missing_slice_may_list_more():
    half = device_slice("half", device("g9", model="old"), on="a", pool={"resourceSliceCount": 2})
    assert not schedule([*BASE, TWO, half, *user("p", request("gpu", NEW, allocationMode="All"))]).binds


@pytest.mark.parametrize(
    "expression", [f'{ATTRIBUTES}.exists(name, name == "fast")', f"size({ATTRIBUTES}) == 2", f'"fast" in {ATTRIBUTES}']
)
def test_a_selector_that_reads_attributes_as_a_whole_sees_them_all(expression):
    listed = device_slice("a", device("g0", model="x"), device("g1", model="x", fast=True), on="a")
    wanted = request("gpu", f'{ATTRIBUTES}.model == "x" && {expression}')
    assert devices(schedule([*BASE, listed, *user("p", wanted)])) == {"p": ["a/g1"]}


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


def test_a_capability_stops_a_job_whose_claims_are_alike_part_way():
    ways = b.first_available("gpu", request("one"), request("two", count=2))
    job = [b.group("g", 1), *(each for n in range(4) for each in user(f"g{n}", ways, job="g"))]
    objects = [*PLENTY, b.queue(capability={"deviceclass/gpu": 4}), *job]
    assert set(schedule(objects, b.policy({"name": "capacity"})).binds) == {"g0", "g1"}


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
