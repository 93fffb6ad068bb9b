"""A small cluster in the compact notation: racks a, b (block left) and c, d (block right), of two nodes each."""

from vcpolicy import testing
from vcpolicy.policy import policy_from_bytes

ROLE = "volcano.sh/task-spec"
NODES = {rack: {"count": 2, "gpu": 8} for rack in "abcd"}


def policy(actions="enqueue, allocate, backfill", topology="{name: network-topology-aware}", more=""):
    plugins = "{name: predicates}, {name: proportion}, {name: nodeorder}" + (f", {topology}" if topology else "")
    text = (
        f"actions: {actions}\ntiers:\n- plugins: [{{name: priority}}, {{name: gang}}]\n- plugins: [{plugins}]\n{more}"
    )
    return policy_from_bytes(text.encode(), "policy")


def hyper_node(name, tier, called="", children=(), **selector):
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": child}}} for child in children]
    members += [{"type": "Node", "selector": selector}] if selector else []
    spec = {"tier": tier, "tierName": called, "members": members}
    return {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}, "spec": spec}


RACKS = [hyper_node(rack, 1, "rack", regexMatch={"pattern": f"^{rack}-"}) for rack in "abcd"]
TREE = [*RACKS, hyper_node("left", 2, "block", "ab"), hyper_node("right", 2, "block", "cd")]


def limit(tier):
    if tier == "soft":
        return {"mode": "soft"}
    return {"mode": "hard", "highestTierName" if isinstance(tier, str) else "highestTierAllowed": tier}


def job(pods, tier, gpu=8, **more):
    return {"pods": pods, "gpu": gpu, "podGroup": {"spec": {"networkTopology": limit(tier)}}, **more}


def staged(stages, size, tier, at_least, job_tier=None, gpu=8, **more):
    """A job whose roles are its sub-groups. `stages` gives each one's pods, or all of its settings."""
    rule = {"name": "stage", "matchLabelKeys": [ROLE], "subGroupSize": size, "minSubGroups": at_least}
    spec = {"subGroupPolicy": [rule | ({"networkTopology": limit(tier)} if tier else {})], "minTaskMember": None}
    spec |= {"networkTopology": limit(job_tier)} if job_tier else {}
    roles = {str(index): each if isinstance(each, dict) else {"pods": each} for index, each in enumerate(stages)}
    common = {"gpu": gpu, "minMember": size * at_least, "minResources": {}}
    return common | {"roles": roles, "podGroup": {"spec": spec}, **more}


def running(*nodes, gpu=8, **more):
    return {"pods": len(nodes), "gpu": gpu, "runningOn": list(nodes), **more}


def run(jobs, objects=TREE, nodes=NODES, rules=None, **more):
    return testing.run(policy=rules or policy(), nodes=nodes, jobs=jobs, objects=objects, **more)


def racks(placed, prefix=""):
    """The racks of the pods whose names start so, with one letter for each pod."""
    return "".join(sorted(node[0] for pod, node in placed.items() if pod.startswith(prefix)))


def pipelined(result):
    return {each.pod.name: each.node for each in result.plan.pipelined}
