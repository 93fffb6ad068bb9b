"""Short ways to state a policy and a cluster, and to read what comes of them."""

import json

import yaml

from vcpolicy.api import BARRED, Options
from vcpolicy.engine.scheduler import examine
from vcpolicy.policy.load import policy_from_bytes
from vcpolicy.testing import NOW, snapshot
from vcpolicy.testing import run as _run

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def policy(tiers, actions="enqueue, allocate, backfill", **more):
    """`tiers` is like "priority, gang | {name: binpack, arguments: {binpack.cpu: 2}}"; a bar starts a tier."""
    entries = [yaml.safe_load(f"[{tier}]") for tier in tiers.split("|") if tier.strip()]
    listed = [{"plugins": [each if isinstance(each, dict) else {"name": each} for each in tier]} for tier in entries]
    return policy_from_bytes(json.dumps({"actions": actions, "tiers": listed, **more}).encode(), "policy")


def plugin(name, arguments=None, **switches):
    """One entry for `policy`."""
    return json.dumps({"name": name, **switches} | ({"arguments": arguments} if arguments else {}))


def run(tiers, actions="enqueue, allocate, backfill", **cluster):
    return _run(policy=policy(tiers, actions), **cluster)


def scores(tiers, now=NOW, **cluster):
    """The score of each node that can take the first pod of the job `new`."""
    _, cycle = examine(snapshot(now, **cluster), policy(tiers, "enqueue"))
    (job,) = (job for job in cycle.waiting if job.key.endswith("/new"))
    values = Options(job.shapes[0], cycle.room.both).scores().tolist()
    return {name: round(value, 6) for name, value in zip(cycle.nodes.names, values, strict=True) if value > BARRED}


def feasible(tiers="predicates", **cluster):
    return set(scores(tiers, **cluster))


def started(result):
    """How many pods of each job are bound."""
    jobs = [pod.rpartition("-")[0] for pod in result.binds]
    return {job: jobs.count(job) for job in jobs}


def admitted(result):
    return {job.name.removeprefix("default/") for job in result.plan.pod_groups if job.phase != "Pending"}


def kept(result):
    """The node of each pod that waits for room being freed."""
    return {each.pod.name: each.node for each in result.plan.pipelined}


def deserved(result, resource="cpu"):
    queues = result.plan.to_json()["queues"]
    return {queue["name"]: queue["deserved"][resource] for queue in queues if resource in queue["deserved"]}


def term(app, key=HOST, **more):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(app, key=ZONE, skew=1, when="DoNotSchedule", **more):
    """A patch for a pod."""
    return {"spec": {"topologySpreadConstraints": [term(app, key, maxSkew=skew, whenUnsatisfiable=when, **more)]}}


def port(number, **more):
    """A patch for a container."""
    return {"ports": [{"containerPort": 80, "hostPort": number, **more}]}


def elastic(pods, **more):
    """A job that can start with one pod, and asks nothing of admission."""
    return {"pods": pods, "minMember": 1, "minResources": {}, **more}
