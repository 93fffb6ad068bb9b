from random import Random

from tests.properties.generate import HOST, NOW
from tests.properties.running import compiled, snapshot_of
from tests.solvers.cpsat.support import AWKWARD, PACKING, Baseline, policy, term, tight_cluster
from vcpolicy.api import Plugin, Reason, Rule, hookimpl
from vcpolicy.engine.scheduler import examine
from vcpolicy.offline.compact import to_manifests
from vcpolicy.testing import policy_with
from vcpolicy_solvers.cpsat import CpSat, CpSatArguments

SOLVER = CpSat(CpSatArguments(workLimit=5.0))


def diagnose(name, filters=None, solver=SOLVER, **cluster):
    class Filtering(Plugin):
        @hookimpl
        def node_filters(self, shape):
            return (filters or {}).get(shape.job.key, ())

    rules = policy_with(Filtering, policy=compiled(PACKING))
    _, cycle = examine(snapshot_of(to_manifests(NOW, **cluster)), rules, NOW)
    steps = list(cycle.steps)
    diagnosis = solver.diagnose(next(job for job in cycle.waiting if job.key == f"default/{name}"))
    assert list(cycle.steps) == steps
    return diagnosis


def test_a_gang_that_greedy_missed():
    diagnosis = diagnose("d", **AWKWARD)
    assert (diagnosis.verdict, len(diagnosis.nodes)) == ("feasible", 1)
    assert diagnose("a", **AWKWARD) is None


def test_a_conflict_names_only_what_matters():
    nodes = {"a": {"count": 2, "gpu": 8, "labels": {"pool": "a"}}, "b": {"gpu": 8}}
    gang = {"pods": 3, "gpu": 1, "labels": {"app": "g"}, "nodeSelector": {"pool": "a"}}
    jobs = {"before": {"gpu": 1}, "g": gang | {"affinity": term("podAntiAffinity", "g", HOST)}}
    together, selector, apart = diagnose("g", nodes=nodes, jobs=jobs).conflict
    assert together == "3 pods must start together"
    assert "1 node" in selector
    assert "anti-affinity" in apart


def test_earlier_jobs_can_be_the_conflict():
    jobs = {"a": {"gpu": 5}, "small": {"gpu": 1}, "b": {"gpu": 5}, "c": {"gpu": 4}}
    assert diagnose("c", nodes=AWKWARD["nodes"], jobs=jobs).conflict[1:] == (
        "job default/a starts before it",
        "job default/b starts before it",
        "the nodes' free nvidia.com/gpu (a pod needs 4)",
    )


def test_out_of_time_is_not_impossible():
    assert diagnose("d", solver=CpSat(CpSatArguments(timeLimit="1ns")), **AWKWARD).verdict == "unknown"


def test_it_is_no_proof_that_jobs_which_the_solver_cannot_move_are_in_the_way():
    opaque = dict.fromkeys(("default/a", "default/b"), (Rule("that it dislikes"),))
    assert diagnose("d", opaque, **AWKWARD).verdict == "unknown"


def test_a_pod_that_the_policy_refuses_outright_has_no_conflict_to_name():
    assert diagnose("d", {"default/d": (Reason("unsupported", "its rule cannot be evaluated"),)}, **AWKWARD) is None


def verdicts_against_brute_force(seed):
    baseline = Baseline(tight_cluster(Random(seed)), policy("binpack"))
    jobs = list(baseline.cycle.tried)
    started = [job.has_started for job in jobs]
    verdicts = {rank: SOLVER.diagnose(job).verdict for rank, job in enumerate(jobs) if not started[rank]}
    plans = [levels[0] for levels in baseline.every_plan()]
    for rank, verdict in verdicts.items():
        possible = any(plan[rank] and all(plan[at] for at in range(rank) if started[at]) for plan in plans)
        assert verdict in ("feasible" if possible else "infeasible", "unknown"), (rank, verdict)
    return tuple(verdicts.values())


def test_verdicts_equal_brute_force():
    verdicts = [verdict for seed in range(40) for verdict in verdicts_against_brute_force(seed)]
    assert min(verdicts.count("feasible"), verdicts.count("infeasible")) > verdicts.count("unknown")
