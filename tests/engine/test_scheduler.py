"""A scheduler that lives on skips jobs that failed, until something changes that could help them."""

from tests.properties.running import applied, snapshot_of, update
from tests.support import elastic, near, plugin, policy, term
from vcpolicy import Scheduler
from vcpolicy.offline.compact import to_manifests
from vcpolicy.testing import NOW, Result


class Timeline:
    def __init__(self, made, **cluster):
        self.manifests = to_manifests(**cluster)
        self.cluster, self.scheduler = snapshot_of(self.manifests).cluster(), Scheduler(made)
        self.cycle(0)
        self.cycle(0)

    def cycle(self, seconds, without=(), **arriving):
        """A cycle at that time, after these changes. Its plan is carried out."""
        staying = [each for each in self.manifests if each["metadata"]["name"] not in without]
        changed = staying + to_manifests(**arriving)
        update(self.cluster, self.manifests, changed)
        plan = self.scheduler.cycle(self.cluster, NOW + seconds)
        self.manifests = applied(changed, plan.to_json())
        update(self.cluster, changed, self.manifests)
        return Result(plan)


FOUR = {"n": {"cpu": 4}}


def test_a_job_is_not_tried_again_until_room_comes_free():
    timeline = Timeline(policy("gang"), nodes=FOUR, jobs={"old": {"cpu": 2, "runningOn": "n"}, "big": {"cpu": 3}})
    result = timeline.cycle(10, jobs={"small": {}})
    assert (result.binds, result.waiting, set(timeline.scheduler.waiting)) == ({"small-0": "n"}, {}, {"default/big"})
    assert timeline.cycle(20, without=["old-0"]).binds == {"big-0": "n"}


def test_a_pod_starts_when_the_pod_that_it_must_be_near_does():
    timeline = Timeline(policy("predicates"), nodes=FOUR, jobs={"client": {"affinity": near(term("db"))}})
    assert timeline.cycle(10, jobs={"db": {"labels": {"app": "db"}, "runningOn": "n"}}).binds == {"client-0": "n"}


def test_pods_that_turn_out_too_large_let_other_jobs_in():
    jobs = {"giant": {"pods": 0, "minMember": 1, "minResources": {"cpu": 8}}, "small": {"cpu": 4}}
    timeline = Timeline(policy("overcommit"), nodes={"n": {"count": 2, "cpu": 4}}, jobs=jobs)
    assert timeline.cycle(10, without=["giant"], jobs={"giant": {"cpu": 8, "phase": "Inqueue"}}).binds == {
        "small-0": "n-0"
    }


def waiting_for_a_victim():
    """Queue a is within its share until queue c asks for one too, and b's pod fits only on a's node."""
    nodes = {"n": {"cpu": 4, "gpu": 1}, "other": {"cpu": 1}}
    jobs = {"old": elastic(4, runningOn="n", queue="a"), "new": {"cpu": 1, "gpu": 1, "queue": "b"}}
    made = policy("gang, proportion", "enqueue, allocate, reclaim")
    return Timeline(made, nodes=nodes, queues={name: {} for name in "abc"}, jobs=jobs)


def test_demand_that_shrinks_a_queues_share_makes_its_pods_victims():
    assert waiting_for_a_victim().cycle(10, jobs={"third": {"queue": "c"}}).evicted == ["old-3"]


def test_victims_are_sought_again_at_most_once_a_second():
    timeline = waiting_for_a_victim()
    result = timeline.cycle(0.1, jobs={"third": {"queue": "c"}})
    assert (result.evicted, result.plan.wake_at) == ([], NOW + 1)
    assert timeline.cycle(1).evicted == ["old-3"]
    timeline.cycle(2)
    assert timeline.cycle(4).plan.wake_at is None


def long_line(**more):
    """Forty jobs of one cpu wait behind two that fill the node."""
    running = {name: {"cpu": cpu, "runningOn": ["n"]} for name, cpu in (("small", 1), ("large", 15))}
    jobs = running | {f"j{number:02}": elastic(1, cpu=1) for number in range(40)}
    return Timeline(policy("gang, priority", **more), nodes={"n": {"cpu": 16}}, jobs=jobs)


def test_only_the_front_of_a_line_of_like_jobs_is_looked_at():
    timeline = long_line()
    result = timeline.cycle(1, without=["small-0"])
    assert list(result.binds) == ["j00-0"]
    assert {job.name for job in result.plan.pod_groups if job.reason} == {"default/j01"}
    assert len(timeline.scheduler.waiting) == 39


def test_as_many_of_a_line_start_as_fit():
    assert sorted(long_line().cycle(1, without=["large-0"]).binds) == [f"j{number:02}-0" for number in range(15)]


def test_the_rest_of_a_line_gets_fresh_reasons_after_half_a_minute():
    timeline = long_line()
    assert timeline.cycle(1, without=["small-0"]).plan.wake_at == NOW + 31
    plan = timeline.cycle(31).plan
    assert (sum(job.reason is not None for job in plan.pod_groups), plan.wake_at) == (39, None)


def test_a_job_that_is_deleted_from_a_line_no_longer_waits():
    timeline = long_line()
    timeline.cycle(1, without=["j20", "j20-0"])
    assert timeline.scheduler.waiting.keys() == {f"default/j{number:02}" for number in range(40) if number != 20}


def test_a_plugin_that_may_read_names_sees_the_whole_line():
    rule = plugin("rules", {"filter": [{"name": "last", "require": 'job.name == "j39"'}]})
    jobs = {"old": {"cpu": 4, "runningOn": ["n"]}} | {f"j{number}": elastic(1, cpu=1) for number in range(30, 40)}
    assert list(Timeline(policy(rule), nodes=FOUR, jobs=jobs).cycle(1, without=["old-0"]).binds) == ["j39-0"]


def test_an_admitted_pod_without_a_podgroup_counts_against_later_admissions():
    spec = {"schedulerName": "volcano", "nodeSelector": {"no": "such"}}
    spec["containers"] = [{"resources": {"requests": {"cpu": "4"}}}]
    lone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lone", "namespace": "default"}, "spec": spec}
    timeline = Timeline(policy("overcommit, predicates"), nodes=FOUR, objects=[lone])
    assert timeline.cycle(1, jobs={"new": {"cpu": 2}}).binds == {}
    assert timeline.scheduler.waiting["default/new"].reason.code == "not-admitted"
