"""The random clusters and policies on which Volcano and vcpolicy are compared."""

import random

from tests.properties.generate import FEATURES, GROUP, VOLCANO, manifest, quantities, random_maker, random_policy

# A lone pod needs Volcano's controller, and the API server takes a preemption policy only from a class.
USED = [feature for feature in FEATURES if feature not in ("lone", "never", "namespaces")]
PARTITION, ZONE, PREEMPTABLE = "volcano.sh/partition-id", "volcano.sh/revocable-zone", "volcano.sh/preemptable"
REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def _jobs(objects):
    for group in of_kind(objects, "PodGroup"):
        name = group["metadata"]["name"]
        yield group, [pod for pod in of_kind(objects, "Pod") if pod["metadata"]["annotations"].get(GROUP) == name]


def _mark(each, part, marks):
    """The pods of a job share these dictionaries, so replace them."""
    each["metadata"][part] = each["metadata"].get(part, {}) | marks


def _hyper_node(name, tier, kind, members):
    members = [{"type": kind, "selector": {"exactMatch": {"name": member}}} for member in members]
    spec = {"tier": tier, "tierName": name.partition("-")[0], "members": members}
    return manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec=spec)


def _limit(rng):
    hard = [{"highestTierAllowed": 1}, {"highestTierAllowed": 2}, {"highestTierName": "rack"}]
    return {"mode": "soft"} if rng.random() < 0.25 else {"mode": "hard", **rng.choice(hard)}


def topology(rng, objects, policy):
    """Racks of two or three nodes, in blocks of two racks."""
    nodes, size = [node["metadata"]["name"] for node in of_kind(objects, "Node")], rng.randint(2, 3)
    racks = {f"rack-{first}": nodes[first : first + size] for first in range(0, len(nodes), size)}
    objects += [_hyper_node(name, 1, "Node", members) for name, members in racks.items()]
    objects += [_hyper_node(f"block-{at}", 2, "HyperNode", list(racks)[at : at + 2]) for at in range(0, len(racks), 2)]
    for group, pods in _jobs(objects):
        if sum("nodeName" in pod["spec"] for pod in pods) < max(len(pods), 1) and rng.random() < 0.7:
            group["spec"]["networkTopology"] = _limit(rng)
    return {"name": "network-topology-aware"}


def sub_groups(rng, objects, policy):
    plugin = topology(rng, objects, policy)
    for group, pods in _jobs(objects):
        if len(pods) > 1 and rng.random() < 0.8:
            size = rng.randint(1, 2)
            for index, pod in enumerate(pods):
                _mark(pod, "labels", {PARTITION: str(index // size)})
            rule = {"name": "stage", "matchLabelKeys": [PARTITION], "subGroupSize": size}
            rule["minSubGroups"] = rng.randint(0, len(pods) // size)
            group["spec"]["subGroupPolicy"] = [rule | ({"networkTopology": _limit(rng)} if rng.random() < 0.7 else {})]
    return plugin


def nodegroup(rng, objects, policy):
    for node in of_kind(objects, "Node"):
        if rng.random() < 0.8:
            _mark(node, "labels", {"volcano.sh/nodegroup-name": rng.choice("ghi")})
    for queue in of_kind(objects, "Queue")[2:]:
        if rng.random() < 0.8:
            queue["spec"]["affinity"] = {
                side: {
                    how: rng.sample("ghi", rng.randint(1, most)) for how in (REQUIRED, PREFERRED) if rng.random() < p
                }
                for side, most, p in (("nodeGroupAffinity", 3, 0.7), ("nodeGroupAntiAffinity", 1, 0.3))
            }
    arguments = {"strict": rng.random() < 0.5, "enablePreferredOrder": rng.random() < 0.5}
    return {"name": "nodegroup", "enableHierarchy": rng.random() < 0.5, "arguments": arguments}


def resourcequota(rng, objects, policy):
    """As under Volcano's controller, a job that is not admitted has no pods yet."""
    for group, pods in list(_jobs(objects)):
        if group["status"]["phase"] == "Pending":
            objects[:] = [each for each in objects if each not in pods]
    used = {name: rng.randint(0, 4) for name in rng.sample(["cpu", "memory"], rng.randint(1, 2))}
    hard = quantities({name: amount + rng.randint(0, 8) for name, amount in used.items()})
    status = {"hard": hard, "used": quantities(used)}
    objects.append(manifest("v1", "ResourceQuota", "team", "default", spec={"hard": hard}, status=status))
    return {"name": "resourcequota"}


def tdm(rng, objects, policy):
    """One zone is open and one is closed, but for the minutes around midnight."""
    for node in of_kind(objects, "Node"):
        if rng.random() < 0.5:
            _mark(node, "labels", {ZONE: rng.choice(["open", "open", "closed"])})
    for group, pods in _jobs(objects):
        marks = rng.choice([{}, {ZONE: "*"}, {PREEMPTABLE: "true"}, {PREEMPTABLE: "false"}])
        for each in (group, *pods):
            _mark(each, "annotations", marks)
    policy["actions"] += ", shuffle" * (rng.random() < 0.5)
    zones = {"tdm.revocable-zone.open": "00:01-23:59", "tdm.revocable-zone.closed": "00:00-00:01"}
    return {"name": "tdm", "arguments": zones | {"tdm.evict.period": "10ms"}}


THEMES = (None, None, topology, topology, sub_groups, sub_groups, nodegroup, resourcequota, tdm)


def example(seed):
    """The theme's name, the objects and the policy. One example in four evicts."""
    rng, evicting, theme = random.Random(seed), seed % 4 == 3, THEMES[seed % len(THEMES)]
    networked = theme in (topology, sub_groups)
    maker = random_maker(rng, USED, ("priorities", "elastic") * evicting + ("roles",) * networked, evicting)
    nodes = rng.randint(3, 7) if networked else rng.randint(1, 3 if evicting else 5)
    running = rng.randint(2, 4) * nodes if evicting else rng.randint(0, 3)
    objects = [manifest(VOLCANO, "Queue", name, spec={}, status={"state": "Open"}) for name in ("root", "default")]
    objects += maker.cluster(nodes, running, rng.randint(1, 3 if evicting else 5))
    policy = random_policy(rng, evicting)
    if theme:
        plugin = theme(rng, objects, policy)
        policy["tiers"] = policy["tiers"] or [{"plugins": []}]
        rng.choice(policy["tiers"])["plugins"].append(plugin)
    return theme.__name__ if theme else "plain", objects, policy
