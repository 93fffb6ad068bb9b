"""The rules as a policy writes them."""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator

from vcpolicy.api import Arguments, parse_quantity
from vcpolicy.plugins.rules.checking import check
from vcpolicy.plugins.rules.fields import FIELDS, USAGE, resource_name

MAX_LENGTH = 4096

_RUNNING = [name for name in FIELDS if name not in USAGE]
_PODS = [name for name in FIELDS if not name.startswith("node.")]
_JOBS = [name for name in _PODS if not name.startswith("pod.")]
_NUMBERS = ("double", "int", "bool")


def _as_text(value: object) -> object:
    """YAML reads `true` and `50` as what they are before CEL can."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


_Text = Annotated[
    str,
    Field(max_length=MAX_LENGTH),
    BeforeValidator(_as_text),
    WithJsonSchema({"type": ["string", "boolean", "number"]}),
]


def _cel(rule: str, readable: Collection[str], *results: str) -> AfterValidator:
    return AfterValidator(partial(check, rule=rule, readable=readable, results=results or ("bool",)))


def _quantity(value: str | int | float) -> str:
    parse_quantity(value)
    return str(value)


def _when(what: str) -> Any:
    return Field("true", description=f"A CEL condition: the {what} that the rule is about. By default, all.")


class Rule(Arguments):
    name: str = Field(min_length=1, description="What reasons and `explain` call the rule.")
    message: str = Field("", description="Told to the owner of a job that the rule holds back.")
    when: str

    @property
    def title(self) -> str:
        return f'rule "{self.name}"'

    @property
    def signature(self) -> str:
        return f"{self.title} ({' '.join(self.message.split())})" if self.message else self.title


class FilterRule(Rule):
    when: Annotated[_Text, _cel("a filter rule", FIELDS)] = _when("pods and nodes")
    require: Annotated[_Text, _cel("a filter rule", FIELDS)] = Field(description="A CEL condition for the node.")


class ScoreRule(Rule):
    when: Annotated[_Text, _cel("a score rule", FIELDS)] = _when("pods and nodes")
    value: Annotated[_Text, _cel("a score rule", FIELDS, *_NUMBERS)] = Field(
        description="CEL: the node's points. True is 100, the most that a built-in score gives."
    )
    weight: float = Field(1.0, ge=-1e6, le=1e6, allow_inf_nan=False, description="Multiplies the points.")


class OrderRule(Rule):
    when: Annotated[_Text, _cel("an order rule", _JOBS)] = _when("jobs")
    by: Annotated[_Text, _cel("an order rule", _JOBS, *_NUMBERS, "duration")] = Field(
        "true", description="CEL: jobs with a higher value go first. True is 1; a job outside `when` has 0."
    )


class AdmitRule(Rule):
    when: Annotated[_Text, _cel("an admit rule, which runs before pods exist,", _JOBS)] = _when("jobs")
    require: Annotated[_Text, _cel("an admit rule, which runs before pods exist,", _JOBS)] = Field(
        description="A CEL condition, without which the job is not admitted and does not start."
    )


class ProtectRule(Rule):
    when: Annotated[_Text, _cel("a protect rule", _RUNNING)] = _when("running pods")


class LimitRule(Rule):
    when: Annotated[_Text, _cel("a limit rule", _PODS)] = _when("jobs")
    per: Annotated[_Text, _cel("a limit rule", _PODS, "string", "int", "bool")] = Field(
        '""', description="CEL: jobs with the same value share a cap. By default, all do."
    )
    max: dict[
        Annotated[str, AfterValidator(resource_name)], Annotated[str | int | float, AfterValidator(_quantity)]
    ] = Field(min_length=1, description="The cap, by resource; gpu means nvidia.com/gpu.")


class RulesArguments(Arguments):
    filter: list[FilterRule] = Field([], description="Keep pods off nodes.")
    score: list[ScoreRule] = Field([], description="Prefer some nodes to others.")
    order: list[OrderRule] = Field(
        [], description="Sort the jobs of a queue. The first rule to tell two apart decides."
    )
    admit: list[AdmitRule] = Field([], description="Keep jobs from starting.")
    protect: list[ProtectRule] = Field([], description="Keep running pods from being evicted.")
    limit: list[LimitRule] = Field([], description="Cap the resources that jobs hold together.")

    @field_validator("*")
    @classmethod
    def _names_differ(cls, rules: list[Rule]) -> list[Rule]:
        names: set[str] = set()
        for rule in rules:
            if rule.name in names:
                raise ValueError(f'two rules are named "{rule.name}"')
            names.add(rule.name)
        return rules
