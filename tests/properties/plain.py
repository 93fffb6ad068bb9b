"""Manifests and Kubernetes' filters, read in the plainest way: one pod, one node. Nothing here imports vcpolicy."""

import re
from collections import Counter
from fractions import Fraction

from tests.properties.generate import GROUP, ROLE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNITS = {"": 1, "m": Fraction(1, 1000), "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def amounts(quantities):
    parts = {name: re.fullmatch(r"([0-9]+)(.*)", str(text)).groups() for name, text in (quantities or {}).items()}
    return Counter({name: int(number) * _UNITS[unit] for name, (number, unit) in parts.items()})


def dig(data, *path):
    for key in path:
        data = (data or {}).get(key)
    return data


def key_of(manifest):
    return "/".join(filter(None, (manifest["metadata"].get("namespace"), manifest["metadata"]["name"])))


def meets(expression, labels):
    value, values, operator = labels.get(expression["key"]), expression.get("values", []), expression["operator"]
    if operator in ("Gt", "Lt"):
        return value is not None and (int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0]))
    present, listed = value is not None, value in values
    return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}[operator]


def matches(selector, labels):
    if selector is None:
        return False
    equal = selector.get("matchLabels", {}).items() <= labels.items()
    return equal and all(meets(each, labels) for each in selector.get("matchExpressions", []))


class Node:
    def __init__(self, manifest):
        self.name, self.labels = manifest["metadata"]["name"], manifest["metadata"].get("labels", {})
        self.size, self.taints = amounts(manifest["status"]["allocatable"]), dig(manifest, "spec", "taints") or []
        self.cordoned = dig(manifest, "spec", "unschedulable")

    def in_term(self, term):
        by_label = all(meets(each, self.labels) for each in term.get("matchExpressions", []))
        return by_label and all(meets(each, {"metadata.name": self.name}) for each in term.get("matchFields", []))


class Pod:
    def __init__(self, manifest):
        metadata, self.spec = manifest["metadata"], manifest["spec"]
        self.key, self.namespace, self.labels = key_of(manifest), metadata["namespace"], metadata.get("labels", {})
        self.notes, self.status = metadata.get("annotations", {}), manifest.get("status", {})
        self.node, self.ours = self.spec.get("nodeName"), self.spec.get("schedulerName") == "volcano"
        self.job = f"{self.namespace}/{self.notes.get(GROUP) or 'pod:' + metadata['name']}"
        self.role, self.succeeded = self.notes.get(ROLE, ""), self.status.get("phase") == "Succeeded"
        self.occupies = bool(self.node) and self.status.get("phase") not in ("Succeeded", "Failed")
        self.terminating = "deletionTimestamp" in metadata
        self.active = self.occupies and not self.terminating
        self.waits = self.ours and not self.node and not self.terminating
        self.gated = bool(self.spec.get("schedulingGates"))
        running, peak, lasting = Counter(), Counter(), list(self.spec["containers"])
        for container in self.spec.get("initContainers", []):
            asked = amounts(dig(container, "resources", "requests"))
            peak |= running + asked
            if container.get("restartPolicy") == "Always":
                running += asked
                lasting.append(container)
        for container in self.spec["containers"]:
            running += amounts(dig(container, "resources", "requests"))
        self.request = (running | peak) + Counter(pods=1)
        self.ports = [port for container in lasting for port in container.get("ports", [])]
        self.near = dig(self.spec, "affinity", "podAffinity", REQUIRED) or []
        self.apart = dig(self.spec, "affinity", "podAntiAffinity", REQUIRED) or []
        rules = self.spec.get("topologySpreadConstraints", [])
        self.spread = [rule for rule in rules if rule["whenUnsatisfiable"] == "DoNotSchedule"]

    def __repr__(self):
        return self.key

    def selects(self, node):
        terms = dig(self.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
        labelled = self.spec.get("nodeSelector", {}).items() <= node.labels.items()
        return labelled and (terms is None or any(map(node.in_term, terms)))

    def tolerates(self, taint):
        return any(
            each.get("effect", taint["effect"]) == taint["effect"]
            and each.get("key", taint["key"]) == taint["key"]
            and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
            for each in self.spec.get("tolerations", [])
        )

    def bears(self, node):
        return all(taint["effect"] == "PreferNoSchedule" or self.tolerates(taint) for taint in node.taints)

    def clashes(self, other):
        return any(
            (a["hostPort"], a.get("protocol", "TCP")) == (b["hostPort"], b.get("protocol", "TCP"))
            and (a.get("hostIP") == b.get("hostIP") or None in (a.get("hostIP"), b.get("hostIP")))
            for a in self.ports
            for b in other.ports
        )

    def picks(self, rule, other):
        """Whether a term or a spread constraint of this pod matches the other's labels."""
        same = [
            other.labels.get(key) == self.labels[key] for key in rule.get("matchLabelKeys", []) if key in self.labels
        ]
        differ = [other.labels.get(k) != self.labels[k] for k in rule.get("mismatchLabelKeys", []) if k in self.labels]
        return matches(rule.get("labelSelector"), other.labels) and all(same + differ)


class Filters:
    """`enabled` names Kubernetes' filters, as the arguments of `predicates` do, and `Cordon`."""

    def __init__(self, manifests, enabled):
        self.nodes = {node.name: node for node in (Node(each) for each in manifests if each["kind"] == "Node")}
        self.namespaces = {key_of(m): m["metadata"].get("labels", {}) for m in manifests if m["kind"] == "Namespace"}
        self.enabled = enabled

    def _targets(self, pod, term, other):
        by_label = term.get("namespaceSelector")
        listed = term.get("namespaces", [pod.namespace] if by_label is None else [])
        there = other.namespace in listed or matches(by_label, self.namespaces.get(other.namespace, {}))
        return there and pod.picks(term, other)

    def _together(self, term, node, name):
        key = term["topologyKey"]
        return key in node.labels and node.labels[key] == self.nodes[name].labels.get(key)

    def _near_enough(self, pod, node, world):
        if any(term["topologyKey"] not in node.labels for term in pod.near):
            return False
        peers = [name for other, name in world.items() if all(self._targets(pod, term, other) for term in pod.near)]
        if all(any(self._together(term, node, name) for name in peers) for term in pod.near):
            return True
        counted = any(term["topologyKey"] in self.nodes[name].labels for term in pod.near for name in peers)
        return not counted and all(self._targets(pod, term, pod) for term in pod.near)

    def _spread_enough(self, pod, rule, node, world):
        keys, key = {each["topologyKey"] for each in pod.spread}, rule["topologyKey"]
        if not keys <= node.labels.keys():
            return False
        eligible = {
            name: each.labels[key]
            for name, each in self.nodes.items()
            if keys <= each.labels.keys()
            and (rule.get("nodeAffinityPolicy") == "Ignore" or pod.selects(each))
            and (rule.get("nodeTaintsPolicy") != "Honor" or pod.bears(each))
        }
        counts = dict.fromkeys(eligible.values(), 0)
        if rule["labelSelector"] or pod.labels.keys() & set(rule.get("matchLabelKeys", [])):
            for other, name in world.items():
                if name in eligible and other.namespace == pod.namespace and not other.terminating:
                    counts[eligible[name]] += pod.picks(rule, other)
        fewest = min(counts.values()) if len(counts) >= rule.get("minDomains", 1) else 0
        return counts.get(node.labels[key], 0) + pod.picks(rule, pod) - fewest <= rule["maxSkew"]

    def refusal(self, pod, name, world):
        """What keeps the pod off the node, or None. `world` maps the other pods to their nodes' names."""
        node, on = self.nodes[name], self.enabled
        here = [other for other, there in world.items() if there == name]
        for resource, amount in pod.request.items():
            if amount + sum(other.request[resource] for other in here) > node.size[resource]:
                return f"too little {resource}"
        cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
        if "Cordon" in on and node.cordoned and not pod.tolerates(cordon):
            return "cordon"
        if "NodeAffinity" in on and not pod.selects(node):
            return "node affinity"
        if "TaintToleration" in on and not pod.bears(node):
            return "taint"
        if "NodePorts" in on and any(map(pod.clashes, here)):
            return "host port"
        if "PodAffinity" in on:
            for other, there in world.items():
                pairs = [(pod, term, other) for term in pod.apart] + [(other, term, pod) for term in other.apart]
                if any(self._together(term, node, there) and self._targets(a, term, b) for a, term, b in pairs):
                    return "anti-affinity"
            if pod.near and not self._near_enough(pod, node, world):
                return "affinity"
        if "PodTopologySpread" in on and not all(self._spread_enough(pod, rule, node, world) for rule in pod.spread):
            return "spread"
        return None

    def admit_in_some_order(self, world, arriving, unchecked=()):
        """Whether the pods of `arriving` pass one after another. Those of `unchecked` just come at some point."""
        dead_ends = set()

        def extend(world, left):
            if all(pod in unchecked for pod in left):
                return True
            if frozenset(left) not in dead_ends:
                for pod, name in left.items():
                    passes = pod in unchecked or not self.refusal(pod, name, world)
                    if passes and extend(world | {pod: name}, {p: n for p, n in left.items() if p is not pod}):
                        return True
                dead_ends.add(frozenset(left))
            return False

        # What is refused for good is refused with the others in place too: that spares the search for an order.
        everyone = world | dict(unchecked) | arriving
        for pod, name in arriving.items():
            others = {other: there for other, there in everyone.items() if other is not pod}
            if self.refusal(pod, name, others) not in (None, "affinity", "spread"):
                return False
        return extend(world, arriving | dict(unchecked))
