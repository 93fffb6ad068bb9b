"""The properties. Each makes a cluster and a policy from a generator, and yields what is wrong with the plans."""

import json
import random
import re
from itertools import combinations

from tests.properties.generate import FEATURES, NOW, Maker, random_cluster, random_maker, random_policy, time_of
from tests.properties.plain import key_of
from tests.properties.promises import Case, Outcome, broken_promises, waste
from tests.properties.running import applied, compiled, plan_for, resubmitted, snapshot_of, update
from vcpolicy import Scheduler


def placing(rng):
    return random_cluster(rng), random_policy(rng)


def evicting(rng):
    return random_cluster(rng, crowded=True), random_policy(rng, evicting=True)


def lending(rng):
    """Queues that compete for several resources, with little else in the way."""
    maker = random_maker(rng, ("guarantee", "capability", "tree", "queue-priority", "roles"), ["elastic"], crowded=True)
    manifests = maker.cluster(rng.randint(1, 2), rng.randint(3, 6), rng.randint(2, 4))
    levels = {"enableHierarchy": True, "arguments": {"ancestorReclaimLevel": rng.randint(0, 1)}}
    quota = rng.choice(
        [
            {"name": "proportion"},
            {"name": "capacity"},
            {"name": "capacity", **levels},
            {"name": "drf", "enableHierarchy": True},
        ]
    )
    tiers = [[{"name": "priority"}] * rng.randint(0, 1) + [{"name": "gang"}] * rng.randint(0, 1), [quota]]
    actions = f"enqueue, allocate, {rng.choice(['reclaim', 'reclaim', 'gangreclaim'])}"
    return manifests, {"actions": actions, "tiers": [{"plugins": each} for each in tiers if each]}


def one_waiting_pod(rng):
    """A pod of the highest priority, and running jobs of any in the same queue."""
    features = set(FEATURES) - {"partial", "nominated", "lone", "strays", "gates", "podless", "closed", "never"}
    maker = random_maker(
        rng, sorted(features - {"best-effort", "overfull"}), always=["elastic", "priorities"], crowded=True
    )
    manifests = maker.cluster(rng.randint(1, 2), rng.randint(4, 7), 0) + maker.job(running=False, pods=1)
    for each in manifests:
        if each["kind"] == "PodGroup":
            urgent = each["metadata"]["name"] == f"j{maker.jobs}"
            each["spec"] |= {"queue": "qa", "priorityClassName": "high" if urgent else "low"}
            if "finished" in maker.features:
                each["spec"].pop("minTaskMember", None)
            each["status"]["phase"] = "Inqueue" if urgent else each["status"]["phase"]
    names = [
        "priority",
        "predicates",
        *(n for n in ("gang", "conformance", "pdb", "cdp", "capacity") if rng.random() < 0.5),
    ]
    plugins = [{"name": name} | ({"enableTaskOrder": False} if name == "priority" else {}) for name in names]
    tiers = [[{"name": "gang"}]] * ("gang" not in names and rng.random() < 0.5) + [plugins]
    action = rng.choice(["preempt", "preempt", "gangpreempt"])
    return manifests, {"actions": f"allocate, {action}", "tiers": [{"plugins": each} for each in tiers]}


def keeps_promises(manifests, policy):
    plan = plan_for(manifests, policy)
    yield from broken_promises(manifests, policy, plan)
    yield from waste(manifests, policy, plan)


def ignores_input_order(manifests, policy):
    plan = plan_for(manifests, policy)
    for order in (manifests[::-1], random.Random(0).sample(manifests, len(manifests))):
        other = plan_for(order, policy)
        yield from (f"order: {part} {plan[part]} became {other[part]}" for part in plan if plan[part] != other[part])


def evicts_the_fewest(manifests, policy):
    """Against every set of victims that the policy allows."""
    case, plan = Case(manifests, policy), plan_for(manifests, policy)
    outcome, waiting = Outcome(case, plan), [pod for pod in case.pods.values() if pod.waits]
    if len(waiting) != 1 or plan["binds"] or "priority" not in case.plugins or not case.queue_of(waiting[0].job):
        return
    (pod,), active = waiting, {pod for pod in case.pods.values() if pod.active}
    if pod.near:  # as in Kubernetes, nothing is evicted so that a pod may be the first of its kind
        return
    lower = [p for p in case.before if case.queue_of(p.job) and case.priority(p.job) < case.priority(pod.job)]
    candidates = [each for each in lower if not case.protection([each], "preempt")]

    takes_whole = "gangpreempt" in case.actions or len(policy["tiers"]) > 1
    keeps_gangs = "gangpreempt" in case.actions or "gang" in case.plugins

    def makes_room(victims):
        holders, world = active - set(victims), {p: n for p, n in case.before.items() if p.active and p not in victims}
        short = {each.job for each in victims if keeps_gangs and not case.is_complete(each.job, holders)}
        halved = any(not takes_whole or holders & set(case.members(job)) for job in short)
        if halved or case.protection(victims, "preempt") or outcome.over_limit(pod, holders | {pod}):
            return False
        return any(not case.filters.refusal(pod, node, world) for node in case.filters.nodes)

    def cost(victims):
        jobs = {each.job for each in victims}
        broken = sum(case.is_complete(job, active) and not case.is_complete(job, active - set(victims)) for job in jobs)
        return broken, len(victims)

    sets = (each for size in range(min(len(candidates), 6) + 1) for each in combinations(candidates, size))
    best = min(filter(makes_room, sets), key=cost, default=None)
    if best is not None and not plan["pipelined"]:
        yield f"missed: evicting {best} makes room; {outcome.jobs[pod.job]}"
    elif best is not None and cost(outcome.evicted) > cost(best):
        yield f"not minimal: {list(outcome.evicted)} go, and {best} would do"


def settles(manifests, policy):
    """Evicted pods come back as waiting ones. Nothing more goes while they leave, and evictions come to an end."""
    recent, case = [], Case(manifests, policy)
    if "preempt" in case.actions and not case.on("priority", "enablePreemptable"):
        return  # nothing ranks the jobs, so they may take turns, as in Volcano
    for step in range(24):
        plan = plan_for(manifests, policy, NOW + step)
        yield from broken_promises(manifests, policy, plan, NOW + step)
        after = applied(manifests, plan, NOW + step)
        if plan["evictions"]:
            recent = [*recent[-3:], plan["evictions"]]
            again = plan_for(after, policy, NOW + step)
            served = {each["pod"] for each in plan["pipelined"]}
            if again["evictions"] and served >= {each["pod"] for each in again["pipelined"]}:
                yield f"twice for one need: {plan['evictions']}, then {again['evictions']}"
        manifests, before = resubmitted(after), manifests
        if manifests == before and not plan["evictions"]:
            return
    yield f"unsettled: {recent}"


def _changed(rng, maker, manifests, unborn):
    """One thing that happens in a cluster. `unborn` holds the pods that a controller has yet to create."""
    if unborn and rng.random() < 0.5:
        return manifests + unborn.pop()
    index = rng.randrange(len(manifests))
    chosen, others = manifests[index], manifests[:index] + manifests[index + 1 :]
    name, spec = chosen["metadata"]["name"], chosen.get("spec", {})
    match rng.choice(["arrive", "arrive", "remove", "alter", "alter", "leave", "end", "nothing"]), chosen["kind"]:
        case "arrive", _:
            made = maker.job(running=rng.random() < 0.3)
            if made[1:] and rng.random() < 0.5:
                unborn.append(made[1:])
                del made[1:]
            return manifests + made
        case "remove", _:
            return others or manifests
        case "leave", _:
            return resubmitted(manifests)
        case "end", _:
            return [each for each in manifests if "nodeName" not in each.get("spec", {}) or rng.random() < 0.4]
        case "alter", "Node":
            return [*others, maker.node(name)]
        case "alter", "Queue":
            return [*others, maker.queue(name, spec["parent"])]
        case "alter", "PodGroup":
            return [*others, chosen | {"spec": spec | {"minMember": rng.randint(1, 3)}}]
        case "alter", "Pod" if "nodeName" in spec:
            relabelled = {"metadata": chosen["metadata"] | {"labels": {"app": rng.choice("abc")}}}
            ended = {"status": chosen["status"] | {"phase": rng.choice(["Succeeded", "Failed"])}}
            return [*others, chosen | rng.choice([relabelled, ended])]
        case "alter", "Pod":
            relabelled = {"metadata": chosen["metadata"] | {"labels": {"app": rng.choice("abc")}}}
            ungated = {"spec": {key: value for key, value in spec.items() if key != "schedulingGates"}}
            return [*others, chosen | rng.choice([relabelled, ungated])]
    return manifests


def forgets_nothing(manifests, policy):
    """One store and one scheduler, through changes, decide as new ones would at each step."""
    rng = random.Random(sum(len(key_of(each)) for each in manifests[:1]) + len(policy["actions"]))
    maker = Maker(rng, rng.sample(FEATURES, 6))
    maker.jobs, maker.leaves = 20, ["qa", "qb"]
    maker.node("n0")
    unborn = [[each for each in manifests if each["metadata"]["name"].startswith("j1-")]]
    manifests = [each for each in manifests if each not in unborn[0]]
    cluster, scheduler = snapshot_of(manifests).cluster(), Scheduler(compiled(policy))
    for step in range(8):
        now = NOW + step * 20
        if any("/pod:" in key and job.phase == "Inqueue" for key, job in scheduler.waiting.items()):
            scheduler.forget()  # nothing stores a lone pod's admission, so a new scheduler may admit others instead
        kept, fresh = scheduler.cycle(cluster, now).to_json(), plan_for(manifests, policy, now)
        for part in ("binds", "pipelined", "held", "evictions"):
            if sorted(map(str, kept[part])) != sorted(map(str, fresh[part])):
                yield f"stale {part}: step {step} gives {kept[part]}, and a new scheduler {fresh[part]}"
                return
        after = applied(manifests, kept, now)
        if after != applied(manifests, fresh, now):
            yield f"stale phases: step {step} gives {kept['podGroups']}, and a new scheduler {fresh['podGroups']}"
            return
        if scheduler.waiting.keys() != {job["name"] for job in fresh["podGroups"] if job.get("reason")}:
            yield f"stale waiting: step {step} has {sorted(scheduler.waiting)} against {fresh['podGroups']}"
        update(cluster, manifests, manifests := _changed(rng, maker, after, unborn))


def backlog(rng):
    """Each waiting job stands many times, at ages that interleave."""
    manifests, policy = rng.choice([placing, evicting])(rng)
    groups = {each["metadata"]["name"] for each in manifests if each["kind"] == "PodGroup"}
    copies = []
    for name in sorted(groups):
        job = [each for each in manifests if f"{each['metadata']['name']}-".startswith(f"{name}-")]
        for number in range(0 if any("nodeName" in each["spec"] for each in job) else rng.choice([3, 12])):
            created = {"creationTimestamp": time_of(NOW - rng.randrange(7200))}
            copy = json.loads(re.sub(f'"{name}(?=["-])', f'"{name}x{number}', json.dumps(job)))
            copies += [each | {"metadata": each["metadata"] | created} for each in copy]
    return manifests + copies, policy


def starts_what_it_can(manifests, policy):
    """A gang of like pods waits only if it would not fit with every lower job gone."""
    case, plan = Case(manifests, policy), plan_for(manifests, policy)
    outcome, waiting = Outcome(case, plan), [pod for pod in case.pods.values() if pod.waits]
    jobs = {pod.job for pod in waiting}
    if len(jobs) != 1 or outcome.placed or not case.queue_of(job := jobs.pop()) or "priority" not in case.plugins:
        return
    lower = {pod for pod in case.before if case.queue_of(pod.job) and case.priority(pod.job) < case.priority(job)}
    world = {pod: node for pod, node in case.before.items() if pod.active and pod not in lower}
    for pod in waiting:
        if node := next((name for name in case.filters.nodes if not case.filters.refusal(pod, name, world)), None):
            world[pod] = node
    if case.is_complete(job, world):
        yield f"missed: {job} fits with the lower jobs gone; {outcome.jobs[job]}"


def one_waiting_gang(rng):
    features = ("selectors", "taints", "ports", "pod-count", "terminating", "foreign", "finished", "namespaces")
    maker = random_maker(rng, features, always=["elastic", "priorities"], crowded=True)
    manifests = maker.cluster(rng.randint(1, 4), rng.randint(4, 9), 0) + maker.job(False, pods=rng.randint(2, 6))
    for each in manifests:
        if each["kind"] == "PodGroup":
            urgent = each["metadata"]["name"] == f"j{maker.jobs}"
            each["spec"] |= {"queue": "qa", "priorityClassName": "high" if urgent else rng.choice(["low", "middle"])}
    gang = {"name": "gang", "enablePreemptable": rng.random() < 0.5}
    tiers = [{"plugins": [gang]}, {"plugins": [{"name": "priority"}, {"name": "predicates"}]}]
    return manifests, {"actions": f"allocate, {rng.choice(['preempt', 'gangpreempt'])}", "tiers": tiers}


LAWS = {
    "placements": (placing, keeps_promises),
    "placements-in-any-order": (placing, ignores_input_order),
    "placements-over-time": (placing, forgets_nothing),
    "evictions": (evicting, keeps_promises),
    "evictions-in-any-order": (evicting, ignores_input_order),
    "evictions-over-time": (evicting, forgets_nothing),
    "backlog-over-time": (backlog, forgets_nothing),
    "evictions-settle": (evicting, settles),
    "lending-settles": (lending, settles),
    "fewest-victims": (one_waiting_pod, evicts_the_fewest),
    "gang-gets-room": (one_waiting_gang, starts_what_it_can),
    "gang-victims": (one_waiting_gang, keeps_promises),
}
