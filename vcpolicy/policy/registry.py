"""The plugins and solvers that installed packages offer. Each is imported only when it is asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from vcpolicy.documents.schema import closest, schema_of
from vcpolicy.engine.extension import Plugin, Solver

Extension = type[Plugin[Any]] | type[Solver[Any]]

VOLCANO_PLUGINS = frozenset(
    "binpack capacity cdp conformance deviceshare drf extender gang network-topology-aware nodegroup nodeorder "  # noqa: SIM905
    "numa-aware overcommit pdb predicates priority proportion rescheduling resource-strategy-fit resourcequota "
    "sla task-topology tdm usage".split()
)


class Unavailable(Exception):
    """A name cannot be used; the message says why."""


@cache
def installed() -> dict[str, list[EntryPoint]]:
    claims: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group="vcpolicy"):
        claims.setdefault(entry.name, []).append(entry)
    return dict(sorted(claims.items()))


def package_of(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def load(name: str) -> Extension:
    """The class behind an installed name."""
    entry, *rivals = installed()[name]
    if rivals:
        packages = " and ".join(sorted(map(package_of, (entry, *rivals))))
        raise Unavailable(f'"{name}" is claimed by {packages}; uninstall all but one')
    origin = f'"{name}" of the package {package_of(entry)}'
    try:
        found = entry.load()
        if isinstance(found, type) and issubclass(found, Plugin | Solver):
            schema_of(found.arguments_model)
            if missing := ", ".join(sorted(getattr(found, "__abstractmethods__", ()))):
                raise TypeError(f"{found.__name__} does not define {missing}")
            return found
    except (Exception, SystemExit) as error:
        raise Unavailable(f"{origin} failed to import: {type(error).__name__}: {error}") from error
    raise Unavailable(f"{origin} is {entry.value}, which is no subclass of Plugin or Solver")


def load_plugin(name: str) -> type[Plugin[Any]]:
    if name not in installed():
        if name in VOLCANO_PLUGINS:
            raise Unavailable(f'Volcano\'s plugin "{name}" is not supported yet; remove it to run without it')
        raise _unknown("plugin", name, {*installed(), *VOLCANO_PLUGINS})
    found = load(name)
    if not issubclass(found, Plugin):
        raise Unavailable(f'"{name}" is a solver, not a plugin; write "solver: {name}" at the top level')
    return found


def load_solver(name: str) -> type[Solver[Any]]:
    if name not in installed():
        raise _unknown("solver", name, installed().keys() - VOLCANO_PLUGINS)
    found = load(name)
    if not issubclass(found, Solver):
        raise Unavailable(f'"{name}" is a plugin, not a solver; list it under "tiers"')
    return found


def _unknown(kind: str, name: str, known: set[str]) -> Unavailable:
    meant = closest(name, known, cutoff=0.8) or closest(name, known if len(name) < 6 else ())
    fix = f'did you mean "{meant}"?' if meant else "install its package, or see `vcpolicy plugins` for what there is"
    return Unavailable(f'unknown {kind} "{name}"; {fix}')
