"""The answers, for people."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from vcpolicy.cluster.quantity import describe_amount, parse_quantity, scale_of
from vcpolicy.engine.vocabulary import counted
from vcpolicy.errors import printable
from vcpolicy.explain.model import JobAnswer, PodAnswer, QueueAnswer, Ranking, Remedy, RuledOut, Source, Victim
from vcpolicy.offline.text import some, table

_LISTED = 10
_JOB_STATES = {
    "waiting": "waits",
    "starting": "starts",
    "making-room": "starts once other pods have left",
    "admitted": "is admitted, and has no pod to place",
    "running": "runs",
    "finished": "has finished",
    "foreign": "is left to another scheduler",
}
_POD_STATES = {
    "waiting": "waits",
    "starting": "is bound to {node}",
    "making-room": "goes to {node} once other pods have left",
    "running": "runs on {node}",
    "evicted": "is evicted from {node}",
    "terminating": "is terminating",
    "finished": "has finished",
    "unknown": "is in an unknown state",
    "foreign": "is left to another scheduler, which its schedulerName names",
}
_ROWS = {
    "cluster": "cluster",
    "guarantee": "guarantee",
    "deserved": "deserved",
    "capability": "capability",
    "ceiling": "can ever hold",
    "requested": "requested",
    "allocated": "allocated",
    "borrows": "borrows",
    "lends": "lends",
    "reclaimable": "others can take back",
    "can_reclaim": "it can take back",
}


def _by(source: Source | None) -> str:
    return f"  [{', '.join(filter(None, (source.plugin, source.origin)))}]" if source else ""


def _section(title: str, lines: Iterable[str], most: int | None = None) -> Iterator[str]:
    if listed := list(lines):
        yield from ("", title, *(f"  {line}" for line in listed[:most]))
        if most and len(listed) > most:
            yield f"  and {len(listed) - most} more"


def _amount(resource: str, quantity: str | None) -> str:
    return "-" if quantity is None else describe_amount(resource, parse_quantity(quantity, scale_of(resource)))


def _amounts(quantities: Mapping[str, str]) -> str:
    return ", ".join(f"{_amount(name, quantity)} {name}" for name, quantity in quantities.items())


def _ruled_out(groups: Sequence[RuledOut]) -> Iterator[str]:
    for each in groups:
        more = ", ..." if each.nodes > len(each.examples) else ""
        yield f"{each.nodes} {each.reason}: {', '.join(each.examples)}{more}{_by(each.source)}"


def _eviction(each: Victim) -> str:
    return f"by {each.action}" + (f" for job {each.for_job}" if each.for_job else "")


def _remedy(remedy: Remedy) -> str:
    notes = [f"{counted(remedy.evictions, 'pod')} would be evicted for it"] * bool(remedy.evictions)
    notes += ["less may do"] * (not remedy.minimal)
    return f"- {', and '.join(change.text for change in remedy.changes)}" + (f" ({'; '.join(notes)})" if notes else "")


def _job(job: JobAnswer) -> Iterator[str]:
    placed = len(job.binds) + len(job.pipelined)
    counts = {"running": job.running, "given a node": placed, "waiting": job.waiting}
    pods = ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none"
    state = "runs, and has pods waiting" if job.state == "waiting" and job.running else _JOB_STATES[job.state]
    yield f"Job {job.job} {state} ({f'queue {job.queue}; ' * bool(job.queue)}minMember {job.min_member}; pods: {pods})"
    yield from _section("Nodes", [some(sorted({*job.binds.values(), *job.pipelined.values()}), _LISTED)] * bool(placed))
    yield from _section("Evicted for it", (f"{v.pod} on {v.node}, by {v.action}" for v in job.evicts), _LISTED)
    yield from _section("It loses", (f"{v.pod} on {v.node}, {_eviction(v)}" for v in job.loses), _LISTED)
    if job.cause:
        gang = [f"its pods start together or not at all{_by(job.gang)}"] * bool(job.gang)
        yield from _section("In the way", [job.cause.message + _by(job.cause.source), *gang])
    yield from _section(f"Nodes that {job.next_pod} cannot use", _ruled_out(job.ruled_out))
    nearest = table([(each.node, f"lacks {_amounts(each.lacks)}") for each in job.nearest])
    yield from _section("Nearest nodes" + ", with the job's earlier pods placed" * bool(job.gang), nearest)
    reasons = (f"{each.action}{': ' * bool(each.action)}{each.message}{_by(each.source)}" for each in job.no_eviction)
    yield from _section("Why evicting does not help", reasons)
    if proof := job.proof:
        lines = [proof.message, *(f"- {each}" for each in proof.conflict)]
        lines += [f"on {some(dict.fromkeys(proof.nodes), _LISTED)}"] * bool(proof.nodes)
        yield from _section(f"With all its pods placed jointly ({proof.solver})", lines)
    if job.remedies:
        yield from _section("Any one of these would let it start", map(_remedy, job.remedies))
        yield from ["  The search stopped at --time-limit; there may be more."] * job.out_of_time
    elif job.remedies is not None:
        yield from ("", "No change was found that lets it start" + " within --time-limit" * job.out_of_time + ".")


def _ranking(ranking: Ranking, node: str, running: bool) -> Iterator[str]:
    rows = [("", *ranking.totals, "")]
    rows += [
        (each.name, *(f"{v:.1f}" for v in each.by_node.values()), _by(each.source).strip()) for each in ranking.scores
    ]
    rows += [("total", *(f"{value:.1f}" for value in ranking.totals.values()), "")]
    verdict = f"{node} ranks {ranking.place} of {counted(ranking.feasible, 'node')} with room"
    if ranking.place is None:
        verdict = f"{node} would be ruled out"
    elif ranking.place > 1 and not running:
        verdict += f"; a nomination, its job's other pods or the solver {ranking.solver} chose it"
    elif list(ranking.totals.values()).count(ranking.totals[node]) > 1:
        verdict += "; a tie goes by name"
    title = "Scores if it were placed again now" if running else "Scores"
    yield from _section(title, [*(table(rows) if ranking.totals else ()), verdict])
    yield from _section("Nodes that it cannot use", _ruled_out(ranking.ruled_out))


def _pod(pod: PodAnswer) -> Iterator[str]:
    headline = f"Pod {pod.pod} {_POD_STATES[pod.state].format(node=pod.node)}"
    if pod.state == "waiting" and pod.job is None:
        headline += ": it names no PodGroup, and Volcano's controller has not made one"
    yield f"{headline} {_eviction(pod.eviction)}" if pod.eviction else headline
    if pod.eviction:
        yield from _section("Why this pod", [pod.eviction.why])
    if pod.ranking:
        yield from _ranking(pod.ranking, pod.node, pod.state == "running")
    if pod.job and pod.state != "starting":
        yield from ("", *_job(pod.job))


def _queue(queue: QueueAnswer) -> Iterator[str]:
    below = f", below {' < '.join(queue.parents)}" if queue.parents else ""
    yield f"Queue {queue.queue} ({queue.state or 'no state'}{below}){_by(queue.source)}"
    left_out = f"; {queue.uncounted_nodes} outside --node-selector" if queue.uncounted_nodes else ""
    rows = [("", *(each.resource for each in queue.resources))]
    rows += [
        (title, *(_amount(e.resource, getattr(e, name)) for e in queue.resources)) for name, title in _ROWS.items()
    ]
    lines = table(rows) if queue.resources else ["it requests and is granted nothing"]
    yield from _section(f"After this cycle ({counted(queue.nodes, 'node')} counted{left_out})", lines)
    yield from _section("What it deserves", table([(each.resource, each.because) for each in queue.resources]))
    yield from _section("Reclaim", queue.notes)
    yield from _section("Waiting", (f"{job}: {reason}" for job, reason in queue.waiting.items()), _LISTED)


def answer_text(answer: JobAnswer | PodAnswer | QueueAnswer) -> str:
    lines = (
        _job(answer)
        if isinstance(answer, JobAnswer)
        else _pod(answer)
        if isinstance(answer, PodAnswer)
        else _queue(answer)
    )
    return printable("\n".join(lines))
