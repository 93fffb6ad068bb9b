"""Tight random clusters, and the best plan for them by brute force."""

from itertools import combinations, product

from tests.properties.generate import HOST, NOW, ZONE
from tests.properties.running import compiled, snapshot_of
from vcpolicy.api import BARRED, Options, Placement
from vcpolicy.engine.scheduler import examine
from vcpolicy.offline.compact import to_manifests

CPSAT = {"solver": {"name": "cpsat", "workLimit": 3}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def policy(*plugins, actions="enqueue, allocate, backfill"):
    names = ("priority", "gang", "predicates", *plugins)
    return {"actions": actions, "tiers": [{"plugins": [{"name": name} for name in names]}]}


PACKING = policy("binpack")
AWKWARD = {
    "nodes": {"gpu": {"count": 2, "gpu": 8}},
    "jobs": {name: {"cpu": 1, "gpu": gpus} for name, gpus in zip("abcd", (2, 3, 5, 6), strict=True)},
}
"""Packed in order, `d` is left out. Only 2 + 6 and 3 + 5 fills both nodes."""


def term(kind, app, key):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}


def spread(app, key):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"spec": {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}}


def tight_cluster(rng):
    """A few nodes, and about as many pods as they hold, under every family of constraints."""
    nodes = {
        f"n{index}": {
            "cpu": rng.choice([3, 4, 6]),
            "gpu": rng.choice([2, 3, 4]),
            "labels": {ZONE: rng.choice("ab"), "pool": rng.choice("xy")},
        }
        for index in range(rng.randint(2, 3))
    }
    queues = {"one": {}, "two": {"capability": {"gpu": rng.randint(2, 6)}}}
    jobs, left = {}, rng.randint(4, 7)
    if rng.random() < 0.3:
        jobs["old"] = {"runningOn": "n0", "gpu": 1, "queue": "one", "labels": {"app": "j0"}}
    while left:
        name, pods = f"j{len(jobs)}", rng.randint(1, min(left, 3))
        other, key = f"j{rng.randint(0, 2)}", rng.choice([HOST, ZONE])
        job = {"cpu": rng.randint(1, 2), "gpu": rng.randint(1, 3), "labels": {"app": name}, "minResources": {}}
        job |= {"queue": rng.choice(["one", "one", "two"])} | rng.choice([
            {}, {}, {},
            {"nodeSelector": {"pool": rng.choice("xy")}},
            {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}},
            {"affinity": term("podAntiAffinity", rng.choice([name, other]), key)},
            {"affinity": term("podAffinity", rng.choice([name, other]), key)},
            {"pod": spread(name, key)},
        ])  # fmt: skip
        if pods > 1 and rng.random() < 0.3:
            job["roles"] = {"lead": {"gpu": 0}, "work": {"pods": pods - 1, "minMember": rng.randint(1, pods - 1)}}
        else:
            job |= {"pods": pods, "minMember": rng.choice([pods, rng.randint(1, pods)])}
        jobs[name], left = job, left - pods
    return to_manifests(NOW, nodes=nodes, queues=queues, jobs=jobs)


def shares(plan):
    """For each queue and resource, the lesser of what it deserves and what it has."""
    return {
        (q.name, name): min(most, q.allocated.get(name, 0)) for q in plan.queues for name, most in q.deserved.items()
    }


class Baseline:
    """Greedy's plan, and the yardsticks that follow from it."""

    def __init__(self, manifests, rules):
        self._manifests, self._rules = manifests, rules
        self.plan, self.cycle = examine(snapshot_of(manifests), compiled(rules), NOW)
        self.order = [job.key for job in {**self.cycle.tried, **dict.fromkeys(self.cycle.waiting)}]
        self.floors = shares(self.plan)

    def solved(self, solver=CPSAT):
        return examine(snapshot_of(self._manifests), compiled(self._rules | solver), NOW)

    def levels(self, cycle):
        jobs = {job.key: job for job in cycle.waiting}
        return (
            [jobs[key].has_started for key in self.order],
            -len(cycle.evicted),
            -sum(j.unplaced for j in jobs.values()),
        )

    def every_plan(self):
        """The levels of each valid plan without evictions: every pod on every node, in every order."""
        cycle, seen, found = self.cycle, set(), []
        cycle.rollback(0)
        shapes = [shape for job in cycle.tried for shape in job.shapes]

        def keeps_floors():
            return all(
                cycle.queues[queue].entitlement.account.used.get(resource, 0) >= floor
                for (queue, resource), floor in self.floors.items()
            )

        def visit(state):
            if all(job.ready for job in cycle.tried if job.steps) and keeps_floors():
                found.append(self.levels(cycle))
            for index, shape in enumerate(shapes):
                if shape.unplaced and all(limit.room_for(shape.request) for limit in shape.job.limits):
                    for node in (Options(shape, cycle.room.both).scores() > BARRED).nonzero()[0].tolist():
                        if (following := tuple(sorted((*state, (index, node))))) not in seen:
                            seen.add(following)
                            cycle.apply(step := Placement(shape, [node], True))
                            visit(following)
                            cycle.undo(step)

        visit(())
        return found


def full_cluster(rng):
    """Nodes nearly full of lone pods, and one urgent gang. Returns the manifests, and the fewest victims or None."""
    zones = [rng.choice("ab") for _ in range(rng.randint(2, 4))]
    victims, free = [], []
    for node in range(len(zones)):
        free.append(6)
        while free[node] and len(victims) < 3 * (node + 1):
            victims.append((node, rng.randint(1, min(free[node], 4))))
            free[node] -= victims[-1][1]
    sizes, rule = [rng.randint(1, 4)] + [rng.randint(2, 4)] * rng.randint(1, 2), rng.choice(["", "near", "apart"])
    affinity = {"near": term("podAffinity", "urgent", ZONE), "apart": term("podAntiAffinity", "urgent", HOST)}
    jobs = {f"v{index}": {"gpu": gpus, "runningOn": f"n{node}"} for index, (node, gpus) in enumerate(victims)}
    jobs["urgent"] = {"priority": 10, "labels": {"app": "urgent"}, "affinity": affinity.get(rule, {})}
    jobs["urgent"]["roles"] = {"lead": {"gpu": sizes[0]}, "work": {"gpu": sizes[1], "pods": len(sizes) - 1}}
    nodes = {f"n{index}": {"gpu": 6, "labels": {ZONE: zone}} for index, zone in enumerate(zones)}

    def fewest_on(node, gpus):
        there = [size for at, size in victims if at == node]
        sets = (each for count in range(len(there) + 1) for each in combinations(there, count))
        return next((len(each) for each in sets if free[node] + sum(each) >= gpus), None)

    costs = []
    for where in product(range(len(zones)), repeat=len(sizes)):
        if (rule == "near" and len({zones[n] for n in where}) > 1) or (
            rule == "apart" and len(set(where)) < len(where)
        ):
            continue
        each = [fewest_on(node, sum(s for s, n in zip(sizes, where, strict=True) if n == node)) for node in set(where)]
        costs += [] if None in each else [sum(each)]
    jobs = {name: job | {"queue": "one"} for name, job in jobs.items()}
    return to_manifests(NOW, nodes=nodes, queues={"one": {}}, jobs=jobs), min(costs, default=None)
