"""How proportion, capacity and drf divide the cluster."""

from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import GPU, admitted, deserved, elastic, plugin, run, started
from vcpolicy.plugins.proportion import divide

TWELVE = {"n": {"cpu": 12}}
TREE = plugin("capacity", enableHierarchy=True)


def hungry(*names, pods=20):
    return {name: elastic(pods, queue=name) for name in names}


def cpu(amount):
    return {"cpu": amount}


@pytest.mark.parametrize(
    ("queues", "wants", "shares"),
    [
        ({"a": {"weight": 1}, "b": {"weight": 2}}, (20, 20), (4, 8)),
        ({"a": {"weight": 1}, "b": {"weight": 9}}, (20, 2), (10, 2)),
        ({"a": {"capability": cpu(2)}, "b": {}, "c": {"weight": 4}}, (20, 20, 20), (2, 2, 8)),
        ({"a": {"guarantee": cpu(9)}, "b": {"weight": 9}}, (20, 20), (9, 3)),
        ({"a": {"guarantee": cpu(4)}, "b": {}}, (1, 20), (4, 8)),
        ({"a": {"guarantee": cpu(8)}, "b": {}, "c": {}}, (20, 20, 20), (8, 2, 2)),
        ({"a": {"deserved": cpu(1)}, "b": {"parent": "a"}}, (20, 20), (6, 6)),
    ],
)
def test_proportion_divides_by_weight_among_those_that_want_it(queues, wants, shares):
    jobs = {name: elastic(pods, queue=name) for name, pods in zip(queues, wants, strict=True)}
    result = run("gang, proportion", nodes=TWELVE, queues=queues, jobs=jobs)
    assert deserved(result) == dict(zip(queues, map(str, shares), strict=True))
    assert started(result) == dict(zip(queues, map(min, shares, wants), strict=True))


def in_rounds(total, weights, guarantees, wants):
    """The rounds that Volcano goes through, in exact fractions."""
    shares, unsatisfied = [Fraction(0)] * len(weights), set(range(len(weights)))
    for _ in range(40):
        left, weight = max(total - sum(shares), 0), sum(weights[each] for each in unsatisfied)
        for each in list(unsatisfied):
            before = shares[each]
            shares[each] = max(min(before + Fraction(left * weights[each], weight), wants[each]), guarantees[each])
            if shares[each] >= wants[each] or shares[each] == before:
                unsatisfied.remove(each)
    return shares


QUEUES = st.lists(
    st.tuples(st.integers(1, 9), st.sampled_from([0, 0, 5, 30]), st.integers(0, 90)), min_size=1, max_size=5
)


@given(st.integers(0, 200), QUEUES)
def test_shares_equal_volcanos_wherever_its_own_fit_the_cluster(total, queues):
    expected = in_rounds(total, *zip(*queues, strict=True))
    assume(sum(expected) <= total)
    shares = divide(total, *zip(*queues, strict=True))
    assert all(
        -1 < share - exact < 1e-6 or exact - share == pytest.approx(1)
        for share, exact in zip(shares, expected, strict=True)
    )


@given(st.integers(0, 200), QUEUES)
def test_shares_keep_guarantees_and_leave_nothing_that_is_wanted(total, queues):
    _, guarantees, wants = columns = list(zip(*queues, strict=True))
    shares, tops = divide(total, *columns), list(map(max, guarantees, wants))
    assert all(floor <= share <= top for floor, share, top in zip(guarantees, shares, tops, strict=True))
    assert min(total, sum(tops)) - len(queues) < sum(shares) <= max(total, sum(guarantees))


def test_under_proportion_a_light_queue_uses_all_that_a_heavy_one_leaves_idle():
    queues = {"light": {"weight": 1}, "heavy": {"weight": 9}}
    assert started(run("proportion", nodes=TWELVE, queues=queues, jobs=hungry("light"))) == {"light": 12}


@pytest.mark.parametrize("quota", ["proportion", "capacity", TREE])
def test_guarantees_beyond_the_cluster_are_reported_and_scheduling_goes_on(quota):
    queues = {"a": {"guarantee": cpu(10)}, "b": {"guarantee": cpu(10)}, "c": {}}
    result = run(quota, nodes=TWELVE, queues=queues, jobs=hungry(*"abc"))
    assert len(result.binds) == 12
    assert all(amount >= 0 for queue in result.plan.queues for amount in queue.deserved.values())
    (notice,) = result.plan.notices
    assert "over-promised" in notice
    assert "20 cpu" in notice


@pytest.mark.parametrize("quota", ["proportion", "capacity"])
def test_an_idle_queues_guarantee_is_kept_free(quota):
    queues = {"a": {}, "idle": {"guarantee": cpu(5)}}
    assert started(run(quota, nodes=TWELVE, queues=queues, jobs=hungry("a"))) == {"a": 7}


@pytest.mark.parametrize("quota", ["proportion", "capacity", TREE])
class TestEveryQuota:
    def test_a_capability_binds_only_pods_that_request_its_resource(self, quota):
        jobs = {"over": {"gpu": 3, "runningOn": "n", "queue": "a"}, "gpu": elastic(1, gpu=1, queue="a")} | hungry(
            "a", pods=2
        )
        result = run(quota, nodes={"n": {"gpu": 8}}, queues={"a": {"capability": {"gpu": 2}}}, jobs=jobs)
        assert started(result) == {"a": 2}
        assert f"3 {GPU}" in result.waiting["gpu"]

    def test_zero_gpus_are_a_capability_and_zero_cpu_is_none(self, quota):
        jobs = {"gpu": elastic(1, gpu=1, queue="a")} | hungry("a", pods=2)
        queues = {"a": {"capability": {"gpu": 0, "cpu": 0}}}
        assert started(run(quota, nodes={"n": {"gpu": 8}}, queues=queues, jobs=jobs)) == {"a": 2}

    def test_admission_counts_minimums_and_not_what_runs_beyond_them(self, quota):
        jobs = {"old": {"pods": 6, "minMember": 2, "runningOn": "n"}, "fits": {"pods": 4}, "next": {}}
        result = run(quota, "enqueue", nodes=TWELVE, queues={"default": {"capability": cpu(6)}}, jobs=jobs)
        assert admitted(result) == {"old", "fits"}

    def test_a_closed_queue_admits_and_places_nothing(self, quota):
        jobs = {"bare": {"minResources": {}}, "free": {"cpu": 0, "phase": "Inqueue"}, "usual": {"phase": "Inqueue"}}
        result = run(quota, nodes=TWELVE, queues={"default": {"state": "Closed"}}, jobs=jobs)
        assert (result.binds, admitted(result)) == ({}, {"free", "usual"})
        assert all("Closed" in result.waiting[name] for name in jobs)

    def test_a_queue_of_higher_priority_goes_first(self, quota):
        queues = {"a": {}, "b": {"priority": 1}}
        assert list(run(quota, nodes=TWELVE, queues=queues, jobs=hungry(*"ab", pods=2)).binds) == [
            "b-0",
            "b-1",
            "a-0",
            "a-1",
        ]


def test_under_capacity_a_queue_borrows_up_to_its_capability():
    queues = {"a": {"deserved": cpu(2), "capability": cpu(9)}, "b": {"deserved": cpu(10)}}
    result = run("capacity", nodes=TWELVE, queues=queues, jobs=hungry("a"))
    assert (started(result), deserved(result)) == ({"a": 9}, {"a": "2", "b": "10"})


def test_under_capacity_turns_go_by_the_share_of_what_is_deserved():
    queues = {"a": {"deserved": cpu(3)}, "b": {"deserved": cpu(9)}, "none": {}}
    assert started(run("capacity", nodes=TWELVE, queues=queues, jobs=hungry(*queues))) == {"a": 3, "b": 9}


def test_under_capacity_deserved_lies_between_guarantee_and_capability():
    queues = {"a": {"deserved": cpu(9), "capability": cpu(5)}, "b": {"deserved": cpu(1), "guarantee": cpu(3)}}
    assert deserved(run("capacity", nodes=TWELVE, queues=queues)) == {"a": "5", "b": "3"}


def test_a_parents_capability_binds_its_children_together():
    queues = {"org": {"capability": cpu(6)}, "a": {"parent": "org", "capability": cpu(2)}, "b": {"parent": "org"}}
    result = run(TREE, nodes=TWELVE, queues=queues, jobs=hungry(*"ab"))
    assert started(result) == {"a": 2, "b": 4}
    assert "queue org" in result.waiting["b"]


def test_branches_take_turns_by_shares_that_move_with_each_placement():
    queues = {"org": {"deserved": cpu(4)}, "c": {"deserved": cpu(8)}}
    queues |= {name: {"parent": "org", "deserved": cpu(2)} for name in "ab"}
    assert started(run(TREE, nodes=TWELVE, queues=queues, jobs=hungry(*"abc"))) == {"a": 2, "b": 2, "c": 8}


def test_a_broken_branch_stops_no_other_queue():
    queues = {
        "orphan": {"parent": "gone"},
        "x": {"parent": "y"},
        "y": {"parent": "x"},
        "org": {},
        "a": {"parent": "org"},
    }
    result = run(TREE, nodes=TWELVE, queues=queues, jobs=hungry("orphan", "x", "org", "a", pods=1))
    assert started(result) == {"a": 1}
    assert [word in result.waiting[job] for job, word in (("orphan", "gone"), ("x", "loop"), ("org", "below"))] == [
        True
    ] * 3


def test_drf_equalises_dominant_shares():
    """The example of Ghodsi et al., NSDI 2011."""
    jobs = {"a": elastic(9, cpu=1, memory="4Gi"), "b": elastic(9, cpu=3, memory="1Gi")}
    assert started(run("drf", nodes={"n": {"cpu": 9, "memory": "18Gi"}}, jobs=jobs)) == {"a": 3, "b": 2}


def test_drf_counts_what_a_job_already_holds():
    jobs = {"a": elastic(12, runningOn=["n"] * 4), "b": elastic(12)}
    assert started(run("drf", nodes=TWELVE, jobs=jobs)) == {"a": 2, "b": 6}


def under(path, weights):
    return {"annotations": {"volcano.sh/hierarchy": f"root/{path}", "volcano.sh/hierarchy-weights": f"1/{weights}"}}


def test_hierarchical_drf_divides_level_by_level():
    queues = {"a": under("org/a", "2/1"), "b": under("org/b", "2/3"), "c": under("c", "1")}
    result = run(
        plugin("drf", enableHierarchy=True), nodes={"n": {"cpu": 24}}, queues=queues, jobs=hungry(*"abc", pods=30)
    )
    # A parent counts as if each child held only what its poorest does: org has 2 a, and that is twice c, or about so.
    shares = started(result)
    assert sum(shares.values()) == 24
    assert abs(shares["b"] - 3 * shares["a"]) <= 3
    assert abs(shares["a"] - shares["c"]) <= 1


def test_hierarchical_drf_does_not_starve_a_queue_for_its_siblings_gpus():
    queues = {"gpu": under("org/gpu", "1/1"), "a": under("org/a", "1/1"), "c": under("c", "1")}
    jobs = hungry(*"ac") | {"gpu": elastic(4, gpu=1, queue="gpu", runningOn=["n"] * 4)}
    result = run(plugin("drf", enableHierarchy=True), nodes={"n": {"cpu": 12, "gpu": 8}}, queues=queues, jobs=jobs)
    assert started(result) in ({"a": 6, "c": 6}, {"a": 5, "c": 7})  # they tie at half of the cluster
