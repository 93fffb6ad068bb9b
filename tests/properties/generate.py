"""Random small clusters and policies, as plain manifests that an API server accepts too.

Each example uses a few of `FEATURES`, so that a rare mix is not drowned by all the others. `clusters()` and
`policies()` are the hypothesis strategies; `random_cluster` and `random_policy` take a `random.Random`.
"""

from datetime import UTC, datetime

from hypothesis import strategies as st

NOW = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GROUP, ROLE = "scheduling.k8s.io/group-name", "volcano.sh/task-spec"
VOLCANO = "scheduling.volcano.sh/v1beta1"
PRIORITIES = {"low": 10, "middle": 20, "high": 30}

FILTERS = ("selectors", "taints", "cordons", "ports", "anti-affinity", "affinity", "spread", "pod-count", "sidecars")
FEATURES = (
    *FILTERS,
    *("preferences", "roles", "elastic", "best-effort", "gates", "priorities", "namespaces", "lone", "strays"),
    *("terminating", "finished", "foreign", "nominated", "partial", "podless", "overfull"),
    *("capability", "guarantee", "closed", "tree", "queue-priority", "protected", "budgets", "never"),
)


def time_of(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def manifest(version, kind, name, namespace=None, metadata=None, **parts):
    head = {"name": name} | ({"namespace": namespace} if namespace else {}) | (metadata or {})
    return {"apiVersion": version, "kind": kind, "metadata": head, **parts}


def quantities(amounts):
    return {name: f"{amount}Gi" if name == "memory" else str(amount) for name, amount in amounts.items()}


class Maker:
    """Makes objects at random, with the given features only. Amounts are in cores, Gi and GPUs."""

    def __init__(self, rng, features, crowded=False):
        self.rng, self.features, self.crowded = rng, set(features), crowded
        self.free, self.leaves, self.jobs = {}, [], 0

    def some(self, feature, chance=0.4):
        return feature in self.features and self.rng.random() < chance

    def node(self, name):
        rng = self.rng
        size = {"cpu": rng.choice([2, 4, 4, 8]), "memory": rng.choice([4, 8, 16]), GPU: rng.choice([0, 2, 4, 4])}
        if self.crowded:
            size = {"cpu": rng.choice([4, 6, 8]), "memory": rng.choice([8, 16]), GPU: rng.choice([2, 4, 4])}
        size["pods"] = rng.randint(1, 4) if self.some("pod-count") else 110
        labels = {HOST: name, "pool": rng.choice("xy"), "rank": str(rng.randint(1, 3))}
        if rng.random() < 0.9:
            labels[ZONE] = rng.choice(["east", "west", "north"])
        spec = {"unschedulable": True} if self.some("cordons", 0.3) else {}
        if self.some("taints"):
            effect = rng.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])
            spec["taints"] = [{"key": rng.choice(["spot", "team"]), "value": rng.choice("12"), "effect": effect}]
        self.free[name] = size
        stated = quantities({resource: amount for resource, amount in size.items() if amount})
        status = {"allocatable": stated, "capacity": stated}
        return manifest("v1", "Node", name, None, {"labels": labels}, spec=spec, status=status)

    def amounts(self, most):
        names = self.rng.sample(["cpu", "memory", GPU], self.rng.randint(1, 3))
        return quantities({name: self.rng.randint(1, most * (2 if name == "memory" else 1)) for name in names})

    def queue(self, name, parent="root"):
        rng = self.rng
        spec = {"weight": rng.choice([1, 1, 2, 5]), "parent": parent, "reclaimable": not self.some("protected", 0.2)}
        if rng.random() < 0.8:
            spec["deserved"] = self.amounts(6)
        if self.some("capability", 0.6):
            spec["capability"] = self.amounts(8)
        if self.some("guarantee", 0.5):
            spec["guarantee"] = {"resource": self.amounts(3)}
        if self.some("queue-priority"):
            spec["priority"] = rng.randint(1, 2)
        path = "/".join(dict.fromkeys(["root", parent, name]))
        weights = "/".join([*"1" * path.count("/"), str(spec["weight"])])
        metadata = {"annotations": {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}}
        state = "Closed" if self.some("closed", 0.25) else "Open"
        return manifest(VOLCANO, "Queue", name, None, metadata, spec=spec, status={"state": state})

    def queues(self):
        self.leaves = ["qa", "qb", "qc"][: self.rng.choice([1, 2, 2, 3])]
        if "tree" not in self.features:
            return [self.queue(name) for name in self.leaves]
        return [self.queue("org"), *(self.queue(name, self.rng.choice(["org", "org", "root"])) for name in self.leaves)]

    def selector(self):
        rng = self.rng
        if rng.random() < 0.75:
            return {"matchLabels": {"app": rng.choice("ab")}}
        return rng.choice([{}, {"matchExpressions": [self.expression("app", "abc")]}])

    def expression(self, key, values):
        operator = self.rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        listed = {"values": self.rng.sample(values, self.rng.randint(1, 2))} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **listed}

    def node_term(self):
        rng = self.rng
        named = {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"]), "values": [f"n{rng.randrange(3)}"]}
        ranked = {"key": "rank", "operator": rng.choice(["Gt", "Lt"]), "values": [rng.choice("123")]}
        pool, zone = self.expression("pool", "xy"), self.expression(ZONE, ["east", "west"])
        choices = [[pool], [zone], [ranked], [pool, ranked]]
        return rng.choice([{"matchFields": [named]}, *({"matchExpressions": each} for each in choices)])

    def pod_term(self):
        term = {"labelSelector": self.selector(), "topologyKey": self.rng.choice([HOST, ZONE])}
        if self.some("namespaces"):
            by_label = {"namespaceSelector": self.rng.choice([{}, {"matchLabels": {"team": "red"}}])}
            term |= self.rng.choice([{"namespaces": ["other"]}, by_label, by_label | {"namespaces": ["default"]}])
        if self.rng.random() < 0.1:
            term[self.rng.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["tier"]
        return term

    def spread(self, key, required):
        rng = self.rng
        rule = {"maxSkew": rng.choice([1, 1, 2]), "topologyKey": key, "labelSelector": self.selector()}
        rule["whenUnsatisfiable"] = "DoNotSchedule" if required else "ScheduleAnyway"
        options = {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["tier"]}
        options |= {"minDomains": rng.randint(2, 3)} if required else {}
        return rule | {name: value for name, value in options.items() if rng.random() < 0.2}

    def constraints(self):
        rng, spec, affinity = self.rng, {}, {}
        required, preferred = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
        if self.some("selectors", 0.25):
            spec["nodeSelector"] = {"pool": rng.choice("xy")}
        if self.some("selectors", 0.35):
            terms = [self.node_term() for _ in range(rng.randint(1, 2))]
            affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": terms}}
        if self.some("preferences"):
            preference = {"weight": rng.randint(1, 100), "preference": self.node_term()}
            affinity.setdefault("nodeAffinity", {})[preferred] = [preference]
        for feature, field in (("affinity", "podAffinity"), ("anti-affinity", "podAntiAffinity")):
            if self.some(feature):
                affinity[field] = {required: [self.pod_term() for _ in range(rng.choice([1, 1, 1, 2]))]}
            if self.some("preferences", 0.25):
                preference = {"weight": rng.randint(1, 100), "podAffinityTerm": self.pod_term()}
                affinity.setdefault(field, {})[preferred] = [preference]
        rules = [self.spread(key, True) for key in (HOST, ZONE) if self.some("spread", 0.35)]
        rules += [self.spread(key, False) for key in (HOST, ZONE) if self.some("preferences", 0.15)]
        if self.some("taints", 0.5) or self.some("cordons", 0.2):
            key = rng.choice(["spot", "team", "node.kubernetes.io/unschedulable"])
            how = rng.choice([{"operator": "Exists"}, {"key": key, "operator": "Exists"}, {"key": key, "value": "1"}])
            spec["tolerations"] = [how | rng.choice([{}, {}, {"effect": "NoSchedule"}, {"effect": "NoExecute"}])]
        optional = {"affinity": affinity, "topologySpreadConstraints": rules}
        return spec | {field: value for field, value in optional.items() if value}

    def container(self, name, size):
        resources = {"requests": quantities(size)} | ({"limits": {GPU: str(size[GPU])}} if GPU in size else {})
        container = {"name": name, "image": "work", "resources": resources}
        if self.some("ports", 0.5):
            address = self.rng.choice([{}, {}, {"hostIP": "10.1.0.1"}, {"hostIP": "10.1.0.2"}, {"protocol": "UDP"}])
            container["ports"] = [{"containerPort": 80, "hostPort": self.rng.choice([80, 80, 81]), **address}]
        return container

    def template(self):
        """A pod's labels and spec, and what it needs."""
        rng = self.rng
        size = {"cpu": rng.choice([1, 1, 1, 2, 3]), "memory": rng.choice([0, 1, 2, 4]), GPU: rng.choice([0, 0, 1, 2])}
        size = {} if self.some("best-effort", 0.3) else {name: amount for name, amount in size.items() if amount}
        spec = {"schedulerName": "volcano", "containers": [self.container("main", size)], **self.constraints()}
        if size and self.some("sidecars"):
            sidecar = {"restartPolicy": "Always"} if rng.random() < 0.5 else {}
            extra = 1 if sidecar else rng.randint(1, 3)
            spec["initContainers"] = [self.container("first", {"cpu": extra}) | sidecar]
            size = size | {"cpu": size["cpu"] + extra if sidecar else max(size["cpu"], extra)}
        labels = {"app": rng.choice("aabbc")} | ({"tier": rng.choice("12")} if rng.random() < 0.5 else {})
        return labels, spec, size

    def seat(self, size):
        """A node with room for that size, which is then taken; or None."""
        size = size | {"pods": 1}
        roomy = [name for name, free in self.free.items() if all(free[key] >= size[key] for key in size)]
        if self.some("overfull", 0.2):
            roomy = [*self.free, "gone"]
        name = self.rng.choice(roomy) if roomy else None
        for key in size if name in self.free else ():
            self.free[name][key] -= size[key]
        return name

    def pod(self, name, namespace, metadata, spec, node):
        status = {"phase": "Pending"}
        if node:
            spec, status = spec | {"nodeName": node}, {"phase": "Running", "startTime": time_of(NOW - 60)}
            status["conditions"] = [{"type": "PodScheduled", "status": "True", "lastTransitionTime": time_of(NOW - 60)}]
            if self.some("finished", 0.25):
                status["phase"] = self.rng.choice(["Succeeded", "Failed"])
            elif self.some("terminating", 0.35):
                metadata = metadata | {"deletionTimestamp": time_of(NOW + 30)}
        elif self.some("gates", 0.15):
            spec = spec | {"schedulingGates": [{"name": "example.com/wait"}]}
        elif self.some("nominated", 0.3):
            status["nominatedNodeName"] = self.rng.choice([*self.free, "gone"])
        return manifest("v1", "Pod", name, namespace, metadata, spec=spec, status=status)

    def job(self, running, pods=None):
        """A PodGroup and its pods. If `running`, those that fit are on nodes, whatever their filters say."""
        rng = self.rng
        self.jobs += 1
        name, namespace = f"j{self.jobs}", "other" if self.some("namespaces") else "default"
        namespace = "kube-system" if self.some("protected", 0.15) else namespace
        created = {"creationTimestamp": time_of(NOW - 3600 + self.jobs * 10)}
        classes = [*PRIORITIES, *["low" if running else "high"] * 3 * self.crowded]
        ranked = {"priorityClassName": rng.choice(classes)} if self.some("priorities", 0.8) else {}
        notes = {"volcano.sh/preemptable": "false"} if self.some("protected", 0.15) else {}
        notes |= {"volcano.sh/cooldown-time": rng.choice(["30s", "1h"])} if self.some("protected", 0.2) else {}
        lone, foreign = self.some("lone", 0.3), running and self.some("foreign", 0.3)
        roles = ["chief", "worker"] if self.some("roles", 0.6) and not pods else [""]
        made, needs, per_role = [], {}, {}
        for role in roles:
            labels, spec, size = self.template()
            spec |= ranked | {"priority": PRIORITIES.get(ranked.get("priorityClassName"), 0)}
            spec |= {"preemptionPolicy": "Never"} if self.some("never", 0.3) else {}
            spec |= {"schedulerName": "another"} if foreign else {}
            marks = notes | ({ROLE: role} if role else {}) | ({} if lone or foreign else {GROUP: name})
            count = pods or rng.choice([1, 2] if role else [1, 1, 2, 2, 3, 4])
            seats = [self.seat(size) if running and not self.some("partial", 0.3) else None for _ in range(count)]
            seats = [node for node in seats if node] if running and "partial" not in self.features else seats
            per_role[role] = (
                rng.randint(0 if role else 1, len(seats)) if seats and self.some("elastic", 0.7) else len(seats)
            )
            needs |= {key: needs.get(key, 0) + amount * per_role[role] for key, amount in size.items()}
            for index, node in enumerate(seats):
                metadata = created | {"labels": labels, "annotations": marks}
                made.append(self.pod(f"{name}-{role or 'task'}-{index}", namespace, metadata, spec, node))
        if lone or foreign or not made or self.some("strays", 0.1):
            return made
        queue = "absent" if self.some("strays", 0.1) else rng.choice(self.leaves)
        spec = {"queue": queue, "minMember": max(sum(per_role.values()), 1) + self.some("strays", 0.1), **ranked}
        spec |= {"minTaskMember": per_role} if roles[0] and rng.random() < 0.7 else {}
        spec |= {"minResources": quantities(needs)} if rng.random() < 0.6 else {}
        placed = sum("nodeName" in pod["spec"] for pod in made)
        phase = "Running" if placed >= spec["minMember"] else "Inqueue" if placed or rng.random() < 0.3 else "Pending"
        group = manifest(VOLCANO, "PodGroup", name, namespace, created, spec=spec, status={"phase": phase})
        return [group] if not running and self.some("podless", 0.3) else [group, *made]

    def budget(self, app):
        spec, status = {"selector": {"matchLabels": {"app": app}}}, {"disruptionsAllowed": self.rng.randint(0, 2)}
        return manifest("policy/v1", "PodDisruptionBudget", app, "default", spec=spec, status=status)

    def cluster(self, nodes, running, waiting):
        made = [self.node(f"n{index}") for index in range(nodes)] + self.queues()
        if "priorities" in self.features:
            made += [manifest("scheduling.k8s.io/v1", "PriorityClass", n, value=v) for n, v in PRIORITIES.items()]
        if "namespaces" in self.features:
            made.append(manifest("v1", "Namespace", "other", None, {"labels": {"team": "red"}}))
        made += [self.budget(app) for app in "ab" if self.some("budgets", 0.7)]
        return made + [each for is_running in [True] * running + [False] * waiting for each in self.job(is_running)]


def random_maker(rng, features=FEATURES, always=(), crowded=False):
    share = rng.choice([0.05, 0.1, 0.2, 0.3] if crowded else [0.1, 0.25, 0.25, 0.5])
    return Maker(rng, [*always, *(feature for feature in features if rng.random() < share)], crowded)


def random_cluster(rng, features=FEATURES, crowded=False):
    """With `crowded`, running jobs fill most of it, so that evictions are called for."""
    if crowded:
        maker = random_maker(rng, features, always={"priorities", "elastic"} & set(features), crowded=True)
        nodes = rng.randint(1, 3)
        return maker.cluster(nodes, rng.randint(2, 4) * nodes, rng.randint(1, 3))
    return random_maker(rng, features).cluster(rng.randint(1, 5), rng.randint(0, 3), rng.randint(1, 5))


def random_policy(rng, evicting=False, quota=("proportion", "capacity", None), switches=True):
    """A policy as a dictionary. With `switches`, a few hooks and filters are turned off."""

    def often(chance):
        return rng.random() < chance

    evictors = rng.choice([["preempt"], ["reclaim"], ["reclaim", "preempt"], ["gangpreempt"], ["gangreclaim"]])
    evictors = evictors if evicting else []
    actions = ["enqueue"] * often(0.85) + ["allocate"] + ["backfill"] * often(0.8)
    place = rng.randint(actions.index("allocate") + 1, len(actions))
    actions[place:place] = evictors
    chances = {"priority": 0.8, "gang": 0.9, "sla": 0.1}
    if "reclaim" in "".join(evictors):  # without a quota, queues take turns at evicting each other
        quota = [name for name in quota if name]
    chances |= {"conformance": 0.6, "pdb": 0.5, "cdp": 0.4} if evicting else {}
    chances |= {"overcommit": 0.4, "drf": 0.5, "predicates": 0.95, rng.choice(quota): 1, "nodeorder": 0.6}
    chances |= {"binpack": 0.4, "resource-strategy-fit": 0.1}
    plugins = {name: {"name": name} for name, chance in chances.items() if name and often(chance)}

    def adjust(name, chance, **settings):
        if name in plugins and often(chance):
            plugins[name] |= settings

    adjust("sla", 1, arguments={"sla-waiting-time": rng.choice(["1m", "5h"])})
    adjust("capacity", 0.4, enableHierarchy=True)
    adjust("binpack", 0.5, arguments={"binpack.weight": 5, "binpack.resources": GPU})
    adjust("nodeorder", 0.3, arguments={"leastrequested.weight": 0, "mostrequested.weight": 2})
    adjust("drf", 0.3 * (not plugins.keys() & {"proportion", "capacity"}), enableHierarchy=True)
    adjust("gang", 0.4 * evicting, enablePreemptable=False, enableReclaimable=False)
    adjust("drf", 0.7 * evicting, enablePreemptable=False)
    if switches:
        adjust("gang", 0.1, **{rng.choice(["enableJobReady", "enableJobPipelined", "enableReclaimable"]): False})
        filters = ["NodeAffinity", "TaintToleration", "NodePorts", "PodAffinity", "PodTopologySpread"]
        adjust("predicates", 0.1, arguments={f"predicate.{rng.choice(filters)}Enable": False})
    ordered = list(plugins.values())
    if often(0.3):
        rng.shuffle(ordered)
    cut = rng.randint(0, len(ordered))
    return {"actions": ", ".join(actions), "tiers": [{"plugins": t} for t in (ordered[:cut], ordered[cut:]) if t]}


def seeds():
    """Generators seeded by hypothesis. `explore.py` shrinks a failing example by taking objects and fields away."""
    return st.randoms(use_true_random=True)


def clusters(**options):
    return seeds().map(lambda rng: random_cluster(rng, **options))


def policies(**options):
    return seeds().map(lambda rng: random_policy(rng, **options))
