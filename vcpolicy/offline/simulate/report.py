"""A study for people: the same tables as text or on a page, where charts over time join them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vcpolicy.cluster.quantity import GPU
from vcpolicy.errors import printable
from vcpolicy.offline.report.page import Chart, Section, Table, write_page
from vcpolicy.offline.simulate.measures import Json
from vcpolicy.offline.text import table

_FATES = {
    "finished": "jobs finished",
    "timedOut": "jobs stopped at their limit",
    "withdrawn": "jobs withdrawn",
    "givenUp": "jobs given up",
    "running": "jobs running at the end",
    "waiting": "jobs waiting at the end",
}


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 3), ("h", 3600, 1.5), ("m", 60, 1.5)):
        if seconds >= least * size:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.0f}s"


def _number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _percent(value: float) -> str:
    return f"{100 * value:.2f}%"


def _names(means: Sequence[Json]) -> list[str]:
    """As short as tells them apart."""
    files = {mean["policy"] for mean in means}
    short = len({Path(file).stem for file in files}) == len(files)
    solvers = len({mean["solver"] for mean in means}) > 1
    return [(Path(m["policy"]).stem if short else m["policy"]) + f" ({m['solver']})" * solvers for m in means]


def _overview(means: Sequence[Json], filling: bool) -> Iterator[list[str]]:
    def row(title: str, show: Callable[[float], str], *path: str, always: bool = True) -> Iterator[list[str]]:
        values: list[Any] = list(means)
        for key in path:
            values = [value.get(key, 0) for value in values]
        if always or any(values):
            yield [title, *map(show, values)]

    yield ["", *_names(means)]
    for fate, title in _FATES.items():
        yield from row(title, _number, "jobs", fate, always=False)
    resources = sorted(means[0]["utilisation"], key=lambda name: name != means[0]["resource"])
    if filling:
        for name in resources:
            yield from row(f"{name} allocated", _percent, "allocatedAtEnd", name)
    else:
        yield from row("makespan", span, "makespan")
        for name in resources:
            yield from row(f"{name} used", _percent, "utilisation", name)
            if name == resources[0]:
                yield from row("  until the last arrival", _percent, "utilisationUntilLastArrival", name)
        for figure in ("median", "p95", "worst"):
            yield from row(f"wait, {figure}", span, "wait", figure)
        yield from row("stranded GPUs", _number, "strandedGpus", always=GPU in resources)
    yield from row("evictions", _number, "evictions", always=not filling)
    yield from row("jobs stopped by a node leaving", _number, "nodeLosses", always=False)
    yield from row("GPU-hours lost", _number, "gpuHoursLost", always=False)


def _waits(means: Sequence[Json], key: str, title: str) -> Iterator[list[str]]:
    never = any(mean["wait"]["neverStarted"] for mean in means)
    yield [title, "policy", "jobs", "median", "p95", "worst", *["never started"] * never]
    for group in {group: None for mean in means for group in mean[key]}:
        for name, mean in zip(_names(means), means, strict=True):
            if waits := mean[key].get(group):
                spans = (span(waits[figure]) for figure in ("median", "p95", "worst"))
                yield [group, name, _number(waits["jobs"]), *spans, *[_number(waits["neverStarted"])] * never]


def _shares(means: Sequence[Json]) -> Iterator[list[str]]:
    yield ["queue", "policy", "held", "deserved"]
    for queue in means[0]["shares"]:
        for name, mean in zip(_names(means), means, strict=True):
            share = mean["shares"][queue]
            yield [queue, name, _number(share["allocated"]), _number(share["deserved"]) if "deserved" in share else "-"]


def _tables(study: Json) -> list[Table]:
    means, seeds = study["means"], len(study["seeds"])
    if not means:
        return []
    resource, filling = means[0]["resource"], study["fill"] is not None
    tables = [Table(list(_overview(means, filling)), f"Mean of {seeds} seeds" if seeds > 1 else "Overview")]
    if not filling:
        tables.append(Table(list(_waits(means, "waitBySize", resource)), "Wait by job size"))
        for key, title in (("waitByQueue", "queue"), ("waitByNamespace", "namespace")):
            if len(means[0][key]) > 1:
                tables.append(Table(list(_waits(means, key, title)), f"Wait by {title}"))
    if len(means[0]["shares"]) > 1:
        tables.append(Table(list(_shares(means)), f"Mean share of {resource}"))
    return tables


def _remarks(study: Json) -> list[str]:
    remarks = dict.fromkeys(study["notices"])
    for name, run in zip(_names(study["runs"]), study["runs"], strict=True):
        if "error" in run:
            remarks[f"{name}, seed {run['seed']}, failed: {run['error']}"] = None
        elif run["seed"] == study["seeds"][0]:
            remarks |= {f"{name}: job {each['job']} still waits: {each['reason']}": None for each in run["stuck"]}
        remarks |= {f"{name}: {notice}": None for notice in run.get("notices", ())}
    return list(remarks)


def as_text(study: Json) -> str:
    blocks = [[each.title, *(f"  {line}" for line in table(each.rows))] for each in _tables(study)]
    if remarks := _remarks(study):
        blocks.append(["Notices", *(f"  {remark}" for remark in remarks)])
    return printable("\n\n".join("\n".join(block) for block in blocks))


def _charts(study: Json) -> Iterator[Chart]:
    runs = [run for run in study["runs"] if run["seed"] == study["seeds"][0] and "error" not in run]
    named, resource = dict(zip(_names(runs), runs, strict=True)), runs[0]["resource"]
    unit, size = ("days", 86400) if runs[0]["makespan"] > 5 * 86400 else ("hours", 3600)
    if filling := study["fill"] is not None:
        unit, size = "jobs that have arrived", 1

    def line(run: Json, values: Sequence[float], scale: int = 1) -> tuple[list[float], list[float]]:
        return [time / size for time in run["series"]["time"]], [value * scale for value in values]

    def over_time(title: str, of: Callable[[Json], Sequence[float]], scale: int = 1) -> Chart:
        return Chart(title, {name: line(run, of(run["series"]), scale) for name, run in named.items()}, "lines", unit)

    for each in sorted(runs[0]["utilisation"], key=lambda name: name != resource):
        yield over_time(f"{each} used, %", lambda series: series["utilisation"][each], 100)  # noqa: B023
        if each == resource and not filling:
            waits = {name: run["waitBySize"] for name, run in named.items()}
            bars = {
                name: (list(by), [round(wait["p95"] / 3600, 2) for wait in by.values()]) for name, by in waits.items()
            }
            yield Chart("p95 wait by job size, hours", bars, "bars", resource)
            yield over_time("Waiting jobs", lambda series: series["waitingJobs"])
            if resource == GPU:
                yield over_time("Stranded GPUs", lambda series: series["strandedGpus"])
    for queue in runs[0]["shares"] if 1 < len(runs[0]["shares"]) <= 12 else ():
        lines = {
            name + suffix: line(run, run["series"][part][queue])
            for name, run in named.items()
            for part, suffix in (("allocated", ""), ("deserved", ", deserved"))
            if queue in run["series"][part]
        }
        yield Chart(f"{resource} of queue {queue}", lines, "lines", unit)


def write_html(study: Json, path: Path, title: str) -> None:
    sections = []
    if study["means"]:
        text = f"With seed {study['seeds'][0]}." if len(study["seeds"]) > 1 else ""
        sections = [Section("Over time", text, charts=list(_charts(study))), Section("Figures", tables=_tables(study))]
    if remarks := _remarks(study):
        sections.append(Section("Notices", tables=[Table([["notice"], *([remark] for remark in remarks)])]))
    write_page(path, title, sections)
