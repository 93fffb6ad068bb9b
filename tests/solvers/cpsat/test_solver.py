import gc
import subprocess
import sys
from random import Random

import pytest
from ortools.sat.python.cp_model import CpModel

from tests.properties.generate import HOST, NOW, ZONE
from tests.properties.running import compiled
from tests.solvers.cpsat.support import AWKWARD, CPSAT, PACKING, policy, term
from vcpolicy import InputError, schedule
from vcpolicy.api import Plugin, Reason, Rule, hookimpl
from vcpolicy.engine.scheduler import collector_paused
from vcpolicy.offline.cases.run import Runner
from vcpolicy.offline.compact import snapshot
from vcpolicy.testing import Result, policy_with
from vcpolicy_solvers.cpsat import improving, model, reading, search


def solve(rules=PACKING, solver=CPSAT, **cluster):
    return Result(schedule(snapshot(NOW, **cluster), compiled(rules | solver)))


def greedy(rules=PACKING, **cluster):
    return solve(rules, {}, **cluster)


def racks(count, seed):
    """Gangs cut out of racks of four nodes, so that all of them fit together. Half must share a rack again."""
    rng, nodes, jobs = Random(seed), {}, []
    for rack in range(count):
        nodes[f"r{rack}"] = {"count": 4, "gpu": 8, "labels": {ZONE: f"r{rack}"}}
        jobs += [(pods, gpus) for pods in (2, 2) for gpus in rng.choice([(3, 5), (1, 3, 4), (2, 6), (8,), (1, 7)])]
    rng.shuffle(jobs)
    made = {}
    for index, (pods, gpus) in enumerate(jobs):
        affinity = term(*(("podAffinity", f"j{index}", ZONE) if index % 2 else ("podAntiAffinity", f"j{index}", HOST)))
        made[f"j{index}"] = {"pods": pods, "gpu": gpus, "labels": {"app": f"j{index}"}, "affinity": affinity}
    return {"nodes": nodes, "jobs": made}


def test_it_starts_a_job_that_greedy_strands():
    assert list(greedy(**AWKWARD).waiting) == ["d"]
    result = solve(**AWKWARD)
    assert result.binds["a-0"] == result.binds["d-0"] != result.binds["b-0"] == result.binds["c-0"]
    assert result.plan.to_json()["solver"] == {
        "name": "cpsat",
        "status": "optimal",
        "started": 4,
        "evictions": 0,
        "bound": 4,
        "gap": 0,
        "greedy": {"started": 3, "evictions": 0},
    }


def test_a_later_job_makes_way_and_is_told_why():
    cluster = AWKWARD | {"jobs": AWKWARD["jobs"] | {"late": {"gpu": 3}}}
    assert list(greedy(**cluster).waiting) == ["d"]
    assert solve(**cluster).waiting == {
        "late": "0 of 2 nodes fit: 2 with too little nvidia.com/gpu (needs 3, at most 0 free)"
    }


def test_the_policys_scores_choose_among_equals():
    preferred = {
        "weight": 100,
        "preference": {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["gpu-1"]}]},
    }
    liking = {"gpu": 6, "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preferred]}}}
    for name in ("gpu-0", "gpu-1"):
        preferred["preference"]["matchExpressions"][0]["values"] = [name]
        jobs = {"a": {"gpu": 4}, "b": {"gpu": 4}, "d": liking}
        assert "d" in greedy(policy("nodeorder"), **AWKWARD | {"jobs": jobs}).waiting
        assert solve(policy("nodeorder"), **AWKWARD | {"jobs": jobs}).binds["d-0"] == name


def test_a_large_problem_is_improved_by_neighbourhoods_alike_on_every_run():
    cluster = racks(8, seed=2)
    first, second = solve(**cluster), solve(**cluster)
    assert greedy(**cluster).waiting
    assert (first.waiting, first.plan.solver.status) == ({}, "optimal")
    assert first.binds == second.binds


def test_a_search_that_is_cut_short_says_so_and_leaves_a_gap():
    report = solve(solver={"solver": {"name": "cpsat", "workLimit": 0.02}}, **racks(8, seed=2)).plan.solver
    assert report.status != "optimal"
    assert report.details["cause"].startswith("the work limit was reached")
    assert report.details["greedy"]["started"] <= report.details["started"] < report.details["bound"]


def falls_back(cause, solver=CPSAT):
    result, plain = solve(solver=solver, **AWKWARD), greedy(**AWKWARD)
    assert (result.binds, result.waiting) == (plain.binds, plain.waiting)
    assert result.plan.solver.status == "fallback"
    assert cause in result.plan.solver.details["cause"]
    assert result.plan.solver.details["bound"] == 4


def test_out_of_time_is_a_fallback_and_not_a_proof():
    falls_back("the time limit was reached", {"solver": {"name": "cpsat", "timeLimit": "1ns"}})


def test_an_error_yields_greedys_plan(monkeypatch):
    monkeypatch.setattr(model, "CONSTRAINTS", [lambda *_: 1 / 0])
    falls_back("the solver failed: ZeroDivisionError")


def test_a_plan_that_fails_the_audit_yields_greedys_plan(monkeypatch):
    def all_on_one_node(layout, *_):
        layout.apply({part: {0: 1} for part in layout.places})

    monkeypatch.setattr(improving, "search", all_on_one_node)
    monkeypatch.setattr("vcpolicy_solvers.cpsat.adopting._pick_again", lambda shape: None)
    falls_back("its plan failed the audit")


def test_a_job_with_an_unknown_rule_stays_put_and_nothing_is_optimal():
    class Opaque(Plugin):
        @hookimpl
        def node_filters(self, shape):
            return (Rule("that it dislikes"),) if shape.job.key in ("default/a", "default/b") else ()

    plan = schedule(snapshot(NOW, **AWKWARD), policy_with(Opaque, policy=compiled(PACKING | CPSAT)))
    assert Result(plan).binds == greedy(**AWKWARD).binds
    assert plan.solver.status == "feasible"
    assert "greedy alone placed 2 jobs" in plan.solver.details["cause"]


def test_a_plugin_that_fails_on_pods_which_greedy_never_reached_does_not_spoil_the_rest():
    class Failing(Plugin):
        @hookimpl
        def node_filters(self, shape):
            return 1 / 0 if shape.pod.role == "b" else ()

    unlucky = {"roles": {"a": {"gpu": 9}, "b": {"gpu": 1}}}
    cluster = snapshot(NOW, **AWKWARD | {"jobs": AWKWARD["jobs"] | {"unlucky": unlucky}})
    assert list(Result(schedule(cluster, policy_with(Failing, policy=compiled(PACKING | CPSAT)))).waiting) == [
        "unlucky"
    ]


def test_jobs_that_wait_for_each_other_do_not_spoil_the_rest():
    circle = {
        name: {"labels": {"app": name}, "affinity": term("podAffinity", other, HOST)} for name, other in ("xy", "yx")
    }
    assert set(solve(**AWKWARD | {"jobs": AWKWARD["jobs"] | circle}).waiting) == {"x", "y"}


def test_rearranging_saves_an_eviction():
    jobs = {"old": {"gpu": 8, "runningOn": "gpu-2"}} | {n: job | {"priority": 9} for n, job in AWKWARD["jobs"].items()}
    rules = PACKING | {"actions": "enqueue, allocate, gangpreempt"}
    cluster = {"nodes": {"gpu": {"count": 3, "gpu": 8}}, "jobs": jobs}
    assert greedy(rules, **cluster).evicted == ["old-0"]
    result = solve(rules, **cluster)
    assert (result.evicted, len(result.binds), result.plan.solver.status) == ([], 4, "optimal")


def test_a_search_with_no_move_left_ends_and_blames_no_limit(monkeypatch):
    monkeypatch.setattr(search, "SMALL", 0)
    monkeypatch.setattr(search, "MEDIUM", 0)
    jobs = {name: job | {"priority": 9} for name, job in (AWKWARD["jobs"] | {"e": {"gpu": 6}, "f": {"gpu": 9}}).items()}
    jobs |= {f"old{node}": {"gpu": 8, "runningOn": f"gpu-{node}"} for node in (2, 3)}
    rules, solver = PACKING | {"actions": "enqueue, allocate, gangpreempt"}, {"name": "cpsat", "timeLimit": "20s"}
    result = solve(rules, {"solver": solver}, nodes={"gpu": {"count": 4, "gpu": 8}}, jobs=jobs)
    assert (len(result.evicted), result.plan.solver.details["cause"]) == (1, "the search ran out of moves")


def test_a_queue_that_a_plugin_finds_overused_gets_no_more():
    class TwoPods(Plugin):
        @hookimpl
        def queue_overused(self, queue):
            return Reason("quota", "it has 2 pods") if queue.account.used.get("pods", 0) >= 2 else None

    cluster = snapshot(NOW, nodes={"n": {"gpu": 8}}, jobs={"elastic": {"pods": 5, "minMember": 1, "gpu": 1}})
    assert len(schedule(cluster, policy_with(TwoPods, policy=compiled(PACKING | CPSAT))).binds) == 2


def test_the_tail_of_a_long_queue_is_not_searched_and_nothing_is_optimal(monkeypatch):
    monkeypatch.setattr(reading, "MOST_WAITING", 1)
    result = solve(**AWKWARD | {"jobs": AWKWARD["jobs"] | {"tail": {"gpu": 8}}})
    assert (list(result.waiting), result.plan.solver.status) == (["tail"], "feasible")
    assert result.plan.solver.details["cause"] == "only the first 1 waiting jobs are searched"


def test_models_are_freed_while_the_collector_is_paused():
    gc.collect()
    with collector_paused():
        assert not solve(**racks(8, seed=2)).waiting
        assert not [each for each in gc.get_objects() if issubclass(type(each), CpModel)]


def test_room_that_is_held_stays_held():
    nominated = {"status": {"nominatedNodeName": "gpu-0"}}
    jobs = {name: job | {"phase": "Inqueue", "pod": nominated} for name, job in list(AWKWARD["jobs"].items())[:2]}
    result = solve(**AWKWARD | {"jobs": AWKWARD["jobs"] | jobs})
    assert (result.binds["a-0"], result.binds["b-0"], list(result.waiting)) == ("gpu-0", "gpu-0", ["d"])


def test_a_job_with_a_network_topology_gets_a_whole_domain():
    def hypernode(name, nodes):
        members = [{"type": "Node", "selector": {"exactMatch": {"name": node}}} for node in nodes]
        head = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}}
        return head | {"spec": {"tier": 1, "members": members}}

    hard = {"spec": {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}}
    cluster = {
        "nodes": {"n": {"count": 4, "gpu": 8}},
        "objects": [hypernode("even", ["n-0", "n-2"]), hypernode("odd", ["n-1", "n-3"])],
        "jobs": {"loose": {"pods": 2, "gpu": 8}, "tight": {"pods": 2, "gpu": 8, "podGroup": hard}},
    }
    rules = policy("network-topology-aware")
    assert list(greedy(rules, **cluster).waiting) == ["tight"]
    binds = solve(rules, **cluster).binds
    assert {binds["tight-0"], binds["tight-1"]} in ({"n-0", "n-2"}, {"n-1", "n-3"})
    assert len(binds) == 4


def test_without_the_gang_plugin_no_job_is_cut_below_min_member():
    rules = PACKING | {"tiers": [{"plugins": [{"name": "predicates"}]}]}
    result = solve(rules, nodes={"n": {"gpu": 2}}, jobs={"pair": {"pods": 2, "gpu": 1}, "later": {"gpu": 1}})
    assert sorted(result.binds) == ["pair-0", "pair-1"]


def test_the_shared_cases_end_as_under_greedy(shared):
    folders = [str(shared / "cases" / part) for part in ("volcano", "reports")]
    plain, searched = ([each.status for each in Runner(solver=name).run(folders)] for name in ("greedy", "cpsat"))
    assert searched == plain
    assert "passed" in searched


def test_or_tools_is_not_imported_when_there_is_nothing_to_search_for():
    program = """
import sys
from vcpolicy.testing import run
for gpus in (1, 9):
    assert run(solver="cpsat", nodes={"n": {"gpu": 8}}, jobs={"j": {"gpu": gpus}}).plan.solver.status == "optimal"
assert "ortools" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("arguments", [{"timeLimit": "0s"}, {"timeLimit": "soon"}, {"workLimit": 0}])
def test_senseless_limits_are_refused(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        compiled(PACKING | {"solver": {"name": "cpsat", **arguments}})
