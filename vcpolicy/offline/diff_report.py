"""A diff for people: as text, or as Markdown for a pull-request comment."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Any

from vcpolicy.cluster.quantity import describe_amount, parse_amounts
from vcpolicy.engine.vocabulary import counted
from vcpolicy.errors import printable
from vcpolicy.offline.diff import Diff, Effects, JobState, Losses
from vcpolicy.offline.text import some, table
from vcpolicy.policy.changes import Change

SHOWN = 20
SECTION_CHARACTERS = 7500
"""Keeps all sections together below the 65,536 characters of a GitHub comment."""
NO_CHANGE = "The effective policy is unchanged."


class _Quoted(str):
    """Text that users wrote, which Markdown must not interpret."""


@dataclass(frozen=True)
class _Section:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    wide: bool = False
    """The last two cells, old and new, are too long to stand side by side in a terminal."""


def text(diff: Diff) -> str:
    if not diff.policy:
        return NO_CHANGE
    lines = [_summary(diff), "", "Policy", *(f"  {line}" for line in _policy_lines(diff.policy))]
    for section in _sections(diff.effects):
        shown = [*_text_rows(section), *_more(len(section.rows) - SHOWN)]
        lines += ["", section.title, *(f"  {line}" for line in shown)]
    return printable("\n".join(lines))


def _text_rows(section: _Section) -> Iterator[str]:
    if not section.wide:
        yield from table([section.head, *section.rows[:SHOWN]])
        return
    for name, *others, old, new in section.rows[:SHOWN]:
        yield name + "".join(f" ({head} {cell})" for head, cell in zip(section.head[1:], others, strict=False) if cell)
        yield from (f"  old: {old}", f"  new: {new}")


def markdown(diff: Diff) -> str:
    blocks = ["### Scheduling policy", _summary(diff) if diff.policy else NO_CHANGE]
    if diff.policy:
        lines = list(_policy_lines(diff.policy))
        shown = _within_budget(lines)
        fence = _fence("".join(shown), 3)
        blocks += ["\n".join([f"{fence}diff", *shown, fence]), *_more(len(lines) - len(shown))]
        for section in _sections(diff.effects):
            rows = _within_budget([_row(row) for row in section.rows[:SHOWN]])
            blocks += [
                f"#### {section.title}",
                "\n".join([_row(section.head), "|---" * len(section.head) + "|", *rows]),
            ]
            blocks += _more(len(section.rows) - len(rows))
    return printable("\n\n".join(blocks))


def _summary(diff: Diff) -> str:
    settings = f"{counted(len(diff.policy), 'setting')} changed."
    if (effects := diff.effects) is None:
        return settings
    moves = [job.change for job in effects.jobs]
    evictions = effects.new.pods_evicted - effects.old.pods_evicted
    parts = [
        (moves.count("starts"), "job", "would now start"),
        (moves.count("stops"), "job", "would no longer start"),
        (moves.count("changes"), "job", "would fare differently"),
        (abs(evictions), "more pod" if evictions > 0 else "fewer pod", "would be evicted"),
        (0 if evictions else len(effects.evictions), "job", "would lose other pods"),
        (effects.pods_moved, "pod", "would go elsewhere"),
        (len({each.queue for each in effects.queues}), "queue", "would have another share"),
    ]
    effect = ", ".join(f"{counted(count, noun)} {verb}" for count, noun, verb in parts if count)
    return f"{settings} On this snapshot, {effect or 'no job, eviction or queue share would differ'}."


def _policy_lines(changes: list[Change]) -> Iterator[str]:
    for change in changes:
        for sign, value in (("-", change.old), ("+", change.new)):
            if value is not None:
                yield from (f"{sign} {line}" for line in f"{change.setting}: {_written(value)}".splitlines())


def _written(value: Any) -> str:
    return value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _sections(effects: Effects | None) -> list[_Section]:
    if effects is None:
        return []
    titles = {"stops": "No longer start", "starts": "Now start", "changes": "Fare differently"}
    jobs = [
        _Section(
            title,
            ("job", "queue", "old", "new"),
            [
                (_Quoted(job.job), _Quoted(job.queue), _state(job.old), _state(job.new))
                for job in effects.jobs
                if job.change == move
            ],
            wide=True,
        )
        for move, title in titles.items()
    ]
    evictions = [(_Quoted(each.job), _lost(each.old), _lost(each.new)) for each in effects.evictions]
    queues = [
        (
            _Quoted(each.queue),
            _Quoted(each.resource),
            *(_move(each.resource, *pair) for pair in (each.deserved, each.allocated)),
        )
        for each in effects.queues
    ]
    sections = [
        _Section("One cycle", ("total", "old", "new"), list(_totals(effects))),
        *jobs,
        _Section("Evictions", ("job", "old", "new"), evictions, wide=True),
        _Section("Queue shares", ("queue", "resource", "deserved", "allocated"), queues),
        _Section("New notices", ("notice",), [(_Quoted(notice),) for notice in effects.notices]),
    ]
    return [section for section in sections if section.rows]


def _totals(effects: Effects) -> Iterator[tuple[str, ...]]:
    both = effects.old, effects.new
    for name in ("pods_bound", "pods_pipelined", "pods_evicted", "jobs_waiting", "nodes_used"):
        if name == "pods_bound" or any(getattr(totals, name) for totals in both):
            yield name.replace("_", " "), *(str(getattr(totals, name)) for totals in both)
    for resource in sorted(effects.old.resources_bound | effects.new.resources_bound):
        yield _Quoted(resource), *(_amount(resource, totals.resources_bound.get(resource, "0")) for totals in both)


def _state(state: JobState) -> str:
    parts = [f"{counted(state.bound, 'pod')} bound"] if state.bound else []
    parts += [f"{counted(state.pipelined, 'pod')} next, once room is freed"] if state.pipelined else []
    waits = "waits" if state.admitted else "not admitted"
    return ", ".join(parts) or (_Quoted(f"{waits}: {state.reason}") if state.reason else "admitted")


def _lost(losses: Losses) -> str:
    names = some((pod.partition("/")[2] for pod in losses.pods), 2)
    return _Quoted(f"{names} ({some(losses.causes, 1)})") if losses.pods else "none"


def _amount(resource: str, quantity: str | None) -> str:
    return "none" if quantity is None else describe_amount(resource, parse_amounts({resource: quantity})[resource])


def _move(resource: str, old: str | None, new: str | None) -> str:
    return _amount(resource, old) if old == new else f"{_amount(resource, old)} -> {_amount(resource, new)}"


def _more(count: int) -> list[str]:
    return [f"... and {count} more; --format json has them all"] if count > 0 else []


def _within_budget(lines: list[str]) -> list[str]:
    sizes = accumulate(len(line) + 1 for line in lines)
    return lines[: len(list(takewhile(lambda size: size <= SECTION_CHARACTERS, sizes)))]


def _fence(content: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(_code(cell) if isinstance(cell, _Quoted) and cell else cell for cell in cells)} |"


def _code(cell: str) -> str:
    content = " ".join(cell.split())
    content = (content if len(content) <= 300 else content[:300] + "...").replace("|", "\\|")
    fence, space = _fence(content, 1), " " * ("`" in content)
    return f"{fence}{space}{content}{space}{fence}"
