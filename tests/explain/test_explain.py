import json

import pytest
from click.testing import CliRunner

from vcpolicy import InputError, load_policy
from vcpolicy.cli.main import main
from vcpolicy.explain import explain_job, explain_pod, explain_queue
from vcpolicy.explain.model import NearNode, Source
from vcpolicy.explain.text import answer_text
from vcpolicy.policy import policy_from_bytes
from vcpolicy.testing import snapshot

GPU = "nvidia.com/gpu"
TWO = {"n": {"count": 2, "gpu": 8}}


def policy(*more, actions="enqueue, allocate, backfill"):
    """Each plugin has a line of its own: gang is on line 5, and `more` start on line 7."""
    plugins = ["name: priority", "name: gang", "name: predicates", *more]
    text = f"actions: {actions}\ntiers:\n- plugins:\n" + "".join(f"  - {{{each}}}\n" for each in plugins)
    return policy_from_bytes(text.encode(), "p.yaml")


def remedies(answer):
    return [", and ".join(change.text for change in remedy.changes) for remedy in answer.remedies]


def test_no_room_names_the_nearest_nodes_and_what_they_lack():
    nodes = TWO | {"off": {"gpu": 8, "unschedulable": True}}
    jobs = {"a": {"gpu": 2, "runningOn": "n-1"}, "b": {"gpu": 5, "runningOn": "n-0"}, "big": {"gpu": 8}}
    answer = explain_job(snapshot(nodes=nodes, jobs=jobs), policy(), "big")
    assert [(each.nodes, each.examples, each.source) for each in answer.ruled_out] == [
        (1, ["off"], Source("predicates", "p.yaml:6")),
        (2, ["n-0", "n-1"], None),
    ]
    assert answer.nearest == [NearNode("n-1", {GPU: "2"}), NearNode("n-0", {GPU: "5"})]
    assert sorted(remedies(answer)) == [
        "add 1 node like n-0",
        f"give node n-1 2 more {GPU}",
        "uncordon node off",
        "wait for job default/a to finish",
    ]


def test_the_shortfall_is_that_of_the_jobs_turn():
    jobs = {"a": {"gpu": 2, "runningOn": "n"}, "big": {"gpu": 8}, "later": {"gpu": 6}}
    answer = explain_job(snapshot(nodes={"n": {"gpu": 8}}, jobs=jobs), policy(), "big")
    assert answer.nearest == [NearNode("n", {GPU: "2"})]


def test_a_change_allows_for_the_jobs_ahead():
    jobs = {name: {"gpu": 8} for name in "abcde"}
    assert "add 3 nodes like n-0" in remedies(explain_job(snapshot(nodes=TWO, jobs=jobs), policy(), "e"))


@pytest.mark.parametrize("plugin", ["capacity", "proportion"])
@pytest.mark.parametrize("admission", [{}, {"minResources": {}}])
def test_a_capability_is_raised_by_no_more_than_is_needed(plugin, admission):
    jobs = {"old": {"queue": "a", "gpu": 8, "runningOn": "n-0"}, "new": {"queue": "a", "gpu": 4} | admission}
    cluster = snapshot(nodes=TWO, queues={"a": {"capability": {"gpu": 9}}}, jobs=jobs)
    answer = explain_job(cluster, policy(f"name: {plugin}"), "new")
    assert (answer.cause.code, answer.cause.source.origin) == ("quota" if admission else "not-admitted", "p.yaml:7")
    assert f"raise the capability of queue a to 12 {GPU}" in remedies(answer)


@pytest.mark.parametrize(
    ("job", "rules", "remedy"),
    [
        ({"queue": "absent"}, "", "create queue absent"),
        ({"queue": "shut"}, "", "open queue shut"),
        ({"pods": 2, "minMember": 3, "minResources": {}}, "", "lower its minMember to 2"),
        ({"pod": {"spec": {"schedulingGates": [{"name": "g"}]}}}, "", "remove its pods' scheduling gates"),
        ({"nodeSelector": {"pool": "x"}}, "", "remove its pods' node selector"),
        ({"cpu": 100}, "", "let its pods tolerate big"),
        ({"gpu": 6}, "limit: [{name: cap, max: {gpu: 4}}]", f'raise the max of rule "cap" to 6 {GPU}'),
        ({}, "filter: [{name: never, require: false}]", 'remove rule "never" from the policy'),
        ({}, "admit: [{name: never, require: false}]", 'remove rule "never" from the policy'),
    ],
)
def test_each_obstacle_has_its_remedy(job, rules, remedy):
    nodes = TWO | {"big": {"cpu": 128, "taints": ["big"]}}
    cluster = snapshot(nodes=nodes, queues={"shut": {"state": "Closed"}}, jobs={"j": job})
    answer = explain_job(cluster, policy("name: capacity", f"name: rules, arguments: {{{rules}}}"), "j")
    assert remedy in remedies(answer)
    if rules:
        assert 'rule "' in answer.cause.message
        assert answer.cause.source == Source("rules", "p.yaml:8")


def test_a_hard_topology_is_widened_by_one_tier():
    def hyper_node(name, tier, kind, *members):
        listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
        spec = {"tier": tier, "members": listed}
        return {
            "apiVersion": "topology.volcano.sh/v1alpha1",
            "kind": "HyperNode",
            "metadata": {"name": name},
            "spec": spec,
        }

    network = [hyper_node(f"r{n}", 1, "Node", f"n-{n}") for n in (0, 1)] + [hyper_node("s", 2, "HyperNode", "r0", "r1")]
    job = {"pods": 2, "gpu": 8, "podGroup": {"spec": {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}}}
    cluster = snapshot(nodes=TWO, jobs={"j": job}, objects=network)
    answer = explain_job(cluster, policy("name: network-topology-aware"), "j")
    assert "raise its highestTierAllowed to 2" in remedies(answer)


def test_a_gang_too_large_is_proved_so():
    answer = explain_job(snapshot(nodes=TWO, jobs={"j": {"pods": 3, "gpu": 8, "minResources": {}}}), policy(), "j")
    assert (answer.gang, answer.next_pod) == (Source("gang", "p.yaml:5"), "default/j-2")
    assert (answer.proof.solver, answer.proof.verdict) == ("cpsat", "infeasible")
    assert "lower its minMember to 2" in remedies(answer)


def test_a_job_that_joint_solving_would_start_is_told_so():
    jobs = {"small": {"pods": 2, "gpu": 4}, "pair": {"pods": 2, "gpu": 6}}
    cluster = snapshot(nodes={"n": {"count": 3, "gpu": 8}}, jobs=jobs)
    answer = explain_job(cluster, policy("name: nodeorder"), "pair")
    assert answer.proof.verdict == "feasible"
    assert "use the solver cpsat" in remedies(answer)


def test_out_of_time_is_not_impossible():
    answer = explain_job(snapshot(nodes=TWO, jobs={"j": {"gpu": 9}}), policy(), "j", "1ns")
    assert (answer.remedies, answer.out_of_time) == ([], True)
    assert "within --time-limit" in answer_text(answer)


PREEMPTION = {
    "low": {"pods": 2, "minMember": 1, "gpu": 8, "priority": 1, "runningOn": ["n-0", "n-1"]},
    "urgent": {"gpu": 8, "priority": 9},
    "meek": {"gpu": 8, "priority": 0},
}


def test_evictions_are_explained_from_both_sides():
    cluster, preempting = snapshot(nodes=TWO, jobs=PREEMPTION), policy(actions="enqueue, allocate, preempt")
    urgent = explain_job(cluster, preempting, "urgent")
    [victim] = urgent.evicts
    assert (urgent.state, urgent.pipelined) == ("making-room", {"default/urgent-0": victim.node})
    assert explain_job(cluster, preempting, "low").loses == [victim]
    text = answer_text(explain_pod(cluster, preempting, victim.pod))
    assert "by preempt for job default/urgent" in text and "takes 1 pod and breaks 0 gangs" in text
    [refusal] = explain_job(cluster, preempting, "meek").no_eviction
    assert refusal.action == "preempt" and "none may go" in refusal.message


def test_a_higher_priority_is_proposed_with_its_victims():
    jobs = {"low": PREEMPTION["low"], "meek": PREEMPTION["meek"], "tiny": {"priority": 5}, "top": {"priority": 9}}
    answer = explain_job(snapshot(nodes=TWO, jobs=jobs), policy(actions="enqueue, allocate, preempt"), "meek")
    remedy = answer.remedies[remedies(answer).index("give its PodGroup the priority class priority-5")]
    assert remedy.evictions == 1


def test_scores_are_those_of_the_pods_turn_and_add_up():
    cluster = snapshot(nodes=TWO, jobs={"j": {"pods": 2, "cpu": 16}, "later": {"pods": 2, "cpu": 30}})
    first, second = (explain_pod(cluster, load_policy(), f"j-{index}") for index in (0, 1))
    assert (first.node, second.node) == ("n-0", "n-1")
    assert first.ranking.totals["n-0"] == first.ranking.totals["n-1"] == second.ranking.totals["n-1"]
    assert second.ranking.totals["n-0"] < second.ranking.totals["n-1"]
    assert (first.ranking.place, second.ranking.place) == (1, 1)
    for node, total in second.ranking.totals.items():
        assert sum(score.by_node[node] for score in second.ranking.scores) == pytest.approx(total, abs=0.01)


def test_a_running_pod_is_scored_without_itself():
    cluster = snapshot(nodes=TWO, jobs={"j": {"gpu": 8, "runningOn": "n-1"}})
    ranking = explain_pod(cluster, load_policy(), "j-0").ranking
    assert (ranking.feasible, ranking.totals["n-0"]) == (2, ranking.totals["n-1"])


def test_a_pod_beyond_the_minimum_has_its_own_remedy():
    cluster = snapshot(nodes=TWO, jobs={"j": {"pods": 5, "minMember": 1, "gpu": 8}})
    assert "add 3 nodes like n-0" in remedies(explain_pod(cluster, policy(), "j-4").job)


def test_a_queues_share_by_weight():
    jobs = {
        name: {"queue": name, "pods": pods, "minMember": 1, "gpu": 1}
        for name, pods in {"a": 20, "b": 20, "c": 4}.items()
    }
    cluster = snapshot(nodes=TWO, queues={"a": {"weight": 2}, "b": {}, "c": {"weight": 9}}, jobs=jobs)
    a, c = (explain_queue(cluster, policy("name: proportion"), name).resources[0] for name in "ac")
    assert (a.cluster, a.deserved, a.because) == ("16", "8", "weight 2 of 3 in the 12 that 2 queues contend for")
    assert (c.deserved, c.because) == ("4", "all that its jobs request")


def test_lending_and_what_can_be_taken_back():
    queues = {"a": {"deserved": {"gpu": 4}}, "b": {"deserved": {"gpu": 12}}}
    jobs = {
        "free": {"queue": "a", "gpu": 8, "runningOn": "n-0"},
        "kube-system/kept": {"queue": "a", "gpu": 8, "runningOn": "n-1"},
    }
    cluster = snapshot(nodes=TWO, queues=queues, jobs=jobs)
    lending = policy("name: capacity", "name: conformance", actions="enqueue, allocate, reclaim")
    a, b = (explain_queue(cluster, lending, name) for name in "ab")
    assert (a.resources[0].borrows, a.resources[0].reclaimable) == ("12", "8")
    assert (b.resources[0].lends, b.resources[0].can_reclaim) == ("12", "8")
    assert a.notes[0].startswith("Reclaim spares 1 pod")
    assert explain_queue(cluster, policy("name: capacity"), "a").resources[0].reclaimable == "0"


def test_a_parent_counts_the_queues_below_it():
    queues = {"root": {}, "org": {"parent": "root", "capability": {"gpu": 6}}, "team": {"parent": "org"}}
    jobs = {"run": {"queue": "team", "gpu": 4, "runningOn": "n-0"}, "more": {"queue": "team", "gpu": 4}}
    cluster, tree = snapshot(nodes=TWO, queues=queues, jobs=jobs), policy("name: capacity, enableHierarchy: true")
    org = explain_queue(cluster, tree, "org")
    assert (org.resources[0].allocated, org.resources[0].requested, list(org.waiting)) == ("4", "8", ["default/more"])
    assert explain_queue(cluster, tree, "team").parents == ["org", "root"]
    assert f"raise the capability of queue org to 8 {GPU}" in remedies(explain_job(cluster, tree, "more"))


def test_names():
    uid = "train-0c8f6a52-7a0e-4c61-9c0b-0d2a3f6f1a11"
    cluster = snapshot(nodes=TWO, jobs={f"a/{uid}": {}, "a/twin": {}, "b/twin": {}})
    assert {explain_job(cluster, policy(), name).job for name in ("train", "a/train", f"a/{uid}")} == {f"a/{uid}"}
    with pytest.raises(InputError, match="could be a/twin or b/twin"):
        explain_job(cluster, policy(), "twin")
    with pytest.raises(InputError, match='there is no job "b/twim"; did you mean "b/twin"'):
        explain_job(cluster, policy(), "b/twim")


def test_the_command(repo):
    demo = str(repo / "examples/clusters/demo.yaml")
    done = CliRunner().invoke(main, ["explain", demo, "--job", "students/sweep", "--format", "json"])
    [edit] = json.loads(done.stdout)["remedies"][0]["changes"][0]["edits"]
    assert edit == {"kind": "Queue", "name": "students", "patch": {"spec": {"capability": {GPU: "4"}}}}
    for wrong in (
        [demo],
        [demo, "--job", "a", "--pod", "b"],
        ["--job", "a"],
        [demo, "--queue", "none"],
        [demo, "--job", ""],
    ):
        refused = CliRunner().invoke(main, ["explain", *wrong])
        assert refused.exit_code == 2 and "unexpected" not in refused.output
