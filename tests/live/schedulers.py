"""The scheduler under test, as a thread or as a process."""

import asyncio
import secrets
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import msgspec
from msgspec.structs import astuple
from prometheus_client.parser import text_string_to_metric_families

from tests.live.plane import free_port, until
from vcpolicy.cli.run import command, settings_of
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.live.service import Service
from vcpolicy.live.status import SETTLE_SECONDS
from vcpolicy.live.wire import path_of

QUICK_LEASE = (
    "--leader-elect=true",
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=200ms",
)


def _arguments(plane, flags, user="scheduler", through=None, kubeconfig=None):
    kubeconfig = kubeconfig or plane.kubeconfig(user, through and through.url)
    return [f"--kubeconfig={kubeconfig}", "--leader-elect=false", *map(str, flags)]


class InProcess:
    def __init__(self, plane, flags, **options):
        self.plane = plane
        self.service = Service(settings_of(command.make_context("run", _arguments(plane, flags, **options)).params))
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._loop = None

    async def _run(self):
        self._loop = asyncio.get_running_loop()
        await self.service.run()

    def __enter__(self):
        self._thread.start()
        until(lambda: self._loop)
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self.service.stopping.set)
            self._thread.join()

    def ask(self, question):
        """Runs a function on the scheduler's own loop."""

        async def answer():
            return question()

        return asyncio.run_coroutine_threadsafe(answer(), self._loop).result()

    def metric(self, name, **labels):
        return self.ask(lambda: self.service.metrics.registry.get_sample_value(name, labels))

    def cycles(self):
        return self.metric("volcano_e2e_scheduling_latency_milliseconds_count")

    def ready(self):
        until(self.cycles)
        return self

    def run_cycles(self, count):
        """Full cycles, which look at every waiting job again."""
        for _ in range(count):
            target = self.cycles() + 1
            self.plane.patch({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}, _new_label())
            until(lambda: self.cycles() >= target)  # noqa: B023

    def settle(self):
        """Waits until it has taken in everything and has no write left to make."""
        while True:
            until(self.store_equals_a_fresh_list)
            before = self.plane.writes(), self.cycles()
            time.sleep(SETTLE_SECONDS + 0.3)
            if (self.plane.writes(), self.cycles()) == before:
                return

    def store_equals_a_fresh_list(self):
        return all(self.ask(lambda: self._stored(kind)) == self._listed(kind) for kind in _COMPARED)  # noqa: B023

    def _stored(self, kind):
        objects = self.service.session.mirror.cluster.objects if self.service.session else {}
        return {key: _comparable(each) for key, each in objects.get(kind, {}).items()}

    def _listed(self, kind):
        decoded = map(KINDS[kind].decode, map(msgspec.json.encode, self.plane.call("GET", path_of(kind))["items"]))
        return {each.key: _comparable(each) for each in decoded}


_COMPARED = ("Pod", "Node", "PodGroup", "Queue")


def _comparable(each):
    return [
        value.amounts if hasattr(value, "amounts") else value for value in astuple(each) if not hasattr(value, "terms")
    ]


def _new_label():
    return {"metadata": {"labels": {"nudge": secrets.token_hex(4)}}}


class Program:
    def __init__(self, plane, folder, flags, **options):
        self.address = f"127.0.0.1:{free_port()}"
        serving = ["--enable-healthz", "--enable-metrics"]
        serving += [f"--healthz-address={self.address}", f"--listen-address={self.address}"]
        self._command = [sys.executable, "-m", "vcpolicy", "run", *serving, *_arguments(plane, flags, **options)]
        self._out, self._log = (folder / f"{secrets.token_hex(4)}.{kind}" for kind in ("out", "log"))

    def __enter__(self):
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=log)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def output(self):
        return self._out.read_text()

    def says(self, text):
        until(lambda: text in self.log or self.process.poll() is not None)
        assert text in self.log
        return self

    def fetch(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{self.address}{path}"
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        samples = (
            each for family in text_string_to_metric_families(self.fetch("/metrics")[1]) for each in family.samples
        )
        return next((each.value for each in samples if (each.name, each.labels) == (name, labels)), None)
