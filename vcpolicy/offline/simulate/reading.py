"""The CSV files of a simulation: jobs, outages, and the pod and node lists of the openb trace."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from math import inf
from operator import attrgetter
from typing import Any
from unicodedata import normalize

from msgspec.structs import replace

from vcpolicy.cluster.objects import Node
from vcpolicy.cluster.quantity import CPU, GPU, MEMORY, PODS
from vcpolicy.documents.schema import closest
from vcpolicy.errors import InputError
from vcpolicy.offline.simulate.sheet import Sheet, clock_of
from vcpolicy.offline.simulate.workload import CARD, MAX_PODS, MODEL_LABEL, Needs, Outage, Submission

Values = dict[str, Any]

_SYNONYMS = {
    "submit_time": "submit",
    "job": "name",
    "size": "pods",
    "gpus": GPU,
    "gpu": GPU,
    "cpus": CPU,
    "mem": MEMORY,
    "time_limit": "limit",
}
_TIMES = ("duration", "limit", "grace", "checkpoint", "patience")
_A_DATE = 365 * 86400 * 30
"""A number of seconds this large counts from 1970."""
_DAY_NUMBERS = range(36_526, 55_153)
"""The years 2000 to 2050, as a spreadsheet saves a date that has lost its format."""
_PODS_ON_A_NODE = 1001
"""As in the trace's own simulator, so that the number of pods never fills a node."""


@dataclass
class Trace:
    """Jobs from a file, in the order of their arrival."""

    file: str
    jobs: list[Submission]
    start: float | None = None
    """When the first arrives, in seconds since the epoch, if the file gives dates."""
    notices: list[str] = field(default_factory=list)


def _models(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split("|"))))


def read_trace(path: str) -> Trace:
    """A workload in our own format or in openb's."""
    sheet = Sheet(path, ("submit", "submit_time", "duration", "num_gpu"))
    trace = _openb_pods(sheet) if "num_gpu" in sheet.columns else _jobs(sheet)
    if not trace.jobs:
        raise InputError.at(sheet.file, "there are no jobs below the header")
    trace.jobs.sort(key=attrgetter("submit"))
    # Real traces repeat names, and a cluster cannot.
    taken: set[tuple[str, str]] = set()
    for at, job in enumerate(trace.jobs):
        while (job.namespace, job.name) in taken:
            job = trace.jobs[at] = replace(job, name=f"{job.name}.{job.line}")
        taken.add((job.namespace, job.name))
    return trace


def _jobs(sheet: Sheet) -> Trace:
    sheet.columns = [_SYNONYMS.get(name, name) for name in sheet.columns]
    own = (CPU, MEMORY, "ephemeral-storage")
    resources = [name for name in sheet.columns if name in own or re.fullmatch(r"[\w-]+(\.[\w-]+)+/[\w.-]+", name)]

    def priority(text: str) -> int | str:
        return text if text[0].isalpha() else sheet.whole(text, -(2**31))

    day_numbers: set[bool] = set()

    def submit(text: str) -> float | datetime:
        days = re.fullmatch(r"([0-9]{5})([.,][0-9]+)?", text)
        day_numbers.add(days is not None and int(days[1]) in _DAY_NUMBERS)
        return sheet.moment(text)

    readers: dict[str, Callable[[str], Any]] = {
        "name": lambda text: text[:253].replace("/", "_"),
        **{column: partial(_spelt_alike, {}) for column in ("queue", "namespace")},
        **dict.fromkeys(_TIMES, sheet.seconds),
        **{name: partial(sheet.amount, name) for name in resources},
        "submit": submit,
        "pods": partial(sheet.whole, least=1, most=MAX_PODS),
        "priority": priority,
        "gpu_model": _models,
    }
    unread = [name for name in sheet.columns if name and name not in readers]
    for name in unread:
        known = {*readers, *own, "gpu"} - {_SYNONYMS.get(each, each) for each in sheet.columns}
        bare = re.sub(r"_?[(\[].*", "", name)
        if meant := closest(bare, known - ({"gpu"} if GPU in resources else set()), cutoff=0.8):
            units = ", with any unit in its cells" if bare != name else ""
            raise sheet.refuse(f'unknown column "{name}"; did you mean "{meant}"{units}?')
    if not resources:
        raise sheet.refuse('no column says what a pod asks for; add "gpu", "cpu" or "memory"')
    dated: set[bool] = set()

    @cache
    def needs_of(amounts: tuple[int, ...], models: tuple[str, ...]) -> Needs:
        return Needs.of(dict(zip(resources, amounts, strict=True)), models)

    def job(line: int, values: Values) -> Submission:
        needs = needs_of(tuple([values.pop(name, 0) for name in resources]), values.pop("gpu_model", ()))
        is_date = isinstance(values["submit"], datetime) or values["submit"] > _A_DATE
        if dated and is_date not in dated:
            raise ValueError("submit: give every job a date, or every job a time from the start")
        dated.add(is_date)
        for name in ("limit", "checkpoint"):
            if values.get(name) == 0:
                raise ValueError(f"{name}: it must be above zero; leave the cell empty for none")
        values["submit"] = clock_of(values["submit"])
        return Submission(values.pop("name", None) or f"job-{line}", needs=needs, line=line, **values)

    trace = Trace(sheet.file, sheet.rows(readers, ("submit", "duration"), job))
    if day_numbers == {True}:
        fix = "format the column as dates, or add the unit s to mean seconds"
        raise InputError.at(
            sheet.file, f"submit: these could be a spreadsheet's day numbers; {fix}", trace.jobs[0].line
        )
    if unread:
        trace.notices.append(f"{sheet.file}: these columns are not read: {', '.join(unread)}")
    if True in dated:
        trace.start = start = min(job.submit for job in trace.jobs)
        trace.jobs = [replace(job, submit=job.submit - start) for job in trace.jobs]
    return trace


def name_in(text: str) -> str:
    if "/" in text or len(text) > 253 or not text.isprintable():
        raise ValueError(f"{text[:50]!r} is no name: it has a slash, a control character or over 253 characters")
    return text


def _spelt_alike(seen: dict[str, str], text: str) -> str:
    """A slip in one cell would otherwise make a queue or a user of its own."""
    text = normalize("NFC", name_in(text))
    first = seen.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)
    if first != text:
        raise ValueError(f'"{text}" is written "{first}" further up; spell it one way')
    return text


def _openb_pods(sheet: Sheet) -> Trace:
    @cache
    def needs_of(cpu: int, memory: int, cards: int, share: int, models: tuple[str, ...]) -> Needs:
        return Needs.of({CPU: cpu, MEMORY: memory << 20, GPU: share if cards == 1 else cards * CARD}, models)

    def job(line: int, row: Values) -> Submission:
        share, models = row.get("gpu_milli", CARD), row.get("gpu_spec", ())
        needs = needs_of(row["cpu_milli"], row["memory_mib"], row["num_gpu"], share, models)
        submit = row.get("creation_time", 0.0)
        duration = row.get("deletion_time", inf) - row.get("scheduled_time", submit)
        if duration < 0:
            raise ValueError("deletion_time is before the pod's start")
        return Submission(row["name"], submit, duration, needs, line=line)

    readers: dict[str, Callable[[str], Any]] = {
        "name": name_in,
        "gpu_spec": _models,
        "gpu_milli": partial(sheet.whole, most=CARD),
        **dict.fromkeys(("cpu_milli", "memory_mib", "num_gpu"), sheet.whole),
        **dict.fromkeys(("creation_time", "deletion_time", "scheduled_time"), sheet.seconds),
    }
    return Trace(sheet.file, sheet.rows(readers, ("name", "cpu_milli", "memory_mib", "num_gpu"), job))


def read_nodes(path: str) -> list[Node]:
    """A node list in openb's format."""
    sheet, names = Sheet(path, ("sn", "cpu_milli")), set[str]()

    def node(line: int, row: Values) -> Node:
        name = row["sn"]
        if name in names:
            raise ValueError(f'there is already a node "{name}"')
        names.add(name)
        labels = {"kubernetes.io/hostname": name} | ({MODEL_LABEL: row["model"]} if "model" in row else {})
        amounts = {CPU: row["cpu_milli"], MEMORY: row["memory_mib"] << 20, PODS: _PODS_ON_A_NODE}
        return Node(name, "", name, "", "", 0.0, labels, {}, amounts | ({GPU: row["gpu"] * CARD} if row["gpu"] else {}))

    readers: dict[str, Callable[[str], Any]] = {"sn": name_in, "model": name_in, "gpu": partial(sheet.whole, most=64)}
    readers |= dict.fromkeys(("cpu_milli", "memory_mib"), sheet.whole)
    return sheet.rows(readers, ("sn", "cpu_milli", "memory_mib", "gpu"), node)


def read_outages(path: str, nodes: Collection[str], start: float | None) -> list[Outage]:
    """`start` is the date of the workload's first job, if it has one."""
    sheet = Sheet(path, ("node",))
    columns, known = set(filter(None, sheet.columns)), {"node", "leave", "join"}
    if columns - known and known - columns:  # The one could be meant for the other.
        raise sheet.refuse(f'unknown column "{min(columns - known)}"; use node, leave and join')

    def offset(text: str) -> float:
        moment = sheet.moment(text)
        if not isinstance(moment, datetime) and moment <= _A_DATE:
            return moment
        if start is None:
            raise ValueError("the workload has no dates, so give a time from the start")
        return clock_of(moment) - start

    def outage(line: int, row: Values) -> Outage:
        if row["node"] not in nodes:
            raise ValueError(f'the cluster has no node "{row["node"]}"')
        if len(row) == 1 or row.get("join", inf) <= row.get("leave", -inf):
            raise ValueError("give a time to leave, a later time to join, or both")
        return Outage(row["node"], max(row.get("leave", 0.0), 0.0), max(row.get("join", inf), 0.0))

    return sheet.rows({"node": name_in, "leave": offset, "join": offset}, ("node",), outage)
