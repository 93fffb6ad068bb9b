"""The CEL expressions with which classes and claims select devices."""

import operator
import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

from vcpolicy.api import Attribute, Device, Memo, Traits, parse_quantity

# The library has no opaque types, so quantities and versions travel as maps with one of these keys.
_QUANTITY, _VERSION = "<quantity>", "<semver>"
_SEMVER = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")
_TEXT = re.compile(r"""["']([^"']*)["'](\s*in\b)?""")
_ONE_ATTRIBUTE = re.compile(r"""attributes\[["'][\w.-]*["']\](?:\.\??(\w++)(?!\s*\()|\[["'](\w+)["']\])""")
_MILLI = 1000

Tagged = dict[str, Any]


class SelectorError(Exception):
    """An expression says neither yes nor no. Unless it `compiled`, the cause may be a function that we lack."""

    def __init__(self, message: str, compiled: bool) -> None:
        super().__init__(message)
        self.compiled = compiled


def _quantity(text: str) -> Tagged:
    whole = parse_quantity(text)
    return {_QUANTITY: str(whole * _MILLI if whole > 2**50 else parse_quantity(text, _MILLI))}


def _version(text: str) -> Tagged:
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f'"{text[:50]}" is not a semantic version')
    return {_VERSION: [int(match[1]), int(match[2]), int(match[3]), match[4] or ""]}


def _parses(parse: Callable[[str], Tagged], text: str) -> bool:
    with suppress(ValueError):
        return bool(parse(text))
    return False


def _rank(value: Tagged) -> Any:
    if _QUANTITY in value:
        return int(value[_QUANTITY])
    *numbers, early = value[_VERSION]
    return numbers, not early, [(0, int(part), "") if part.isdigit() else (1, 0, part) for part in early.split(".")]


def _compare(left: Tagged, right: Tagged) -> int:
    return int(_rank(left) > _rank(right)) - int(_rank(left) < _rank(right))


def _sum(combine: Callable[[int, int], int], left: Tagged, right: Tagged | int) -> Tagged:
    return {_QUANTITY: str(combine(_rank(left), right * _MILLI if isinstance(right, int) else _rank(right)))}


def _whole(value: Tagged) -> int:
    if _rank(value) % _MILLI:
        raise ValueError("the quantity is not an integer")
    return int(_rank(value) // _MILLI)


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    text, flag, number, value = cel.Type.STRING, cel.Type.BOOL, cel.Type.INT, cel.Type.DYN
    functions: dict[str, tuple[Any, list[Any], Callable[..., Any]]] = {
        "quantity": (value, [text], _quantity),
        "semver": (value, [text], _version),
        "isQuantity": (flag, [text], partial(_parses, _quantity)),
        "isSemver": (flag, [text], partial(_parses, _version)),
        "compareTo": (number, [value, value], _compare),
        "isGreaterThan": (flag, [value, value], lambda left, right: _compare(left, right) > 0),
        "isLessThan": (flag, [value, value], lambda left, right: _compare(left, right) < 0),
        "add": (value, [value, value], partial(_sum, operator.add)),
        "sub": (value, [value, value], partial(_sum, operator.sub)),
        "isInteger": (flag, [value], lambda amount: not _rank(amount) % _MILLI),
        "asInteger": (number, [value], _whole),
        "asApproximateFloat": (cel.Type.DOUBLE, [value], lambda amount: _rank(amount) / _MILLI),
        "major": (number, [value], lambda version: version[_VERSION][0]),
        "minor": (number, [value], lambda version: version[_VERSION][1]),
        "patch": (number, [value], lambda version: version[_VERSION][2]),
    }
    declared = [
        cel.FunctionDecl(name, [cel.Overload(name, result, taken, is_member=taken[0] is value, impl=call)])
        for name, (result, taken, call) in functions.items()
    ]
    libraries = [ext_bindings.ExtBindings(), ext_lists.ExtLists(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, value)},
        extensions=[*libraries, cel.CelExtension("devices", functions=declared)],
    )


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        problem = re.sub(r"^.*?<input>:| \(in container.*", "", str(error).partition("\n")[0])
        raise SelectorError(problem, compiled=False) from None


def _plain(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _version(attribute.version)
    return next((each for each in (attribute.string, attribute.number, attribute.flag) if each is not None), None)


def _by_domain(values: list[tuple[str, object]], expression: str) -> dict[str, dict[str, object]]:
    """A domain of which the device knows nothing is an empty map, not an error, and yet it is not `in` the device's."""
    texts = _TEXT.findall(expression)
    tested = {name for name, test in texts if test}
    domains: dict[str, dict[str, object]] = {name: {} for name, _ in texts if name not in tested}
    for name, value in values:
        domain, _, short = name.partition("/")
        domains.setdefault(domain, {})[short] = value
    return domains


@lru_cache(maxsize=1 << 16)
def _evaluate(expression: str, traits: Traits) -> bool:
    program = _compiled(expression)
    try:
        device = {
            "driver": traits.driver,
            "attributes": _by_domain([(name, _plain(value)) for name, value in traits.attributes], expression),
            "capacity": _by_domain([(name, _quantity(size)) for name, size in traits.capacity], expression),
            "allowMultipleAllocations": False,
        }
        result = program.eval(data={"device": device}).value()
    except (RuntimeError, ValueError) as error:
        result = str(error)
    if not isinstance(result, bool):
        problem = result if isinstance(result, str) else "the result is not a boolean"
        raise SelectorError(re.sub(r"^[A-Z_]+: ", "", problem)[:200], compiled=True)
    return result


def selected(expression: str, devices: Iterable[Device]) -> list[Device]:
    """Raises SelectorError. A serial number tells all devices apart, so attributes that are not read are left out."""
    names = [field or key for field, key in _ONE_ATTRIBUTE.findall(expression)]
    endings = tuple(f"/{name}" for name in names) if len(names) == expression.count("attributes") else ("",)
    verdicts = Memo[Any, bool](lambda seen: _evaluate(expression, Traits(*seen)))

    def seen_of(traits: Traits) -> Hashable:
        attributes = tuple([each for each in traits.attributes if each[0].endswith(endings)]) if endings else ()
        return traits.driver, attributes, traits.capacity

    return [device for device in devices if verdicts[seen_of(device.traits)]]
