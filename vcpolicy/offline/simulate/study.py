"""One workload on one cluster, under several policies, solvers and seeds."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from vcpolicy.cluster.objects import Node
from vcpolicy.cluster.quantity import GPU
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import collector_paused
from vcpolicy.errors import InputError
from vcpolicy.offline.compact import NOW
from vcpolicy.offline.report.running import Failure, Workers, report_progress, run_all
from vcpolicy.offline.simulate.measures import Json
from vcpolicy.offline.simulate.reading import Trace, read_nodes, read_outages, read_trace
from vcpolicy.offline.simulate.recipe import Recipe, read_recipe
from vcpolicy.offline.simulate.replay import Replay
from vcpolicy.offline.simulate.stage import emptied, missing_objects, plain
from vcpolicy.offline.simulate.workload import Outage, Submission, fill
from vcpolicy.offline.snapshot import load_snapshot

_SHEETS = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Scenario:
    cluster: Snapshot
    workload: Trace | Recipe
    outages: Sequence[Outage] = ()
    fill: float | None = None
    """How many times the cluster's GPUs the jobs ask for, if they are to arrive one by one and stay."""
    period: float = 0.0

    @property
    def start(self) -> float | None:
        return self.workload.start if isinstance(self.workload, Trace) else None

    @property
    def is_random(self) -> bool:
        return self.fill is not None or isinstance(self.workload, Recipe)

    def jobs(self, seed: int) -> list[Submission]:
        cluster = self.cluster.cluster()
        cluster.refresh()
        total = plain(cluster.nodes.total)
        jobs = self.workload.jobs if isinstance(self.workload, Trace) else self.workload.jobs(total, seed)
        return jobs if self.fill is None else fill(jobs, total.get(GPU, 0) * self.fill, seed)

    def replay(self, policy: Policy, seed: int = 1) -> Replay:
        with collector_paused():
            jobs = self.jobs(seed)
        objects = [*self.cluster.objects, *missing_objects(self.cluster, jobs, self.workload.file)]
        start = self.start or self.cluster.taken_at or NOW
        return Replay(replace(self.cluster, objects=objects), policy, jobs, self.outages, start, self.period)


def load_scenario(
    workload: str,
    clusters: Sequence[str],
    outages: str | None = None,
    fill: float | None = None,
    read_snapshot: Callable[..., Snapshot] = load_snapshot,
) -> Scenario:
    """Raises InputError for whatever would fail every run."""
    with collector_paused():
        source = (
            read_recipe(workload) if workload.lower().endswith((".yaml", ".yml", ".json")) else read_trace(workload)
        )
    sheets = [path for path in dict.fromkeys(clusters) if path.lower().endswith(_SHEETS)]
    cluster = emptied(read_snapshot(*(path for path in clusters if path not in sheets)))
    nodes = {each.name for each in cluster.objects if isinstance(each, Node)}
    for path in sheets:
        listed = read_nodes(path)
        if twice := nodes & (names := {node.name for node in listed}):
            raise InputError.at(path, f'another file also has a node "{min(twice)}"')
        cluster.objects, nodes = [*cluster.objects, *listed], nodes | names
    if not nodes:
        raise InputError.at(clusters[0], "the cluster has no nodes")
    scenario = Scenario(cluster, source, fill=fill)
    if isinstance(source, Trace):
        cluster.notices = [*cluster.notices, *source.notices]
        if fill is None and (endless := sum(job.duration == float("inf") for job in source.jobs)):
            cluster.notices = [*cluster.notices, f"{endless} pods have no deletion_time, so they never end"]
    list(missing_objects(cluster, scenario.jobs(1) if scenario.is_random else source.jobs, source.file))  # type: ignore[arg-type]
    return replace(scenario, outages=read_outages(outages, nodes, scenario.start)) if outages else scenario


def _simulate(task: tuple[Scenario, Policy, int]) -> Json:
    scenario, policy, seed = task
    started = time.perf_counter()
    summary = scenario.replay(policy, seed).run(report_progress).summary()
    return summary | {"seconds": round(time.perf_counter() - started, 3)}


def _mean(values: Sequence[Any]) -> Any:
    """Of each number, among the runs that have it. Lists are left out."""
    if isinstance(values[0], dict):
        keys = {key: None for value in values for key, each in value.items() if not isinstance(each, list)}
        return {key: _mean([value[key] for value in values if key in value]) for key in keys if key != "series"}
    return values[0] if isinstance(values[0], str) else round(fmean(values), 6)


def study(
    scenario: Scenario, policies: Mapping[tuple[str, str], Policy], seeds: Sequence[int], workers: Workers
) -> Json:
    """`runs` has each run, and `means` the mean over the seeds of each policy and solver that failed with none."""
    cases = [(names, seed) for names in policies for seed in seeds]
    results = run_all(_simulate, [(scenario, policies[names], seed) for names, seed in cases], workers, "simulating")
    runs, means = [], []
    for ((policy, solver), seed), result in zip(cases, results, strict=True):
        figures = {"error": result.message} if isinstance(result, Failure) else result
        runs.append({"policy": policy, "solver": solver, "seed": seed} | figures)
    for at in range(0, len(runs), len(seeds)):
        if not any("error" in run for run in runs[at : at + len(seeds)]):
            means.append({key: value for key, value in _mean(runs[at : at + len(seeds)]).items() if key != "seed"})
    return {
        "fill": scenario.fill,
        "seeds": list(seeds),
        "notices": list(scenario.cluster.notices),
        "means": means,
        "runs": runs,
    }
