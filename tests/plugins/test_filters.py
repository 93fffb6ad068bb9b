"""Kubernetes' filters, as `predicates` applies them."""

from itertools import permutations

import pytest

from tests.support import HOST, REQUIRED, ZONE, apart, elastic, feasible, near, plugin, port, run, spread, started, term

NODES = {name: {"labels": {ZONE: name[0], "rank": name[1]}} for name in ("e1", "e2", "w3")} | {"bare": {}}
WEB = {"labels": {"app": "web"}}


def web_on(*nodes, **more):
    return {"pods": len(nodes), "runningOn": list(nodes), **WEB, **more}


def allowed(new, **others):
    return " ".join(sorted(feasible(nodes=NODES, jobs={**others, "new": new})))


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [
        ([{"matchExpressions": [expression(ZONE, "In", "e"), expression("rank", "Gt", "1")]}], "e2"),
        ([{"matchExpressions": [expression(ZONE, "NotIn", "e")]}], "bare w3"),
        (
            [
                {"matchExpressions": [expression("rank", "Lt", "2")]},
                {"matchFields": [expression("metadata.name", "In", "w3")]},
            ],
            "e1 w3",
        ),
        ([{}], ""),
        ([], ""),
    ],
)
def test_node_affinity(terms, nodes):
    assert allowed({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}) == nodes


def test_cordons_and_taints():
    nodes = {
        "cordoned": {"unschedulable": True},
        "hard": {"taints": ["k:NoExecute"]},
        "soft": {"taints": ["k:PreferNoSchedule"]},
    }
    assert feasible(nodes=nodes, jobs={"new": {}}) == {"soft"}
    assert feasible(nodes=nodes, jobs={"new": {"tolerations": [{"operator": "Exists"}]}}) == set(nodes)
    assert feasible(
        plugin("predicates", {"predicate.TaintTolerationEnable": False}), nodes=nodes, jobs={"new": {}}
    ) == {"hard", "soft"}


@pytest.mark.parametrize(
    ("wanted", "clashes"),
    [
        (port(80), True),
        (port(80, hostIP="10.0.0.1"), True),
        (port(80, hostIP="10.0.0.2"), False),
        (port(80, protocol="UDP"), False),
        (port(81), False),
    ],
)
def test_host_ports(wanted, clashes):
    old = {"runningOn": "e1", "container": port(80, hostIP="10.0.0.1")}
    assert ("e1" not in allowed({"container": wanted}, old=old)) == clashes


def test_on_the_host_network_a_container_port_is_a_host_port():
    job = elastic(9, container={"ports": [{"containerPort": 80}]}, pod={"spec": {"hostNetwork": True}})
    assert sorted(run("predicates", nodes=NODES, jobs={"j": job}).binds.values()) == sorted(NODES)


def test_pod_count():
    assert len(run("predicates", nodes={"n": {"resources": {"pods": 3}}}, jobs={"j": elastic(5, cpu=0)}).binds) == 3


def test_anti_affinity_holds_in_both_directions():
    assert allowed({"affinity": apart(term("web", ZONE))}, old=web_on("e1")) == "bare w3"
    assert allowed(WEB, old={"runningOn": "e1", "affinity": apart(term("web", ZONE))}) == "bare w3"


@pytest.mark.parametrize(
    ("scope", "nodes"),
    [
        ({}, "bare e1 e2 w3"),
        ({"namespaces": ["team"]}, "bare e2 w3"),
        ({"namespaceSelector": {}}, "bare e2 w3"),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "team"}}}, "bare e2 w3"),
    ],
)
def test_a_term_looks_in_the_namespaces_that_it_names(scope, nodes):
    assert allowed({"affinity": apart(term("web", **scope))}, **{"team/old": web_on("e1")}) == nodes


@pytest.mark.parametrize("order", list(permutations(["plain", "shy", "web", "other"])), ids="-".join)
def test_a_pod_without_affinity_does_not_switch_the_check_off_for_the_next(order):
    kinds = {"plain": {}, "shy": {"affinity": apart(term("web"))}, "web": WEB, "other": {"labels": {"app": "db"}}}
    binds = run("predicates, binpack", nodes={"n": {"count": 2}}, jobs={name: kinds[name] for name in order}).binds
    assert len(binds) == 4
    assert binds["shy-0"] != binds["web-0"]


def test_affinity_needs_a_pod_that_matches_all_terms():
    assert allowed({"affinity": near(term("web", ZONE))}, old=web_on("e1")) == "e1 e2"
    both = near(term("web", ZONE), term("db", ZONE))
    assert allowed({"affinity": both}, old=web_on("e1"), db={"runningOn": "e1", "labels": {"app": "db"}}) == ""


def test_the_first_pod_of_its_kind_goes_to_any_labelled_node_and_the_rest_follow():
    job = {"pods": 4, "affinity": near(term("web", ZONE)), **WEB}
    assert allowed(job) == "e1 e2 w3"
    assert set(run("gang, predicates, nodeorder", nodes=NODES, jobs={"j": job}).binds.values()) == {"e1", "e2"}


def test_a_gang_that_must_stay_together_finds_the_zone_that_holds_it():
    nodes = {"east": {"cpu": 2, "labels": {ZONE: "e"}}, "west": {"cpu": 3, "labels": {ZONE: "w"}}}
    job = {"pods": 3, "affinity": near(term("web", ZONE)), **WEB}
    assert set(run("gang, predicates, binpack", nodes=nodes, jobs={"j": job}).binds.values()) == {"west"}


def test_a_terminating_pod_still_repels_and_no_longer_attracts():
    assert "e1" not in allowed({"affinity": apart(term("web"))}, old=web_on("e1", terminating=True))
    assert allowed({"affinity": near(term("web"))}, old=web_on("e1", terminating=True)) == ""


@pytest.mark.parametrize(
    ("new", "old", "nodes"),
    [
        ({"pod": spread("web"), **WEB}, web_on("e1"), "w3"),
        ({"pod": spread("web")}, web_on("e1"), "e1 e2 w3"),
        ({"pod": spread("web", skew=2), **WEB}, web_on("e1"), "e1 e2 w3"),
        ({"pod": spread("web"), **WEB}, web_on("e1", terminating=True), "e1 e2 w3"),
        ({"pod": spread("web", minDomains=3), **WEB}, web_on("e1", "w3"), ""),
        ({"pod": spread("web", HOST), **WEB}, web_on("e1", "bare"), "e2 w3"),
        ({"pod": spread("web"), "nodeSelector": {ZONE: "e"}, **WEB}, web_on("e1"), "e1 e2"),
        ({"pod": spread("web", nodeAffinityPolicy="Ignore"), "nodeSelector": {ZONE: "e"}, **WEB}, web_on("e1"), ""),
        ({"pod": spread("web", matchLabelKeys=["v"]), "labels": {"app": "web", "v": "2"}}, web_on("e1"), "e1 e2 w3"),
    ],
)
def test_topology_spread(new, old, nodes):
    assert allowed(new, old=old) == nodes


def test_pods_of_one_job_that_differ_in_a_label_are_told_apart():
    roles = {"a": {"labels": {"app": "db"}}, "b": WEB}
    job = {
        "roles": roles,
        "pod": {"metadata": {"labels": {"volcano.sh/task-spec": None}, "annotations": {"volcano.sh/task-spec": None}}},
    }
    shy = {"runningOn": "n", "affinity": apart(term("web"))}
    assert started(run("predicates", nodes={"n": {}}, jobs={"shy": shy, "j": job})) == {"j-a": 1}
