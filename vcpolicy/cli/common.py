"""Options and steps that several commands share. Each decorator's docstring names the parameters that it adds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Protocol

import click

if TYPE_CHECKING:
    from vcpolicy.cluster.snapshot import Snapshot
    from vcpolicy.engine.policy import Policy

Function = Callable[..., Any]


class SnapshotReader(Protocol):
    """`load_snapshot` with the command line's options filled in."""

    def __call__(self, *paths: str) -> Snapshot: ...


def single_option(*names: str, **settings: Any) -> Callable[[Function], Function]:
    """An option that may be given once. click would silently take the last, where `compare` takes them all."""

    def only(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
        if len(set(values)) > 1:
            raise click.BadParameter(f"this command takes one, and got {len(values)}")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, **settings)


def one_standard_input(*paths: str | None) -> None:
    if paths.count("-") > 1:
        raise click.UsageError("only one input can be standard input")


def format_option(*more: str) -> Callable[[Function], Function]:
    """`output_format`: text, json or one of `more`."""
    choices = click.Choice(["text", "json", *more], case_sensitive=False)
    return click.option("--format", "output_format", type=choices, default="text", help="How to print the result.")


def policy_option(function: Function) -> Function:
    """`policy_file`, for `read_policy`."""
    text = "The policy, bare or inside a ConfigMap or Helm values. [default: Volcano's default policy]"
    calls = click.option(
        "--call-extenders",
        is_flag=True,
        expose_value=False,
        callback=lambda context, _, given: context.meta.update(call_extenders=given),
        help="Send the snapshot's pods and nodes to the extenders that the policy names, and follow their answers.",
    )
    return single_option("--policy", "policy_file", metavar="FILE", help=text)(calls(function))


def time_limit_option(function: Function) -> Function:
    """`time_limit`, a checked duration as text, for `read_policy`."""
    text = "How long a searching solver may take in a cycle, such as 10s."
    return click.option("--time-limit", type=duration, metavar="DURATION", help=text)(function)


def solver_options(function: Function) -> Function:
    """`solver` and `time_limit`, for `read_policy`."""
    text = "Use this solver in place of the policy's."
    return single_option("--solver", metavar="NAME", help=text)(time_limit_option(function))


def now_option(function: Function) -> Function:
    """`now`: seconds since the epoch, or None."""
    text = "The clock, such as 2026-03-01T09:00:00Z. [default: when the snapshot was taken, else the present]"
    return click.option("--now", type=_instant, metavar="TIME", help=text)(function)


def snapshot_arguments(function: Function) -> Function:
    """`snapshots`, the positional paths, and `read_snapshot`."""
    return click.argument("snapshots", metavar="SNAPSHOT...", nargs=-1, required=True)(snapshot_options(function))


def snapshot_options(function: Function) -> Function:
    """`read_snapshot`, a `SnapshotReader`."""

    @click.option(
        "--node-selector", multiple=True, metavar="KEY:VALUE", help="Use only nodes with this label. Repeatable."
    )
    @click.option("--scheduler-name", multiple=True, metavar="NAME", help="Whose pods to schedule. [default: volcano]")
    @click.option("--default-queue", metavar="NAME", help="The queue of jobs that name none. [default: default]")
    @wraps(function)
    def with_reader(
        node_selector: tuple[str, ...], scheduler_name: tuple[str, ...], default_queue: str | None, **others: Any
    ) -> Any:
        from vcpolicy.offline.snapshot import load_snapshot

        reader = partial(
            load_snapshot,
            node_selector=node_selector,
            scheduler_names=scheduler_name,
            default_queue=default_queue,
            now=others.get("now"),
        )
        return function(read_snapshot=reader, **others)

    return with_reader


def read_policy(file: str | None, solver: str | None = None, time_limit: str | None = None) -> Policy:
    """The policy that the options describe. Its warnings go to standard error."""
    from vcpolicy.policy import load_policy

    policy = load_policy(file, solver=solver, time_limit=time_limit, warn=lambda finding: click.echo(finding, err=True))
    context = click.get_current_context(silent=True)
    return replace(policy, extenders="ask") if context and context.meta.get("call_extenders") else policy


def echo_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def duration(text: str) -> str:
    """A click type for durations, such as 10s."""
    from vcpolicy.cluster.durations import parse_duration

    if parse_duration(text) <= 0:
        raise ValueError(f"{text!r} is not above zero")
    return text


def _instant(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2026-03-01T09:00:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
