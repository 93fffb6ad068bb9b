"""What a scheduler achieved, and the known reasons why Volcano's result may differ from ours."""

from tests.properties.plain import Pod, key_of
from tests.properties.promises import Case


def result_of(objects):
    """A job has started when it has pods on nodes."""
    pods = [pod for pod in (Pod(each) for each in objects if each["kind"] == "Pod") if pod.active]
    groups = [each for each in objects if each["kind"] == "PodGroup"]
    started = {pod.job for pod in pods}
    admitted = {key_of(each) for each in groups if each["status"].get("phase", "Pending") != "Pending"}
    return {
        "admitted": sorted(admitted | started),
        "started": sorted(started),
        "nodes": {pod.key: pod.node for pod in pods},
        "pods": sorted(key_of(each) for each in objects if each["kind"] == "Pod"),
    }


def _evicted(case, result):
    return {pod for pod in case.pods.values() if not pod.terminating and pod.key not in result["pods"]}


def _limited(case, job):
    spec = case.groups[job]
    return any("networkTopology" in each for each in (spec, *spec.get("subGroupPolicy", ())))


def _causes(case, theirs, ours):
    """Each deliberate difference, with whether the two results show its mark."""
    more, fewer = (set(a["started"]) - set(b["started"]) for a, b in ((ours, theirs), (theirs, ours)))
    admitted_more, admitted_fewer = (
        set(a["admitted"]) - set(b["admitted"]) for a, b in ((ours, theirs), (theirs, ours))
    )
    waiting = [pod for pod in case.pods.values() if pod.waits]
    only_ours = [pod for pod in waiting if pod.key in ours["nodes"] and pod.key not in theirs["nodes"]]
    only_theirs = [pod for pod in waiting if pod.key in theirs["nodes"] and pod.key not in ours["nodes"]]
    there = {pod for pod in case.pods.values() if pod.key in theirs["nodes"]}
    running = {pod for pod in case.pods.values() if pod.active}
    nodes = case.filters.nodes.values()
    yield (
        "a closed queue admits and backfills only under Volcano",
        any(case.is_closed(case.queue_of(job)) for job in admitted_fewer | fewer if case.queue_of(job)),
    )
    yield "a PodGroup without a queue keeps its phase under Volcano", any(not case.queue_of(j) for j in admitted_fewer)
    yield (
        "Volcano backfills part of a sub-group",
        any(
            len(pod.request) == 1 and "subGroupPolicy" in case.groups[pod.job]
            for pod in only_theirs
            if pod.job in fewer
        ),
    )
    yield (
        "Volcano starts a gang without its pods that request nothing",
        any(len(pod.request) == 1 and pod.job in fewer and not case.is_complete(pod.job, there) for pod in waiting),
    )
    lost_there, lost_here = _evicted(case, theirs), _evicted(case, ours)
    yield "Volcano evicts more pods", len(lost_there) > len(lost_here)
    yield "Volcano evicts other pods, or fewer", lost_there != lost_here
    yield "Volcano gives freed room to another job", lost_here and more and only_theirs
    yield (
        "Volcano's resourcequota forgets admitted jobs that lack their pods",
        "resourcequota" in case.plugins and admitted_fewer and any(not case.members(job) for job in ours["admitted"]),
    )
    yield (
        "Volcano wants a domain with room for all of a job's pods",
        any(_limited(case, job) and len(case.members(job)) > case.groups[job]["minMember"] for job in more),
    )
    yield (
        "an evicting action binds a pod that needs no victim, which Volcano leaves to backfill",
        "backfill" not in case.actions and any(len(pod.request) == 1 for pod in only_ours),
    )
    yield (
        "a gang with affinity to itself tries other domains",
        any(pod.job in more and pod.near and all(pod.picks(term, pod) for term in pod.near) for pod in waiting),
    )
    leaving = [pod for pod in case.before if pod.terminating]
    yield (
        "Volcano places a pod for its affinity to one that is terminating",
        any(pod.picks(term, other) for pod in waiting if pod.job in fewer for term in pod.near for other in leaving),
    )
    yield (
        "a gang of mixed shapes is tried in a second order",
        any(len({pod.role for pod in waiting if pod.job == job}) > 1 for job in more),
    )
    yield (
        "a nominated pod, or a gang bound in part, goes first",
        any(
            "nominatedNodeName" in pod.status
            or (running & set(case.members(pod.job)) and not case.is_complete(pod.job, running))
            for pod in only_ours
        ),
    )
    yield (
        "a pod larger than every node holds nothing against admission",
        admitted_more and any(not any(pod.request <= node.size for node in nodes) for pod in waiting),
    )


def cause_of(manifests, policy, theirs, ours):
    return next((cause for cause, shown in _causes(Case(manifests, policy), theirs, ours) if shown), None)
