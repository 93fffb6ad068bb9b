"""Reloading the policy, health, credentials and the manifests in examples/deploy."""

import asyncio
import hashlib
import logging
import os
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta
from http.client import HTTPSConnection
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
import yaml
from kubernetes.config import incluster_config

from tests.live.builders import gang, node
from tests.live.plane import REPO, free_port, until
from tests.live.schedulers import QUICK_LEASE
from tests.live.test_evictions import POLICY, lend, terminating
from tests.wheels import build_wheel
from vcpolicy.cli.run import command
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.live import crds
from vcpolicy.live.credentials import Credentials, Target
from vcpolicy.policy import load_policy

DEPLOY = REPO / "examples" / "deploy"
IDLE = "actions: enqueue\ntiers: [{plugins: [{name: gang}]}]\n"
WORKING = IDLE.replace("enqueue", "enqueue, allocate")


def mount(folder, text):
    """Changes a ConfigMap's volume as a kubelet does, and returns the hash of the content."""
    digest = hashlib.sha256(text.encode()).hexdigest()
    (folder / digest).mkdir(exist_ok=True)
    (folder / digest / "policy.conf").write_text(text)
    (folder / "..next").symlink_to(digest)
    (folder / "..next").replace(folder / "..data")
    if not (folder / "policy.conf").is_symlink():
        (folder / "policy.conf").symlink_to("..data/policy.conf")
    return digest


def test_a_changed_policy_is_applied_and_an_invalid_one_refused(plane, start, tmp_path, caplog):
    idle = mount(tmp_path, IDLE)
    plane.create(node("n0"), *gang("first", 1))
    scheduler = start(f"--scheduler-conf={tmp_path}/policy.conf").ready()
    assert (plane.placed(), scheduler.metric("vcpolicy_policy_info", sha256=idle)) == ({}, 1)
    working = mount(tmp_path, WORKING)
    until(plane.placed)

    mount(tmp_path, WORKING.replace("gang", "gnag"))
    until(lambda: scheduler.metric("vcpolicy_policy_refused"))
    plane.create(*gang("second", 1))
    until(lambda: "second-0" in plane.placed())
    assert scheduler.metric("vcpolicy_policy_info", sha256=working) == 1
    (error,) = (record.getMessage() for record in caplog.records if record.levelno == logging.ERROR)
    assert "policy.conf:2" in error

    (tmp_path / "policy.conf").unlink()
    until(lambda: scheduler.metric("vcpolicy_policy_reloads_total", result="refused") == 2)
    (tmp_path / "policy.conf").write_text(IDLE)
    until(lambda: scheduler.metric("vcpolicy_policy_info", sha256=idle))
    assert scheduler.metric("vcpolicy_policy_refused") == 0


def test_health_fails_while_a_watch_is_stuck(plane, proxy, spawn):
    scheduler = spawn("--watch-timeout=1s", "--stuck-after=1s", through=proxy).says("scheduling")
    until(lambda: scheduler.fetch("/healthz") == (200, "ok"))
    proxy.fail("/nodes", "hang")
    until(lambda: "the watch of nodes" in scheduler.fetch("/healthz")[1])
    assert scheduler.fetch("/healthz")[0] == 500
    proxy.heal()
    until(lambda: scheduler.fetch("/healthz")[0] == 200)


def test_a_stuck_cycle_fails_health_and_starves_neither_watch_nor_lease(plane, start, monkeypatch):
    scheduler = start(*QUICK_LEASE, "--stuck-after=2500ms").ready()
    session, stuck, cycle = scheduler.service.session, [True], Scheduler.cycle

    def spin(*arguments):
        while stuck:
            pass
        return cycle(*arguments)

    monkeypatch.setattr(Scheduler, "cycle", spin)
    try:
        plane.create(node("n0"), *gang("job", 1))
        assert "no cycle has finished" in until(lambda: scheduler.ask(session.faults))[0]
        assert "default/job-0" in session.mirror.pods
    finally:
        stuck.clear()
    until(plane.placed)
    assert scheduler.service.session is session
    until(lambda: not scheduler.ask(session.faults))


def test_a_failing_cycle_is_logged_once_and_tried_again(plane, start, monkeypatch, caplog):
    failures, cycle = [1, 2], Scheduler.cycle
    monkeypatch.setattr(Scheduler, "cycle", lambda *given: failures.pop() / 0 if failures else cycle(*given))
    plane.create(node("n0"), *gang("job", 1))
    start()
    until(plane.placed)
    assert sum("a cycle failed" in message for message in caplog.messages) == 1


def test_a_replaced_token_from_an_exec_plugin_is_picked_up(plane, start, tmp_path, caplog):
    (token := tmp_path / "token").write_text("an-expired-secret")
    script = (
        "import json, sys; status = {'token': open(sys.argv[1]).read()};"
        "print(json.dumps({'apiVersion': sys.argv[2], 'kind': 'ExecCredential', 'status': status}))"
    )
    api = "client.authentication.k8s.io/v1"
    plugin = {"apiVersion": api, "command": sys.executable, "args": ["-c", script, str(token), api]}
    plane.create(node("n0"), *gang("job", 1))
    start(kubeconfig=plane.kubeconfig(credentials={"exec": plugin}))
    until(lambda: "Unauthorized" in caplog.text)
    token.write_text(plane.tokens["scheduler"])
    until(plane.placed)
    assert "an-expired-secret" not in caplog.text


def test_a_rotated_service_account_token_is_read_again(plane, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("first\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.authority))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    # The package reads the file again after a minute, and we ask it every few seconds.
    monkeypatch.setattr(
        incluster_config, "datetime", SimpleNamespace(datetime=datetime, timedelta=lambda **_: timedelta())
    )
    monkeypatch.setattr("vcpolicy.live.credentials.TOKEN_CHECK_SECONDS", 0)
    credentials = Credentials(Target())
    assert (credentials.server, credentials.headers) == (plane.url, {"Authorization": "bearer first"})
    token.write_text("second")
    asyncio.run(credentials.refresh())
    assert credentials.headers == {"Authorization": "bearer second"}


def test_inside_a_pod_the_kubeconfig_variable_names_the_cluster_as_for_kubectl(plane):
    plane.create(node("n0"))
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    environment = os.environ | pod | {"KUBECONFIG": str(plane.kubeconfig())}
    assert b'"name":"n0"' in subprocess.check_output([sys.executable, "-m", "vcpolicy", "snapshot"], env=environment)


def test_the_role_in_our_manifests_suffices(plane, start, tmp_path, caplog):
    token = plane.kubectl("create", "token", "vcpolicy", "--namespace=volcano-system").strip()
    (policy := tmp_path / "policy.conf").write_text(POLICY)
    lend(plane)
    plane.create(*gang("owner", 1, queue="b"), *gang("free", 1, gpus=0, queue="b"))
    flags = (*QUICK_LEASE, f"--scheduler-conf={policy}")
    scheduler = start(*flags, kubeconfig=plane.kubeconfig(credentials={"token": token}))
    until(lambda: terminating(plane) and "free-0" in plane.placed() and plane.events("FailedScheduling"))
    until(lambda: plane.events("Evict") and any(each["resource"] == "queues/status" for each in plane.writes()))
    scheduler.stop()
    assert {each["user"] for each in plane.writes()} == {"system:serviceaccount:volcano-system:vcpolicy"}
    assert [each for each in plane.writes() if each["code"] == 403] == []
    assert "forbidden" not in caplog.text


@pytest.mark.parametrize("overlay", ["base", "standalone", "shadow", "devices"])
def test_the_manifests_are_accepted_and_their_flags_are_ours(plane, overlay):
    text = plane.kubectl("kustomize", DEPLOY / overlay)
    plane.kubectl("apply", "--dry-run=server", "--filename=-", text=text)
    (deployment,) = (each for each in yaml.safe_load_all(text) if each["kind"] == "Deployment")
    flags = command.make_context("run", deployment["spec"]["template"]["spec"]["containers"][0]["args"]).params
    assert (flags["standalone"], flags["shadow"]) == (overlay == "standalone", overlay == "shadow")
    assert ("vcpolicy-write" in text) == (overlay != "shadow")


def test_the_policy_and_the_crds_in_the_manifests_are_current():
    assert "allocate" in load_policy(DEPLOY / "base" / "volcano-scheduler.conf").actions
    assert (DEPLOY / "standalone" / "crds.yaml").read_text() == crds.definitions()


def test_the_files_that_the_dockerfile_copies_are_enough_to_install_from(tmp_path):
    recipe = (DEPLOY / "Dockerfile").read_text()
    for name in " ".join(re.findall(r"^COPY (?!--)(.*) /src/", recipe, re.MULTILINE)).split():
        (shutil.copytree if (REPO / name).is_dir() else shutil.copy)(REPO / name, tmp_path / name)
    assert all((tmp_path / name).exists() for name in re.findall(r" /src/(\S+)", recipe))
    with ZipFile(build_wheel(tmp_path, tmp_path / "dist")) as wheel:
        assert {"vcpolicy/live/service.py", "vcpolicy_solvers/greedy/__init__.py"} <= set(wheel.namelist())


def test_health_over_tls(plane, start):
    port, key = free_port(), plane.authority.with_suffix(".key")
    certificate = f"--tls-cert-file={plane.authority}", f"--tls-private-key-file={key}"
    start("--enable-healthz", f"--healthz-address=127.0.0.1:{port}", *certificate).ready()
    with closing(
        HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cafile=plane.authority))
    ) as link:
        link.request("GET", "/healthz")
        assert link.getresponse().read() == b"ok"
