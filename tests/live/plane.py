"""A real etcd and kube-apiserver on loopback, installed from conda-forge on first use."""

import asyncio
import fcntl
import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
PACKAGES = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd"]
PREFIX = REPO / ".cache" / "kubernetes-1.34.3"
# `admin` is the tests' own user. The others have only the roles that a test gives them, but for `scheduler`.
USERS = {"admin": "system:masters", "scheduler": "system:masters", "rival": "system:masters", "limited": "nobody"}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [
        {"level": "None", "users": ["admin", "system:apiserver"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


def install(packages=PACKAGES, prefix=PREFIX):
    """The folder with the programs. Safe to call from several processes at once."""
    prefix.parent.mkdir(exist_ok=True)
    with (prefix.parent / "kubernetes.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(_install(packages, prefix))
            (prefix / "complete").touch()
    return prefix / "bin"


async def _install(packages, prefix):
    import rattler
    from rattler.exceptions import SolverError

    cache = prefix.parent / "rattler"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    except SolverError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"conda-forge has no {packages[0]} for this platform: {error}")
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(check, seconds=30):
    """The first true result of `check`. The limit only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.05)
    return result


def path_of(item, named=True):
    version, kind, metadata = item["apiVersion"], item["kind"].lower(), item["metadata"]
    plural = kind + "es" if kind.endswith("s") else kind[:-1] + "ies" if kind.endswith("y") else kind + "s"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}" + (f"/{metadata['name']}" * named)


class Refused(OSError):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Plane:
    def __init__(self, programs, home):
        self.programs, self.home = programs, home
        self.port, self.etcd_url = free_port(), f"http://127.0.0.1:{free_port()}"
        self.url, self.authority = f"https://127.0.0.1:{self.port}", home / "apiserver.crt"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self._processes, self._local, self._audit_start = {}, threading.local(), 0

    def __enter__(self):
        home = self.home
        (home / "tokens").write_text("".join(f"{self.tokens[u]},{u},{u},{group}\n" for u, group in USERS.items()))
        (home / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        (home / "audit.log").touch()
        subprocess.run(["openssl", "genrsa", "-out", home / "sa.key", "2048"], check=True, capture_output=True)
        try:
            self._start_etcd()
            self.start_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self._processes):
            self.stop(name)

    def _start(self, name, *arguments):
        with (self.home / f"{name}.log").open("a") as log:
            self._processes[name] = subprocess.Popen([self.programs / name, *arguments], stdout=log, stderr=log)

    def stop(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    @contextmanager
    def paused(self, name):
        self._processes[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[name].send_signal(signal.SIGCONT)

    def restore(self, backup):
        """Start again from a copy of etcd's folder."""
        self.__exit__()
        shutil.rmtree(self.home / "etcd")
        shutil.copytree(backup, self.home / "etcd")
        self._start_etcd()
        self.start_server()

    def _start_etcd(self):
        self._start(
            "etcd",
            f"--data-dir={self.home}/etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )

    def start_server(self):
        home = self.home
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--secure-port={self.port}",
            f"--cert-dir={home}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={home}/tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-key-file={home}/sa.key",
            f"--service-account-signing-key-file={home}/sa.key",
            "--service-account-issuer=tests",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            f"--audit-policy-file={home}/audit.json",
            f"--audit-log-path={home}/audit.log",
            "--audit-log-maxsize=10000",
        )
        until(lambda: self.answers("/readyz") and self.answers("/api/v1/namespaces/default"), 120)

    def answers(self, path):
        try:
            self.call("GET", path)
        except OSError:
            return False
        return True

    def kubeconfig(self, user="scheduler", server=None, credentials=None):
        path = self.home / f"kubeconfig-{secrets.token_hex(4)}"
        cluster = {"server": server or self.url, "certificate-authority": str(self.authority)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": credentials or {"token": self.tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.write_text(json.dumps(document))
        return path

    def kubectl(self, *arguments, text=None):
        command = [self.programs / "kubectl", f"--kubeconfig={self.kubeconfig('admin')}", f"--cache-dir={self.home}"]
        done = subprocess.run([*command, *arguments], input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def call(self, method, path, body=None):
        local = self._local
        if time.monotonic() > getattr(local, "fresh_until", 0) or local.server is not self._processes["kube-apiserver"]:
            trust = ssl.create_default_context(cafile=self.authority)
            local.connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=60)
        local.fresh_until, local.server = 0, self._processes["kube-apiserver"]
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": media}
        local.connection.request(method, path, body and json.dumps(body), headers)
        response = local.connection.getresponse()
        answer, local.fresh_until = response.read(), time.monotonic() + 20
        if response.status >= 300:
            raise Refused(response.status, f"{method} {path}: {response.status} {answer[:400]!r}")
        return json.loads(answer) if answer.startswith(b"{") else answer

    def create(self, *items):
        """Create objects with their status, one kind after another in the order of first mention."""
        with ThreadPoolExecutor(4) as pool:
            for kind in dict.fromkeys(item["kind"] for item in items):
                batch = [item for item in items if item["kind"] == kind]
                list((pool.map if len(batch) > 20 else map)(self._create, batch))

    def _create(self, item):
        created = self.call("POST", path_of(item, named=False), item)
        if item["kind"] != "Node" and not item.get("status", {}).items() <= created.get("status", {}).items():
            self.patch(item, {"status": item["status"]}, "/status")

    def get(self, item):
        return self.call("GET", path_of(item))

    def patch(self, item, change, subresource=""):
        return self.call("PATCH", path_of(item) + subresource, change)

    def delete(self, *items):
        for item in items:
            self.call("DELETE", path_of(item) + "?gracePeriodSeconds=0")

    def pods(self):
        return self.call("GET", "/api/v1/pods")["items"]

    def placed(self):
        """The node of each bound pod, by the pod's name."""
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in self.pods() if "nodeName" in pod["spec"]}

    def events(self, reason):
        return self.call("GET", f"/api/v1/events?fieldSelector=reason%3D{reason}")["items"]

    def forget_writes(self):
        self._audit_start = (self.home / "audit.log").stat().st_size

    def writers_in_turn(self, ignoring=("leases",)):
        """Who wrote, in order of time, with each unbroken run of writes counted once."""
        writes = sorted((each["time"], each["user"]) for each in self.writes() if each["resource"] not in ignoring)
        return [user for user, _ in groupby(user for _, user in writes)]

    def bind(self, name, node):
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        self.call("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)

    def writes(self, user=None):
        """From the audit log: what was written, or tried, since `forget_writes`."""
        with (self.home / "audit.log").open("rb") as audit:
            audit.seek(self._audit_start)
            entries = [json.loads(line) for line in audit if line.endswith(b"\n")]
        return [
            {
                "user": entry["user"].get("username"),
                "verb": entry["verb"],
                "resource": "/".join(filter(None, map(entry["objectRef"].get, ("resource", "subresource")))),
                "name": entry["objectRef"].get("name"),
                "code": entry["responseStatus"]["code"],
                "time": entry["requestReceivedTimestamp"],
            }
            for entry in entries
            if "objectRef" in entry and user in (None, entry["user"].get("username"))
        ]
