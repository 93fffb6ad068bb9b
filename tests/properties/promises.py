"""A checker of what every plan promises. It reads manifests, a policy and the plan's JSON, and nothing of vcpolicy."""

import re
from collections import Counter
from datetime import datetime

from tests.properties.generate import NOW
from tests.properties.plain import Filters, Pod, amounts, dig, key_of, matches

_SWITCHABLE = ("NodeAffinity", "TaintToleration", "NodePorts", "PodAffinity", "PodTopologySpread")
_VICTIM_SWITCH = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


def total(pods):
    return sum((pod.request for pod in pods), Counter())


class Case:
    """A cluster under a policy."""

    def __init__(self, manifests, policy, now=NOW):
        self.now, self.actions = now, policy["actions"].replace(",", " ").split()
        self.plugins = {plugin["name"]: plugin for tier in policy.get("tiers", []) for plugin in tier["plugins"]}
        arguments = self.plugins.get("predicates", {}).get("arguments", {})
        enabled = {"Cordon", *(name for name in _SWITCHABLE if arguments.get(f"predicate.{name}Enable", True))}
        self.filters = Filters(manifests, enabled if self.on("predicates", "enablePredicate") else set())
        self.kinds = {}
        for each in manifests:
            self.kinds.setdefault(each["kind"], {})[key_of(each)] = each
        self.pods = {key: Pod(each) for key, each in self.kinds.get("Pod", {}).items()}
        self.queues = {"default": {"spec": {}, "status": {"state": "Open"}}} | self.kinds.get("Queue", {})
        self.groups = {key: group["spec"] for key, group in self.kinds.get("PodGroup", {}).items()}
        for pod in self.pods.values():
            if pod.ours and "/pod:" in pod.job:
                self.groups[pod.job] = {"queue": "default", "minMember": 1} | pod.spec
        self.tree = self.plugins.get("capacity", {}).get("enableHierarchy", False)
        self.quota = next((name for name in ("proportion", "capacity") if self.on(name, "enabledAllocatable")), None)
        self.before = {pod: pod.node for pod in self.pods.values() if pod.occupies and pod.node in self.filters.nodes}

    def on(self, plugin, switch):
        return plugin in self.plugins and self.plugins[plugin].get(switch, True)

    def members(self, job):
        return [pod for pod in self.pods.values() if pod.job == job]

    def queue_of(self, job):
        queue = dig(self.groups, job, "queue")
        return queue if queue in self.queues else None

    def priority(self, job):
        return dig(self.kinds, "PriorityClass", self.groups[job].get("priorityClassName"), "value") or 0

    def line(self, queue):
        """The queue, and in a hierarchy its ancestors."""
        parent = self.queues[queue]["spec"].get("parent", "root")
        return [queue, *(self.line(parent) if self.tree and parent != "root" else ())]

    def is_closed(self, queue):
        parent = self.tree and any(each["spec"].get("parent") == queue for each in self.queues.values())
        return bool(self.quota) and (parent or self.queues[queue]["status"]["state"] != "Open")

    def stated(self, queue, *path):
        return amounts(dig(self.queues[queue]["spec"], *path))

    def ceiling(self, queue, resource):
        """Volcano's realCapability."""
        above = self.line(queue)[1:]
        whole = sum(node.size[resource] for node in self.filters.nodes.values())
        if self.tree:
            whole = self.ceiling(above[0], resource) if above else float("inf")
        siblings = [name for name in self.queues if self.line(name)[1:] == above]
        guarantees = {name: self.stated(name, "guarantee", "resource")[resource] for name in siblings}
        most = max(whole - sum(guarantees.values()), 0) + guarantees[queue]
        return min(most, self.stated(queue, "capability").get(resource, most))

    def is_complete(self, job, pods):
        """Whether these pods and those that have succeeded meet the job's minimums."""
        group, roles = self.groups[job], [pod.role for pod in self.members(job) if pod in pods or pod.succeeded]
        per_role = group.get("minTaskMember", {})
        per_role = per_role if sum(per_role.values()) <= group["minMember"] else {}
        return len(roles) >= group["minMember"] and all(roles.count(role) >= n for role, n in per_role.items())

    def protection(self, victims, action):
        """What forbids evicting these pods together, or None."""
        switch = _VICTIM_SWITCH[action.removeprefix("gang")]
        for pod in victims:
            if not (pod.active and pod.ours) or pod.notes.get("volcano.sh/preemptable") == "false":
                return f"{pod} is not preemptable"
            if self.on("conformance", switch) and pod.namespace == "kube-system":
                return f"{pod} is in kube-system"
            if self.on("cdp", switch) and (cooldown := pod.notes.get("volcano.sh/cooldown-time")):
                since = datetime.fromisoformat(pod.status["conditions"][0]["lastTransitionTime"]).timestamp()
                if self.now < since + int(cooldown[:-1]) * {"s": 1, "m": 60, "h": 3600}[cooldown[-1]]:
                    return f"{pod} is in its cooldown"
        for key, budget in self.kinds.get("PodDisruptionBudget", {}).items() if self.on("pdb", switch) else ():
            selector, namespace = budget["spec"]["selector"], budget["metadata"]["namespace"]
            spent = sum(pod.namespace == namespace and matches(selector, pod.labels) for pod in victims)
            if spent > budget["status"]["disruptionsAllowed"]:
                return f"budget {key} is exceeded"
        return None


class Outcome:
    """A plan for a case. Each method that yields text yields the promises that the plan breaks."""

    def __init__(self, case, plan):
        self.case, self.plan, self.filters = case, plan, case.filters
        self.binds, self.pipelined, self.held, self.evicted = (
            {case.pods[each["pod"]]: each["node"] for each in plan[part]}
            for part in ("binds", "pipelined", "held", "evictions")
        )
        self.kept = self.pipelined | self.held
        self.placed = self.binds | self.kept
        self.staying = {pod: node for pod, node in case.before.items() if pod.active and pod not in self.evicted}
        self.holders = {pod for pod in case.pods.values() if pod.active and pod not in self.evicted} | set(self.placed)
        self.jobs = {each["name"]: each for each in plan["podGroups"]}

    def over_limit(self, pod, holders):
        """A limit that `holders` exceed in something that the pod requests, or None."""
        case = self.case
        queue = case.queue_of(pod.job)
        for name in case.line(queue) if case.quota else ():
            inside = [
                each for each in holders if case.queue_of(each.job) and name in case.line(case.queue_of(each.job))
            ]
            deserved = amounts(next(each for each in self.plan["queues"] if each["name"] == name)["deserved"])
            for resource in pod.request.keys() - {"pods"}:
                most = case.ceiling(name, resource)
                most = min(most, deserved[resource]) if case.quota == "proportion" else most
                if total(inside)[resource] > most:
                    return f"queue {name} holds more than {most} {resource}"
        return None

    def bad_placements(self):
        case, plan = self.case, self.plan
        if len(self.placed) != len(plan["binds"] + plan["pipelined"] + plan["held"]):
            yield "twice: a pod is placed twice"
        for pod in self.placed:
            queue = case.queue_of(pod.job)
            if not pod.waits or pod.gated or not queue or case.is_closed(queue):
                yield f"unplaceable: {pod} may not be placed at all"
            elif self.jobs[pod.job]["phase"] == "Pending":
                yield f"unadmitted: {pod} is placed, and its job is still Pending"
            elif excess := self.over_limit(pod, self.holders):
                yield f"limit: with {pod}, {excess}"
        if not self.filters.admit_in_some_order(case.before, self.binds):
            yield f"filter: there is no order in which {self.binds} pass"
        # As for a running pod, evicting for another job may take away what affinity or spreading had asked for.
        settled = {pod: n for pod, n in self.kept.items() if any(each["for"] != pod.job for each in plan["evictions"])}
        if not self.filters.admit_in_some_order(self.staying, self.kept, self.binds | settled):
            yield f"kept: there is no order in which {self.kept} will pass"
        started = {pod for pod in case.pods.values() if pod.active} | set(self.binds)
        for job in {pod.job for pod in self.binds} if case.on("gang", "enableJobReady") else ():
            if not case.is_complete(job, started - set(self.evicted)):
                yield f"minimum: {job} starts below its minimums"

    def missing_reasons(self):
        waiting = {pod.job for pod in self.case.pods.values() if pod.waits and pod not in self.binds}
        for job in waiting | {name for name, job in self.jobs.items() if job["phase"] == "Pending" and job["waiting"]}:
            said = self.jobs.get(job, {})
            if not re.search(r"(?<![\w/-])[0-9]", said.get("reason", "")):
                yield f"reason: {job} waits without a reason that has numbers: {said}"
        for job in self.jobs.values():
            if job.get("code") == "error" or "the solver chose none" in job.get("reason", ""):
                yield f"error: {job}"
        yield from (f"error: {text}" for text in self.plan["notices"] if re.search("failed|audit|stopped", text))

    def bad_evictions(self):
        case, evictions = self.case, self.plan["evictions"]
        if len(self.evicted) != len(evictions):
            yield "twice: a pod is evicted twice"
        for action in {each["action"] for each in evictions}:
            victims = [case.pods[each["pod"]] for each in evictions if each["action"] == action]
            if protection := case.protection(victims, action):
                yield f"protection: {protection}"
        for each in evictions:
            pod, job, action = case.pods[each["pod"]], each["for"], each["action"].removeprefix("gang")
            queue, gained = case.queue_of(pod.job), [other for other in self.placed if other.job == job]
            if (queue == case.queue_of(job)) != (action == "preempt"):
                yield f"queue: {action} takes {pod} of queue {queue} for {job}"
            if action == "reclaim" and case.queues[queue]["spec"].get("reclaimable") is False:
                yield f"protection: queue {queue} is not reclaimable"
            outranks = case.priority(pod.job) > case.priority(job)
            if outranks and action == "preempt" and case.on("priority", "enablePreemptable"):
                yield f"priority: {pod} outranks {job}"
            if all(other.spec.get("preemptionPolicy") == "Never" for other in gained):
                yield f"for nothing: {pod} is evicted for {job}, which places no pod that may evict"
            if case.on("gang", "enableJobPipelined") and not case.is_complete(job, self.holders):
                yield f"in vain: {pod} is evicted for {job}, which stays below its minimums"
            actions = {
                other["action"].removeprefix("gang") for other in evictions if case.pods[other["pod"]].job == pod.job
            }
            if all(case.on("gang", _VICTIM_SWITCH[name]) for name in actions) and self.halves(pod.job, self.holders):
                yield f"half: {pod.job} is left running below its minimums"

    def unfair_reclaims(self):
        """Victims in a queue that held no more than it deserves, or that is left below its guarantee."""
        case, actions = self.case, {each["action"] for each in self.plan["evictions"]}
        if not (case.quota and actions <= {"reclaim", "gangreclaim"}):
            return
        for pod in self.evicted:
            queue = case.queue_of(pod.job)
            left, lost = (
                total(p for p in pods if case.queue_of(p.job) == queue) for pods in (self.holders, self.evicted)
            )
            deserved = amounts(next(each for each in self.plan["queues"] if each["name"] == queue)["deserved"])
            freed = total(other for other in self.evicted if other.job == pod.job).keys() - {"pods"}
            named = [name for name in freed if deserved[name] or case.quota == "proportion"]
            if named and all(left[name] + lost[name] <= deserved[name] for name in freed):
                yield f"unfair: {pod} is evicted, and queue {queue} held no more than it deserves"
            guarantee = case.stated(queue, "guarantee", "resource")
            if case.quota == "capacity" and any(left[name] < guarantee[name] for name in freed):
                yield f"guarantee: without {pod}, queue {queue} is below its guarantee"

    def halves(self, job, holders):
        active = [pod for pod in self.case.members(job) if pod.active]
        left = [pod for pod in active if pod in holders]
        return bool(left) and self.case.is_complete(job, active) and not self.case.is_complete(job, holders)

    def needless_evictions(self):
        """Where all evictions are for one job: victims that could stay, with every pod where the plan puts it."""
        case, evictions = self.case, self.plan["evictions"]
        if len({each["for"] for each in evictions}) != 1:
            return
        guarded = (
            case.on("gang", "enablePreemptable")
            or case.on("gang", "enableReclaimable")
            or any(each["action"].startswith("gang") for each in evictions)
        )
        gangs = [[pod for pod in self.evicted if pod.job == job] for job in {pod.job for pod in self.evicted}]
        for spared in gangs + [[pod] for pod in self.evicted]:
            holders, job = self.holders | set(spared), spared[0].job
            if guarded and spared not in gangs and not case.is_complete(job, self.holders):
                continue  # a gang that goes whole counts as one
            world = self.staying | {pod: pod.node for pod in spared if pod in case.before}
            within = not any(self.over_limit(pod, holders) for pod in self.placed)
            if within and self.filters.admit_in_some_order(world | self.binds, self.kept):
                yield f"needless: {spared} could stay"

    def left_waiting(self):
        """Jobs that plainly fit what the plan leaves. Affinity and spread are left out: later pods can satisfy them."""
        case = self.case
        for job, said in self.jobs.items():
            queue, members = case.queue_of(job), case.members(job)
            if self.evicted or said["phase"] == "Pending" or not queue or case.is_closed(queue):
                continue
            waiting = [pod for pod in members if pod.waits and not pod.gated and pod not in self.placed]
            best_effort = [pod for pod in waiting if len(pod.request) == 1]
            if any(pod.near or pod.spread for pod in waiting) or (best_effort and "backfill" not in case.actions):
                continue
            gang = "gang" in case.plugins and not case.is_complete(job, self.holders)
            if gang and (len({pod.role for pod in waiting}) > 1 or any(pod.apart for pod in waiting)):
                continue  # packing several shapes is not plain
            if not gang and self.kept.keys() & set(members):
                continue
            now, later, holders = case.before | self.binds, self.staying | self.placed, set(self.holders)
            for pod in waiting:
                nodes = (
                    n for n in self.filters.nodes if not any(self.filters.refusal(pod, n, w) for w in (now, later))
                )
                if (node := next(nodes, None)) and not self.over_limit(pod, holders | {pod}):
                    now[pod] = later[pod] = node
                    holders.add(pod)
            if holders != self.holders and (not gang or case.is_complete(job, holders)):
                yield f"left waiting: {sorted(pod.key for pod in holders - self.holders)} fit; {said.get('reason')}"


def broken_promises(manifests, policy, plan, now=NOW):
    """Each promise that the plan, as JSON, breaks. Each text starts with its kind and a colon."""
    outcome = Outcome(Case(manifests, policy, now), plan)
    return [*outcome.bad_placements(), *outcome.missing_reasons(), *outcome.bad_evictions(), *outcome.unfair_reclaims()]


def waste(manifests, policy, plan, now=NOW):
    """Pods that plainly fit and still wait, and victims that could stay."""
    outcome = Outcome(Case(manifests, policy, now), plan)
    return [*outcome.left_waiting(), *outcome.needless_evictions()]
