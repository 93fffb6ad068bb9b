"""Leave decisions to a service that speaks Volcano's extender protocol over HTTP."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from vcpolicy.api import (
    BoolArray,
    Check,
    Claim,
    Cycle,
    Filter,
    FloatArray,
    Job,
    Plugin,
    Pod,
    QueueState,
    Reason,
    RelativeScore,
    Score,
    Shape,
    VictimRule,
    Vote,
    World,
    counted,
    hookimpl,
    parse_duration,
)
from vcpolicy.plugins.extender.arguments import ExtenderArguments
from vcpolicy.plugins.extender.client import Client, Unanswered, quoted
from vcpolicy.plugins.extender.payloads import uid_of
from vcpolicy.plugins.extender.session import Session

_NOT_CALLED = "the extender was called 0 times: offline, only schedule and explain call it, given --call-extenders"


class _Verdict(Struct):
    status: str = ""


class _Scores(Struct):
    nodescore: dict[str, float | None] = {}
    errormessage: str = ""


class _Victims(Struct):
    status: int = 0
    victims: list[dict[str, Any] | None] = []


class _Vote(Struct):
    status: int = 0


class _Overused(Struct):
    overused: bool = False


class _Ready(Struct):
    status: bool = False


class Extender(Plugin[ExtenderArguments]):
    """Asks an HTTP service about nodes, scores, victims, admission and readiness."""

    def __init__(self, arguments: ExtenderArguments) -> None:
        super().__init__(arguments)
        self._client = Client(arguments.prefix, parse_duration(arguments.timeout) or 60.0)

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._session = Session(cycle, self._client, self.arguments)
        self._calls = cycle.policy.extenders != "off"
        self._readiness: dict[tuple[Job, int], bool] = {}
        if not self._calls:
            cycle.notice(_NOT_CALLED)
        elif cycle.cluster.waiting:
            self._session.open()

    @hookimpl
    def close_cycle(self) -> None:
        if self._calls:
            self._session.close()

    @hookimpl
    def job_barred(self, job: Job) -> Reason | None:
        """Offline, a job waits if an answer that cannot be had might have stopped it."""
        arguments = self.arguments
        if self._calls or arguments.ignorable:
            return None
        about_job = arguments.overused or arguments.ready or (arguments.enqueueable and not job.admitted)
        about_pods = arguments.predicate or arguments.prioritize or arguments.allocate
        if about_job or (about_pods and any(map(self._session.manages, job.record.pending))):
            return Reason("unsupported", _NOT_CALLED)
        return None

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        """The service is told of pods one by one."""
        return pod if self._calls else None

    def _asks(self, verb: str, pod: Pod) -> bool:
        return bool(self._calls and verb and self._session.manages(pod))

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        if not self._asks(self.arguments.predicate or self.arguments.allocate, shape.pod):
            return ()
        return (Check("that the extender refuses", partial(self._objection, self._session, shape.pod)),)

    def _objection(self, session: Session, pod: Pod, node: int) -> str | None:
        view, verdict = session.view, None
        if verb := self.arguments.predicate:
            verdict = session.ask(verb, lambda: {"task": view.task(pod), "node": view.node(node)}, _Verdict)
        if objection := (verdict and verdict.status) or session.allocate(pod, session.cycle.nodes.names[node]):
            session.look_again()
        return objection and quoted(objection)

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        session, verb = self._session, self.arguments.prioritize
        if not self._asks(verb, shape.pod):
            return ()
        nodes, view, known = session.cycle.nodes, session.view, dict[int, float]()

        def values(_: World, feasible: BoolArray) -> FloatArray | None:
            wanted = feasible.nonzero()[0].tolist()
            if len(wanted) < 2:
                return None
            if not known.keys() >= set(wanted):
                answer = session.ask(
                    verb, lambda: {"task": view.task(shape.pod), "nodes": list(map(view.node, wanted))}, _Scores
                )
                if answer and answer.errormessage:
                    session.look_again()
                    raise Unanswered(f"{verb} answered: {quoted(answer.errormessage)}")
                scores = answer.nodescore if answer else {}
                known.update({node: scores.get(nodes.names[node]) or 0.0 for node in wanted})
            points = np.zeros(len(nodes))
            points[wanted] = [known[node] for node in wanted]
            return points

        return (RelativeScore("extender", values),)

    @hookimpl
    def admit(self, job: Job) -> Vote:
        session, verb = self._session, self.arguments.enqueueable
        if not (self._calls and verb) or job.group.min_resources is None:
            return None
        vote = session.ask(verb, lambda: {"job": session.view.job(job.record)}, _Vote) or _Vote(1)
        if vote.status < 0:
            session.look_again()
            return Reason("not-admitted", f"the extender voted {vote.status} on its admission")
        return True if vote.status else None

    @hookimpl
    def queue_overused(self, queue: QueueState) -> Reason | None:
        session, verb = self._session, self.arguments.overused
        if not (self._calls and verb):
            return None
        answer = session.ask(verb, lambda: {"queue": session.view.queue(queue.spec)}, _Overused)
        if not (answer and answer.overused):
            return None
        session.look_again()
        pods = counted(queue.account.used.get("pods", 0), "pod")
        return Reason("quota", f"the extender finds queue {queue.name} overused, with {pods}")

    @hookimpl
    def job_unready(self, job: Job) -> Reason | None:
        session, verb, key = self._session, self.arguments.ready, (job, job.started)
        if not (self._calls and verb):
            return None
        if key not in self._readiness:
            answer = session.ask(verb, lambda: {"job": session.view.job(job.record)}, _Ready)
            self._readiness[key] = answer is None or answer.status
        if self._readiness[key]:
            return None
        session.look_again()
        return Reason("too-few-pods", f"the extender does not find it ready with {counted(job.started, 'pod')} placed")

    @hookimpl
    def preempt_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        return self._victim_rules(self.arguments.preemptable, claim, own_queue=True)

    @hookimpl
    def reclaim_victims(self, claim: Claim) -> tuple[VictimRule, ...]:
        return self._victim_rules(self.arguments.reclaimable, claim, own_queue=False)

    def _victim_rules(self, verb: str, claim: Claim, own_queue: bool) -> tuple[VictimRule, ...]:
        session, running = self._session, claim.running
        if not verb or not session.manages(claim.pod) or claim.action.startswith("gang"):
            return ()
        named = np.zeros(len(running), bool)
        if not self._calls:
            return () if self.arguments.ignorable else (VictimRule("that the extender was not asked about", named),)
        by_node: dict[int, list[int]] = {}
        for row in (running.in_queues([claim.job.queue.name]) == own_queue).nonzero()[0].tolist():
            if running.pods[row] not in session.cycle.evicted:
                by_node.setdefault(int(running.node_of[row]), []).append(row)
        answered = False
        for rows in by_node.values():
            answer = session.ask(verb, partial(self._evictees, claim, rows), _Victims) or _Victims(1)
            if answer.status:
                fields = (field for victim in answer.victims if victim for field in victim.items())
                uids = {str(value) for key, value in fields if key.lower() == "uid"}
                named[rows], answered = [uid_of(running.pods[row]) in uids for row in rows], True
        session.look_again()
        return (VictimRule("that the extender does not name", named),) if answered else ()

    def _evictees(self, claim: Claim, rows: list[int]) -> dict[str, Any]:
        view = self._session.view
        return {"evictor": view.task(claim.pod), "evictees": [view.task(claim.running.pods[row]) for row in rows]}
