"""The live scheduler's command."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from vcpolicy.cli.common import Function, duration, format_option
from vcpolicy.cli.scheduler_flags import SchedulerCommand, Switch, address, kinds_turned_off, split_commas
from vcpolicy.cluster.durations import parse_duration

if TYPE_CHECKING:
    from vcpolicy.live.credentials import Target
    from vcpolicy.live.settings import Scope, Settings


def _switch(name: str, default: bool, text: str) -> Callable[[Function], Function]:
    return click.option(name, type=Switch(), default=default, show_default=default, metavar="[=BOOL]", help=text)


def _seconds(name: str, default: str, text: str) -> Callable[[Function], Function]:
    def seconds(value: str) -> float:
        return parse_duration(duration(value))

    return click.option(name, type=seconds, default=default, show_default=True, metavar="DURATION", help=text)


def _value(name: str, default: Any, metavar: str, text: str, **more: Any) -> Callable[[Function], Function]:
    return click.option(name, default=default, show_default=bool(default), metavar=metavar, help=text, **more)


def cluster_options(function: Function) -> Function:
    """The options that say which cluster, and which part of it, for `target_and_scope`."""
    for option in reversed(
        [
            _value(
                "--kubeconfig", "", "FILE", "[default: $KUBECONFIG, else the pod's service account or ~/.kube/config]"
            ),
            _value("--context", "", "NAME", "The kubeconfig's context, if not its current one."),
            _value("--master", "", "URL", "The API server, in place of the kubeconfig's."),
            _value("--scheduler-name", ["volcano"], "NAME", "Whose pods to schedule. Repeatable.", multiple=True),
            _value("--node-selector", [], "KEY:VALUE", "Use only nodes with this label. Repeatable.", multiple=True),
            _value("--default-queue", "default", "NAME", "The queue of jobs that name none."),
            _switch("--standalone", False, "For a cluster with no Volcano controller."),
            _switch("--priority-class", True, "Read PriorityClasses."),
            _value("--feature-gates", [], "NAME=BOOL,...", "Volcano's feature gates.", multiple=True),
        ]
    ):
        function = option(function)
    return function


def election_options(function: Function) -> Function:
    namespace = _value("--leader-elect-resource-namespace", "volcano-system", "NAME", "The Lease's namespace.")
    return _value("--leader-elect-resource-name", "volcano", "NAME", "The scheduler's Lease.")(namespace(function))


def target_and_scope(flags: dict[str, Any]) -> tuple[Target, Scope]:
    from vcpolicy.live.credentials import Target
    from vcpolicy.live.settings import Scope

    selector = split_commas(flags["node_selector"])
    if not all(":" in entry for entry in selector):
        raise click.UsageError("--node-selector takes KEY:VALUE, with a colon.")
    ignored = kinds_turned_off(flags["feature_gates"]) | (set() if flags["priority_class"] else {"PriorityClass"})
    return Target(flags["kubeconfig"], flags["context"], flags["master"]), Scope(
        flags["scheduler_name"],
        selector,
        flags["default_queue"],
        flags["standalone"],
        frozenset(ignored),
    )


@click.command(cls=SchedulerCommand)
@_value("--scheduler-conf", "", "FILE", "The policy; reloaded when it changes. [default: Volcano's default policy]")
@cluster_options
@_switch(
    "--shadow", False, "Write nothing, and report where we would have decided otherwise than the scheduler in charge."
)
@_seconds("--shadow-grace", "30s", "How long the scheduler in charge may take to do what we would have done.")
@_value("--kube-api-qps", 2000.0, "NUMBER", "Requests a second to the API server.")
@_value("--kube-api-burst", 2000, "NUMBER", "Requests that may go at once before that rate applies.")
@_seconds("--watch-timeout", "30s", "How long a watch lasts, and so how soon a dead one is noticed.")
@_switch("--leader-elect", True, "Write only while holding a Lease.")
@election_options
@_seconds("--leader-elect-lease-duration", "15s", "How long a standby waits after the last renewal that it saw.")
@_seconds("--leader-elect-renew-deadline", "10s", "How long the leader goes on writing without a renewal.")
@_seconds("--leader-elect-retry-period", "2s", "The time between attempts to win or renew the Lease.")
@click.option("--lock-object-namespace", hidden=True)
@_switch("--enable-healthz", False, "Serve /healthz.")
@_value("--healthz-address", ":11251", "HOST:PORT", "Where to serve it.", type=address)
@_value("--tls-cert-file", "", "FILE", "Serve /healthz over TLS with this certificate.")
@_value("--tls-private-key-file", "", "FILE", "The certificate's key.")
@_seconds("--stuck-after", "3m", "How long a cycle may run, or a watch be down, before /healthz fails.")
@_switch("--enable-metrics", False, "Serve /metrics.")
@_value("--listen-address", ":8080", "HOST:PORT", "Where to serve it.", type=address)
@click.option("-v", "--v", "verbosity", default=0, metavar="LEVEL", help="From 4 up, log each cycle and each bind.")
@format_option()
@click.version_option(package_name="vcpolicy", message="vcpolicy %(version)s")
def command(**flags: Any) -> None:
    """Schedule a live cluster, in place of vc-scheduler and with its flags.

    Flags that only tune Volcano's internals are accepted and not listed here.
    """
    from vcpolicy.live import logs
    from vcpolicy.live.service import serve

    settings = settings_of(flags)
    logs.configure(flags["verbosity"], settings.as_json)
    serve(settings)


def settings_of(flags: dict[str, Any]) -> Settings:
    from vcpolicy.live.lease import Election
    from vcpolicy.live.settings import Serving, Settings

    if os.environ.get("MULTI_SCHEDULER_ENABLE") == "true":
        raise click.UsageError("MULTI_SCHEDULER_ENABLE cannot be honoured: replicas of vcpolicy do not share out jobs.")
    certificate = flags["tls_cert_file"], flags["tls_private_key_file"]
    if any(certificate) and not all(certificate):
        raise click.UsageError("--tls-cert-file and --tls-private-key-file go together.")
    election = Election(
        flags["leader_elect_resource_name"],
        flags["lock_object_namespace"] or flags["leader_elect_resource_namespace"],
        flags["leader_elect_lease_duration"],
        flags["leader_elect_renew_deadline"],
        flags["leader_elect_retry_period"],
    )
    elect = flags["leader_elect"] and not flags["shadow"]
    if elect and not election.duration > election.renew_deadline > election.retry_period:
        raise click.UsageError(
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline, "
            "and that longer than --leader-elect-retry-period."
        )
    target, scope = target_and_scope(flags)
    return Settings(
        target,
        flags["scheduler_conf"],
        scope,
        Serving(
            flags["healthz_address"] if flags["enable_healthz"] else None,
            flags["listen_address"] if flags["enable_metrics"] else None,
            certificate if all(certificate) else None,
        ),
        election if elect else None,
        shadow=flags["shadow"],
        shadow_grace=flags["shadow_grace"],
        qps=flags["kube_api_qps"],
        burst=flags["kube_api_burst"],
        watch_seconds=flags["watch_timeout"],
        stuck_seconds=flags["stuck_after"],
        as_json=flags["output_format"] == "json",
    )
