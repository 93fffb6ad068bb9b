"""The eight scorers. Each expected value is worked out from the formula in kube-scheduler 1.35."""

from tests.support import HOST, PREFERRED, ZONE, plugin, scores, spread, term

SCORERS = "leastrequested mostrequested balancedresource nodeaffinity podaffinity tainttoleration imagelocality"


def only(scorer, weight=1):
    weights = dict.fromkeys([*SCORERS.split(), "podtopologyspread"], 0) | {scorer: weight}
    return plugin("nodeorder", {f"{name}.weight": each for name, each in weights.items()})


def lead(found):
    """By how much each node beats the worst. A score that all nodes share decides nothing."""
    return {name: score - min(found.values()) for name, score in found.items()}


USAGE = {
    "nodes": {"a": {"cpu": 4, "memory": "10Gi", "gpu": 4}, "b": {"cpu": 6, "memory": "10Gi", "gpu": 8}},
    "jobs": {"old": {"cpu": 1, "memory": "4Gi", "gpu": 2, "runningOn": "b"}, "new": {"cpu": 3, "memory": "5Gi"}},
}


def test_least_requested_rounds_down_each_resource_and_their_mean():
    assert scores(only("leastrequested", 2), **USAGE) == {"a": 2 * ((25 + 50) // 2), "b": 2 * ((33 + 10) // 2)}


def test_most_requested():
    assert scores(only("mostrequested"), **USAGE) == {"a": (75 + 50) // 2, "b": (66 + 90) // 2}


def test_a_container_without_requests_is_taken_to_use_100m_and_200mi():
    nodes = {name: {"cpu": 1, "memory": "1000Mi"} for name in "ab"}
    jobs = {"old": {"container": {"resources": None}, "pods": 2, "runningOn": "b"}, "new": {"cpu": "500m"}}
    assert scores(only("leastrequested"), nodes=nodes, jobs=jobs) == {"a": (50 + 80) // 2, "b": (30 + 40) // 2}
    assert scores(only("balancedresource"), nodes=nodes, jobs=jobs) == {"a": 75, "b": 75}


def test_balance_of_cpu_and_memory_ignores_gpus_that_the_pod_does_not_request():
    assert scores(only("balancedresource"), **USAGE) == {"a": 87, "b": 88}  # 1 - |3/4 - 1/2| / 2; 1 - |2/3 - 9/10| / 2


def test_balance_of_three_resources_is_their_standard_deviation():
    jobs = USAGE["jobs"] | {"new": {"cpu": 3, "memory": "5Gi", "gpu": 1}}
    assert scores(only("balancedresource"), nodes=USAGE["nodes"], jobs=jobs) == {"a": 79, "b": 78}  # 0.2041, 0.2148


def test_a_resource_that_a_node_lacks_is_left_out_of_its_usage_scores():
    cluster = {"nodes": {"a": {"cpu": 4, "memory": 0}}, "jobs": {"new": {"cpu": 1}}}
    found = [scores(only(name), **cluster)["a"] for name in ("leastrequested", "mostrequested", "balancedresource")]
    assert found == [75, 25, 100]


def test_node_affinity_is_scaled_to_the_best_feasible_node():
    def prefer(key, weight):
        return {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}

    nodes = {name: {"labels": dict.fromkeys(name, "")} for name in ("n", "x", "xy")}
    nodes["full"] = {"cpu": 0, "labels": dict.fromkeys("xyz", "")}
    new = {"affinity": {"nodeAffinity": {PREFERRED: [prefer("x", 2), prefer("y", 4), prefer("z", 100)]}}}
    assert scores(only("nodeaffinity", 2), nodes=nodes, jobs={"new": new}) == {"n": 0, "x": 66, "xy": 200}


def test_soft_taints_count_unless_tolerated():
    nodes = {name: {"taints": [f"{key}:PreferNoSchedule" for key in name]} for name in ("t", "tx", "wxy")}
    tolerations = [{"key": "t", "operator": "Exists"}, {"key": "x", "operator": "Exists", "effect": "NoSchedule"}]
    found = scores(only("tainttoleration", 3), nodes=nodes, jobs={"new": {"tolerations": tolerations}})
    assert found == {"t": 300, "tx": 3 * (100 - 33), "wxy": 0}


def test_an_image_counts_by_its_size_and_the_share_of_nodes_that_have_it():
    holder = {"count": 2, "manifest": {"status": {"images": [{"names": ["work:latest"], "sizeBytes": 500 << 20}]}}}
    found = scores(only("imagelocality"), nodes={"has": holder, "lacks": {"count": 2}}, jobs={"new": {}})
    assert found == {"has-0": 23, "has-1": 23, "lacks-0": 0, "lacks-1": 0}  # 100 (250 - 23) / (1000 - 23)


ZONED = {name: {"labels": {ZONE: name[0]}} for name in ("e1", "e2", "w1")} | {"bare": {}}


def running(app, *nodes, **more):
    return {"pods": len(nodes), "runningOn": list(nodes), "labels": {"app": app}, **more}


def test_pod_affinity_adds_both_pods_preferences_and_scales_from_worst_to_best():
    def prefer(kind, weight, *arguments):
        return {kind: {PREFERRED: [{"weight": weight, "podAffinityTerm": term(*arguments)}]}}

    jobs = {
        "db": running("db", "e1", "e1"),
        "shy": running("shy", "w1", affinity=prefer("podAntiAffinity", 10, "web", HOST)),
        "fond": running("fond", "e2", affinity=prefer("podAffinity", 5, "web", HOST)),
        "new": {"labels": {"app": "web"}, "affinity": prefer("podAffinity", 10, "db", ZONE)},
    }
    # The sums are 0, 20, 25 and -10.
    assert scores(only("podaffinity"), nodes=ZONED, jobs=jobs) == {"bare": 28, "e1": 85, "e2": 100, "w1": 0}


def test_spread_weighs_pods_by_the_logarithm_of_the_number_of_domains():
    jobs = {"old": running("web", "e1", "e1", "e2", "w1"), "new": {"pod": spread("web", skew=2, when="ScheduleAnyway")}}
    # East: round(3 ln 4 + 1) = 5. West: round(ln 4 + 1) = 2. Then 100 (5 + 2 - it) / 5.
    assert scores(only("podtopologyspread"), nodes=ZONED, jobs=jobs) == {"bare": 0, "e1": 40, "e2": 40, "w1": 100}


def test_the_pods_of_a_service_are_spread_by_default():
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": {"selector": {"app": "web"}}}
    nodes = {name: node for name, node in ZONED.items() if name != "bare"}
    jobs = {"old": running("web", "e1", "e1"), "new": {"labels": {"app": "web"}}}
    # e1: round(2 ln 5 + 2 + 2 ln 4 + 4) = 12. e2: round(2 + 2 ln 4 + 4) = 9. w1: 6.
    assert scores(only("podtopologyspread"), nodes=nodes, jobs=jobs, objects=[service]) == {
        "e1": 50,
        "e2": 75,
        "w1": 100,
    }
    assert set(lead(scores(only("podtopologyspread"), nodes=nodes, jobs=jobs)).values()) == {0}


def test_default_weights():
    nodes = USAGE["nodes"] | {"a": USAGE["nodes"]["a"] | {"taints": ["x:PreferNoSchedule"]}}
    assert scores("nodeorder", nodes=nodes, jobs=USAGE["jobs"]) == {"a": 37 + 87, "b": 21 + 88 + 300}
