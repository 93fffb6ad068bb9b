from hypothesis import given, settings

from tests.explain.test_explain import GPU, policy, remedies
from tests.properties.generate import NOW, random_cluster, random_policy, seeds
from tests.properties.running import compiled, snapshot_of
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.explain import explain_job
from vcpolicy.explain.trials import Trials
from vcpolicy.testing import snapshot


def fate(plan, record):
    placed = [[(a.pod.key, a.node) for a in part if a.pod.key in record.pods] for part in (plan.binds, plan.pipelined)]
    phase = next(each.phase for each in plan.pod_groups if each.name == record.key)
    return placed, phase, [each.pod.key for each in plan.evictions if each.for_job == record.key]


def test_a_cycle_cut_short_decides_its_job_as_the_whole_one_does():
    shorter = []

    @settings(max_examples=40)
    @given(seeds())
    def holds(rng):
        evicting = rng.random() < 0.5
        cluster = snapshot_of(random_cluster(rng, crowded=evicting)).cluster()
        rules = compiled(random_policy(rng, evicting=evicting))
        whole, cycle = Scheduler(rules).run(cluster, NOW)
        for record in list(cluster.waiting.values()):
            plan, part = Scheduler(rules).run(cluster, NOW, until=record.key)
            assert fate(plan, record) == fate(whole, record)
            shorter.append(len(part.steps) < len(cycle.steps))

    holds()
    assert sum(shorter) > 10


def test_a_share_is_worked_out_with_the_jobs_ahead_in_few_trials(monkeypatch):
    trials, run = [], Trials.run
    monkeypatch.setattr(Trials, "run", lambda *arguments: trials.append(1) or run(*arguments))
    jobs = {f"j{index:02}": {"queue": "a", "gpu": 8, "minResources": {}} for index in range(40)}
    cluster = snapshot(nodes={"n": {"count": 64, "gpu": 8}}, queues={"a": {"capability": {"gpu": 8}}}, jobs=jobs)
    [remedy] = remedies(explain_job(cluster, policy("name: capacity"), "j39"))
    assert 320 <= int(remedy.removeprefix("raise the capability of queue a to ").removesuffix(GPU)) < 320 * 8 / 7
    assert len(trials) <= 8


def test_added_nodes_are_not_changed_in_their_turn():
    jobs = {"ahead": {"pods": 2, "gpu": 5}, "j": {"gpu": 8}, "old": {"gpu": 8, "runningOn": "n"}}
    found = remedies(explain_job(snapshot(nodes={"n": {"gpu": 8}}, jobs=jobs), policy(), "j"))
    assert found and not any("-new-" in remedy for remedy in found)
