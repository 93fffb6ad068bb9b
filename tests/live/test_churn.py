"""Once jobs have gone, the scheduler holds no more after many of them than after few."""

import pytest

from tests.live.builders import condition, gang, nodes
from tests.live.churn import POLICIES, Churn, entries
from tests.live.plane import until
from vcpolicy.live import status

# These are emptied or halved at sizes that only the benchmark `live_churn` reaches, or fade with time.
BOUNDED = {
    *("NodeTable.domains", "NodeTable.capacity", "NodeTable.used", "FairShare._usage", "Worth._known"),
    *("Fragmentation._counts", "Selector.requirements"),  # the shapes that it counts, and their selectors
}


@pytest.mark.parametrize("policy", POLICIES, ids=lambda path: path.stem)
def test_the_store_and_the_plugins_forget_jobs(policy):
    churn = Churn(policy)
    churn.run(60)
    before = entries(churn)
    churn.run(120)
    assert churn.binds > 20
    assert {holder for holder, more in (entries(churn) - before).items() if more >= 10} <= BOUNDED


def test_what_is_kept_for_each_job_is_noticed():
    churn = Churn(POLICIES[0])
    before = entries(churn)
    churn.scheduler.kept = dict.fromkeys(range(50))
    assert (entries(churn) - before)["Scheduler.kept"] == 50


def test_the_writers_forget_jobs(plane, proxy, start, monkeypatch):
    for waits in status.COOLING_SECONDS, status.RESTATE_SECONDS:
        for kind in waits:
            monkeypatch.setitem(waits, kind, 0.1)
    plane.create(*nodes(2))
    proxy.fail("PUT .*/podgroups/job.*0$", 500, times=3)
    scheduler, held = start(through=proxy), []
    for indexes in range(20), range(20, 60):
        jobs = [gang(f"job{index}", 1) for index in indexes]
        plane.create(*(each for job in jobs for each in job))
        until(lambda: all(condition(each, "PodScheduled") for each in plane.pods()))
        plane.delete(*(each for job in jobs for each in job))
        scheduler.settle()
        held.append(scheduler.ask(lambda: entries(scheduler.service.session)))
    assert {holder: more for holder, more in (held[1] - held[0]).items() if more >= 10} == {}
