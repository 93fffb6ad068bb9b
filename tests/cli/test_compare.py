import csv
import json
import re

import pytest
from click.testing import CliRunner

from tests.offline.report.browser import rendered
from tests.solvers.cpsat.support import AWKWARD
from vcpolicy.cli.main import main
from vcpolicy.offline.compact import to_manifests

PACKING = """
actions: enqueue, allocate
tiers:
- plugins:
  - name: gang
  - name: predicates
  - {name: binpack, arguments: {binpack.resources: nvidia.com/gpu}}
"""
BOTH = ("--policy", "packing.yaml", "--solver", "greedy", "cpsat", "--time-limit", "60s")


def save(path, **cluster):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": to_manifests(**cluster)}))


def awkward(last="d"):
    return AWKWARD | {"jobs": dict(zip([*"abc", last], AWKWARD["jobs"].values(), strict=True))}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "packing.yaml").write_text(PACKING)
    save(tmp_path / "cluster.json", **awkward())
    return lambda *arguments: CliRunner().invoke(main, ["compare", *arguments])


def figures_of(result):
    return [run["figures"] and run["figures"] | {"seconds": 0} for run in json.loads(result.stdout)["runs"]]


def test_the_figures_locally_and_on_dask(compare):
    from distributed import LocalCluster

    greedy, cpsat = local = figures_of(compare("cluster.json", *BOTH, "--format", "json"))
    names = ("jobsStarted", "jobsWaiting", "podsStarted", "strandedGpus", "evictions", "bound", "gap", "waiting")
    assert [greedy[name] for name in names] == [3, 1, 3, 6, 0, 4, 0.25, ["default/d"]]
    assert [cpsat[name] for name in names] == [4, 0, 4, 0, 0, 4, 0, []]
    assert [each["allocation"]["nvidia.com/gpu"] for each in local] == [10 / 16, 1]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        result = compare("cluster.json", *BOTH, "--format", "json", "--dask", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 2
    assert figures_of(result) == local


def test_fairness_and_evictions_in_text(compare, tmp_path):
    (tmp_path / "reclaim.yaml").write_text(
        "actions: allocate, reclaim\ntiers:\n- plugins: [{name: gang, enableReclaimable: false}, {name: proportion}]"
    )
    jobs = {f"old-{n}": {"gpu": 2, "queue": "a", "runningOn": "n"} for n in range(4)} | {
        "new": {"gpu": 4, "queue": "b"}
    }
    save(tmp_path / "lent.json", nodes={"n": {"gpu": 8}}, queues={"a": {}, "b": {}}, jobs=jobs)
    result = compare("lent.json", "--policy", "packing.yaml", "reclaim.yaml")
    assert result.exit_code == 0
    assert re.search(r"evictions +0 +2\n +fairness +0.500 +1.000\n", result.stdout)


def test_an_unusable_input_costs_only_its_own_runs(compare, tmp_path):
    (tmp_path / "broken.json").write_text("{")
    result = compare("broken.json", "cluster.json", "--format", "json")
    assert result.exit_code == 2
    assert "broken.json" in result.stderr
    assert [run["status"] for run in json.loads(result.stdout)["runs"]] == ["failed", "feasible"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--solver", "cpsta"], 'did you mean "cpsat"'),
        (["--policy", "absent.yaml"], "absent.yaml"),
        (["--html", "absent/page.html"], "its folder does not exist"),
    ],
)
def test_a_wrong_call_is_refused_before_any_run(compare, arguments, said):
    result = compare("cluster.json", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_names_stay_text_in_the_page_and_the_csv(compare, tmp_path):
    job, policy = "=cmd()/<script>throw 1</script>", "<a href='x'>p</script>.yaml"
    (tmp_path / policy).parent.mkdir()
    (tmp_path / policy).write_text(PACKING)
    cluster = awkward(last="JOB/NAME")
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": to_manifests(**cluster)})
    (tmp_path / "=x.json").write_text(text.replace("JOB", "=cmd()").replace("NAME", "<script>throw 1<\\/script>"))
    result = compare("=x.json", *BOTH, "--policy", policy, "--format", "csv", "--html", "page.html")
    first = next(csv.DictReader(result.stdout.splitlines()))
    assert (first["snapshot"], first["firstWaiting"], first["jobsStarted"]) == ("'=x.json", f"'{job}", "3")
    body = rendered(tmp_path / "page.html")
    assert "<td>=cmd()/&lt;script&gt;throw 1&lt;/script&gt;</td><td>waits</td><td>starts</td>" in body
    assert body.count('class="barlayer') >= body.count("<figcaption>") >= 6
    assert ">&lt;a href='x'&gt;p&lt;/script&gt;.yaml</text>" in body
