import json

from click.testing import CliRunner

from tests.live.builders import gang, node, pod, queue
from tests.live.plane import free_port, until
from vcpolicy.cli.main import main
from vcpolicy.live.lease import STATE_ANNOTATION, Election


def vcpolicy(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result


def test_a_snapshot_holds_what_scheduling_reads_and_nothing_else(plane):
    secretive = pod("secretive", "job", volumes=[{"name": "v", "secret": {"secretName": "hush"}}])
    secretive["spec"]["containers"][0] |= {
        "env": [{"name": "K", "value": "hush"}],
        "command": ["hush"],
        "args": ["hush"],
    }
    secretive["metadata"]["annotations"] |= {
        "kubectl.kubernetes.io/last-applied-configuration": "hush",
        "vault.example.com/template": "hush",
        "volcano.sh/preemptable": "true",
        "example.com/team": "vision",
    }
    secretive["status"] = {"message": "hush", "conditions": [{"type": "Ready", "status": "False", "message": "hush"}]}
    plane.create(secretive)
    flags = f"--kubeconfig={plane.kubeconfig()}", "--keep-annotation=example.com/*", "--keep-annotation=kubectl*"
    text = vcpolicy("snapshot", *flags).stdout
    (saved,) = (each for each in json.loads(text)["items"] if each["kind"] == "Pod")
    assert "hush" not in text
    assert saved["metadata"]["annotations"].keys() == {
        "scheduling.k8s.io/group-name",
        "volcano.sh/preemptable",
        "example.com/team",
    }
    assert plane.writes() == []


def test_scheduled_offline_it_gives_the_live_plan(plane, start, tmp_path):
    apart = {"labelSelector": {"matchLabels": {"job": "apart"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    plane.create(*(node(f"n{n}", pool="ab"[n == 5]) for n in range(6)), queue("root"), queue("team"))
    plane.create(queue("stateless", state=None), *gang("unopened", 1, queue="stateless"), pod("groupless"))
    plane.create(*gang("running", 3, nodeName="n1"), pod("theirs", gpus=5, scheduler="other", nodeName="n2"))
    plane.create(*gang("apart", 4, 2, affinity=affinity), *gang("wide", 3, 4, "team"), *gang("huge", 9, 8))
    selector, file = "--node-selector=pool:a", tmp_path / "cluster.json"
    vcpolicy("snapshot", f"--kubeconfig={plane.kubeconfig()}", selector, "-o", file)
    plan = json.loads(vcpolicy("schedule", file, "--format=json").stdout)
    before = plane.placed()
    scheduler = start(selector)
    until(lambda: plane.placed() != before)
    scheduler.settle()
    assert len(plan["binds"]) == 7
    assert plane.placed() == before | {each["pod"].partition("/")[2]: each["node"] for each in plan["binds"]}


def test_plugin_state_rides_on_the_lease(plane, start, monkeypatch):
    monkeypatch.setattr("vcpolicy.engine.scheduler.Scheduler.state", lambda _: {"example": {"seen": 3}})
    leader = start("--leader-elect", "--leader-elect-retry-period=100ms").ready()
    until(lambda: STATE_ANNOTATION in plane.call("GET", Election().path)["metadata"].get("annotations", {}))
    leader.stop()
    header = json.loads(vcpolicy("snapshot", f"--kubeconfig={plane.kubeconfig()}").stdout)["items"][0]
    assert header["state"] == {"example": {"seen": 3}}
    monkeypatch.setattr("vcpolicy.live.session.Session._ready", lambda _: False)
    successor = start("--leader-elect")
    assert until(lambda: successor.service.session).plugin_state == header["state"]


def test_a_failed_snapshot_leaves_the_old_file(plane, proxy, tmp_path):
    (file := tmp_path / "cluster.json").write_text("old")
    proxy.fail("/nodes", 403)
    for server, problem in (proxy.url, "cannot list nodes"), (f"https://127.0.0.1:{free_port()}", "no answer from"):
        result = vcpolicy("snapshot", f"--kubeconfig={plane.kubeconfig(server=server)}", "-o", file, code=2)
        assert problem in result.stderr
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], "old")
