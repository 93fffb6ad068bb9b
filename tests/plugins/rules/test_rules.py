import pytest

from vcpolicy import Scheduler
from vcpolicy.offline.cases.run import advance
from vcpolicy.plugins.rules import Rules
from vcpolicy.policy import policy_from_bytes
from vcpolicy.testing import NOW, policy_with, run, snapshot

POOLS = {"plain": {"gpu": 8}, "spot": {"gpu": 8, "labels": {"capacity-type": "spot"}}}
PER_USER = {"name": "per-user", "per": 'job.labels[?"user"].orValue("")', "max": {"gpu": 8}}


def rules(kind, *, name="r", **fields):
    return {kind: [{"name": name, **fields}]}


def test_the_design_example_works_as_written(shared):
    text = (shared / "design.md").read_text().split("```yaml\n")[1].split("```")[0]
    jobs = {"b": {"queue": "batch", "pods": 2, "gpu": 4}, "c": {"queue": "batch", "gpu": 1}, "giant": {"pods": 513}}
    policy = policy_from_bytes(text.encode(), "design.md")
    result = run(policy=policy, nodes=POOLS, queues={"batch": {}}, jobs=jobs)
    assert result.binds == {"b-0": "spot", "b-1": "spot"}
    assert '1 refused by rule "batch-runs-on-spot" (Batch jobs run on spot nodes only.)' in result.waiting["c"]
    assert result.waiting["giant"] == 'it is refused by rule "no-giants"'


def test_pods_of_one_job_with_other_labels_get_other_nodes():
    roles = {name: {"pods": 2, "labels": {"on": name}, "pod": {"metadata": {"annotations": None}}} for name in POOLS}
    for role in roles.values():  # the same role, so that only the label tells them apart
        role["pod"] = {
            "metadata": {"annotations": {"volcano.sh/task-spec": "w"}, "labels": {"volcano.sh/task-spec": "w"}}
        }
    job = {"roles": roles, "podGroup": {"spec": {"minTaskMember": None}}}
    result = run(Rules, rules("filter", require="node.name == pod.labels.on"), nodes=POOLS, jobs={"j": job})
    assert result.binds == {f"j-{name}-{index}": name for name in POOLS for index in (0, 1)}


@pytest.mark.parametrize("require", ["node.free.gpu - pod.requests.gpu >= 2.0", "int(node.used.gpu) + 2 <= 6"])
def test_a_rule_on_free_room_sees_the_gangs_own_pods(require):
    cluster = {"nodes": POOLS, "jobs": {"j": {"pods": 8, "minMember": 6, "gpu": 2}}}
    result = run(Rules, rules("filter", require=require), **cluster)
    assert sorted(result.binds.values()) == ["plain"] * 3 + ["spot"] * 3


@pytest.mark.parametrize(
    ("fields", "node"),
    [
        ({"value": '"capacity-type" in node.labels'}, "spot"),
        ({"value": 'node.name == "plain"', "weight": -1}, "spot"),
        ({"value": 5, "when": 'node.name == "spot"'}, "spot"),
        ({"value": '"capacity-type" in node.labels', "when": "job.minMember > 1"}, "plain"),
        ({"value": 'node.free["example.com/none"] / node.allocatable["example.com/none"]'}, "plain"),
    ],
)
def test_scores(fields, node):
    assert run(Rules, rules("score", **fields), nodes=POOLS, jobs={"j": {}}).binds == {"j-0": node}


@pytest.mark.parametrize(
    ("fields", "first"),
    [({"when": 'job.name == "b"'}, "b"), ({"by": "job.requests.cpu"}, "c"), ({"by": 'duration("1h") - job.age'}, "d")],
)
def test_order(fields, first):
    jobs = {name: {"gpu": 8, "cpu": 2 if name == "c" else 1, "minResources": {}} for name in "abcd"}
    assert list(run(Rules, rules("order", **fields), nodes={"n": {"gpu": 8}}, jobs=jobs).binds) == [f"{first}-0"]


@pytest.mark.parametrize("actions", ["enqueue, allocate", "allocate"])
@pytest.mark.parametrize("job", [{}, {"phase": "Inqueue"}, {"pods": 0, "minMember": 1, "minResources": {"cpu": 1}}])
def test_admit_holds_behind_a_permit_and_without_enqueue(actions, job):
    text = f"""
    actions: {actions}
    tiers:
    - plugins: [{{name: overcommit}}, {{name: predicates}}]
    - plugins: [{{name: rules, enableJobEnqueued: false, arguments: {{admit: [{{name: no-one, require: false}}]}}}}]
    """
    result = run(policy=policy_from_bytes(text.encode(), "p"), nodes=POOLS, jobs={"j": job})
    assert (result.binds, result.waiting) == ({}, {"j": 'it is refused by rule "no-one"'})
    assert result.plan.pod_groups[0].phase == job.get("phase", "Pending")


@pytest.mark.parametrize(
    ("arguments", "bound"),
    [
        ({}, 4),
        (rules("filter", require='node.name != "n-2"'), 2),
        (rules("filter", when='job.name == "small"', require="node.used.gpu == 0.0"), 2),
        (rules("limit", max={"gpu": 19}), 2),
        (rules("admit", require='job.name != "pair"'), 2),
    ],
)
def test_rules_bind_a_solver_that_rearranges(arguments, bound):
    """All four pods fit only if the small ones share a node."""
    jobs = {"small": {"pods": 2, "gpu": 4}, "pair": {"pods": 2, "gpu": 6}}
    assert len(run(Rules, arguments, solver="cpsat", nodes={"n": {"count": 3, "gpu": 8}}, jobs=jobs).binds) == bound


def test_a_running_job_still_gets_its_pods_replaced():
    jobs = {"j": {"pods": 2, "runningOn": ["spot"]}}
    assert list(run(Rules, rules("admit", require=False), nodes=POOLS, jobs=jobs).binds) == ["j-1"]


def test_a_switch_that_turns_rules_off_is_reported():
    text = b"""{actions: allocate, tiers: [{plugins: [
        {name: rules, enablePredicate: false, arguments: {filter: [{name: x, require: false}]}}]}]}"""
    result = run(policy=policy_from_bytes(text, "p"), nodes=POOLS)
    assert result.plan.notices == ["the policy has filter rules, and turns them off with enablePredicate: false"]


def test_a_limit_counts_running_jobs_and_this_cycles():
    ann, bob = ({"labels": {"user": name}, "gpu": 4} for name in ("ann", "bob"))
    jobs = {"old": ann | {"runningOn": "spot"}, "a1": ann, "a2": ann, "b": bob, "cpu": {"labels": {"user": "ann"}}}
    result = run(Rules, {"limit": [PER_USER]}, nodes=POOLS, jobs=jobs)
    assert sorted(result.binds) == ["a1-0", "b-0", "cpu-0"]
    assert result.waiting == {
        "a2": 'under rule "per-user", "ann" uses 8 nvidia.com/gpu against its limit of 8, and the job needs 4 more'
    }


def test_a_job_whose_pods_differ_counts_against_each_key():
    mixed = {"roles": {name: {"gpu": 3, "labels": {"user": name}} for name in ("ann", "bob")}}
    jobs = {"mixed": mixed, "more": {"gpu": 4, "labels": {"user": "bob"}}}
    result = run(Rules, {"limit": [PER_USER | {"per": "pod.labels.user"}]}, nodes=POOLS, jobs=jobs)
    assert list(result.waiting) == ["more"]


def test_a_limit_follows_jobs_from_cycle_to_cycle():
    def job(name):
        return snapshot(jobs={name: {"labels": {"user": "ann"}, "gpu": 4}}).objects

    cluster, scheduler, bound = (
        snapshot(nodes=POOLS).cluster(),
        Scheduler(policy_with(Rules, {"limit": [PER_USER]})),
        [],
    )
    for arriving, leaving in [("a", None), ("b", None), ("c", None), ("d", "a"), ("e", None)]:
        for each in job(arriving):
            cluster.put(each)
        for each in job(leaving) if leaving else ():
            cluster.remove(each.kind, each.key)
        plan = scheduler.cycle(cluster, NOW)
        advance(cluster, plan, NOW)
        bound.append([bind.pod.name for bind in plan.binds])
    assert bound == [["a-0"], ["b-0"], [], ["c-0"], []]


def test_a_limit_follows_a_change_to_a_queue():
    def queue(org):
        return {"labels": {"org": org}}

    jobs = {"old": {"queue": "a", "gpu": 8, "runningOn": "spot"}, "new": {"queue": "b", "gpu": 1}}
    cluster = snapshot(nodes=POOLS, queues={"a": queue("x"), "b": queue("x")}, jobs=jobs).cluster()
    scheduler = Scheduler(policy_with(Rules, {"limit": [PER_USER | {"per": "queue.labels.org"}]}))
    assert not scheduler.cycle(cluster, NOW).binds
    cluster.put(*snapshot(queues={"a": queue("y")}).objects)
    assert scheduler.cycle(cluster, NOW).binds


@pytest.mark.parametrize(
    ("when", "evicted"),
    [
        ("false", ["young-0"]),
        ('pod.runtime < duration("10m")', ["old-0"]),
        ('node.name == "spot"', ["old-0"]),
        ('job.labels.keep == "yes"', ["old-0"]),  # fails for young, which is then safe
        ("true", []),
    ],
)
def test_protect(when, evicted):
    low = {"gpu": 8, "priority": 1, "minMember": 0}
    jobs = {
        "old": low | {"runningOn": "plain", "age": "1h", "labels": {"keep": "no"}},
        "young": low | {"runningOn": "spot", "age": "1m", "priority": 0},
        "urgent": {"gpu": 8, "priority": 9, "minResources": {}},
    }
    options = {"actions": "enqueue, allocate, preempt", "allow_errors": True}
    assert run(Rules, rules("protect", when=when), nodes=POOLS, jobs=jobs, **options).evicted == evicted


@pytest.mark.parametrize(
    "arguments",
    [
        rules("filter", require='job.labels.team != ""'),
        rules("filter", when='job.labels.team != ""', require=True),
        rules("filter", require="job.labels.team != node.name"),
        rules("filter", require="node.free.cpu > double(size(job.labels.team))"),
        rules("score", value="size(job.labels.team)"),
        rules("order", by="size(job.labels.team)"),
        rules("admit", require='job.labels.team != ""'),
        rules("limit", per="job.labels.team", max={"cpu": 9}),
    ],
)
def test_a_failing_rule_holds_back_its_job_alone_and_is_reported_once(arguments):
    jobs = {"bad": {}, "worse": {}, "good": {"labels": {"team": "a"}}}
    result = run(Rules, arguments, nodes=POOLS, jobs=jobs, allow_errors=True)
    assert list(result.binds) == ["good-0"]
    assert all('rule "r" failed' in result.waiting[job] for job in ("bad", "worse"))
    [notice] = result.plan.notices
    assert notice.startswith('rule "r" failed: Key not found in map : "team"')


def test_a_node_on_which_a_rule_fails_is_not_used():
    arguments = rules("filter", require='node.labels["capacity-type"] != "gold"')
    result = run(Rules, arguments, nodes=POOLS, jobs={"a": {"gpu": 8}, "b": {"gpu": 1}}, allow_errors=True)
    assert result.binds == {"a-0": "spot"}
    assert '1 on which rule "r" failed: Key not found' in result.waiting["b"]


@pytest.mark.parametrize(
    ("arguments", "seconds"),
    [
        (rules("admit", require='job.age > duration("10m")'), 600),
        (rules("admit", require='timestamp("2026-01-01T00:05:00Z") <= now'), 300),
        (rules("admit", require="now.getMinutes() >= 2"), 120),
        (rules("filter", require='node.name == "none" || pod.age >= duration(job.labels.wait)'), 90),
        (rules("filter", when='job.age < duration("30s") && node.name != ""', require=False), 30),
        (rules("limit", when='job.age < duration("45s")', max={"cpu": 0}), 45),
    ],
)
def test_a_rule_that_reads_the_clock_wakes_the_scheduler(arguments, seconds):
    cluster = snapshot(nodes=POOLS, jobs={"j": {"labels": {"wait": "90s"}}}).cluster()
    scheduler, now = Scheduler(policy_with(Rules, arguments)), NOW
    while not (plan := scheduler.cycle(cluster, now)).binds:
        advance(cluster, plan, now)
        now = plan.wake_at
    assert now - NOW == pytest.approx(seconds, abs=0.01)
