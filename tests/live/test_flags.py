import click
import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main
from vcpolicy.cli.run import command, settings_of
from vcpolicy.live.client import RateLimit
from vcpolicy.live.credentials import Credentials, Target


def settings(*flags):
    return settings_of(command.make_context("run", list(flags)).params)


def test_the_command_line_of_volcanos_chart():
    found = settings(
        "--logtostderr",
        "--scheduler-conf=/volcano.scheduler/volcano-scheduler.conf",
        "--enable-healthz=true",
        "--enable-metrics=true",
        "--leader-elect=false",
        "--kube-api-qps=2000",
        "--kube-api-burst=2000",
        "--schedule-period=1s",
        "--node-worker-threads=20",
        "--percentage-nodes-to-find=0",
        "-v=3",
        "2>&1",
    )
    assert (found.policy_file, found.election) == ("/volcano.scheduler/volcano-scheduler.conf", None)
    assert (found.serving.health, found.serving.metrics) == (("", 11251), ("", 8080))


def test_defaults_share_volcanos_lease_and_listen_nowhere():
    found = settings()
    assert found.election.path.endswith("/namespaces/volcano-system/leases/volcano")
    assert (found.serving.health, found.serving.metrics) == (None, None)


def test_go_spellings():
    found = settings(
        *("--enable-metrics", "--listen-address", "[::1]:90", "--default_queue=q_1", "-v", "4", "--priority-class=F"),
        *("--scheduler-name=a,b", "--scheduler-name=c", "--node-selector=k:v,l:w", "--lock-object-namespace=old"),
        "--feature-gates=PodDisruptionBudgetsSupport=false,CSIStorage=false,WorkLoadSupport=true",
    )
    scope = found.scope
    assert (found.serving.metrics, found.election.namespace) == (("::1", 90), "old")
    assert (scope.scheduler_names, scope.node_selector, scope.default_queue) == (("a,b", "c"), ("k:v", "l:w"), "q_1")
    assert scope.ignored_kinds == {"PriorityClass", "PodDisruptionBudget"}


def test_a_shadow_takes_no_lease():
    assert settings("--shadow", "--leader-elect").election is None


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--plugins-dir=/plugins", "pip"),
        ("--enable-pprof", "Go programs"),
        ("--csi-storage=true", "storage capacity"),
        ("--scheduler-sharding-mode=hard", "NodeShard"),
        ("--feature-gates=DynamicResourceAllocation=false", "never ignored"),
        ("--feature-gates=Unheard=true", "knows only"),
        ("--feature-gates=PriorityClass", "PriorityClass=true"),
        ("--leader-elect-renew-deadline=15s", "must be longer"),
        ("--leader-elect-retry-period=soon", "not a duration"),
        ("--leader-elect=maybe", "neither true nor false"),
        ("--listen-address=8080", "not an address"),
        ("--node-selector=role", "KEY:VALUE"),
        ("--tls-cert-file=cert", "go together"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_a_reason(flag, reason):
    with pytest.raises(click.UsageError, match=reason):
        settings(flag)


@pytest.mark.parametrize("name", ["run", "snapshot"])
@pytest.mark.parametrize("content", [None, "", "[1]", "users: [{token: s3cret", "current-context: gone\ncontexts: []"])
def test_an_unusable_kubeconfig_exits_2_and_quotes_no_secret(tmp_path, name, content, monkeypatch):
    monkeypatch.setattr("vcpolicy.live.logs.configure", lambda *_: None)
    if content is not None:
        (tmp_path / "config").write_text(content)
    result = CliRunner().invoke(main, [name, f"--kubeconfig={tmp_path}/config"])
    assert result.exit_code == 2
    assert result.stderr.startswith(f"{tmp_path}/config")
    assert "s3cret" not in result.stderr


def test_the_rate_limit_allows_its_burst_and_then_its_rate():
    limit = RateLimit(10, 2)
    start = 1e12
    assert [limit.reserve(start) for _ in range(4)] == pytest.approx([0, 0, 0.1, 0.2])
    assert [limit.reserve(start + 100) for _ in range(3)] == pytest.approx([0, 0, 0.1])


@pytest.mark.parametrize(
    ("server", "sent"),
    [("https://cluster.invalid", True), ("http://127.0.0.1:1", True), ("http://cluster.invalid", False)],
)
def test_a_token_is_never_for_a_server_that_is_reached_in_clear(tmp_path, server, sent):
    (tmp_path / "config").write_text(
        "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: c}}]\n"
        f"clusters: [{{name: c, cluster: {{server: '{server}'}}}}]\nusers: [{{name: c, user: {{token: t}}}}]"
    )
    assert bool(Credentials(Target(str(tmp_path / "config"))).headers) == sent
