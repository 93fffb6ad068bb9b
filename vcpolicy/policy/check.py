"""From a located policy to the engine's `Policy`, collecting every problem on the way."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from vcpolicy.documents import Located
from vcpolicy.documents.schema import check_model
from vcpolicy.engine.arguments import Arguments
from vcpolicy.engine.policy import PluginUse, Policy, SolverUse
from vcpolicy.errors import Finding, InputError
from vcpolicy.policy import keys, registry
from vcpolicy.policy.combinations import Entry, Outline, combination_findings
from vcpolicy.policy.model import ACTIONS, SWITCH_DEFAULTS, PolicyFile, default_configurations

MAX_VALUES = 10_000
DEFAULT_SOLVER = "greedy"


@dataclass(frozen=True)
class Checked:
    policy: Policy | None
    """None if any finding is an error."""
    findings: list[Finding]


def check(where: Located) -> Checked:
    try:
        return _Check(where).run()
    except InputError as error:
        return Checked(None, list(error.findings))


class _Check:
    """Each step looks at what is well formed and skips the rest, which the check of the structure has reported."""

    def __init__(self, where: Located) -> None:
        self.where = where
        self.findings: list[Finding] = []

    def run(self) -> Checked:
        where = self.where
        if next(islice(where.walk(), MAX_VALUES, None), None):
            raise InputError(where.finding(f"the policy has more than the limit of {MAX_VALUES:,} values"))
        self.findings += where.duplicate_keys()
        self.findings += check_model(where, PolicyFile, keys.unknown_in_policy, data=self._structure())[1]
        actions = self._actions()
        entries = [[self._entry(entry) for entry in _items(tier, "plugins")] for tier in _items(where, "tiers")]
        tiers = tuple(tuple(use for entry in tier if (use := self._plugin(entry))) for tier in entries)
        configurations = self._configurations()
        solver = self._solver()
        sound = not self.findings
        found = combination_findings(Outline(where, actions, entries))
        # A warning about a policy that has errors may be no more than their echo.
        self.findings += [finding for finding in found if sound or finding.severity == "error"]
        findings = sorted(dict.fromkeys(self.findings), key=lambda finding: (finding.line, finding.column))
        if solver is None or any(finding.severity == "error" for finding in findings):
            return Checked(None, findings)
        metrics = where.fields["metrics"].fields if "metrics" in where.fields else {}
        texts = {key: value.text for key, value in metrics.items() if value.text is not None}
        return Checked(Policy(tuple(name for name, _ in actions), tiers, solver, configurations, texts), findings)

    def _structure(self) -> Any:
        data = self.where.value()
        if listed := _items(self.where, "actions"):
            data["actions"] = ", ".join(item.text or "" for item in listed)
            message = f'"actions" is one line of text, not a list; write actions: "{data["actions"]}"'
            self.findings.append(self.where.at("actions").finding(message))
        return data

    def _actions(self) -> list[tuple[str, int]]:
        """Each action's name with its offset in the text."""
        where = self.where.fields.get("actions")
        if where is None or not isinstance(where.value(), str):
            return []
        parts = re.finditer(r"(?:^|,)\s*([^,]*)", f" {where.text}")
        actions = [(part[1].strip(), part.start(1) - 1) for part in islice(parts, MAX_VALUES + 1)]
        if len(actions) > MAX_VALUES:
            raise InputError(where.finding(f"there are more than the limit of {MAX_VALUES:,} actions"))
        for name, offset in actions:
            if name not in ACTIONS:
                self.findings.append(where.finding(keys.unknown_action(name), offset=offset))
        return actions

    def _entry(self, where: Located) -> Entry:
        name, plugin = _name(where), None
        try:
            plugin = None if name is None else registry.load_plugin(name)
        except registry.Unavailable as error:
            self.findings.append(where.at("name").finding(str(error)))
        given = {key: field.value() for key, field in where.fields.items() if key in SWITCH_DEFAULTS}
        return Entry(where, name, SWITCH_DEFAULTS | {key: on for key, on in given.items() if type(on) is bool}, plugin)

    def _plugin(self, entry: Entry) -> PluginUse | None:
        if entry.name is None or (plugin := entry.plugin) is None:
            return None
        arguments = self._nested_arguments(entry.name, plugin.arguments_model, entry.where)
        origin = f"{entry.where.source.file}:{entry.where.at('name').position()[0]}"
        return None if arguments is None else PluginUse(entry.name, plugin, arguments, entry.switches, origin)

    def _configurations(self) -> dict[str, dict[str, Any]]:
        given: dict[str, Arguments | None] = {}
        for entry in _items(self.where, "configurations"):
            name = _name(entry)
            if name in given:
                self.findings.append(entry.at("name").finding(f'"{name}" is configured twice; merge the two entries'))
            elif name in ACTIONS:
                given[name] = self._nested_arguments(name, ACTIONS[name][0], entry)
            elif name is not None:
                self.findings.append(entry.at("name").finding(keys.unknown_action(name)))
        checked = {name: arguments.model_dump(by_alias=True) for name, arguments in given.items() if arguments}
        return default_configurations() | checked

    def _solver(self) -> SolverUse | None:
        where = self.where.fields.get("solver", self.where)
        given = None if where is self.where else where.value()
        data = dict(given) if isinstance(given, dict) else {"name": DEFAULT_SOLVER if given is None else given}
        name = data.pop("name", None)
        if not isinstance(name, str):
            return None
        try:
            solver = registry.load_solver(name)
        except registry.Unavailable as error:
            self.findings.append(where.at("name").finding(str(error)))
            return None
        arguments = self._arguments(name, solver.arguments_model, where, data)
        return None if arguments is None else SolverUse(name, solver, arguments)

    def _nested_arguments(self, owner: str, model: type[Arguments], entry: Located) -> Arguments | None:
        where = entry.fields.get("arguments")
        if where is None or where.is_null:
            return self._arguments(owner, model, entry, {})
        data = where.value()
        return self._arguments(owner, model, where, data) if isinstance(data, dict) else None

    def _arguments(self, owner: str, model: type[Arguments], where: Located, data: dict[str, Any]) -> Arguments | None:
        try:
            arguments, findings = check_model(where, model, partial(keys.unknown_argument, owner), data=data)
        except Exception as error:  # Anyone's validators run here.
            message = f"{owner} failed while checking its arguments: {type(error).__name__}: {error}"
            arguments, findings = None, [where.finding(message)]
        self.findings += findings
        return arguments


def _items(parent: Located, key: str) -> list[Located]:
    return parent.fields[key].items if key in parent.fields else []


def _name(entry: Located) -> str | None:
    name = entry.fields["name"].value() if "name" in entry.fields else None
    return name if isinstance(name, str) else None
