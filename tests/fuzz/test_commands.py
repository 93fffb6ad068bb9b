"""Whole commands on files with one wrong field: each ends with a result or a message, never with a fault of ours."""

import csv
import io
import json
import random
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from click.testing import CliRunner

from tests.fuzz.mutating import HERE, changed, changes, read
from vcpolicy.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO, NODES, JOBS = (
    f"{EXAMPLES}/{name}" for name in ("clusters/demo.yaml", "workloads/nodes.csv", "workloads/jobs.csv")
)
FILE = "FILE"


def example(name):
    return json.loads(json.dumps(list(yaml.safe_load_all((EXAMPLES / name).read_text())), default=str))


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))[:4]


TEMPLATE = example("clusters/my-job.yaml")[0]["spec"]["tasks"][0]["template"]
TEMPLATE["spec"]["schedulerName"] = "volcano"
SPEC = {"template": TEMPLATE, "selector": {"matchLabels": {"a": "b"}}, "replicas": 2}
WORKLOADS = [
    *example("clusters/my-job.yaml"),
    {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": SPEC},
    {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "s"},
        "spec": SPEC | {"ordinals": {"start": 1}},
    },
    {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "b"},
        "spec": {"template": TEMPLATE, "completions": 2},
    },
]
CASE = yaml.safe_load("""
name: c
now: "2026-01-01T00:00:00Z"
policy: {actions: "enqueue, allocate, preempt", tiers: [{plugins: [{name: priority}, {name: gang}, {name: capacity}]}]}
nodes: {n: {count: 2, gpu: 8, labels: {a: b}, taints: ["k=v:PreferNoSchedule"], manifest: {spec: {}}}}
queues: {q: {weight: 2, priority: 1, capability: {gpu: 16}, guarantee: {cpu: 1}}}
jobs:
  old: {queue: q, pods: 2, minMember: 1, gpu: 8, runningOn: [n-0, n-1], age: 1h}
  new: {queue: q, priority: 9, minResources: {gpu: 1}, roles: {w: {pods: 1, gpu: 4, container: {name: c}}}}
cycles:
- {expect: {evicted: {old: 1}}}
- {after: 1m, finish: [old], jobs: {late: {cpu: 1}}}
expect: {started: [new, late], waiting: {}, bindCount: 2}
""")
KIND = {"share": 2, "pods": 2, "gpu": 1, "memory": "1Gi", "duration": "1h", "longest": 9000, "overestimate": 2}
RECIPE = {"jobs": 5, "load": 0.9, "kinds": {"a": KIND | {"priority": 1, "grace": 5, "checkpoint": 60, "queue": "q"}}}
POLICY = yaml.safe_load((EXAMPLES.parent / "policies/rules.yaml").read_text())
CALLS = {
    "what-if": (WORKLOADS, "json", ["schedule", DEMO, FILE]),
    "explain job": (example("clusters/demo.yaml"), "json", ["explain", FILE, "--job", "students/sweep"]),
    "explain pod": (
        read("cluster.yaml"),
        "json",
        ["explain", FILE, "--pod", "train-worker-0", "--policy", f"{HERE}/capacity.yaml", "--time-limit", "100ms"],
    ),
    "explain queue": (
        read("cluster.yaml"),
        "json",
        ["explain", FILE, "--queue", "lab", "--policy", f"{HERE}/proportion.yaml"],
    ),
    "diff": (POLICY, "json", ["diff", f"{HERE}/capacity.yaml", FILE, "--snapshot", DEMO]),
    "case": (CASE, "json", ["test", FILE]),
    "recipe": (RECIPE, "yaml", ["simulate", FILE, "--cluster", NODES]),
    "simulated cluster": (example("clusters/demo.yaml"), "json", ["simulate", f"{HERE}/jobs.csv", "--cluster", FILE]),
    "jobs": (rows(JOBS), "csv", ["simulate", FILE, "--cluster", NODES]),
    "nodes": (rows(NODES), "csv", ["simulate", JOBS, "--cluster", FILE]),
    "outages": (
        rows(EXAMPLES / "workloads/outages.csv"),
        "csv",
        ["simulate", JOBS, "--cluster", NODES, "--outages", FILE],
    ),
}


def call(name, value, folder):
    _, suffix, arguments = CALLS[name]
    text = json.dumps(value)
    if suffix == "csv" and isinstance(value, list) and all(isinstance(row, list) for row in value):
        csv.writer(written := io.StringIO()).writerows(value)
        text = written.getvalue()
    (file := folder / f"input.{suffix}").write_text(text)
    with patch("vcpolicy.offline.simulate.study.run_all", lambda function, tasks, *_: list(map(function, tasks))):
        return CliRunner().invoke(main, [str(file) if each == FILE else each for each in arguments])


@pytest.mark.parametrize("name", CALLS)
def test_a_sample_of_changed_inputs(name, tmp_path):
    value = CALLS[name][0]
    assert (done := call(name, value, tmp_path)).exit_code == 0, done.output
    for path, new in random.Random(1).sample(list(changes(value)), 12):
        done = call(name, changed(value, path, new), tmp_path)
        assert done.exit_code in (0, 1, 2) and "a fault in vcpolicy" not in done.stderr, (path, new)
