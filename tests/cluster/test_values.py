"""Quantities, durations and selectors."""

from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcpolicy.cluster.constraints import tolerates
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.manifests import LabelSelector, Taint, Toleration
from vcpolicy.cluster.quantity import describe_amount, format_amount, parse_amounts, parse_quantity
from vcpolicy.cluster.selectors import Requirement, selector_of


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        *[("cpu", text, 500) for text in ("500m", "0.5", ".5", 0.5, "5e-1", "+0.5", "500000u", "0.4991")],
        *[("cpu", text, 2000) for text in ("2", 2, "2.", "2000m", "0.002k")],
        ("cpu", "1n", 1),
        ("cpu", 1e-05, 1),
        ("cpu", 0.1, 100),
        ("cpu", "0", 0),
        ("memory", "1.5Gi", 1_610_612_736),
        ("memory", "129M", 129_000_000),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "128974848000m", 128_974_848),
        ("memory", "100m", 1),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "8Ei", 2**63 - 1),
        ("memory", "1e999", 2**63 - 1),
        ("hugepages-2Mi", "4Mi", 4 << 20),
        ("ephemeral-storage", "1Ki", 1024),
        ("pods", "110", 110),
        ("nvidia.com/gpu", "8", 8000),
    ],
)
def test_quantity(resource, text, amount):
    assert parse_amounts({resource: text}) == {resource: amount}


@pytest.mark.parametrize(
    "text", ["", ".", "m", "1K", "1ki", "1GB", "1gi", "1 Gi", "1,5", "1e", "1e3m", "1_000", "0x10", "\u0661", "1.2.3"]
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_a_negative_quantity_is_refused_with_its_resource():
    with pytest.raises(ValueError, match='cpu: "-1" is negative'):
        parse_amounts({"cpu": "-1"})


@given(st.sampled_from(["cpu", "memory", "pods", "example.com/x"]), st.integers(0, 2**40), st.integers(0, 22))
def test_a_formatted_amount_reads_back_exactly(resource, digits, shift):
    amount = digits << shift
    assert parse_amounts({resource: format_amount(resource, amount)}) == {resource: amount}


@given(
    st.integers(0, 10**7), st.integers(0, 6), st.sampled_from([("m", Fraction(1, 1000)), ("k", 1000), ("Mi", 2**20)])
)
def test_a_decimal_is_rounded_up_and_never_through_a_float(digits, places, unit):
    text = f"{digits // 10**places}.{digits % 10**places:0{places}}" if places else str(digits)
    assert 0 <= parse_quantity(text + unit[0]) - Fraction(digits, 10**places) * unit[1] < 1


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [("cpu", 2500, "2.5"), ("cpu", 100_000, "100"), ("cpu", 0, "0"), ("memory", 3 << 29, "1.5Gi"), ("pods", 10, "10")],
)
def test_amounts_for_people(resource, amount, text):
    assert describe_amount(resource, amount) == text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("+.5m", 30),
        ("1m500ms", 60.5),
        ("2µs", 2e-6),
        ("1s1h", 3601),
    ],
)
def test_duration(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "10", "1d", "-1s", "1 h", "h", "1H", ".s", "1e3s", "1h ", "1h\n"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ["5", "x"], ["5", "x"]),
        ("NotIn", ["5"], [None, "", "10", "x"]),
        ("Exists", [], ["", "5", "10", "x"]),
        ("DoesNotExist", [], [None]),
        ("Gt", ["5"], ["10"]),
        ("Lt", ["10"], ["5"]),
        ("Gt", ["x"], []),
        ("Gt", ["1", "2"], []),
    ],
)
def test_requirement(operator, values, accepted):
    requirement = Requirement("key", operator, frozenset(values))
    assert [value for value in (None, "", "5", "10", "x") if requirement.accepts(value)] == accepted


def test_an_absent_selector_matches_nothing_and_an_empty_one_everything():
    for labels in ({}, {"a": "1"}, {"": ""}):
        assert not selector_of(None).matches(labels)
        assert selector_of(LabelSelector()).matches(labels)


def test_labels_and_expressions_must_all_hold():
    written = {"matchLabels": {"a": "1"}, "matchExpressions": [{"key": "b", "operator": "Exists"}]}
    selector = selector_of(msgspec.convert(written, LabelSelector))
    assert [selector.matches(each) for each in ({"a": "1", "b": ""}, {"a": "1"}, {"b": ""})] == [True, False, False]


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "operator": "Exists", "effect": "NoSchedule"}, True),
        ({"key": "k", "value": "5"}, True),
        ({"key": "k", "operator": "Gt", "value": "4"}, True),
        ({"key": "k", "operator": "Lt", "value": "4"}, False),
        ({"key": "k"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_toleration(toleration, tolerated):
    assert tolerates((Toleration(**toleration),), Taint("k", "NoSchedule", "5")) == tolerated
