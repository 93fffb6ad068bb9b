"""One bad field is refused with a message, or else affects no other job and raises nothing."""

import json
import random
from contextlib import suppress

import pytest

import vcpolicy
from tests.fuzz.mutating import HERE, bystander_starts, changed, changes, read, run, snapshot_of
from vcpolicy.policy.load import policy_from_bytes

ITEMS = read("cluster.yaml")["items"]
OTHERS = [index for index, each in enumerate(ITEMS) if each["metadata"]["name"] != "bystander"]
NAMES = ("capacity", "proportion")


@pytest.fixture(scope="module")
def policies():
    return [vcpolicy.load_policy(HERE / f"{name}.yaml") for name in NAMES]


def place(kind, name):
    return next(i for i, each in enumerate(ITEMS) if (each["kind"], each["metadata"]["name"]) == (kind, name))


def harmless(items, policies, label=None):
    snapshot = snapshot_of(items)
    for policy in policies:
        plan, faults = run(snapshot, policy)
        assert (faults, bystander_starts(plan)) == ([], True), label


def test_the_cluster_reaches_devices_and_evictions(policies):
    snapshot = snapshot_of(ITEMS)
    for policy in policies:
        plan, _ = run(snapshot, policy)
        assert {"devices", "bystander"} <= {each.pod.name for each in plan.binds}
        assert plan.evictions


def test_a_sample_of_changed_manifests(policies):
    every = [change for index in OTHERS for change in changes(ITEMS[index], (index,))]
    accepted = 0
    for path, new in random.Random(1).sample(every, 150):
        with suppress(vcpolicy.InputError):
            harmless(changed(ITEMS, path, new), policies, (path, new))
            accepted += 1
    assert 30 < accepted < 150


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_of_changed_policies(name):
    policy, snapshot = read(f"{name}.yaml"), snapshot_of(ITEMS)
    for path, new in random.Random(1).sample(list(changes(policy)), 50):
        with suppress(vcpolicy.InputError):
            loaded = policy_from_bytes(json.dumps(changed(policy, path, new)).encode(), name)
            assert run(snapshot, loaded)[1] == [], (path, new)


@pytest.mark.parametrize(
    ("kind", "name", "path"),
    [
        ("Queue", "lab", ("spec", "weight")),
        ("PodGroup", "web", ("spec", "minMember")),
        ("HyperNode", "rack", ("spec", "tier")),
        ("Node", "a", ("status", "images", 0, "sizeBytes")),
        ("Pod", "train-worker-0", ("spec", "topologySpreadConstraints", 1, "maxSkew")),
        ("ResourceClaim", "fpga", ("spec", "devices", "requests", 0, "exactly", "count")),
    ],
)
def test_a_number_that_the_api_cannot_hold_is_refused(kind, name, path):
    with pytest.raises(vcpolicy.InputError, match=f"{path[-1]}: must be at most"):
        snapshot_of(changed(ITEMS, (place(kind, name), *path), 2**64))


@pytest.mark.parametrize(
    ("kind", "name", "path", "new"),
    [
        ("Queue", "org", ("spec", "parent"), "lab"),
        ("Queue", "lab", ("spec", "parent"), "lab"),
        ("Queue", "org", ("metadata", "name"), "root"),
        ("Queue", "lab", ("spec", "guarantee", "resource", "cpu"), "8Ei"),
        ("Queue", "lab", ("metadata", "annotations", "volcano.sh/hierarchy"), "root/" + "a/" * 3000 + "lab"),
        ("HyperNode", "hall", ("spec", "members", 0, "selector", "exactMatch", "name"), "hall"),
        ("HyperNode", "hall", ("spec", "tier"), 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_loops_and_broken_trees(policies, kind, name, path, new):
    harmless(changed(ITEMS, (place(kind, name), *path), new), policies)


def test_a_very_long_chain_of_parents(policies):
    queue, pod = ITEMS[place("Queue", "web")], ITEMS[place("PodGroup", "train")]
    chain = [queue | {"metadata": {"name": f"q{n}"}, "spec": {"parent": f"q{n - 1}" if n else ""}} for n in range(600)]
    items = changed(ITEMS, (ITEMS.index(pod), "spec", "queue"), "q599")
    harmless(items + chain, policies[:1])


@pytest.mark.parametrize("kind", ["Node", "Queue", "PodGroup", "Pod", "HyperNode", "DeviceClass", "StorageClass"])
def test_a_whole_kind_is_absent(policies, kind):
    harmless([each for each in ITEMS if each["kind"] != kind or each["metadata"]["name"] == "bystander"], policies)


def test_no_nodes_at_all(policies):
    snapshot = snapshot_of([each for each in ITEMS if each["kind"] != "Node"])
    for policy in policies:
        plan, faults = run(snapshot, policy)
        assert (faults, plan.binds) == ([], [])
        assert all(job.reason for job in plan.pod_groups if job.waiting)
