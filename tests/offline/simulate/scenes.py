"""Small simulations, written in a line or two."""

from pathlib import Path

from vcpolicy.offline.compact import snapshot
from vcpolicy.offline.simulate.reading import Trace
from vcpolicy.offline.simulate.study import Scenario
from vcpolicy.offline.simulate.workload import Needs, Submission
from vcpolicy.policy import load_policy

GPU = "nvidia.com/gpu"
POLICIES = Path(__file__).resolve().parents[3] / "policies"


def job(name, submit, duration, gpu=8, cpu=1, **more):
    return Submission(name, submit, duration, Needs.of({GPU: round(gpu * 1000), "cpu": cpu * 1000}), **more)


def simulate(jobs, policy="default", nodes=1, outages=(), fill=None, period=0, **cluster):
    """On nodes n-0, n-1... of 8 GPUs each, unless `nodes` describes others."""
    made = snapshot(nodes={"n": {"count": nodes, "gpu": 8}} if isinstance(nodes, int) else nodes, **cluster)
    trace = Trace("jobs.csv", sorted(jobs, key=lambda each: each.submit))
    chosen = load_policy(POLICIES / f"{policy}.yaml") if isinstance(policy, str) else policy
    measures = Scenario(made, trace, outages, fill, period).replay(chosen).run()
    assert not measures.summary()["notices"]
    return measures


def starts(measures):
    """When each job first started."""
    return {life.job.name: round(life.first, 3) for life in measures.lives}
