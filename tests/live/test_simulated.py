"""The simulator and the plugins that need time, against a real API server."""

import pytest

from tests.live.builders import GPU, condition, gang, nodes
from tests.live.plane import until
from tests.offline.simulate.scenes import POLICIES, job, simulate, starts
from vcpolicy.live.lease import STATE_ANNOTATION, Election

HOUR = 3600
# Names sort by age, as the API server dates objects to the second only.
WORKLOAD = [
    job("a", 0, 5, 8, limit=10 * HOUR),
    job("b", 1, 3, 8, pods=2, limit=HOUR),
    job("c", 2, 9, 4, limit=20 * HOUR),
    job("d", 3, 4, 4, limit=HOUR),
    job("e", 4, 2, 8, limit=20 * HOUR),
]


def manifests(each):
    head, *pods = gang(each.name, each.pods, each.needs.gpu // 1000, activeDeadlineSeconds=each.limit)
    head["spec"]["minResources"] = {GPU: str(each.pods * each.needs.gpu // 1000)}
    return [head, *pods]


def replay(plane, scheduler, jobs):
    """Submits and ends jobs in the order of their times, and notes at which step each has all its pods bound."""
    started, now = {}, 0
    while len(started) < len(jobs):
        assert now < 30
        arriving = [each for each in jobs if each.submit == now]
        ending = [each for each in jobs if each.name in started and started[each.name] + each.duration == now]
        plane.delete(*(manifest for each in ending for manifest in reversed(manifests(each))))
        plane.create(*(manifest for each in arriving for manifest in manifests(each)))
        if arriving or ending:
            until(scheduler.store_equals_a_fresh_list)
            scheduler.run_cycles(2)
            until(scheduler.store_equals_a_fresh_list)
            placed = plane.placed()
            started = {e.name: now for e in jobs if all(f"{e.name}-{n}" in placed for n in range(e.pods))} | started
        now += 1
    return started


@pytest.mark.parametrize(("policy", "order"), [("default", "acdeb"), ("reservation", "adbce")])
def test_jobs_start_as_in_the_simulator(plane, start, policy, order):
    plane.create(*nodes(2))
    started = replay(plane, start(f"--scheduler-conf={POLICIES / policy}.yaml").ready(), WORKLOAD)
    assert started == starts(simulate(WORKLOAD, policy, nodes=2))
    assert "".join(sorted(started, key=lambda name: (started[name], name))) == order


def test_fairshare_usage_outlives_the_scheduler(plane, start):
    def saved():
        return plane.call("GET", Election().path)["metadata"].get("annotations", {}).get(STATE_ANNOTATION, "")

    flags = f"--scheduler-conf={POLICIES}/fairshare.yaml", "--leader-elect", "--leader-elect-retry-period=100ms"
    plane.create(*nodes(1), *(first := gang("first", 1, 8)))
    leader = start(*flags).ready()
    until(lambda: "default/default" in saved())
    plane.create(*(second := gang("second", 1, 8)))
    until(lambda: condition(plane.get(second[0]), "Unschedulable"))
    leader.stop()
    plane.delete(*first)
    successor = start(*flags).ready()
    usage = successor.ask(lambda: successor.service.session.plugin_state)["fairshare"]["default/default"]
    assert usage[1] > 0
