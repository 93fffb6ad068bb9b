"""vc-scheduler's command line: Go's syntax, the flags that need no effect here, and those that we must refuse."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from vcpolicy.cluster.flags import FLAG_WORDS

# They tune Volcano's internals or its logging library.
IGNORED_SWITCHES = (
    "add-dir-header alsologtostderr cache-dumper disable-default-scheduler-config legacy-stderr-threshold-behavior "
    "one-output skip-headers skip-log-headers"
)
IGNORED_VALUES = (
    "alsologtostderrthreshold ca-cert-file cache-dump-dir gate-removal-worker-num log-backtrace-at log-dir log-file "
    "log-file-max-size log-flush-frequency minimum-feasible-nodes minimum-percentage-nodes-to-find node-worker-threads "
    "percentage-nodes-to-find resource-sync-timeout resync-period schedule-period scheduler-sharding-name "
    "stderrthreshold vmodule"
)
# Each flag's one value that we can honour, and why not another.
FIXED: dict[str, tuple[bool | str, str]] = {
    "csi-storage": (False, "vcpolicy does not track the storage capacity that CSI drivers report"),
    "enable-pprof": (False, "pprof profiles Go programs; use a Python profiler such as py-spy"),
    "ignored-provisioners": ("", "vcpolicy counts the attach limit of every CSI driver that reports one"),
    "leader-elect-resource-lock": ("leases", "the lock is always a Lease"),
    "logtostderr": (True, "vcpolicy logs to standard error only"),
    "plugins-dir": ("", "Go plugins cannot be loaded; install Python plugins into the image with pip"),
    "scheduler-sharding-mode": ("none", "vcpolicy does not share nodes out by NodeShard; use --node-selector"),
}
KIND_GATES = {"PriorityClass": "PriorityClass", "PodDisruptionBudgetsSupport": "PodDisruptionBudget"}
IGNORED_GATES = (
    "WorkLoadSupport",
    "ResourceTopology",
    "VolcanoJobSupport",
    "CronVolcanoJobSupport",
    "QueueCommandSync",
    "SchedulingGatesQueueAdmission",
)
# The one value of each that we can honour, and why not the other.
FIXED_GATES = {
    "CSIStorage": FIXED["csi-storage"],
    "DynamicResourceAllocation": (True, "a pod's resource claims are never ignored"),
}


class Switch(click.ParamType):  # type: ignore[type-arg]
    """`--flag`, `--flag=true` or `--flag=false`."""

    name = "bool"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> bool:
        if isinstance(value, bool):
            return value
        if value not in FLAG_WORDS:
            self.fail(f"{value!r} is neither true nor false", param, ctx)
        return FLAG_WORDS[value]


class SwitchCommand(click.Command):
    """Reads flags as a Go program does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        switches = {name for option in self.params if isinstance(option.type, Switch) for name in option.opts}
        words = []
        for word in args:
            name, equals, value = word.partition("=")
            if name == "-v":
                name = "--v"
            elif name.startswith("--"):
                name = name.replace("_", "-")
            # Volcano's chart ends the arguments with this redirection, though no shell is there to read it.
            if word != "2>&1":
                words.append(f"{name}=true" if name in switches and not equals else name + equals + value)
        return super().parse_args(ctx, words)


class SchedulerCommand(SwitchCommand):
    """Knows all of vc-scheduler's flags."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [_unused(name, Switch()) for name in IGNORED_SWITCHES.split()]
        self.params += [_unused(name, click.STRING) for name in IGNORED_VALUES.split()]
        for name, (only, reason) in FIXED.items():
            self.params.append(_unused(name, Switch() if isinstance(only, bool) else click.STRING, _only(only, reason)))


def _unused(name: str, kind: Any, check: Callable[..., None] | None = None) -> click.Option:
    return click.Option([f"--{name}"], type=kind, hidden=True, expose_value=False, callback=check)


def _only(allowed: bool | str, reason: str) -> Callable[..., None]:
    def check(_context: click.Context, option: click.Parameter, value: object) -> None:
        if value not in (None, allowed):
            raise click.UsageError(f"{option.opts[0]} cannot be honoured: {reason}.")

    return check


def split_commas(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(",") if part.strip())


def kinds_turned_off(feature_gates: Iterable[str]) -> set[str]:
    """The kinds that these gates say not to read. Raises UsageError for a gate whose effect we lack."""
    kinds = set()
    for gate in split_commas(feature_gates):
        name, _, word = (part.strip() for part in gate.partition("="))
        if word not in FLAG_WORDS:
            raise click.UsageError(f"--feature-gates: write {name}=true or {name}=false.")
        if name in KIND_GATES:
            kinds |= set() if FLAG_WORDS[word] else {KIND_GATES[name]}
        elif name in FIXED_GATES:
            if FLAG_WORDS[word] != FIXED_GATES[name][0]:
                raise click.UsageError(f"--feature-gates: {gate} cannot be honoured: {FIXED_GATES[name][1]}.")
        elif name not in IGNORED_GATES:
            known = ", ".join(sorted([*KIND_GATES, *FIXED_GATES, *IGNORED_GATES]))
            raise click.UsageError(f"--feature-gates: {name} cannot be honoured: vcpolicy knows only {known}.")
    return kinds


def address(text: str) -> tuple[str, int]:
    """A click type for Go's `host:port`."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError(f"{text!r} is not an address such as :8080 or 127.0.0.1:8080")
    return host.strip("[]"), int(port)
