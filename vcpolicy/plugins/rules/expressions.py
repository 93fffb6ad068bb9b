"""CEL expressions, and parts of them, evaluated once for each distinct input."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache, partial
from itertools import chain
from operator import ge, gt, le, lt
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from vcpolicy.api import parse_quantity
from vcpolicy.plugins.rules.fields import FIELDS, Read, Subject, together
from vcpolicy.plugins.rules.sizes import TOO_LARGE, USUAL_ENTRIES, USUAL_TEXT, too_large
from vcpolicy.plugins.rules.syntax import Syntax, Tree, literal_key, walk

_RESULTS_KEPT = 1 << 15
_ORDERINGS = {"_<_": lt, "_<=_": le, "_>_": gt, "_>=_": ge}
_POLL = 60
"""Seconds between looks at a rule whose next change cannot be worked out."""


@dataclass(frozen=True)
class Failure:
    """The result of an expression that has no value."""

    message: str


def _quantity(text: str) -> float:
    whole = parse_quantity(text)
    return float(whole) if whole > 2**50 else parse_quantity(text, 1000) / 1000


def _is_quantity(text: str) -> bool:
    with suppress(ValueError):
        return parse_quantity(text) >= 0
    return False


@cache
def environment() -> Any:
    types = cel.Type
    declared = {
        "string": types.STRING,
        "int": types.INT,
        "duration": types.DURATION,
        "timestamp": types.TIMESTAMP,
        "map": types.Map(types.STRING, types.STRING),
        "resources": types.Map(types.STRING, types.DOUBLE),
    }
    helpers = [("quantity", types.DOUBLE, _quantity), ("isQuantity", types.BOOL, _is_quantity)]
    return cel.NewEnv(
        variables={name: declared[field.kind] for name, field in FIELDS.items()},
        extensions=[
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_bindings.ExtBindings(),
        ],
        functions=[
            cel.FunctionDecl(name, [cel.Overload(name, result, [types.STRING], impl=function)])
            for name, result, function in helpers
        ],
    )


def variables_in(syntax: Syntax) -> Iterator[tuple[Read, Syntax, Syntax | None]]:
    """Each use of a variable, with its place in the tree and its parent's."""
    for each, parent in walk(syntax):
        if (name := each.ident.name.lstrip(".")) in FIELDS:
            is_map = FIELDS[name].kind in ("map", "resources")
            yield Read(name, literal_key(each, parent) if is_map else None), each, parent


def reads_of(syntax: Syntax) -> list[Read]:
    return list(dict.fromkeys(read for read, _, _ in variables_in(syntax)))


def is_plain_read(syntax: Syntax) -> bool:
    """Whether it is a variable, or a named entry of one, and no more."""
    call = syntax.call
    if call.function == "_[_]" and call.arguments[1].constant.HasField("text"):
        syntax = call.arguments[0]
    elif syntax.HasField("select"):
        syntax = syntax.select.operand
    return syntax.ident.name in FIELDS


class Expression:
    def __init__(self, tree: Tree, syntax: Syntax | None = None) -> None:
        self.tree, self.syntax = tree, tree.root if syntax is None else syntax
        self.reads = reads_of(self.syntax)
        self._compiled = environment().deserialize(tree.serialize(self.syntax))
        self._maps = [FIELDS[read.variable].kind in ("map", "resources") for read in self.reads]
        self._too_large = cache(partial(too_large, tree, self.syntax))
        self.evaluate: Callable[..., Any] = lru_cache(_RESULTS_KEPT)(self._evaluate)
        """The value, or a `Failure`, given one input for each of `reads`."""

    def _evaluate(self, *inputs: Any) -> Any:
        data: dict[str, Any] = {}
        text, entries = USUAL_TEXT, USUAL_ENTRIES
        for (variable, key), is_map, value in zip(self.reads, self._maps, inputs, strict=True):
            if is_map:
                data.setdefault(variable, {}).update(value if key is None else () if value is None else {key: value})
            else:
                data[variable] = value
            if type(value) is str:
                text = max(text, len(value))
            elif type(value) is tuple:
                text, entries = max([text, *map(len, chain(*value))]), max(entries, len(value))
        if (text, entries) != (USUAL_TEXT, USUAL_ENTRIES) and self._too_large(_round_up(text), _round_up(entries)):
            return Failure(f"with text of {text:,} characters {TOO_LARGE}")
        try:
            result = self._compiled.eval(data=data)
            value = result.value()
        except (RuntimeError, OverflowError, ValueError) as error:  # too many iterations, or a time out of range
            return failure_of(str(error))
        return failure_of(value) if type(value) is str and result.type() == cel.Type.ERROR else value

    def for_subjects(self) -> Callable[[Subject], Any]:
        evaluate, getters = self.evaluate, [read.from_subject() for read in self.reads]
        if len(getters) == 1:
            [only], call = getters, self.syntax.call
            if call.function in _ORDERINGS and is_plain_read(call.arguments[0]) and not reads_of(call.arguments[1]):
                # Amounts and ages hardly ever repeat, so their results cannot be shared. Mostly they meet a constant.
                compare: Callable[[Any, Any], bool] = _ORDERINGS[call.function]
                constant = Expression(self.tree, call.arguments[1]).evaluate()
                if type(constant) in (float, timedelta) and FIELDS[self.reads[0].variable].kind != "map":
                    return lambda subject: compare(only(subject), constant)
            return lambda subject: evaluate(only(subject))
        inputs = together(getters)
        return lambda subject: evaluate(*inputs(subject))

    def alarms(self) -> Iterator[Callable[[Subject], float]]:
        """For each reading of the clock, when it may next give another answer."""
        for read, syntax, parent in variables_in(self.syntax):
            if since := FIELDS[read.variable].since:
                sides = parent.call.arguments if parent is not None and parent.call.function in _ORDERINGS else ()
                other = next((side for side in sides if side.id != syntax.id), None)
                if other is not None and all(_is_steady(each) for each, _ in walk(other)):
                    yield _crossing(since, Expression(self.tree, other).for_subjects())
                else:
                    yield lambda subject: (subject.cycle.now // _POLL + 1) * _POLL


def _round_up(size: int) -> int:
    return 1 << (size - 1).bit_length()


def failure_of(message: str) -> Failure:
    status, _, rest = message.partition(": ")
    return Failure((rest.removesuffix(f" [{status}]") if status.isupper() else message)[:200])


def _is_steady(syntax: Syntax) -> bool:
    """Whether it reads neither the clock, nor a node, nor the variable of a macro."""
    name = syntax.ident.name
    return not name or (name in FIELDS and not FIELDS[name].since and not Read(name).of_node)


def _crossing(since: Callable[[Subject], float], threshold: Callable[[Subject], Any]) -> Callable[[Subject], float]:
    def alarm(subject: Subject) -> float:
        value = threshold(subject)
        if not isinstance(value, timedelta | datetime):
            return 0.0
        # Just past it, where > and >= agree.
        return since(subject) + (value.total_seconds() if isinstance(value, timedelta) else value.timestamp()) + 0.001

    return alarm
