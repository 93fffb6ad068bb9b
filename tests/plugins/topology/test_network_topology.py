import pytest

from tests.plugins.topology.network import NODES, RACKS, TREE, hyper_node, job, policy, racks, run, running
from vcpolicy import Scheduler, testing
from vcpolicy.api import Placement, Solver, faults
from vcpolicy.engine.scheduler import examine


@pytest.mark.parametrize("tier", [1, 2, "rack", "block", "soft", 9])
def test_a_job_takes_the_lowest_tier_that_has_room(tier):
    assert racks(run({"old": running("a-0"), "new": job(2, tier)}).binds) == "bb"


@pytest.mark.parametrize(("tier", "pods", "expected"), [(2, 4, "ccdd"), ("soft", 4, "ccdd"), ("soft", 7, "abbccdd")])
def test_it_widens_as_far_as_it_must_and_may(tier, pods, expected):
    assert racks(run({"old": running("a-0"), "new": job(pods, tier)}).binds) == expected


def test_the_fullest_rack_that_fits_is_chosen_unless_the_order_is_switched_off():
    jobs = {"old": running("c-0", cpu=8), "new": job(1, 1, cpu=8)}
    assert racks(run(jobs).binds) == "c"
    unordered = policy(topology="{name: network-topology-aware, enabledHyperNodeOrder: false}")
    assert racks(run(jobs, rules=unordered).binds) == "a"


def test_listed_resources_count_in_how_full_a_rack_is():
    packing = policy(
        topology="{name: network-topology-aware, arguments: {hypernode.binpack.resources: nvidia.com/gpu}}"
    )
    assert racks(run({"old": running("d-0"), "new": job(1, 1)}, rules=packing).binds) == "d"


def test_a_job_that_spans_racks_fills_one_before_the_next():
    assert racks(run({"new": job(5, 2, gpu=4)}).binds) == "aaaab"


def test_a_rack_that_a_filter_spoils_is_passed_over():
    apart = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    jobs = {
        "old": running("a-0", gpu=1, labels={"app": "x"}),
        "new": job(2, 1, 1, labels={"app": "x"}, affinity=affinity),
    }
    assert racks(run(jobs).binds) == "bb"


def test_idle_room_goes_before_room_that_is_being_freed():
    assert racks(run({"old": running("a-0", terminating=True), "new": job(2, 1)}).binds) == "bb"
    unlike = job(2, 1, roles={"chief": {"gpu": 7}, "worker": {}})
    del unlike["pods"]
    assert racks(run({"old": running("a-0", terminating=True), "new": unlike}).binds) == "bb"


def test_further_pods_join_those_that_run():
    assert racks(run({"new": job(3, 2, minMember=1, runningOn=["d-1"])}).binds) == "cd"
    result = run({"new": job(3, 1, minMember=1, runningOn=["d-1"])})
    assert racks(result.binds) == "d"
    assert result.waiting["new"] == ("d, the rack of its placed pods, has 0 free nvidia.com/gpu; the job needs 8 more")


def test_the_first_domain_has_room_for_min_resources():
    driver = job(1, 1, gpu=1, minResources={"gpu": 16})
    assert racks(run({"old": running("a-0", gpu=1), "driver": driver}).binds) == "b"


def test_other_pods_are_packed_into_racks_unless_that_is_off():
    jobs = {"old": running("c-0", gpu=0, cpu=32), "new": {"cpu": 8}}
    assert run(jobs).binds == {"new-0": "c-1"}
    off = policy(topology="{name: network-topology-aware, arguments: {hypernode.binpack.normal-pod.enable: false}}")
    assert run(jobs, rules=off).binds == {"new-0": "a-0"}


def test_pods_placed_in_the_same_cycle_count_in_how_full_a_rack_is():
    first = job(1, 1, gpu=0, cpu=32, nodeSelector={"kubernetes.io/hostname": "d-0"})
    assert run({"first": first, "new": {"cpu": 8}}).binds["new-0"] == "d-1"


@pytest.mark.parametrize(
    ("jobs", "reason"),
    [
        ({"new": job(3, 1)}, "the largest rack has 16 free nvidia.com/gpu; the job needs 24"),
        ({"new": job(5, "block")}, "the largest block has 32 free nvidia.com/gpu; the job needs 40"),
        (
            {"new": job(3, 1, gpu=5)},
            "no rack can hold it; in a, which has the most room, there is room for 2 of the 3 pods that must start "
            "together; for the next, 0 of 8 nodes fit: 6 outside a, 2 with too little nvidia.com/gpu (needs 5, at most "
            "3 free)",
        ),
        ({"new": job(3, 1, runningOn=["a-0", "b-0"])}, "its 2 placed pods do not lie in one rack"),
        (
            {"new": job(1, "spine")},
            'its hard networkTopology names the tier "spine", which no HyperNode has; the cluster has 2 tiers: '
            "1 (rack), 2 (block)",
        ),
        (
            {"new": job(1, 0)},
            "its hard networkTopology allows tier 0 at most; the cluster has 2 tiers: 1 (rack), 2 (block)",
        ),
        (
            {"new": job(1, None)},
            "its hard networkTopology needs highestTierAllowed or highestTierName; the cluster has 2 tiers: "
            "1 (rack), 2 (block)",
        ),
    ],
)
def test_a_job_that_waits_is_told_why(jobs, reason):
    result = run(jobs)
    assert (result.binds, result.waiting) == ({}, {"new": reason})
    assert result.plan.pod_groups[0].reason.plugin == "network-topology-aware"


def test_a_quota_is_named_as_such():
    result = run({"new": job(2, 1, queue="q", minResources={})}, queues={"q": {"capability": {"gpu": 8}}})
    assert result.plan.pod_groups[0].reason.code == "quota"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"rules": policy(topology="")}, "add network-topology-aware"),
        ({"rules": policy(topology="{name: network-topology-aware, enabledHyperNodeGradient: false}")}, "0 of the"),
        ({"objects": []}, "the cluster has 0 HyperNodes"),
    ],
)
def test_a_hard_limit_that_cannot_be_enforced_waits_and_a_soft_one_does_not(setting, cause):
    result = run({"hard": job(1, 1), "soft": job(1, "soft")}, **setting)
    assert list(result.binds) == ["soft-0"]
    assert cause in result.waiting["hard"]


@pytest.mark.parametrize(
    ("more", "fault"),
    [
        ([hyper_node("other", 2, children="a")], "HyperNode a has 2 parents, left and other"),
        ([hyper_node("x", 3, children="y"), hyper_node("y", 4, children="x")], "HyperNode x is among its own members"),
    ],
)
def test_a_broken_tree_stops_only_jobs_with_a_topology(more, fault):
    result = run({"bound": job(1, 1), "plain": {}}, [*TREE, *more])
    assert list(result.binds) == ["plain-0"]
    assert fault in result.waiting["bound"]


def test_members_are_found_by_name_pattern_and_label_and_a_bad_pattern_is_reported():
    nodes = {"x": {"gpu": 8}, "y1": {"gpu": 8}, "z": {"gpu": 8, "labels": {"rack": "r"}}, "a": {"gpu": 8}}
    rack = hyper_node("r", 1, exactMatch={"name": "x"})
    selectors = [
        {"regexMatch": {"pattern": "[[:digit:]]"}},
        {"labelMatch": {"matchLabels": {"rack": "r"}}},
        {"labelMatch": {}},
        {"exactMatch": {"name": "absent"}},
        {"regexMatch": {"pattern": "(a"}},
    ]
    rack["spec"]["members"] += [{"type": "Node", "selector": each} for each in selectors]
    result = run({"new": job(4, 1, minMember=3)}, [rack], nodes)
    assert sorted(result.binds.values()) == ["x", "y1", "z"]
    assert result.plan.notices == ['HyperNode r: "(a" is no regular expression, and selects no node']


def test_a_rack_without_a_block_still_holds_a_job_that_allows_a_block():
    tree = [*RACKS, hyper_node("left", 2, "block", "ab")]
    result = run({"old": running("a-0", "a-1", "b-0", "b-1"), "two": job(2, 2), "three": job(3, 2, gpu=6)}, tree)
    assert racks(result.binds) == "cc"
    assert list(result.waiting) == ["three"]


def test_a_node_in_two_racks_counts_in_the_first():
    tree = [*RACKS, hyper_node("e", 1, regexMatch={"pattern": "-0"})]
    result = run({"new": job(4, 1)}, tree)
    assert not result.binds
    assert "overlap 4 times" in result.plan.notices[0]


def test_a_waiting_job_is_looked_at_again_when_the_hypernodes_change():
    cluster = testing.snapshot(nodes=NODES, jobs={"new": job(3, 1, phase="Inqueue")}, objects=RACKS).cluster()
    scheduler = Scheduler(policy())
    assert not scheduler.cycle(cluster).binds
    (wider,) = testing.snapshot(objects=[hyper_node("a", 1, "rack", regexMatch={"pattern": "^[ab]"})]).objects
    cluster.put(wider)
    assert len(scheduler.cycle(cluster).binds) == 3


def test_an_overdue_job_holds_room_in_one_rack():
    text = "{name: sla, arguments: {sla-waiting-time: 1s}}"
    rules = policy(topology=f"{text}, {{name: network-topology-aware}}")
    rules = type(rules)(rules.actions, rules.tiers[::-1], rules.solver)
    result = run({"old": running("a-0", "b-0", "c-0", "d-0"), "new": job(2, 1, age="1h", minResources={})}, rules=rules)
    assert [each.node for each in result.plan.held] == ["a-1"]


def test_the_audit_refuses_a_solver_that_leaves_the_domain():
    class Scattering(Solver):
        def pick(self, options, count):
            yield [0, 2]

    result = run({"new": job(2, 1)}, solver=Scattering, allow_errors=True)
    assert not result.binds
    assert result.waiting["new"] == "the audit refused its placement by Scattering: its pods would not lie in one rack"


def test_the_audit_counts_the_pods_that_run():
    snapshot = testing.snapshot(nodes=NODES, jobs={"new": job(2, 1, runningOn=["a-0"])}, objects=TREE)
    _, cycle = examine(snapshot, policy())
    (waiting,) = cycle.waiting
    assert not list(faults(cycle))
    cycle.withdraw(waiting)
    cycle.apply(Placement(waiting.shapes[0], [cycle.nodes.index["b-0"]], True))
    assert [fault for _, fault in faults(cycle)] == ["its pods would not lie in one rack"]


@pytest.mark.parametrize(("pods", "expected"), [(4, "ccdd"), (5, "aa")])
def test_a_job_starts_where_all_of_its_pods_fit_or_else_where_its_minimum_does(pods, expected):
    jobs = {"old": running("b-0", "b-1"), "new": job(pods, "block", minMember=1, minResources={})}
    assert racks(run(jobs).binds) == expected


def test_the_only_rack_must_have_room_for_min_resources_too():
    launcher = job(1, "rack", gpu=0, minResources={"nvidia.com/gpu": 24})
    assert "the largest rack has 16 free nvidia.com/gpu" in run({"new": launcher}, objects=RACKS[:1]).waiting["new"]
