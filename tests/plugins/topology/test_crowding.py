"""Domains in which affinity or spreading leaves too little room are not tried."""

import random

import numpy as np
import pytest

from tests.benchmarks.differential_inputs import sub_groups, topology
from tests.plugins.topology.network import job, racks, run, running
from tests.properties.generate import Maker
from tests.properties.running import plan_for
from tests.support import HOST, ZONE, apart, near, spread, term
from vcpolicy.engine import domain_search
from vcpolicy.engine.filling import Filler

WEB = {"labels": {"app": "web"}}
ZONED = {rack: {"count": 2, "gpu": 8, "labels": {ZONE: zone}} for rack, zone in zip("abcd", "xxyz", strict=True)}


@pytest.mark.parametrize(
    ("jobs", "placed"),
    [
        ({"new": job(3, "block", 1, affinity=apart(term("web", HOST)), **WEB)}, "aab"),
        ({"new": job(2, "block", 1, affinity=apart(term("web", ZONE)), **WEB)}, "cd"),
        ({"new": job(2, "block", 1, pod=spread("web"), **WEB)}, "cd"),
        (
            {"new": job(2, "rack", 1, affinity=near(term("web", ZONE))), "old": running("d-0", gpu=0, cpu=0, **WEB)},
            "dd",
        ),
    ],
)
def test_the_first_attempt_is_in_a_domain_that_will_do(monkeypatch, jobs, placed):
    attempts, gather = [], Filler.gather
    monkeypatch.setattr(Filler, "gather", lambda *given: attempts.append(given) or gather(*given))
    assert (racks(run(jobs, nodes=ZONED).binds), len(attempts)) == (placed, 1)


@pytest.mark.parametrize("seed", range(80))
def test_the_plan_is_the_same_as_if_every_domain_were_tried(monkeypatch, seed):
    rng = random.Random(seed)
    maker = Maker(rng, ["affinity", "anti-affinity", "spread", "ports", "roles", "taints", "terminating"])
    objects = maker.cluster(rng.randint(6, 12), rng.randint(0, 3), 5)
    plugins = [{"name": "gang"}, {"name": "predicates"}, rng.choice([topology, sub_groups])(rng, objects, {})]
    policy = {"actions": "allocate", "tiers": [{"plugins": plugins}]}
    pruned = plan_for(objects, policy)
    monkeypatch.setattr(domain_search, "most_by_rules", lambda *_: np.inf)
    plain = plan_for(objects, policy)
    assert (pruned["binds"], pruned["pipelined"], pruned["notices"]) == (plain["binds"], plain["pipelined"], [])
