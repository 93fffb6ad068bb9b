"""Our own parsers give the right value or their own error, whatever the text."""

import asyncio
import json
from contextlib import suppress
from decimal import ROUND_CEILING, Decimal, localcontext

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from vcpolicy import InputError
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.quantity import MOST, format_amount, parse_quantity, scale_of
from vcpolicy.cluster.selectors import Requirement
from vcpolicy.live.logs import Problems
from vcpolicy.live.mirror import Mirror
from vcpolicy.live.settings import Scope
from vcpolicy.live.watch import Watch
from vcpolicy.policy import effective
from vcpolicy.policy.load import policy_from_bytes

DECIMALS = st.from_regex(r"[0-9]{1,12}(\.[0-9]{0,12})?", fullmatch=True)
FACTORS = {"": 1, "m": "0.001", "n": "1e-9", "k": 1000, "E": "1e18", "e3": 1000, "E-2": "0.01", "Ki": 1024, "Ei": 2**60}
POLICY = "actions: enqueue, allocate\ntiers:\n- plugins:\n  - name: gang\n  - {name: binpack, arguments: {KEY: 2}}\n"
GOOD = POLICY.replace("KEY", "binpack.cpu")


@given(DECIMALS, st.sampled_from(list(FACTORS)), st.sampled_from(["cpu", "memory"]))
def test_a_quantity_is_exact_and_survives_formatting(number, suffix, resource):
    scale = scale_of(resource)
    with localcontext(prec=100):
        right = min(int((Decimal(number) * Decimal(FACTORS[suffix]) * scale).to_integral(ROUND_CEILING)), MOST)
    assert parse_quantity(number + suffix, scale) == right == parse_quantity(format_amount(resource, right), scale)


@given(st.text("0123456789.+-eEKMimnsh _\n\N{ARABIC-INDIC DIGIT ONE}", max_size=8))
@settings(max_examples=300)
def test_any_text_is_an_amount_or_is_quoted_back(text):
    for parse in (parse_quantity, parse_duration):
        try:
            assert 0 <= parse(text) <= MOST
        except ValueError as error:
            assert str(error).startswith('"')


def test_a_duration_ends_where_gos_does():
    assert parse_duration("2562047h47m") == 2562047 * 3600 + 47 * 60
    with pytest.raises(ValueError, match="292 years"):
        parse_duration("2562048h")


@pytest.mark.parametrize("value", ["", " 9", "9\n", "9.0", "1_0", "\N{ARABIC-INDIC DIGIT NINE}", "9" * 19, "9" * 5000])
def test_gt_needs_a_64_bit_integer(value):
    above_one = Requirement("size", "Gt", frozenset(["1"]))
    assert above_one.accepts("+09")
    assert not above_one.accepts(value)


def wrapped(text, styles):
    for style in styles:
        outer = {"data": {"volcano-scheduler.conf" if text.startswith("actions") else "values": text}}
        text = yaml.dump(outer, Dumper=yaml.CSafeDumper, **style)
        assume(yaml.load(text, yaml.CSafeLoader) == outer)  # The writer folds some indented lines wrongly.
    return text


@given(
    st.lists(
        st.fixed_dictionaries({"default_style": st.sampled_from("|>\"'"), "width": st.integers(20, 200)}), max_size=3
    )
)
@settings(max_examples=40)
def test_the_locator_finds_the_policy_and_the_mistake_in_any_quoting(styles):
    assert effective(policy_from_bytes(wrapped(GOOD, styles).encode(), "p")) == effective(
        policy_from_bytes(GOOD.encode(), "p")
    )
    text = wrapped(POLICY.replace("KEY", "zzz"), styles)
    with pytest.raises(InputError) as refused:
        policy_from_bytes(text.encode(), "p")
    (finding,) = refused.value.findings
    assert text.splitlines()[finding.line - 1][finding.column - 1] == "z"


@given(st.integers(0, 140), st.integers(0, 5), st.text("{}[]:,-?|>&*!%@`#'\"\\ \t\r\n\0\x85\ufeffaé<=~", max_size=4))
@settings(max_examples=300)
def test_a_damaged_policy_loads_or_has_findings(at, cut, noise):
    text = wrapped(GOOD, [{"default_style": "|"}] * (cut % 2))
    try:
        policy_from_bytes((text[:at] + noise + text[at + cut :]).encode(), "p")
    except InputError as error:
        assert all(each.file == "p" and each.message for each in error.findings)


def node(name, more=""):
    return f'{{"metadata": {{"name": "{name}", "resourceVersion": "2"}}{more}}}'.encode()


def event(text, kind=b"ADDED"):
    return b'{"type": "%b", "object": %b}' % (kind, text)


class Server:
    """Lists one node, sends a damaged event, and then an event for a second node."""

    def __init__(self, damaged):
        self.events = [damaged, event(node("second"))]

    async def call(self, method, path):
        return b'{"metadata": {"resourceVersion": "1"}, "items": [%b]}' % node("first")

    async def lines(self, path, seconds):
        if not self.events:
            raise asyncio.CancelledError
        yield [self.events.pop(0)]


def watched(damaged):
    mirror = Mirror(Scope(), Problems(), lambda _: None)
    watch = Watch(Server(damaged), "Node", mirror, Problems(), 10, lambda *_: False, lambda: None)
    with pytest.MonkeyPatch.context() as patch, suppress(asyncio.CancelledError):
        patch.setattr("vcpolicy.live.watch.backoff", lambda *_: 0)
        asyncio.run(watch.run())
    return set(mirror.served["Node"])


@given(
    st.integers(0, 90), st.integers(0, 30), st.sampled_from([b"", b'"', b"null", b"[]", b"\\ud800", b"}", b"\0", b"1"])
)
def test_a_damaged_event_does_not_end_the_watch(at, cut, noise):
    whole = event(node("odd"))
    assert {"first", "second"} <= watched(whole[:at] + noise + whole[at + cut :])


@pytest.mark.parametrize("kind", [b"ADDED", b"DELETED", b"BOOKMARK", b"ERROR", b"NEW"])
@pytest.mark.parametrize("body", [None, [], {}, {"metadata": None}, {"metadata": {"name": 1}}, {"code": "x"}])
def test_an_odd_object_does_not_end_the_watch(kind, body):
    assert {"first", "second"} <= watched(event(json.dumps(body).encode(), kind))


def test_an_object_nested_as_deeply_as_the_api_server_allows():
    # Around Python's limit, one decoder may pass what the next, a few calls further in, cannot.
    for depth in [*range(900, 1000), 9000]:
        deep = node("deep", ', "x": ' + "[" * depth + "]" * depth)
        assert watched(event(deep)) == {"first", "deep", "second"}, depth
