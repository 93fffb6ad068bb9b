"""Checks beside real Volcano: python -m tests.benchmarks.live_volcano SOURCE --scheduler PATH --controller PATH

SOURCE is a checkout of Volcano, for its CRDs and the role that its chart gives the scheduler.
"""

import argparse
import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.benchmarks.live_churn import NODES, churn, cluster
from tests.benchmarks.timing import figure
from tests.live.builders import GPU, gang, nodes, overfilled, pod, queue
from tests.live.plane import REPO, until
from tests.live.schedulers import QUICK_LEASE, Program

POLICY = f"--scheduler-conf={REPO / 'examples/deploy/base/volcano-scheduler.conf'}"


@contextmanager
def peer(plane, program, *flags):
    command = [program, f"--kubeconfig={plane.kubeconfig('rival')}", *flags]
    environment = os.environ | {"DEBUG_SOCKET_DIR": str(plane.home)}
    with (
        (plane.home / "peers.log").open("a") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def grant_volcanos_role(plane, source):
    documents = yaml.safe_load_all((source / "installer/volcano-development.yaml").read_text())
    wanted = ("ClusterRole", "volcano-scheduler")
    (role,) = (each for each in documents if each and (each["kind"], each["metadata"]["name"]) == wanted)
    plane.kubectl("create", "-f", "-", text=json.dumps(role))
    plane.kubectl("create", "clusterrolebinding", "limited", "--clusterrole=volcano-scheduler", "--user=limited")
    return plane.kubeconfig("limited")


def grant_our_role(plane, _source):
    plane.kubectl("apply", "-k", REPO / "examples/deploy/base")
    token = plane.kubectl("create", "token", "vcpolicy", "--namespace=volcano-system").strip()
    plane.kubectl("delete", "deployment", "vcpolicy", "--namespace=volcano-system")
    return plane.kubeconfig(credentials={"token": token})


def controller(plane, options, grant=grant_volcanos_role):
    """A Volcano Job and a plain Deployment are admitted and bound, and the Job is seen through to its end."""
    metadata, template = {"name": "train", "namespace": "default"}, {"spec": pod("x")["spec"]}
    task = {"name": "worker", "replicas": 4, "template": {"spec": template["spec"] | {"restartPolicy": "Never"}}}
    spec = {"schedulerName": "volcano", "minAvailable": 4, "queue": "default", "maxRetry": 3, "tasks": [task]}
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": metadata, "spec": spec}
    labels = {"app": "web"}
    spec = {"replicas": 3, "selector": {"matchLabels": labels}, "template": template | {"metadata": {"labels": labels}}}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata | {"name": "web"}, "spec": spec}
    kube_flags = ("--secure-port=0", "--leader-elect=false", "--controllers=deployment,replicaset")
    plane.create(*nodes(2))
    with (
        Program(plane, plane.home, [POLICY, "--leader-elect"], kubeconfig=grant(plane, options.source)) as ours,
        peer(
            plane,
            options.controller,
            "--leader-elect=false",
            "--controllers=job-controller,pg-controller,queue-controller",
        ),
        peer(plane, plane.programs / "kube-controller-manager", *kube_flags),
    ):
        until(lambda: plane.answers("/apis/scheduling.volcano.sh/v1beta1/queues/default"))
        plane.create(job, deployment)
        until(lambda: len(plane.placed()) == 7, 60)
        until(lambda: plane.get(queue("root")).get("status", {}).get("allocated", {}).get(GPU) == "7")
        for phase, state in ("Running", "Running"), ("Succeeded", "Completed"):
            for index in range(4):
                plane.patch(pod(f"train-worker-{index}"), {"status": {"phase": phase}}, "/status")
            until(lambda: plane.get(job)["status"]["state"]["phase"] == state)  # noqa: B023
        assert "warning" not in ours.log
    assert [each for each in plane.writes() if each["code"] == 403 and each["user"] != "rival"] == []
    return "7 pods admitted and bound, the Job completed, no write refused"


def controller_with_our_role(plane, options):
    return controller(plane, options, grant_our_role)


def swap(plane, options, stop=signal.SIGTERM):
    """Volcano, then vcpolicy, then Volcano, each stopped while it binds. More gangs arrive than fit."""
    flags, size = [POLICY, *QUICK_LEASE, "--kube-api-qps=100", "--kube-api-burst=30"], 24
    plane.create(queue(), *nodes(120))
    gangs = (gang(f"job{index}", size) for index in range(1000))

    def load_until_binding():
        before = len(plane.placed())
        plane.create(*(each for _ in range(12) for each in next(gangs)))
        until(lambda: len(plane.placed()) >= before + 50, 60)

    with peer(plane, options.scheduler, *flags) as volcano:
        until(lambda: plane.answers("/apis/coordination.k8s.io/v1/namespaces/volcano-system/leases/volcano"))
        with Program(plane, plane.home, flags) as ours:
            ours.says("standing by")
            load_until_binding()
            volcano.send_signal(stop)
            volcano.wait()
            left_by_volcano = len(plane.placed())
            ours.says("scheduling")
            with peer(plane, options.scheduler, *flags):
                load_until_binding()
                ours.process.send_signal(stop)
                ours.process.wait()
                left_by_us = len(plane.placed())
                plane.create(*(each for _ in range(20) for each in next(gangs)))
                until(lambda: len(plane.placed()) >= 120 * 8, 120)
                time.sleep(3)
    assert set(Counter(name.partition("-")[0] for name in plane.placed()).values()) == {size}
    assert overfilled(plane) == []
    # Volcano makes its two queues before it asks for the lease.
    assert plane.writers_in_turn(ignoring=("leases", "queues")) == ["rival", "scheduler", "rival"]
    return f"handed over at {left_by_volcano} and {left_by_us} of 960 pods; whole gangs, no overfilled node, one writer"


def swap_by_sigkill(plane, options):
    return swap(plane, options, signal.SIGKILL)


def shadow(plane, options):
    """Beside Volcano under churn, and with the right to write anything, the audit log shows no write of ours."""
    plane.create(queue(), *nodes(NODES))
    with (
        peer(plane, options.scheduler, POLICY, "--leader-elect"),
        Program(
            plane, plane.home, [POLICY, "--shadow", "--shadow-grace=3s", "--leader-elect", "--format=json"]
        ) as ours,
    ):
        gangs = next(index for index, elapsed in enumerate(churn(plane, 4)) if elapsed > options.seconds)
        reports = [json.loads(line) for line in ours.output.splitlines()]
        assert ours.metric("volcano_e2e_scheduling_latency_milliseconds_count") > 0
    binds = sum(each["resource"] == "pods/binding" for each in plane.writes("rival"))
    assert binds
    assert plane.writes("scheduler") == []
    assert len({each["job"] for each in reports}) == len(reports)
    differences = dict(Counter(each["would"] for each in reports))
    return f"no write beside Volcano's {binds} binds; of {gangs} gangs, differences: {differences}"


CHECKS = {check.__name__: check for check in (controller, controller_with_our_role, swap, swap_by_sigkill, shadow)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--scheduler", type=Path, required=True, help="the vc-scheduler program")
    parser.add_argument("--controller", type=Path, required=True, help="the vc-controller-manager program")
    parser.add_argument("--only", action="append", choices=CHECKS)
    parser.add_argument("--seconds", type=float, default=60, help="of churn beside the shadow")
    options = parser.parse_args()
    for name in (names := options.only or CHECKS):
        with cluster(options.source / "config/crd/volcano/bases") as plane:
            print(f"{name}: {CHECKS[name](plane, options)}", flush=True)
    work = "Checks beside Volcano's controller and scheduler: its role and ours, a swap and back under load, a shadow"
    figure(work, 0, f"{len(names)} run, none failed")  # One that fails has ended the run.


if __name__ == "__main__":
    main()
