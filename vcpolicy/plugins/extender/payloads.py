"""A cycle in the terms of Volcano's extender protocol. Objects hold what scheduling reads, not whole manifests."""

from collections.abc import Mapping
from typing import Any

import msgspec

from vcpolicy.api import (
    CPU,
    MEMORY,
    PODS,
    Amounts,
    Cycle,
    JobRecord,
    Memo,
    Node,
    Placement,
    Pod,
    PodGroup,
    Queue,
    ResourceQuota,
    add_to,
    format_amounts,
    is_preemptable,
    scale_of,
    timestamp,
    total_of,
)

Json = dict[str, Any]

_ALLOCATED, _PIPELINED, _RELEASING = 2, 4, 64
_STATUS = {"pending": 1, "bound": 16, "running": 32, "terminating": 64, "succeeded": 128, "failed": 256, "unknown": 512}
_PHASE = {"pending": "Pending", "bound": "Pending", "terminating": "Running"}
_ZONE = "volcano.sh/revocable-zone"


def uid_of(pod: Pod) -> str:
    """A pod from a file may have none."""
    return pod.uid or pod.key


def _resource(amounts: Mapping[str, int]) -> Json:
    """Volcano counts pods and attachments in units, and whatever else is not memory in thousandths."""
    scalars = {
        name: amount if name == PODS or name.startswith("attachable-volumes-") else amount * 1000 // scale_of(name)
        for name, amount in amounts.items()
        if name not in (CPU, MEMORY)
    }
    totals = {"MilliCPU": amounts.get(CPU, 0), "Memory": amounts.get(MEMORY, 0), "MaxTaskNum": amounts.get(PODS, 0)}
    return totals | {"ScalarResources": scalars}


def _metadata(of: Pod | Node | PodGroup | Queue) -> Json:
    named = {"name": of.name, "namespace": of.namespace, "uid": of.uid, "creationTimestamp": timestamp(of.created)}
    return named | {"labels": of.labels, "annotations": of.annotations}


def _pod(pod: Pod) -> Json:
    containers: dict[bool, list[Json]] = {False: [], True: []}
    for index, part in enumerate(pod.request.parts):
        requests = format_amounts(dict(part.needs))
        limits = {name: amount for name, amount in requests.items() if part.fixed or "/" in name}
        containers[part.init].append({"name": f"c{index}", "resources": {"requests": requests, "limits": limits}})
    spec = {
        "containers": containers[False],
        "initContainers": containers[True],
        "nodeName": pod.node,
        "nodeSelector": {each.key: min(each.values) for each in pod.constraints.node_selector.requirements},
        "priority": pod.priority,
        "priorityClassName": pod.priority_class,
        "schedulerName": pod.scheduler,
        "tolerations": pod.constraints.tolerations,
    }
    status = {"phase": _PHASE.get(pod.state, pod.state.title()), "nominatedNodeName": pod.nominated}
    metadata = _metadata(pod) | {"ownerReferences": [pod.owner] if pod.owner else None}
    return {"metadata": metadata, "spec": spec, "status": status}


class View:
    """Follows the cycle's steps. It relies on each pod being a shape of its own."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._seen = cycle, 0
        self._moved: dict[Pod, str] = {}
        self._arrived: Memo[str, dict[Pod, None]] = Memo(lambda _: {})
        self._nodes: Memo[int, msgspec.Raw] = Memo(lambda node: msgspec.Raw(msgspec.json.encode(self._node(node))))
        self._pods: Memo[Pod, msgspec.Raw] = Memo(lambda pod: msgspec.Raw(msgspec.json.encode(_pod(pod))))
        self.unsettled: dict[Pod, None] = {}
        """Pods that have moved since somebody last cleared this."""

    def catch_up(self) -> None:
        moves, names = self._cycle.room.later.moves, self._cycle.nodes.names
        for pod, (node, *_), change in moves[self._seen :]:
            self._nodes.pop(node, None)
            self._moved[pod], self.unsettled[pod] = names[node] if change > 0 else "", None
            if change > 0 and not pod.node:
                self._arrived[names[node]][pod] = None
            else:
                self._arrived[names[node]].pop(pod, None)
        self._seen = len(moves)

    def node_of(self, pod: Pod) -> str:
        """Empty for a pod that waits, or that this cycle evicts."""
        return self._moved.get(pod, pod.node)

    def _status(self, pod: Pod, node: str) -> int:
        if node == pod.node:
            return _STATUS[pod.state]
        if pod.node:
            return _RELEASING
        job = self._cycle.parts_of(pod)[0].job
        kept = job.promised and any(isinstance(s, Placement) and s.shape.pod is pod and not s.binds for s in job.steps)
        return _PIPELINED if kept else _ALLOCATED

    def task(self, pod: Pod, node: str | None = None) -> Json:
        """With `node`, as if the pod were there."""
        node, request = self.node_of(pod) if node is None else node, _resource(pod.request.amounts)
        return {
            "UID": uid_of(pod),
            "Job": pod.group or f"{pod.namespace}/pod:{pod.name}",
            "Name": pod.name,
            "Namespace": pod.namespace,
            "TaskRole": pod.role,
            "Resreq": request,
            "InitResreq": request,
            "NodeName": node or pod.node,
            "Status": self._status(pod, node),
            "Priority": self._cycle.cluster.priority_of(pod),
            "Preemptable": is_preemptable(pod),
            "BestEffort": pod.request.best_effort,
            "SchGated": bool(pod.gates),
            "RevocableZone": pod.annotations.get(_ZONE, ""),
            "Pod": self._pods[pod],
        }

    def node(self, index: int) -> msgspec.Raw:
        return self._nodes[index]

    def _node(self, index: int) -> Json:
        node = self._cycle.nodes.nodes[index]
        pods = [*self._cycle.cluster.pods_on.get(node.name, {}).values(), *self._arrived[node.name]]
        tasks = {pod: self.task(pod) for pod in pods}

        def total(wanted: int) -> Amounts:
            return total_of([pod.request for pod, task in tasks.items() if task["Status"] & wanted])

        used, idle, amounts = total(~_PIPELINED), dict(node.allocatable), format_amounts(node.allocatable)
        add_to(idle, used, -1)
        spec = {"unschedulable": node.unschedulable, "taints": node.taints}
        return {
            "Name": node.name,
            "Node": {
                "metadata": _metadata(node),
                "spec": spec,
                "status": {"allocatable": amounts, "capacity": amounts},
            },
            "State": {"Phase": 1, "Reason": ""},
            "Releasing": _resource(total(_RELEASING)),
            "Pipelined": _resource(total(_PIPELINED)),
            "Idle": _resource(idle),
            "Used": _resource(used),
            "Allocatable": _resource(node.allocatable),
            "Capacity": _resource(node.allocatable),
            "Tasks": {pod.key: task for pod, task in tasks.items()},
            "RevocableZone": node.labels.get(_ZONE, ""),
        }

    def job(self, record: JobRecord) -> Json:
        group = record.group
        assert group is not None
        tasks = {pod: self.task(pod) for pod in record.pods.values()}
        by_status: dict[int, Json] = {}
        for task in tasks.values():
            by_status.setdefault(task["Status"], {})[task["UID"]] = task
        holding = _ALLOCATED | _STATUS["bound"] | _STATUS["running"]
        spec = {
            "minMember": group.min_member,
            "minTaskMember": group.min_per_role,
            "minResources": None if group.min_resources is None else format_amounts(group.min_resources),
            "queue": record.queue,
            "priorityClassName": group.priority_class,
            "networkTopology": group.network_topology,
        }
        return {
            "UID": record.key,
            "PgUID": group.uid,
            "Name": group.name,
            "Namespace": group.namespace,
            "Queue": record.queue,
            "Priority": self._cycle.cluster.group_priority(group),
            "MinAvailable": group.min_member,
            "TaskStatusIndex": by_status,
            "Tasks": {task["UID"]: task for task in tasks.values()},
            "TaskMinAvailable": group.min_per_role,
            "TaskMinAvailableTotal": sum(group.min_per_role.values()),
            "Allocated": _resource(total_of([pod.request for pod, task in tasks.items() if task["Status"] & holding])),
            "TotalRequest": _resource(total_of([pod.request for pod in tasks])),
            "CreationTimestamp": timestamp(group.created),
            "PodGroup": {"metadata": _metadata(group), "spec": spec, "status": {"phase": group.phase}},
            "Preemptable": is_preemptable(group, default=False),
        }

    def queue(self, queue: Queue) -> Json:
        spec = {
            "weight": queue.weight,
            "capability": format_amounts(queue.capability),
            "deserved": format_amounts(queue.deserved),
            "guarantee": {"resource": format_amounts(queue.guarantee)},
            "reclaimable": queue.reclaimable,
            "parent": queue.parent,
            "priority": queue.priority,
        }
        status = {"state": queue.state, "allocated": format_amounts(self._cycle.queues[queue.name].account.used)}
        return {
            "UID": queue.name,
            "Name": queue.name,
            "Weight": queue.weight,
            "Weights": queue.annotations.get("volcano.sh/hierarchy-weights", ""),
            "Hierarchy": queue.annotations.get("volcano.sh/hierarchy", ""),
            "Queue": {"metadata": _metadata(queue), "spec": spec, "status": status},
        }

    def session(self) -> Json:
        cycle, namespaces = self._cycle, dict[str, Json]()
        for quota in cycle.cluster.all(ResourceQuota).values():
            namespace = namespaces.setdefault(quota.namespace, {"Name": quota.namespace, "QuotaStatus": {}})
            namespace["QuotaStatus"][quota.name] = {
                "hard": format_amounts(quota.hard),
                "used": format_amounts(quota.used),
            }
        nodes = {name: self.node(index) for index, name in enumerate(cycle.nodes.names) if cycle.nodes.selected[index]}
        return {
            "Jobs": {
                key: self.job(record) for key, record in cycle.cluster.jobs.items() if record.queue in cycle.queues
            },
            "Nodes": nodes,
            "Queues": {name: self.queue(queue.spec) for name, queue in cycle.queues.items()},
            "NamespaceInfo": namespaces,
            "RevocableNodes": {
                n.name: nodes[n.name] for n in cycle.nodes.nodes if n.labels.get(_ZONE) and n.name in nodes
            },
            "NodeList": None,
        }
