"""A comparison as text, CSV and a page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from vcpolicy.errors import printable
from vcpolicy.offline.compare import Figures, Run
from vcpolicy.offline.report.page import Chart, Section, Table, write_page
from vcpolicy.offline.report.sheets import csv_text
from vcpolicy.offline.text import table

_JOBS_SHOWN = 100
_TERMS = [
    ["term", "meaning"],
    ["started", "Bound, or placed on room that is being freed."],
    ["cpu %, memory %, ...", "The part of the nodes' capacity that is requested after the plan."],
    ["stranded GPUs", "Idle GPUs on nodes that fit none of the pods that wait for a GPU."],
    ["fairness", "Jain's index of how much each busy queue has of its due; 1 is even."],
    ["gap %", "How far the jobs started are below the bound that a solver proved for this snapshot and policy."],
]


@dataclass(frozen=True)
class _Column:
    title: str
    key: str
    value: Callable[[Figures], float | None]
    form: str = ".0f"
    percent: bool = False

    def number(self, run: Run) -> float | None:
        value = self.value(run.figures) if run.figures else None
        return value * 100 if value and self.percent else value

    def text(self, run: Run) -> str:
        return "-" if (number := self.number(run)) is None else format(number, self.form)


def _allocation(resource: str, figures: Figures) -> float | None:
    return figures.allocation.get(resource)


def _columns(runs: Sequence[Run]) -> list[_Column]:
    resources = {name for run in runs if run.figures for name in run.figures.allocation}
    # Nodes also list storage and huge pages, which most clusters never request.
    used = sorted(name for name in resources if any(run.figures and run.figures.allocation.get(name) for run in runs))
    return [
        _Column("jobs started", "jobsStarted", lambda figures: figures.jobs_started),
        _Column("jobs waiting", "jobsWaiting", lambda figures: figures.jobs_waiting),
        _Column("pods started", "podsStarted", lambda figures: figures.pods_started),
        *(_Column(f"{name} %", f"allocation:{name}", partial(_allocation, name), ".1f", True) for name in used),
        _Column("stranded GPUs", "strandedGpus", lambda figures: figures.stranded_gpus, "g"),
        _Column("evictions", "evictions", lambda figures: figures.evictions),
        _Column("fairness", "fairness", lambda figures: figures.fairness, ".3f"),
        _Column("gap %", "gap", lambda figures: figures.gap, ".1f", True),
        _Column("seconds", "seconds", lambda figures: figures.seconds, ".2f"),
    ]


def _by_snapshot(runs: Sequence[Run]) -> Iterator[tuple[str, list[Run]]]:
    return ((snapshot, list(ours)) for snapshot, ours in groupby(runs, key=lambda run: run.snapshot))


def _side_by_side(runs: Sequence[Run]) -> list[list[str]]:
    """A column for each run."""
    words = [[part, *(getattr(run, part) for run in runs)] for part in ("policy", "solver", "status")]
    return words + [[column.title, *map(column.text, runs)] for column in _columns(runs)]


def _remarks(runs: Sequence[Run]) -> list[list[str]]:
    return [[run.policy, run.solver, run.cause] for run in runs if run.cause]


def as_text(runs: Sequence[Run]) -> str:
    blocks = []
    for snapshot, ours in _by_snapshot(runs):
        lines = table(_side_by_side(ours)) + [
            f"{policy}, {solver}: {cause}" for policy, solver, cause in _remarks(ours)
        ]
        blocks.append("\n  ".join([snapshot, *lines]))
    return printable("\n\n".join(blocks))


def as_csv(runs: Sequence[Run]) -> str:
    columns = _columns(runs)
    rows: list[Sequence[object]] = [
        ["snapshot", "policy", "solver", "status", *(column.key for column in columns), "firstWaiting", "cause"]
    ]
    for run in runs:
        values = [column.value(run.figures) if run.figures else None for column in columns]
        first = run.figures.waiting[0] if run.figures and run.figures.waiting else ""
        numbers = [None if value is None else round(value, 6) for value in values]
        rows.append([run.snapshot, run.policy, run.solver, run.status, *numbers, first, run.cause])
    return csv_text(rows)


def _waiting_jobs(runs: Sequence[Run]) -> Iterator[Table]:
    """Those that some run starts come first."""
    waits = {f"{run.policy}, {run.solver}": dict.fromkeys(run.figures.waiting) for run in runs if run.figures}
    jobs = list({job: None for each in waits.values() for job in each})
    jobs.sort(key=lambda job: all(job in each for each in waits.values()))
    rows = [[job, *("waits" if job in each else "starts" for each in waits.values())] for job in jobs[:_JOBS_SHOWN]]
    if rows:
        more = f" ({_JOBS_SHOWN} of {len(jobs)}; the JSON lists all)" if len(jobs) > _JOBS_SHOWN else ""
        yield Table([["job", *waits], *rows], f"Jobs that wait in some run{more}")


def _charts(runs: Sequence[Run]) -> Iterator[Chart]:
    solvers = {run.solver: [each for each in runs if each.solver == run.solver] for run in runs}
    for column in _columns(runs):
        if any(map(column.number, runs)):
            series = {
                name: ([run.policy for run in ours], [*map(column.number, ours)]) for name, ours in solvers.items()
            }
            yield Chart(column.title, series)


def write_html(runs: Sequence[Run], path: Path) -> None:
    sections, details = [], []
    for snapshot, ours in _by_snapshot(runs):
        tables = [Table([list(row) for row in zip(*_side_by_side(ours), strict=True)])]
        if remarks := _remarks(ours):
            tables.append(Table([["policy", "solver", "remark"], *remarks], "Remarks"))
        sections.append(Section(snapshot, tables=tables, charts=list(_charts(ours))))
        details += [Section(f"{snapshot}: jobs", tables=[jobs]) for jobs in _waiting_jobs(ours)]
    write_page(path, "Solvers and policies compared", [*sections, *details, Section("Terms", tables=[Table(_TERMS)])])
