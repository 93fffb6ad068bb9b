"""After each fault, with no restart, the store equals a fresh list and every job that fits is bound."""

import shutil
import time

import pytest

from tests.live.builders import condition, gang, node, nodes, overfilled, pod, queue
from tests.live.plane import until

BINDS = "POST .*/binding"


def recovered(plane, scheduler, *jobs):
    names = {each["metadata"]["name"] for job in jobs for each in job[1:]}
    until(lambda: plane.placed().keys() == names)
    until(lambda: all(plane.get(job[0]).get("status", {}).get("phase") == "Running" for job in jobs))
    until(scheduler.store_equals_a_fresh_list)
    assert overfilled(plane) == []


@pytest.fixture
def full(plane):
    """A cluster that one job fills."""
    plane.create(*nodes(2), *(job := gang("old", 2, gpus=8)))
    return job


@pytest.mark.parametrize("effect", [409, 500, "lose answer"])
def test_status_writes_that_fail(plane, proxy, start, effect):
    faults = [proxy.fail(f"PUT .*/{kind}/", effect, times=2) for kind in ("podgroups", "queues")]
    plane.create(*nodes(1), *(job := gang("job", 2)))
    recovered(plane, start(through=proxy), job)
    until(lambda: plane.get(queue())["status"].get("allocated", {}).get("pods") == "2")
    assert all(fault.hits for fault in faults)


def test_a_real_conflict_overwrites_nobody(plane, proxy, start):
    plane.create(*nodes(1), *(job := gang("job", 2, gpus=8)))
    scheduler = start("--watch-timeout=2s", through=proxy)
    scheduler.ready().settle()
    proxy.silence_watches(".*/podgroups")
    plane.patch(job[0], {"metadata": {"labels": {"edited": "meanwhile"}}})
    plane.create(node("n1"))
    recovered(plane, scheduler, job)
    assert plane.get(job[0])["metadata"]["labels"] == {"edited": "meanwhile"}
    assert any(each["code"] == 409 for each in plane.writes("scheduler"))


def test_a_job_recreated_under_the_same_name_while_its_binds_wait(plane, proxy, start):
    plane.create(*nodes(2), *(old := gang("job", 2, gpus=8)))
    held = proxy.fail(BINDS, 429, headers={"Retry-After": "1"})
    scheduler = start(through=proxy)
    until(lambda: len(held.hits) >= 2)
    plane.delete(*old)
    plane.create(*(new := gang("job", 4, gpus=4)))
    proxy.heal()
    recovered(plane, scheduler, new)


def test_pods_that_arrive_before_their_group_or_their_node(plane, start):
    scheduler = start().ready()
    head, *pods = early = gang("early", 2, gpus=4)
    plane.create(*pods, *(resident := gang("resident", 1, gpus=8, nodeName="n0")))
    assert "does not exist" in until(lambda: condition(plane.get(pods[0]), "PodScheduled"))["message"]
    plane.create(head, *nodes(2))
    recovered(plane, scheduler, early, resident)


@pytest.mark.parametrize("fault", ["cut", "silent", "gone inside the watch", "gone at once"])
def test_changes_that_a_broken_watch_missed(plane, proxy, start, full, fault):
    scheduler = start("--watch-timeout=1s" if fault == "silent" else "--watch-timeout=30s", through=proxy)
    recovered(plane, scheduler, full)
    proxy.silence_watches()
    plane.delete(*full)
    plane.create(*(new := gang("new", 2, gpus=8)))
    if fault.startswith("gone"):
        for kind in ("pods", "podgroups"):
            proxy.fail(rf"/{kind}\?watch", 410 if fault == "gone at once" else "expire", times=1)
    if fault != "silent":
        proxy.cut_watches()
    recovered(plane, scheduler, new)
    assert scheduler.metric("vcpolicy_lists_total", kind="Pod") == 1 + fault.startswith("gone")


@pytest.mark.parametrize("effect", ["lose answer", 429, 500, 409, 504])
def test_binds_that_fail_keep_their_room(plane, proxy, start, full, effect):
    fault = proxy.fail(BINDS, effect, times=3, headers={"Retry-After": "1"} if effect == 429 else {})
    scheduler = start(through=proxy)
    until(lambda: fault.hits)
    plane.create(*(late := gang("late", 1, gpus=8)))
    recovered(plane, scheduler, full)
    assert len([each for each in plane.writes() if each["resource"] == "pods/binding"]) == 2
    if effect == 429:
        assert fault.hits[2] - fault.hits[0] >= 1
    plane.delete(*full)
    recovered(plane, scheduler, late)


def test_room_is_held_until_the_watch_confirms_a_bind(plane, proxy, start, full):
    gate = proxy.fail(BINDS, 429, headers={"Retry-After": "1"})
    plane.create(*(late := gang("waits", 1, gpus=8)))
    scheduler = start("--watch-timeout=4s", through=proxy)
    until(lambda: gate.hits)
    proxy.silence_watches(".*/pods")
    proxy.heal()
    until(plane.placed)
    scheduler.run_cycles(3)
    proxy.cut_watches()
    recovered(plane, scheduler, full)
    until(lambda: condition(plane.get(late[0]), "Unschedulable"))


def test_a_pod_that_is_always_refused_is_reported_and_holds_up_no_other_job(plane, proxy, start, full, caplog):
    proxy.fail("POST .*/old-1/binding", 403)
    scheduler = start(through=proxy)
    until(lambda: "refused to bind old-1" in condition(plane.get(full[0]), "Unschedulable").get("message", ""))
    assert "only 1 of the 2" in condition(plane.get(full[0]), "Unschedulable")["message"]
    until(lambda: condition(plane.get(full[2]), "PodScheduled").get("reason") == "SchedulerError")
    until(lambda: scheduler.metric("vcpolicy_partly_bound_gangs", queue="default") == 1)
    plane.create(*(other := gang("other", 1, gpus=8)))
    until(lambda: "other-0" in plane.placed())
    assert sum("cannot bind" in message for message in caplog.messages) == 1
    proxy.heal()
    plane.delete(*other)
    recovered(plane, scheduler, full)


def test_the_rest_of_a_partly_bound_gang_goes_first(plane, start):
    head, _, rest = gang("z-begun", 2, gpus=8)
    older = gang("a-older", 1, gpus=8)
    begun = pod("z-begun-0", "z-begun", gpus=8, nodeName="n0")
    plane.create(*nodes(2), *older, head, begun, rest)
    recovered(plane, start(), [head, begun, rest])


def test_an_api_server_restart(plane, start, full, caplog):
    scheduler = start()
    recovered(plane, scheduler, full)
    plane.stop("kube-apiserver")
    plane.start_server()
    until(lambda: plane.answers("/apis/scheduling.volcano.sh/v1beta1/podgroups"))
    plane.delete(*full)
    plane.create(*(new := gang("new", 2, gpus=8)))
    recovered(plane, scheduler, new)
    assert sum("cannot watch pods" in message for message in caplog.messages) == 1


def test_a_cluster_restored_from_a_backup(plane, start, full, tmp_path, monkeypatch):
    """The server accepts a watch from a version that it has not reached, and says nothing until it has."""
    monkeypatch.setattr("vcpolicy.live.watch.OUTAGE_SECONDS", 0.5)
    time.sleep(0.5)  # Without fsync, etcd's files lag behind its answers.
    with plane.paused("etcd"):
        backup = shutil.copytree(plane.home / "etcd", tmp_path / "backup")
    scheduler = start()
    recovered(plane, scheduler, full)
    for index in range(300):
        plane.patch(full[1], {"metadata": {"labels": {"edit": str(index)}}})
    until(scheduler.store_equals_a_fresh_list)
    plane.restore(backup)
    until(lambda: plane.answers("/apis/scheduling.volcano.sh/v1beta1/podgroups"))
    recovered(plane, scheduler, full)


def test_watches_that_are_cut_now_and_then_resume_without_a_growing_pause(plane, proxy, start, monkeypatch):
    failures = []
    monkeypatch.setattr("vcpolicy.live.watch.STEADY_SECONDS", 0)
    monkeypatch.setattr("vcpolicy.live.watch.backoff", lambda count, _: failures.append(count) or 0)
    scheduler = start(through=proxy).ready()
    for index in range(4):
        plane.create(node(f"n{index}"))
        until(scheduler.store_equals_a_fresh_list)
        time.sleep(0.2)
        proxy.cut_watches()
    assert set(failures) == {1}
    assert scheduler.metric("vcpolicy_lists_total", kind="Node") == 1


def test_a_forbidden_kind_stops_scheduling_only_if_it_could_restrain_it(plane, proxy, start, full, caplog):
    proxy.fail("/services", 403)
    budgets = proxy.fail("/poddisruptionbudgets", 403)
    scheduler = start(through=proxy)
    until(lambda: len(budgets.hits) > 3)
    assert not scheduler.cycles()
    budgets.times = 0
    recovered(plane, scheduler, full)
    assert [sum(plural in each for each in caplog.messages) for plural in ("services", "budgets")] == [1, 1]


def test_standalone_runs_before_the_crds_exist_and_notices_them_later(plane, proxy, start):
    proxy.fail("/scheduling.volcano.sh/", 404)
    plane.create(node("n0"), pod("lone"), *gang("job", 1))
    scheduler = start("--standalone", "--watch-timeout=1s", through=proxy)
    until(lambda: plane.placed() == {"lone": "n0"})
    assert scheduler.metric("vcpolicy_lists_total", kind="PodGroup") == 0
    proxy.heal()
    until(lambda: "job-0" in plane.placed())


def test_stopping_waits_for_a_bind_that_is_tried_again(plane, proxy, start, full):
    fault = proxy.fail(BINDS, 504, times=6)
    scheduler = start(through=proxy)
    until(lambda: len(fault.hits) >= 2)
    scheduler.stop()
    assert len(plane.placed()) == 2


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_from_something_in_between_empties_nothing(plane, proxy, start, full, status):
    scheduler = start("--standalone", through=proxy)
    recovered(plane, scheduler, full)
    fault = proxy.fail("GET .*/(podgroups|namespaces)[?]", status)
    proxy.cut_watches()
    until(lambda: len(fault.hits) >= 6)
    served = scheduler.service.session.mirror.served
    assert ("default/old" in served["PodGroup"], "default" in served["Namespace"]) == (True, True)


def test_a_false_404_or_a_foreign_page_strands_no_bind(plane, proxy, start, full):
    proxy.fail(BINDS, 404, times=2)
    proxy.fail("GET .*/pods/old-0", 404, times=1)
    proxy.fail("GET .*/pods/old-1", 200, times=1)
    recovered(plane, start(through=proxy), full)


def test_room_stays_held_while_an_earlier_bind_may_still_land(plane, proxy, start, full, monkeypatch):
    monkeypatch.setattr("vcpolicy.live.binding.PATIENCE", 2)
    proxy.fail("POST .*/old-1/binding", 502, times=1)
    refusals = proxy.fail("POST .*/old-1/binding", 403)
    scheduler = start(through=proxy)
    until(lambda: refusals.hits)
    plane.create(*gang("other", 1, gpus=8))
    until(lambda: len(refusals.hits) >= 4)
    proxy.heal()
    recovered(plane, scheduler, full)
