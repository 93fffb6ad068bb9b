"""Running vcpolicy on plain manifests, and doing to them what a cluster would do with its plan."""

import json
from functools import lru_cache

from tests.properties.generate import NOW, time_of
from tests.properties.plain import key_of
from vcpolicy import schedule
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.policy.load import policy_from_bytes


@lru_cache(maxsize=64)
def _compiled(text):
    return policy_from_bytes(text.encode(), "policy")


def compiled(policy):
    return _compiled(json.dumps(policy))


def decoded(manifest):
    return KINDS[manifest["kind"]].decode(json.dumps(manifest).encode())


def snapshot_of(manifests):
    return Snapshot([decoded(each) for each in manifests])


def plan_for(manifests, policy, now=NOW):
    """The plan as JSON, without its timings."""
    plan = schedule(snapshot_of(manifests), compiled(policy), now).to_json()
    del plan["seconds"]
    return plan


def applied(manifests, plan, now=NOW):
    """Bound pods run, evicted ones terminate, kept room is nominated and PodGroups take their phases."""
    binds, kept = ({each["pod"]: each["node"] for each in plan[part]} for part in ("binds", "pipelined"))
    evicted, phases = {each["pod"] for each in plan["evictions"]}, {j["name"]: j["phase"] for j in plan["podGroups"]}
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": time_of(now)}

    def after(each):
        key = key_of(each)
        if each["kind"] == "PodGroup" and key in phases:
            return each | {"status": {"phase": phases[key]}}
        if each["kind"] != "Pod":
            return each
        if key in binds:
            status = {"phase": "Running", "startTime": time_of(now), "conditions": [scheduled]}
            return each | {"spec": each["spec"] | {"nodeName": binds[key]}, "status": status}
        if key in evicted:
            return each | {"metadata": each["metadata"] | {"deletionTimestamp": time_of(now + 30)}}
        if key in kept:
            return each | {"status": {"phase": "Pending", "nominatedNodeName": kept[key]}}
        return each | {"status": {"phase": "Pending"}} if "nominatedNodeName" in each.get("status", {}) else each

    return [after(each) for each in manifests]


def resubmitted(manifests):
    """Terminating pods have gone, and their controllers have made them again."""

    def again(pod):
        metadata = {key: value for key, value in pod["metadata"].items() if key != "deletionTimestamp"}
        spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
        return pod | {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    return [again(each) if "deletionTimestamp" in each["metadata"] else each for each in manifests]


def update(cluster, old, new):
    """Tell the store what differs between two lists of manifests, as a watch would."""
    before, after = ({(each["kind"], key_of(each)): each for each in manifests} for manifests in (old, new))
    for kind, key in sorted(before.keys() - after.keys()):
        cluster.remove(kind, key)
    for key, each in after.items():
        if before.get(key) != each:
            cluster.put(decoded(each))
