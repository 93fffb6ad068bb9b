"""Short-lived jobs that share nothing, and a count of what a scheduler still holds once they have gone."""

import sys
from collections import Counter, deque
from functools import partial
from types import FunctionType, MethodType, ModuleType

import msgspec

from tests.live.builders import GPU, gang, node, queue
from tests.live.plane import REPO
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.live.logs import Problems
from vcpolicy.live.mirror import Intent, Mirror
from vcpolicy.live.settings import Scope
from vcpolicy.policy import load_policy

# Between them they have every action, and every plugin but the extender.
POLICIES = [REPO / "tests/fuzz/capacity.yaml", REPO / "tests/fuzz/proportion.yaml"]
HOST = "kubernetes.io/hostname"


def job_of_its_own(index):
    """A gang with its own namespace, queue, labels, selectors, sizes, budget and, for some, storage or a resource."""
    name = f"job{index}"
    own, selector = {name: name, "user": name}, {"matchLabels": {name: name}}
    head, *pods = gang(name, 1 + index % 3, 2 << index % 3, name)
    head["metadata"]["labels"] = own
    for pod in pods:
        pod["metadata"]["labels"] |= own
        pod["metadata"]["annotations"]["volcano.sh/task-spec"] = name
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        container["image"] = name
        container["ports"] = [{"containerPort": 80, "hostPort": 1 + index % 60_000}]
        container["resources"]["requests"] |= {"memory": f"{1000 + index}Ki"}
        on_nodes = {"nodeSelectorTerms": [{"matchExpressions": [{"key": name, "operator": "DoesNotExist"}]}]}
        near = {"weight": 1, "podAffinityTerm": {"labelSelector": selector, "topologyKey": name}}
        spread = {"labelSelector": selector, "topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["priority"], spec["tolerations"] = index, [{"key": name, "operator": "Exists"}]
        spec["topologySpreadConstraints"] = [spread]
        spec["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": on_nodes},
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]},
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": selector, "topologyKey": HOST}]
            },
        }
        if index % 10 == 0:
            container["resources"]["requests"][f"example.com/{name}"] = "1"
        elif index % 10 == 1:
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    def namespaced(kind, **parts):
        return {"kind": kind, "metadata": {"name": name}, **parts}

    objects = [
        namespaced("PodDisruptionBudget", spec={"selector": selector}, status={"disruptionsAllowed": 3}),
        namespaced("PersistentVolumeClaim", spec={"storageClassName": "disks"}),
        namespaced("ResourceQuota", status={"hard": {"cpu": "100"}}),
        namespaced("Service", spec={"selector": own}),
        head,
        *pods,
    ]
    for each in objects:
        each["metadata"]["namespace"] = name
    return [namespaced("Namespace"), queue(name, deserved={GPU: "4"}), *objects]


class Churn:
    """The live scheduler's mirror and engine, with the API server's part played in memory. No node ever changes."""

    def __init__(self, policy):
        self.mirror = Mirror(Scope(), Problems(), lambda _: None)
        self.scheduler = Scheduler(load_policy(policy))
        self.jobs = self.binds = 0
        self.now = 2e9
        storage = {"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"}
        self._show([{"kind": "StorageClass", "metadata": {"name": "disks"}, **storage}, queue("root")])
        self._show(node(f"n{index}") for index in range(8))

    def _show(self, manifests, deleted=False):
        for each in manifests:
            each["metadata"]["uid"] = each["metadata"]["name"]
            self.mirror.changed(each["kind"], msgspec.Raw(msgspec.json.encode(each)), deleted)

    def _cycle(self):
        self.mirror.flush()
        self.now += 3600
        plan = self.scheduler.cycle(self.mirror.cluster, self.now)
        for bind in plan.binds:
            self.binds += self.mirror.intend(
                bind.pod.key, Intent(bind.pod.uid, bind.node, preparation=bind.preparation)
            )
        for each in plan.evictions:
            self.mirror.intend(each.pod.key, Intent(each.pod.uid, each.pod.node, leaving=True))
            self.mirror.debts.incur(each.pod)

    def run(self, jobs):
        """Ten jobs arrive for each cycle, more than fit, and leave two cycles later. It ends with none."""
        alive = deque()
        for first in range(self.jobs, self.jobs + jobs, 10):
            alive.append([each for index in range(first, first + 10) for each in job_of_its_own(index)])
            self._show(alive[-1])
            self._cycle()
            if len(alive) > 1:
                self._show(alive.popleft(), deleted=True)
        self._show(alive.pop(), deleted=True)
        self._cycle()
        self.jobs += jobs


def entries(*roots):
    """The entries of all containers that these objects or our modules hold, by the attribute that holds each.

    It does not look into an `lru_cache`, which has its own bound.
    """
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("vcpolicy")]
    found, seen = Counter(), {}
    todo = deque((root, "") for root in roots)
    todo += ((each, f"{module.__name__}.{name}") for module in modules for name, each in _globals(module))
    while todo:
        each, holder = todo.popleft()
        if id(each) in seen or isinstance(each, str | bytes | int | float | type | ModuleType):
            continue
        seen[id(each)] = each
        if isinstance(each, dict | list | tuple | set | frozenset | deque):
            found[holder] += len(each)
            todo += ((part, holder) for part in ([*each, *each.values()] if isinstance(each, dict) else each))
        elif isinstance(each, MethodType):
            todo.append((each.__self__, holder))
        elif isinstance(each, partial):
            todo += ((part, holder) for part in (each.func, *each.args))
        elif isinstance(each, FunctionType):
            todo += (
                (cell.cell_contents, each.__qualname__) for cell in each.__closure__ or () if "empty" not in repr(cell)
            )
        elif str(type(each).__module__).startswith(("vcpolicy", "tests")):
            slots = (name for kind in type(each).__mro__ for name in getattr(kind, "__slots__", ()))
            parts = {name: getattr(each, name, None) for name in slots} | getattr(each, "__dict__", {})
            todo += ((part, f"{type(each).__name__}.{name}") for name, part in parts.items())
    return found


def _globals(module):
    return [(name, each) for name, each in vars(module).items() if not name.startswith("__")]
