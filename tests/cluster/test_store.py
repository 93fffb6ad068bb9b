"""What the store counts, and that it counts the same however it got there."""

from hypothesis import given, settings

from tests.properties.generate import random_cluster, seeds
from tests.properties.running import snapshot_of, update
from tests.support import admitted, deserved, elastic, policy, run
from vcpolicy import schedule
from vcpolicy.api import Pod
from vcpolicy.offline.compact import to_manifests
from vcpolicy.testing import Result, snapshot


def sums(cluster):
    cluster.refresh()
    nodes = cluster.nodes

    def nonzero(amounts):
        return {name: amount for name, amount in amounts.items() if amount}

    return {
        "total": nodes.total,
        "usage": [{r: a.tolist() for r, a in rows.items() if a.any()} for rows in (nodes.used, nodes.releasing)],
        "queues": {
            name: (totals.jobs, *map(nonzero, (totals.allocated, totals.wanted, totals.elastic, totals.reserved)))
            for name, totals in cluster.queue_totals.items()
        },
        "jobs": {key: (job.queue, job.allocated, job.reserved, set(job.pods)) for key, job in cluster.jobs.items()},
        "lists": (set(cluster.waiting), cluster.terminating, cluster.selector_keys),
        "on nodes": {name: set(pods) for name, pods in cluster.pods_on.items()},
        "terms": [set(cluster.terms.matching({"app": app})) for app in "abc"],
    }


@settings(max_examples=60)
@given(seeds())
def test_a_store_that_was_changed_equals_a_new_one(rng):
    cluster, before = snapshot_of([]).cluster(), []
    for _ in range(4):
        # The names recur, so most objects are replaced by quite different ones.
        after = [each for each in random_cluster(rng) if rng.random() < 0.9]
        update(cluster, before, before := rng.sample(after, len(after)))
        if rng.random() < 0.7:
            assert sums(cluster) == sums(snapshot_of(after).cluster())
    update(cluster, before, [])
    assert sums(cluster) == sums(snapshot_of([]).cluster())


def test_which_pods_take_room():
    def on_node(cpu, **more):
        return {"cpu": cpu, "runningOn": "n", **more}

    jobs = {
        "running": on_node(1),
        "leaving": on_node(2, terminating=True),
        "foreign": on_node(4, pod={"spec": {"schedulerName": "other"}}),
        "unknown": on_node(8, pod={"status": {"phase": "Unknown"}}),
        "done": on_node(16, pod={"status": {"phase": "Succeeded"}}),
        "failed": on_node(32, pod={"status": {"phase": "Failed"}}),
        "lost": {"cpu": 64, "runningOn": "gone"},
    }
    used, releasing = sums(snapshot(nodes={"n": {}}, jobs=jobs).cluster())["usage"]
    assert (used["cpu"], releasing["cpu"], used["pods"]) == ([15_000], [2000], [4])


def test_a_pod_whose_node_is_gone_still_counts_against_its_queue():
    jobs = {"lost": {"cpu": 3, "runningOn": "gone", "queue": "q"}, "new": elastic(4, queue="q")}
    assert len(run("capacity", nodes={"n": {}}, queues={"q": {"capability": {"cpu": 4}}}, jobs=jobs).binds) == 1


def test_only_selected_nodes_take_pods_and_make_up_the_total():
    nodes = {name: {"cpu": 2, "labels": {"pool": name}} for name in "abc"}
    taken = snapshot(nodes=nodes, jobs={"j": elastic(9)})
    taken.node_selector = ["pool:a", "pool:c"]
    result = Result(schedule(taken, policy("proportion")))
    assert (sorted(result.binds.values()), deserved(result)) == (["a", "a", "c", "c"], {"default": "4"})


def test_only_pods_of_the_named_schedulers_are_placed():
    jobs = {name: {"pod": {"spec": {"schedulerName": name}}} for name in ("volcano", "second", "third")}
    taken = snapshot(nodes={"n": {}}, jobs=jobs)
    taken.scheduler_names = ["second", "third"]
    result = Result(schedule(taken, policy("gang")))
    assert (set(result.binds), admitted(result), result.waiting) == ({"second-0", "third-0"}, {"second", "third"}, {})


def test_oversubscription_adds_to_a_node():
    node = {"cpu": 2, "annotations": {"volcano.sh/oversubscription-cpu": "1000"}}
    assert len(run("gang", nodes={"n": node}, jobs={"j": elastic(5)}).binds) == 3


def test_huge_amounts_do_not_wrap_around():
    nodes = {"n": {"count": 3, "memory": "8Ei"}}
    jobs = {"huge": {"pods": 2000, "memory": "7Ei", "minResources": {}}, "small": {"memory": "1Gi"}}
    result = run("gang, proportion, nodeorder, binpack", nodes=nodes, jobs=jobs)
    assert (set(result.binds), set(result.waiting)) == ({"small-0"}, {"huge"})


def test_what_is_derived_from_pods_follows_them():
    before = to_manifests(jobs={"a": {"pods": 2}})
    cluster = snapshot_of(before).cluster()
    assert cluster.derived(Pod, len) == 2
    update(cluster, before, [each for each in before if each["metadata"]["name"] != "a-1"])
    cluster.refresh()
    assert cluster.derived(Pod, len) == 1


def test_arrays_for_names_that_no_pod_uses_any_more_are_dropped():
    cluster = snapshot_of(to_manifests(nodes={"n": {"cpu": 4}}, jobs={"a": {"cpu": 1, "runningOn": "n"}})).cluster()
    cluster.refresh()
    assert not any(cluster.nodes.used[f"example.com/{number}"].any() for number in range(2000))
    cluster.refresh()
    assert len(cluster.nodes.used) < 5
    assert cluster.nodes.used["cpu"].tolist() == [1000]
