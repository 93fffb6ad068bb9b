import pytest

from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.plugins.rules import Rules
from vcpolicy.testing import policy_with, snapshot


@pytest.mark.parametrize(
    ("kind", "rule", "impartial"),
    [
        ("admit", {"require": '"a" in job.annotations'}, True),
        ("filter", {"require": '"a" in pod.labels'}, True),
        ("admit", {"require": '"a" in job.labels'}, False),
        ("filter", {"require": 'job.name == "last"'}, False),
        ("order", {"by": "-int(job.age.getSeconds())"}, False),
        ("limit", {"when": '!("a" in pod.labels)', "max": {"gpu": 0}}, False),
    ],
)
def test_the_job_that_a_rule_singles_out_is_found_behind_a_backlog(kind, rule, impartial):
    plain = {"gpu": 8, "minResources": {}, "phase": "Inqueue"}
    marks = {"annotations" if "annotations" in str(rule) else "labels": {"a": "b"}}
    jobs = {f"j{index}": plain for index in range(20)} | {"last": plain | marks}
    state = snapshot(jobs=jobs)
    scheduler, cluster = Scheduler(policy_with(Rules, {kind: [{"name": "r", **rule}]})), state.cluster()
    assert not scheduler.cycle(cluster, state.taken_at).binds
    cluster.put(*snapshot(nodes={"n": {"gpu": 8}}).objects)
    plan, cycle = scheduler.run(cluster, state.taken_at)
    assert ([each.pod.name for each in plan.binds], len(cycle.waiting) < len(jobs)) == (["last-0"], impartial)
