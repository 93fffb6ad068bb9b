"""What metrics and Queue status say about devices, and the gauges of plugins."""

import pytest

from tests.live.builders import queue
from tests.live.plane import until
from tests.plugins.devices import builders as b
from vcpolicy.api import hookimpl
from vcpolicy.plugins.deviceshare import DeviceShare


@pytest.fixture
def sharing(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(b.policy_text(b.deviceshare(VGPUEnable=True)))
    return f"--scheduler-conf={path}"


def test_each_card_has_volcanos_gauges_and_a_pod_takes_its_own_with_it(plane, spawn, sharing):
    first, second = b.on_card("first", "a", 1, 6, 30), b.on_card("second", "a", 1, 4, 20)
    plane.create(b.vgpu_node("a", 16, 24), first, second)
    scheduler = spawn(sharing).says("scheduling")

    def gauge(name, card=1, **labels):
        return scheduler.metric(f"volcano_vgpu_device_{name}", devID=f"GPU-a-{card}", NodeName="a", **labels)

    of_card = ("memory_limit", "shared_number", "allocated_memory", "allocated_cores")
    of_pod = ("memory_allocation_for_a_certain_pod", "core_allocation_for_a_certain_pod")
    until(lambda: gauge("memory_limit"))
    assert [[gauge(name, card) for name in of_card] for card in (0, 1)] == [[16, 0, 0, 0], [24, 2, 10, 50]]
    assert [gauge(name, podName="first") for name in of_pod] == [6, 30]
    plane.delete(first)
    until(lambda: gauge("allocated_memory") == 4)
    assert gauge(of_pod[0], podName="first") is None


def test_a_plugin_with_broken_gauges_spoils_no_other_metric(plane, start, sharing, monkeypatch):
    monkeypatch.setattr(DeviceShare, "gauges", hookimpl(lambda self, cluster: 1 / 0))
    assert start(sharing).ready().metric("vcpolicy_leader") == 1


def test_a_queue_and_its_parent_count_a_shared_claim_once(plane, start):
    claim = b.device_claim("counted", b.request("gpu", count=2))
    pods = [b.pod(name, job=name, devices=["counted"]) for name in "pqr"]
    groups = [b.group(name, 1, queue=team) for name, team in zip("pqr", ("x", "x", "y"), strict=True)]
    plane.create(b.node("a"), b.device_class(), b.device_slice("a", "g0", "g1", on="a"), claim)
    plane.create(queue("x"), queue("y"), *groups, *pods)

    def devices():
        allocated = (plane.get(queue(name)).get("status", {}).get("allocated", {}) for name in ("x", "y", "root"))
        return [(each.get("pods"), each.get("deviceclass/gpu")) for each in allocated]

    try:
        start().ready()
        until(lambda: plane.answers("/apis/scheduling.volcano.sh/v1beta1/queues/root"))
        until(lambda: devices() == [("2", "2"), ("1", "2"), ("3", "2")])
        plane.delete(*pods)
        until(lambda: devices() == [(None, None)] * 3)
    finally:
        plane.patch(claim, {"metadata": {"finalizers": None}})
        plane.delete(claim)
