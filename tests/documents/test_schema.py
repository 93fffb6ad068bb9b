from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import PydanticCustomError

from vcpolicy.documents import compose
from vcpolicy.documents.schema import check_model


def no_question(text):
    if "?" in text:
        raise PydanticCustomError("question", "no questions", {"offset": text.index("?")})
    return text


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Step(Strict):
    title: Annotated[str, AfterValidator(no_question)]
    count: int = Field(1, ge=1)


class Recipe(Strict):
    steps: tuple[Step, ...] = ()
    last: str | Step | None = None
    heat: Literal["gentle", "fierce"] = "gentle"
    password: int = 0
    sizes: dict[Literal["cups", "grams"], int] = {}


def check(text):
    model, findings = check_model(compose(text.encode(), "f")[0], Recipe)
    return model, [f"{finding.line}:{finding.column} {finding.message}" for finding in findings]


def test_a_valid_value_fills_the_model():
    assert check("steps: [{title: stir}]") == (Recipe(steps=(Step(title="stir"),)), [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps: [{titel: a}]", '1:10 unknown key "titel"; did you mean "title"?'),
        ("steps: [{count: 2}]", '1:9 "title" is missing'),
        ("steps: [{title: a, count: 0}]", '1:27 "count" must be at least 1'),
        ("steps: [{title: a, count: '2'}]", '1:27 "count" must be a whole number, not "2"; remove the quotes'),
        ("steps: [{title: 7}]", '1:17 "title" must be text, not 7; put it in quotes'),
        ("steps: [stir]", '1:9 an item of "steps" must be a mapping, not "stir"'),
        ("steps:", '1:1 "steps" must be a list, not empty'),
        ("last: [1]", '1:7 "last" must be text or a mapping, not a list'),
        ("last: {title: a, cuont: 1}", '1:18 unknown key "cuont"; did you mean "count"?'),
        ("last: {title: 'why?'}", '1:19 "title": no questions'),
        ("heat: Fierce", '1:7 "heat" cannot be "Fierce"; did you mean "fierce"?'),
        ("password: hunter2", '1:11 "password" must be a whole number, not this value'),
        ("sizes: {cup: 1}", '1:9 the key "cup" cannot be "cup"; did you mean "cups"?'),
    ],
)
def test_one_mistake_is_one_finding(text, expected):
    assert check(text) == (None, [expected])


def test_schema_and_validators_report_together():
    _, findings = check("steps:\n- {title: a, count: x}\n- title: >\n    first\n    why?\n")
    assert findings == ['2:21 "count" must be a whole number, not "x"', '5:8 "title": no questions']
