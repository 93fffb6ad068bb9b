"""A checked policy, as the engine takes it. `vcpolicy.policy` makes one from a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from vcpolicy.engine.arguments import Arguments
    from vcpolicy.engine.extension import Plugin, Solver


@dataclass(frozen=True)
class PluginUse:
    """One entry of a tier."""

    name: str
    plugin: type[Plugin[Any]]
    arguments: Arguments
    switches: Mapping[str, bool]
    """Every switch under Volcano's spelling, with defaults filled in."""
    origin: str = field(default="", compare=False)
    """Where the policy names the plugin, as `file:line`."""

    @property
    def built_in(self) -> bool:
        return self.plugin.__module__.startswith("vcpolicy.")


@dataclass(frozen=True)
class SolverUse:
    name: str
    solver: type[Solver[Any]]
    arguments: Arguments


@dataclass(frozen=True)
class Policy:
    actions: tuple[str, ...]
    tiers: tuple[tuple[PluginUse, ...], ...]
    solver: SolverUse
    configurations: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each action's arguments under Volcano's keys, with defaults filled in."""
    metrics: Mapping[str, str] = field(default_factory=dict)
    extenders: Literal["off", "ask", "tell"] = "off"
    """Set by whoever runs it: whether plugins may ask the services that it names, or report to them as well."""

    def plugins(self) -> Iterator[PluginUse]:
        return (use for tier in self.tiers for use in tier)
