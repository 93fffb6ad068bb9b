import json
import threading
from dataclasses import replace
from functools import partial

import pytest
from click.testing import CliRunner

from tests.service import serving
from vcpolicy import InputError, testing
from vcpolicy.cli.main import main
from vcpolicy.offline.compact import to_manifests
from vcpolicy.policy import policy_from_bytes
from vcpolicy.testing import NOW

NODES = {"n": {"count": 3, "cpu": 4, "gpu": 2}}


@pytest.fixture
def service():
    with serving() as server:
        yield server


def policy_text(url, verbs, actions="enqueue, allocate", **arguments):
    arguments = {"urlPrefix": url, "httpTimeout": "20s"} | {f"{verb}Verb": verb for verb in verbs} | arguments
    extender = {"name": "extender", "arguments": {f"extender.{key}": value for key, value in arguments.items()}}
    plugins = [{"name": "priority"}, {"name": "gang"}, {"name": "predicates"}, extender]
    return json.dumps({"actions": actions, "tiers": [{"plugins": plugins}]})


def run(service, answers, jobs=None, mode="tell", queues=None, url=None, **arguments):
    service.answers = answers
    policy = policy_from_bytes(policy_text(url or service.url, answers, **arguments).encode(), "policy")
    cluster = {"nodes": NODES, "jobs": jobs or {"j": {"pods": 2}}, "queues": queues or {}}
    return testing.run(policy=replace(policy, extenders=mode), allow_errors=True, **cluster)


def sent(service, verb):
    return [request for path, request in service.calls if path == verb]


def only(*nodes):
    return lambda request: {} if request["node"]["Name"] in nodes else {"status": "wrong fabric", "code": 2}


def test_only_proposed_nodes_are_asked_about_over_one_connection(service):
    assert run(service, {"predicate": only("n-1")}).binds == {"j-0": "n-1", "j-1": "n-1"}
    asked = [(each["task"]["Name"], each["node"]["Name"]) for each in sent(service, "predicate")]
    assert asked == [("j-0", "n-0"), ("j-0", "n-1"), ("j-1", "n-0"), ("j-1", "n-1")]
    assert service.connections == 1


def test_a_request_has_volcanos_names_and_units_and_shows_this_cycles_placements(service):
    run(service, {"predicate": {}}, {"j": {"pods": 2, "cpu": "500m", "gpu": 1, "memory": "1Ki", "labels": {"a": "b"}}})
    _, second = sent(service, "predicate")
    task, node = second["task"], second["node"]
    assert (task["Job"], task["Namespace"], task["Status"], task["NodeName"]) == ("default/j", "default", 1, "")
    assert (task["Resreq"]["MilliCPU"], task["Resreq"]["Memory"]) == (500, 1024)
    assert task["Resreq"]["ScalarResources"] == {"nvidia.com/gpu": 1000, "pods": 1}
    assert task["Pod"]["metadata"]["labels"] == {"a": "b"}
    assert task["Pod"]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert (node["Idle"]["MilliCPU"], node["Used"]["MilliCPU"], node["Allocatable"]["MaxTaskNum"]) == (3500, 500, 110)
    assert {key: each["Status"] for key, each in node["Tasks"].items()} == {"default/j-0": 2}


def test_a_refusal_is_quoted_and_asked_again_after_a_second(service):
    result = run(service, {"predicate": only()})
    assert result.waiting == {"j": "0 of 3 nodes fit: 3 that the extender refuses (wrong fabric)"}
    assert result.plan.wake_at == NOW + 1


def test_scores_count_and_keys_may_come_in_any_case(service):
    assert set(run(service, {"prioritize": {"NodeScore": {"n-2": 5}, "errorMessage": None}}).binds.values()) == {"n-2"}
    assert "no model" in run(service, {"prioritize": {"errorMessage": "no model"}}).waiting["j"]


def test_only_pods_with_a_managed_resource_are_asked_about(service):
    result = run(service, {"predicate": only()}, {"plain": {}, "gpu": {"gpu": 1}}, managedResources=["nvidia.com/gpu"])
    assert (list(result.binds), list(result.waiting)) == (["plain-0"], ["gpu"])


def test_admission_and_queues(service):
    def vote(request):
        return {"status": -(request["job"]["Name"] == "no")}

    result = run(service, {"jobEnqueueable": vote}, {"no": {}, "yes": {}})
    assert (list(result.binds), result.waiting) == (["yes-0"], {"no": "the extender voted -1 on its admission"})

    def overused(request):
        return {"overused": request["queue"]["Name"] == "q"}

    result = run(service, {"queueOverused": overused}, {"no": {"queue": "q"}, "yes": {}}, queues={"q": {}})
    assert (list(result.binds), list(result.waiting)) == (["yes-0"], ["no"])


@pytest.mark.parametrize(("pods", "bound"), [(5, 5), (2, 0)])
def test_a_job_gets_pods_until_the_extender_finds_it_ready(service, pods, bound):
    def ready(request):
        return {"status": len(request["job"]["TaskStatusIndex"].get("2", ())) >= 3}

    result = run(service, {"jobReady": ready}, {"j": {"pods": pods, "minMember": 1}})
    assert len(result.binds) == bound
    assert result.waiting == ({} if bound else {"j": "the extender does not find it ready with 2 pods placed"})


def test_a_session_reports_what_is_placed_and_what_is_undone(service):
    verbs = dict.fromkeys(["onSessionOpen", "allocateFunc", "deallocateFunc", "onSessionClose"], b"null")
    jobs = {"large": {"pods": 4, "cpu": 4}, "small": {}}
    assert run(service, verbs, jobs).binds == {"small-0": "n-0"}
    (first, opening), *events, last = service.calls
    assert (first, last) == ("onSessionOpen", ("onSessionClose", {}))
    assert (list(opening["Jobs"]), len(opening["Nodes"])) == (["default/large", "default/small"], 3)
    held = {}
    for verb, request in events:
        name, node = request["task"]["Name"], request["task"]["NodeName"]
        assert held.pop(name, None) == (None if verb == "allocateFunc" else node)
        held |= {name: node} if verb == "allocateFunc" else {}
    assert (held, len(events)) == ({"small-0": "n-0"}, 7)
    service.calls.clear()
    run(service, verbs, jobs, mode="ask")
    assert [verb for verb, _ in service.calls] == ["onSessionOpen", "onSessionClose"]


def test_a_refused_allocation_sends_the_pod_elsewhere(service):
    def allocate(request):
        return {"errorMessage": "" if request["task"]["NodeName"] == "n-2" else "taken"}

    assert set(run(service, {"allocateFunc": allocate}).binds.values()) == {"n-2"}


FULL = {f"on-{index}": {"cpu": 4, "runningOn": f"n-{index}", "minMember": 0, "priority": 1} for index in range(3)}


@pytest.mark.parametrize(("action", "queue"), [("preempt", "default"), ("reclaim", "q")])
def test_it_chooses_among_victims_or_abstains(service, action, queue):
    def choose(status, node, request):
        assert request["evictor"]["Name"] == "new-0"
        return {"status": status, "victims": [each for each in request["evictees"] if each["NodeName"] == node]}

    jobs = FULL | {"new": {"cpu": 4, "priority": 9, "queue": queue}}

    def evicted(status, node):
        answers = {f"{action}able": partial(choose, status, node)}
        return run(service, answers, jobs, queues={"q": {}}, actions=f"allocate, {action}").evicted

    assert [evicted(1, node) for node in ("n-1", "n-2", "none")] == [["on-1-0"], ["on-2-0"], []]
    assert len(evicted(0, "none")) == 1


def test_nobody_is_evicted_from_a_node_that_it_would_refuse_anyway(service):
    jobs = FULL | {"new": {"cpu": 4, "priority": 9}}
    assert run(service, {"predicate": only("n-1")}, jobs, actions="allocate, preempt").evicted == ["on-1-0"]
    assert sent(service, "predicate")[-1]["node"]["Releasing"]["MilliCPU"] == 4000
    assert run(service, {"predicate": only()}, jobs, actions="allocate, preempt").evicted == []


@pytest.mark.parametrize(
    "verb", ["predicate", "prioritize", "jobEnqueueable", "queueOverused", "jobReady", "allocateFunc"]
)
@pytest.mark.parametrize(
    ("answer", "cause"),
    [(500, "status 500"), (307, "status 307"), (b"<html>", "cannot be read"), ([], "cannot be read")],
)
def test_a_failure_stops_jobs_unless_it_is_ignorable_and_is_tried_once(service, verb, answer, cause):
    jobs = {"a": {}, "b": {}}
    strict = run(service, {verb: answer}, jobs)
    assert not strict.binds
    assert all(cause in strict.waiting[job] for job in jobs)
    assert strict.plan.wake_at == NOW + 1
    lenient = run(service, {verb: answer}, jobs, ignorable=True)
    assert len(lenient.binds) == 2
    assert cause in lenient.plan.notices[0]
    assert len(service.calls) == 2


def test_a_failed_session_is_not_taken_for_consent(service):
    assert not run(service, {"onSessionOpen": 503, "predicate": {}}).binds


def test_a_slow_or_huge_answer_is_given_up(service):
    over = threading.Event()
    try:
        result = run(service, {"predicate": lambda _: over.wait(60) and {}}, httpTimeout="50ms")
    finally:
        over.set()
    assert "did not answer within 0.05s" in result.waiting["j"]
    assert "more than 10 MiB" in run(service, {"predicate": b" " * (11 << 20)}).waiting["j"]


def test_a_password_in_the_url_is_sent_and_never_shown(service):
    result = run(service, {"predicate": 401}, url=service.url.replace("//", "//user:s3cret@"))
    assert service.authorization == "Basic dXNlcjpzM2NyZXQ="
    assert "s3cret" not in json.dumps(result.plan.to_json())


def test_a_prefix_that_is_no_url_is_refused():
    with pytest.raises(InputError, match="starts with http"):
        policy_from_bytes(policy_text("extender:8713", []).encode(), "policy")


@pytest.mark.parametrize(("ignorable", "binds"), [(False, 0), (True, 1)])
def test_offline_it_is_called_only_on_request(service, tmp_path, ignorable, binds):
    service.answers = {"predicate": only("n-2"), "onSessionOpen": {}, "onSessionClose": {}, "allocateFunc": {}}
    (policy := tmp_path / "policy.yaml").write_text(policy_text(service.url, service.answers, ignorable=ignorable))
    (cluster := tmp_path / "cluster.json").write_text(json.dumps(to_manifests(nodes=NODES, jobs={"j": {}})))

    def schedule(*flags):
        arguments = ["schedule", str(cluster), "--policy", str(policy), "--format", "json", *flags]
        return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)

    plan = schedule()
    assert (len(plan["binds"]), service.connections) == (binds, 0)
    assert "--call-extenders" in plan["notices"][0]
    assert schedule("--call-extenders")["binds"] == [{"pod": "default/j-0", "node": "n-2"}]
    assert not sent(service, "allocateFunc")
