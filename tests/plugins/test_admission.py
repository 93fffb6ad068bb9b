"""overcommit, resourcequota and sla."""

import pytest

from tests.support import admitted, plugin, run, started
from vcpolicy.testing import NOW

TEN = {"n": {"cpu": 10}}
GATED = {"spec": {"schedulingGates": [{"name": "wait"}]}}


def planned(cpu, **more):
    """A PodGroup whose controller has yet to create pods."""
    return {"pods": 0, "minMember": 1, "minResources": {"cpu": cpu}, **more}


@pytest.mark.parametrize(
    ("arguments", "names"), [({}, "ac"), ({"overcommit-factor": 1.3}, "ab"), ({"overcommit-factor": 1}, "a")]
)
def test_overcommit_admits_up_to_a_multiple_of_the_cluster(arguments, names):
    jobs = {"old": {"cpu": 3, "runningOn": "n"}, "early": planned(2, phase="Inqueue")}
    jobs |= {"a": planned(5), "b": planned(3), "c": planned(2)}
    assert admitted(run(plugin("overcommit", arguments), nodes=TEN, jobs=jobs)) == {"old", "early", *names}


def test_overcommit_says_what_is_left():
    reason = run("overcommit", nodes=TEN, jobs={"a": planned(9), "b": planned(4)}).waiting["b"]
    assert "needs 4 cpu" in reason
    assert "leave 3" in reason


def test_a_job_without_min_resources_is_always_admitted():
    assert admitted(run("overcommit", nodes=TEN, jobs={"a": planned(12), "b": {"cpu": 9, "minResources": {}}})) == {
        "a",
        "b",
    }


@pytest.mark.parametrize("phase", ["Pending", "Inqueue"])
@pytest.mark.parametrize("gate", ["overcommit", "proportion", "capacity"])
def test_a_pod_larger_than_every_node_keeps_no_other_job_out(gate, phase):
    jobs = {"giant": {"cpu": 8, "phase": phase}, "small": {"pods": 2, "cpu": 4}}
    result = run(f"gang, {gate}", nodes={"n": {"count": 2, "cpu": 5}}, jobs=jobs)
    assert (admitted(result), started(result)) == ({"giant", "small"}, {"small": 2})


def test_gated_pods_set_nothing_aside():
    jobs = {"gated": {"cpu": 10, "phase": "Inqueue", "pod": GATED}, "new": planned(12)}
    assert admitted(run("overcommit", nodes=TEN, jobs=jobs)) == {"gated", "new"}


def test_the_bound_pods_of_an_admitted_job_count_once():
    jobs = {"half": {"pods": 2, "cpu": 4, "runningOn": ["n"]}, "new": planned(4)}
    assert "new" in admitted(run("overcommit", "enqueue", nodes=TEN, jobs=jobs))


def test_a_job_that_a_later_plugin_refuses_takes_nothing_from_its_queue():
    jobs = {"team/a": planned(8), "b": planned(8)}
    assert admitted(run("proportion, resourcequota", nodes=TEN, jobs=jobs, objects=[quota("team", 1, 0)])) == {"b"}


def quota(namespace, hard, used, key="cpu"):
    status = {"hard": {key: hard}, "used": {key: used}}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": key, "namespace": namespace},
        "status": status,
    }


def test_resourcequota_counts_its_status_and_the_jobs_admitted_in_this_cycle():
    jobs = {"team/a": planned(4), "team/b": planned(4), "team/c": planned(3), "elsewhere": planned(99)}
    result = run("resourcequota", nodes=TEN, jobs=jobs, objects=[quota("team", 10, 3)])
    assert admitted(result) == {"team/a", "team/c", "elsewhere"}
    assert "7 of the 10 in ResourceQuota team/cpu" in result.waiting["team/b"]


def test_resourcequota_counts_jobs_admitted_in_earlier_cycles_until_their_pods_exist():
    jobs = {"a": planned(8, phase="Inqueue"), "b": planned(8), "c": planned(2)}
    assert admitted(run("resourcequota", nodes=TEN, jobs=jobs, objects=[quota("default", 10, 0)])) == {"a", "c"}


def test_resourcequota_matches_keys_as_they_are_written():
    jobs = {"plain": planned(4), "prefixed": planned(4) | {"minResources": {"requests.cpu": 4}}}
    assert admitted(run("resourcequota", jobs=jobs, objects=[quota("default", 1, 0, "requests.cpu")])) == {"plain"}


def test_resourcequota_does_not_count_existing_pods_again():
    result = run("resourcequota", nodes=TEN, jobs={"a": {"pods": 2, "cpu": 2}}, objects=[quota("default", 4, 4)])
    assert started(result) == {"a": 2}


SLA = plugin("sla", {"sla-waiting-time": "1h"})


def test_sla_puts_the_earliest_deadline_first_and_jobs_without_one_last():
    def job(age, wait=None):
        return {"age": age, "annotations": {"volcano.sh/sla-waiting-time": wait} if wait else {}}

    jobs = {"none": job("9h"), "late": job("2h", "5h"), "soon": job("1m", "10m"), "odd": job("8h", "soon")}
    result = run("sla", nodes=TEN, jobs=jobs)
    assert list(result.binds) == ["soon-0", "late-0", "none-0", "odd-0"]
    assert any("default/odd" in notice for notice in result.plan.notices)


@pytest.mark.parametrize(("tiers", "age", "enters"), [("|", "1h", True), ("|", "59m", False), (",", "2h", False)])
def test_sla_in_an_earlier_tier_admits_an_overdue_job(tiers, age, enters):
    assert bool(admitted(run(f"{SLA}{tiers} overcommit", nodes=TEN, jobs={"big": planned(99, age=age)}))) == enters


def test_sla_asks_for_a_cycle_at_the_deadline():
    assert run(f"{SLA} | overcommit", nodes=TEN, jobs={"big": planned(99, age="59m")}).plan.wake_at == NOW + 60


@pytest.mark.parametrize(("age", "held", "others"), [("2h", 2, {}), ("30m", 0, {"small": 1})])
def test_an_overdue_gang_keeps_the_room_that_it_finds(age, held, others):
    jobs = {"old": {"cpu": 2, "runningOn": "n"}, "gang": {"pods": 3, "cpu": 3, "age": age}, "small": {"cpu": 3}}
    result = run(f"{SLA} | gang", nodes=TEN, jobs=jobs)
    assert (len(result.plan.held), started(result)) == (held, others)
    assert "gang" in result.waiting
