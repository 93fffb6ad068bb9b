"""What the scheduler writes to a healthy API server."""

import logging

from tests.live.builders import GPU, condition, gang, group, node, nodes, pod, queue
from tests.live.plane import until
from vcpolicy.live import status, watch


def phase(plane, manifest):
    return plane.get(manifest).get("status", {}).get("phase")


def test_a_gang_is_bound_and_its_life_is_reported(plane, start):
    head, *pods = job = gang("train", 4, gpus=4)
    plane.create(*nodes(2), *job)
    scheduler = start()
    until(lambda: phase(plane, head) == "Running")
    assert sorted(plane.placed().values()) == ["n0", "n0", "n1", "n1"]
    assert condition(plane.get(head), "Scheduled")["status"] == "True"
    allocated = until(lambda: plane.get(queue())["status"].get("allocated"))
    assert allocated == {"cpu": "40m", "memory": "0", GPU: "16", "pods": "4"}
    until(lambda: len(plane.events("Scheduled")) == 5)
    for each in pods:
        plane.patch(each, {"status": {"phase": "Running"}}, "/status")
    until(lambda: plane.get(head)["status"]["running"] == 4)
    for each in pods:
        plane.patch(each, {"status": {"phase": "Succeeded"}}, "/status")
    until(lambda: phase(plane, head) == "Completed")
    until(lambda: plane.get(queue())["status"]["allocated"] == {"cpu": "0", "memory": "0"})
    assert plane.get(head)["status"]["succeeded"] == 4
    assert scheduler.metric("volcano_task_scheduling_latency_milliseconds_count", stage="Bound") == 4


def test_a_group_without_pods_is_admitted_and_one_too_large_is_told_why(plane, start):
    fits, giant = group("fits", 2, minResources={GPU: "2"}), group("giant", 2, minResources={GPU: "200"})
    plane.create(node("n0"), fits, giant)
    start()
    until(lambda: phase(plane, fits) == "Inqueue")
    assert GPU in until(lambda: condition(plane.get(giant), "Unschedulable"))["message"]
    assert phase(plane, giant) == "Pending"


def test_a_waiting_gang_is_explained_once_and_starts_when_room_comes(plane, start):
    head, first, _ = job = gang("wide", 2, gpus=8)
    plane.create(node("n0"), *job)
    scheduler = start()
    waits = until(lambda: condition(plane.get(first), "PodScheduled"))
    assert (waits["status"], waits["reason"]) == ("False", "Unschedulable")
    scheduler.settle()
    stuck = condition(plane.get(head), "Unschedulable")
    assert stuck["reason"] == "NotEnoughResources"
    assert stuck["message"].startswith("2/2 tasks in gang unschedulable: ")
    assert (len(plane.events("Unschedulable")), len(plane.events("FailedScheduling"))) == (1, 2)
    assert scheduler.metric("volcano_unschedule_task_count", job_id="wide") == 2
    code = scheduler.ask(lambda: scheduler.service.metrics.standing.waiting["default/wide"].reason.code)
    assert scheduler.metric("vcpolicy_waiting_jobs", queue="default", reason=code) == 1
    assert scheduler.metric("vcpolicy_oldest_wait_seconds", queue="default", reason=code) > 0

    plane.forget_writes()
    scheduler.run_cycles(5)
    scheduler.settle()
    scheduler.stop()
    scheduler = start().ready()
    scheduler.settle()
    assert plane.writes() == []

    plane.create(node("n1"))
    until(lambda: phase(plane, head) == "Running")
    assert condition(plane.get(head), "Unschedulable")["status"] == "False"
    assert scheduler.metric("volcano_unschedule_job_count") == 0


def test_status_writes_keep_every_field_that_is_not_ours(plane, start):
    head, waiter = job = gang("kept", 1, gpus=100)
    team = queue("team", unknownToUs={"deep": [1, 2]})
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "kept", "uid": "1", "controller": True}
    extras = {"ownerReferences": [owner], "finalizers": ["example.com/hold"]}
    for each in (*job, team):
        each["metadata"] |= extras | {"annotations": each["metadata"].get("annotations", {}) | {"note": "keep"}}
    theirs = {"type": "example.com/Checked", "status": "True", "reason": "Theirs"}
    head["spec"]["unknownToUs"] = {"big": 2**60, "text": "é"}
    head["status"] = {"unknownToUs": "x", "conditions": [theirs]}
    waiter["status"] = {"conditions": [theirs]}
    team["status"]["unknownToUs"] = "y"
    plane.create(node("n0"), team, *job, *gang("user", 1, queue="team"))
    before = [plane.get(each) for each in (head, waiter, team)]
    try:
        start()
        until(lambda: condition(plane.get(waiter), "PodScheduled") and condition(plane.get(head), "Unschedulable"))
        until(lambda: "allocated" in plane.get(team)["status"])
        for old, new in zip(before, map(plane.get, (head, waiter, team)), strict=True):
            assert new["spec"] == old["spec"]
            assert all(new["metadata"][key] == old["metadata"][key] for key in (*extras, "annotations"))
            assert condition(new, theirs["type"]) == condition(old, theirs["type"])
            assert {key: new["status"][key] for key in old["status"] if key != "conditions"} == {
                key: value for key, value in old["status"].items() if key != "conditions"
            }
    finally:
        for each in (*job, team):
            plane.patch(each, {"metadata": {"finalizers": None}})


def test_other_schedulers_pods_are_counted_and_left_alone_in_silence(plane, start, caplog):
    theirs = [pod(f"theirs-{index}", gpus=0, scheduler="default-scheduler") for index in range(1000)]
    hog = pod("hog", gpus=8, scheduler="default-scheduler")
    plane.create(*nodes(1), *gang("foreign", 1, scheduler="other"), queue("root"))
    scheduler = start().ready()
    caplog.set_level(logging.INFO, "vcpolicy")
    caplog.clear()
    plane.create(hog, *theirs)
    for each in (hog, *theirs):
        plane.bind(each["metadata"]["name"], "n0")
    until(scheduler.store_equals_a_fresh_list)
    assert plane.writes() == []
    head, _ = ours = gang("ours", 1)
    plane.create(*ours)
    until(lambda: condition(plane.get(head), "Unschedulable"))
    plane.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0&labelSelector=!job")
    until(lambda: plane.placed() == {"ours-0": "n0"})
    assert caplog.messages == []
    assert not [each for each in plane.writes() if "foreign" in (each["name"] or "")]


def test_no_cycle_runs_before_every_page_of_every_list_is_in(plane, proxy, start, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 3)
    plane.create(*nodes(4), *gang("a-waiter", 1), *(pod(f"z{n}", gpus=8, nodeName=f"n{n}") for n in range(3)))
    held = proxy.fail("GET /apis/scheduling.k8s.io/v1/priorityclasses", 500)
    scheduler = start(through=proxy)
    until(lambda: len(held.hits) > 3)
    assert not scheduler.cycles()
    proxy.heal()
    assert until(lambda: plane.placed().get("a-waiter-0")) == "n3"
    assert any("/pods?limit=3&continue=" in line for line, *_ in proxy.requests)


def test_binds_carry_the_uid_respect_the_rate_and_precede_status(plane, proxy, start):
    plane.create(queue("root"), *nodes(4), *gang("paced", 30))
    start("--kube-api-qps=40", "--kube-api-burst=1", through=proxy)
    until(lambda: plane.events("Scheduled"))
    writes = [(line, body, when) for line, body, when in proxy.requests if not line.startswith("GET")]
    assert all(line.endswith("/binding") for line, *_ in writes[:30])
    assert {each["metadata"]["uid"] in str(writes) for each in plane.pods()} == {True}
    assert writes[29][2] - writes[0][2] > 29 / 40 / 2


def test_missing_root_and_default_queues_are_created(plane, start):
    start("--default-queue=everyone")
    until(lambda: len(plane.call("GET", watch.path_of("Queue"))["items"]) == 3)
    assert plane.get(queue("root"))["spec"] == {"weight": 1, "reclaimable": False}
    assert plane.get(queue("everyone"))["spec"] == {"weight": 1, "reclaimable": True}


def test_a_parent_queue_reports_what_its_children_hold(plane, start):
    plane.create(queue("root"), queue("lab", parent="root"), queue("vision", parent="lab"), node("n0"))
    plane.create(*gang("a", 2, queue="vision", nodeName="n0"), *gang("b", 1, nodeName="n0"))
    start().settle()
    held = {name: plane.get(queue(name))["status"]["allocated"][GPU] for name in ("root", "lab", "vision", "default")}
    assert held == {"root": "3", "lab": "2", "vision": "2", "default": "1"}


def test_standalone_needs_no_controller(plane, start):
    plane.delete(queue())
    plane.create(node("n0"), queue("bare", state=None), pod("lone"), pod("huge", gpus=9), *gang("job", 1, queue="bare"))
    usual = start().ready()
    usual.settle()
    assert plane.placed() == {}
    usual.stop()
    start("--standalone")
    until(lambda: plane.placed().keys() == {"lone", "job-0"})
    assert GPU in until(lambda: condition(plane.get(pod("huge")), "PodScheduled"))["message"]


def test_an_unreadable_object_is_reported_once_and_stops_nothing(plane, start, caplog):
    bad = group("bad", 1, minResources={"cpu": "1e999999"})
    plane.create(node("n0"), bad, pod("bad-0", "bad"), *gang("good", 1))
    scheduler = start()
    until(lambda: plane.placed() == {"good-0": "n0"})
    plane.patch(bad, {"metadata": {"labels": {"again": "yes"}}})
    scheduler.run_cycles(3)
    assert sum("PodGroup default/bad cannot be read" in message for message in caplog.messages) == 1
    plane.patch(bad, {"spec": {"minResources": None}})
    until(lambda: "bad-0" in plane.placed())


def test_a_message_that_keeps_changing_is_written_late_and_right(plane, start, monkeypatch):
    monkeypatch.setattr(status, "COOLING_SECONDS", {"PodGroup": 1.0, "Pod": 600.0})
    monkeypatch.setattr(status, "RESTATE_SECONDS", {"PodGroup": 0.5, "Pod": 600.0})
    head, waiter = job = gang("picky", 1, nodeSelector={"pool": "a"})
    plane.create(node("n0"), *job)
    start()
    first = until(lambda: condition(plane.get(waiter), "PodScheduled"))

    def says(text):
        return text in condition(plane.get(head), "Unschedulable").get("message", "")

    plane.create(node("n1", gpus=0, pool="a"))
    until(lambda: says("of 2 nodes") and says(GPU))
    plane.create(node("n2"))
    until(lambda: says("of 3 nodes"))
    assert condition(plane.get(waiter), "PodScheduled") == first
    assert len(plane.events("Unschedulable")) == 2
