"""The solver as a live scheduler uses it, with the cluster changing between cycles."""

import subprocess
import sys
import threading

import pytest

from tests.properties.generate import NOW
from tests.properties.running import applied, compiled, snapshot_of, update
from tests.solvers.cpsat.support import AWKWARD, PACKING
from vcpolicy import Scheduler
from vcpolicy.offline.compact import to_manifests
from vcpolicy.testing import Result
from vcpolicy_solvers.cpsat import background

SPARE = {"spare": {"labels": {"pool": "spare"}}}
BYSTANDER = {"nodeSelector": {"pool": "spare"}}


class Live:
    def __init__(self, monkeypatch):
        self.scheduler = Scheduler(compiled(PACKING | {"solver": {"name": "cpsat", "timeLimit": "60s"}}))
        self.woken, self.proceed, search = threading.Event(), threading.Event(), background.search
        self.scheduler.solver.wake = self.woken.set
        monkeypatch.setattr(background, "search", lambda *arguments: self.proceed.wait() and search(*arguments))
        self.manifests, self.cluster = [], snapshot_of([]).cluster()

    def become(self, manifests):
        update(self.cluster, self.manifests, manifests)
        self.manifests = manifests

    def cycle(self, later=0, **added):
        self.become([*self.manifests, *to_manifests(NOW + later, **added)])
        plan = self.scheduler.cycle(self.cluster, NOW + later)
        self.become(applied(self.manifests, plan.to_json()))
        return Result(plan)

    def finish(self):
        self.proceed.set()
        assert self.woken.wait(60)


@pytest.fixture
def live(monkeypatch):
    live = Live(monkeypatch)
    yield live
    live.proceed.set()


def test_only_competing_placements_wait_for_the_search(live):
    first = live.cycle(nodes=AWKWARD["nodes"] | SPARE, jobs=AWKWARD["jobs"] | {"web": BYSTANDER})
    assert first.binds == {"web-0": "spare"}
    assert first.waiting == dict.fromkeys("abcd", "the solver is arranging 4 jobs to make room for default/d")
    assert live.cycle(10, jobs={"shop": BYSTANDER, "late": {"gpu": 1}}).binds == {"shop-0": "spare"}
    live.finish()
    last = live.cycle(11)
    assert sorted(last.binds) == ["a-0", "b-0", "c-0", "d-0"]
    assert list(last.waiting) == ["late"]


def test_a_result_that_the_cluster_has_overtaken_is_not_used(live):
    live.cycle(**AWKWARD)
    live.finish()
    last = live.cycle(1, jobs={"squatter": {"gpu": 1, "runningOn": "gpu-0"}})
    assert sorted(last.binds) == ["a-0", "b-0", "c-0"]
    assert last.plan.solver.status == "fallback"


def test_nothing_waits_twice_for_a_gang_that_was_found_hopeless(live):
    jobs = {"a": {"gpu": 5}, "b": {"gpu": 5}, "c": {"gpu": 4}}
    assert live.cycle(nodes=AWKWARD["nodes"], jobs=jobs).binds == {}
    live.finish()
    assert sorted(live.cycle(1).binds) == ["a-0", "b-0"]
    live.become([each for each in live.manifests if each["metadata"]["name"] not in ("a", "a-0")])
    urgent = live.cycle(2, jobs={"urgent": {"gpu": 5, "priority": 9}})
    assert (list(urgent.binds), list(urgent.waiting)) == (["urgent-0"], ["c"])


def test_a_search_that_does_not_report_in_time_is_given_up(live, monkeypatch):
    assert live.cycle(**AWKWARD).plan.wake_at <= NOW + 61
    monkeypatch.setattr("vcpolicy_solvers.cpsat.budget.perf_counter", lambda: float("inf"))
    assert sorted(live.cycle(61).binds) == ["a-0", "b-0", "c-0"]


@pytest.mark.parametrize("gpus", [(2, 3), (2, 9), (8, 8, 8)])
def test_nothing_waits_when_all_fits_or_counting_rules_the_rest_out(live, gpus):
    result = live.cycle(nodes=AWKWARD["nodes"], jobs={f"j{index}": {"gpu": each} for index, each in enumerate(gpus)})
    assert "j0-0" in result.binds


def test_the_rest_of_a_partly_bound_gang_does_not_wait_for_the_search(live):
    half = {"pods": 2, "runningOn": ["gpu-0"], "phase": "Inqueue"}
    first = live.cycle(nodes=AWKWARD["nodes"], jobs=AWKWARD["jobs"] | {"half": half})
    assert list(first.binds) == ["half-1"]
    live.finish()
    assert sorted(live.cycle(1).binds) == ["a-0", "b-0", "c-0", "d-0"]


ENDLESS = """
import random, time
from ortools.sat.python.cp_model import CpModel
from tests.solvers.cpsat.support import AWKWARD, NOW, PACKING, compiled, snapshot_of, to_manifests
from vcpolicy import Scheduler
from vcpolicy_solvers.cpsat import background, model

def search(layout, prospects, budget):
    hard, rng = CpModel(), random.Random(0)
    chosen = [hard.new_bool_var("") for _ in range(70)]
    for weights in ([rng.randrange(100) for _ in chosen] for _ in range(8)):
        hard.add(sum(weight * each for weight, each in zip(weights, chosen)) == sum(weights) // 2)
    model.run(hard, budget, 1e9)

background.search = search
scheduler = Scheduler(compiled(PACKING | {"solver": {"name": "cpsat", "timeLimit": "1h"}}))
scheduler.solver.wake = lambda: None
assert not scheduler.cycle(snapshot_of(to_manifests(NOW, **AWKWARD)).cluster(), NOW).binds
time.sleep(0.3)
"""


def test_a_process_ends_cleanly_in_the_middle_of_a_search(request):
    done = subprocess.run([sys.executable, "-c", ENDLESS], cwd=request.config.rootpath, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
