"""Finding and running test cases."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from vcpolicy.cluster.decoding import seconds_of
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.jobs import job_key_of
from vcpolicy.cluster.manifests import Condition
from vcpolicy.cluster.objects import Node, Object, Pod, PodGroup
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.cluster.store import Cluster
from vcpolicy.documents import Located, compose, files_in, is_folder, read_bytes
from vcpolicy.documents.schema import check_model, closest, suggestion
from vcpolicy.engine.plan import Plan
from vcpolicy.engine.policy import Policy
from vcpolicy.engine.scheduler import Scheduler
from vcpolicy.errors import Finding, InputError
from vcpolicy.offline.cases.model import Case, Expectation, Step
from vcpolicy.offline.cases.outcome import Names, Outcome
from vcpolicy.offline.compact import NOW, CompactCluster
from vcpolicy.offline.files import SUFFIXES, entry_at
from vcpolicy.offline.snapshot import Gatherer
from vcpolicy.policy import load_policy, policy_from_node, with_solver

Status = Literal["passed", "failed", "error"]

_LATEST = datetime(9999, 12, 31, tzinfo=UTC).timestamp()
_CASE_KEYS = ("expect", "cycles", "snapshot", "objects", "policy")
_CASE_KEY = re.compile(rf'^(?:{"|".join(_CASE_KEYS)})\w* *:|[{{,]\s*"?expect"?\s*:', re.MULTILINE | re.IGNORECASE)


@dataclass
class Result:
    """`failed` means that the scheduler did something else; `error`, that the case could not be run."""

    file: str
    line: int
    name: str
    status: Status
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The plans' notices."""
    seconds: float = 0.0


class Runner:
    """`policy` replaces the policy of every case; `solver` and `time_limit` override every policy's."""

    def __init__(self, policy: Policy | None = None, solver: str | None = None, time_limit: str | None = None) -> None:
        self.policy, self.solver, self.time_limit = policy, solver, time_limit
        self._load_policy = cache(load_policy)

    def run(self, paths: Iterable[str]) -> Iterator[Result]:
        """The cases in files and folders. In a folder, other files, such as policies and snapshots, are passed over."""
        named: dict[str, bool] = {}
        for path in paths:
            if is_folder(path):
                named = dict.fromkeys(files_in(path, SUFFIXES), False) | named
            else:
                named[path] = True
        for file, expected in sorted(named.items()):
            expected |= ".test." in Path(file).name
            try:
                data = read_bytes(file)
                if not (expected or _CASE_KEY.search(data.decode(json.detect_encoding(data), errors="replace"))):
                    continue
                documents = [each for each in compose(data, file) if expected or "kind" not in each.fields]
                if expected and not documents:
                    raise InputError.at(file, "the file is empty")
                if documents and not any(closest(key, Case.model_fields) for each in documents for key in each.fields):
                    message = 'this is no test case; a case has "expect", and may name a "policy" and a "snapshot"'
                    raise InputError(documents[0].finding(message))
            except InputError as error:
                yield Result(file, 0, Path(file).stem, "error", list(error.findings))
                continue
            for number, document in enumerate(documents, 1):
                yield self.run_case(document, Path(file).stem + (f" #{number}" if len(documents) > 1 else ""))

    def run_case(self, where: Located, fallback_name: str) -> Result:
        started = time.perf_counter()
        result = Result(where.source.file, where.position()[0], fallback_name, "passed")
        try:
            case, findings = check_model(where, Case)
            result.name = ("name" in where.fields and where.fields["name"].text) or fallback_name
            if (findings := where.duplicate_keys() + findings) or case is None:
                raise InputError(*findings)
            _play(case, where, self._policy_of(case, where), result)
            result.status = "failed" if result.findings else "passed"
        except InputError as error:
            result.status, result.findings = "error", list(error.findings)
        result.seconds = time.perf_counter() - started
        return result

    def _policy_of(self, case: Case, where: Located) -> Policy:
        if self.policy:
            policy = self.policy
        elif isinstance(case.policy, dict):
            policy = policy_from_node(where.fields["policy"])
        else:
            policy = self._load_policy(None if case.policy is None else _beside(where.fields["policy"]))
        return with_solver(policy, self.solver, self.time_limit)


def _beside(name: Located) -> str:
    path = Path(name.source.file).parent / (name.text or "")
    if not name.text or not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on too long a name
        raise InputError(name.finding(f"{path} does not exist; a path is relative to the case's file"))
    return str(path.absolute() if str(path) == "-" else path)


def _gather(gatherer: Gatherer, part: CompactCluster, where: Located, now: float) -> Snapshot:
    for path, manifest in part.manifests(now):
        gatherer.add(entry_at(where.at(*path), manifest))
    return gatherer.snapshot(now=now)


def _first_snapshot(case: Case, where: Located) -> Snapshot:
    gatherer = Gatherer()
    if case.snapshot:
        for name in where.fields["snapshot"].items or [where.fields["snapshot"]]:
            gatherer.read(_beside(name))
    # Never the wall clock: a case must give the same result tomorrow.
    now = seconds_of(datetime.fromisoformat(case.now)) if case.now else gatherer.clock(at_least=NOW)
    return _gather(gatherer, case, where, now)


def _check_nodes(part: CompactCluster, where: Located, cluster: Cluster) -> None:
    """A pod on a misspelt node would take no room, and the case would test something else."""
    nodes = cluster.all(Node)
    for name in part.jobs:
        job = where.at("jobs", name)
        for role in job.fields["roles"].fields.values() if "roles" in job.fields else [job]:
            named = role.fields.get("runningOn")
            for node in (named.items if named.text is None else [named]) if named else ():
                if node.text not in nodes:
                    raise InputError(
                        node.finding(f'there is no node "{node.text}"; {suggestion(node.text or "", nodes)}')
                    )


def _play(case: Case, where: Located, policy: Policy, result: Result) -> None:
    steps = case.cycles if isinstance(case.cycles, list) else [Step()] * case.cycles
    if not any(each.model_dump(exclude_none=True) for each in case.expectations()):
        raise InputError(where.at("expect").finding('the case checks nothing; say what should happen under "expect"'))
    snapshot = _first_snapshot(case, where)
    cluster, scheduler, names = snapshot.cluster(), Scheduler(policy, snapshot.state), Names()
    _check_nodes(case, where, cluster)
    now, plans = snapshot.taken_at or NOW, list[Plan]()
    result.notes += snapshot.notices

    def check(expect: Expectation | None, place: Located, of: list[Plan]) -> None:
        misses = Outcome(of, scheduler.waiting, cluster, names).misses(expect) if expect else ()
        result.findings += [place.at("expect", *path).finding(message) for path, message in misses]

    for index, step in enumerate(steps):
        place = where.at("cycles", index)
        if plans:
            advance(cluster, plans[-1], now)
        now += parse_duration(step.after or ("1s" if plans else "0"))
        if now > _LATEST:
            raise InputError(place.finding("the clock passes the year 9999"))
        names.learn(cluster)
        for position, name in enumerate(step.finish):
            if names.job(name) not in names.jobs:
                raise InputError(place.at("finish", position).finding(f"there is no job {names.job(name)}"))
            _finish(cluster, names.job(name))
        for each in _gather(Gatherer(), step, place, now).objects:
            cluster.put(each)
        _check_nodes(step, place, cluster)
        names.learn(cluster)
        scheduler.forget()  # so that every reason is this cycle's
        plans.append(scheduler.cycle(cluster, now))
        result.notes = list(dict.fromkeys(result.notes + plans[-1].notices))
        check(step.expect, place, plans[-1:])
    check(case.expect, where, plans)


def _finish(cluster: Cluster, job: str) -> None:
    for key in [key for key, pod in cluster.pods.items() if job_key_of(pod) == job]:
        cluster.remove(Pod.kind, key)
    cluster.remove(PodGroup.kind, job)


def advance(cluster: Cluster, plan: Plan, now: float) -> None:
    """Let a plan take effect: bound pods run, leaving pods are gone, and a waiting pod replaces each evicted one."""
    for key in [key for key, pod in cluster.pods.items() if pod.state == "terminating"]:
        cluster.remove(Pod.kind, key)
    scheduled = Condition("PodScheduled", "True", last_transition_time=datetime.fromtimestamp(now, UTC))
    changed: list[Object] = [
        *(
            replace(each.pod.bound_to(each.node, each.preparation), state="running", started=now, scheduled=scheduled)
            for each in plan.binds
        ),
        *(pod.nominated_to(node) for pod, node in plan.nominations.items()),
        *(replace(pod, gates=()) for pod in plan.ungated),
    ]
    for victim in plan.evictions:
        cluster.remove(Pod.kind, victim.pod.key)
        changed.append(replace(victim.pod, state="pending", node="", started=0.0, scheduled=None, created=now))
    groups = cluster.all(PodGroup)
    changed += [groups[job.name].in_phase(job.phase) for job in plan.pod_groups if job.name in groups]
    for each in changed:
        cluster.put(each)
