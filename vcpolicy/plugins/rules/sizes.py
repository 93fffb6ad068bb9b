"""An upper bound on the memory that an expression takes. The library sets none, and each step can double it."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from vcpolicy.plugins.rules.fields import FIELDS
from vcpolicy.plugins.rules.syntax import Syntax, Tree, children

MAX_BUILT = 64 << 20
TOO_LARGE = f"it could build more than the limit of {MAX_BUILT >> 20} MiB of text and lists"
USUAL_TEXT, USUAL_ENTRIES = 256, 32
"""Validation takes each text that a rule reads to be this long, and each map to have this many entries."""

# The library's own limits, and what a value takes in it.
_MOST_STEPS, _LONGEST_RANGE, _LONGEST_NUMBER, _VALUE_BYTES = 10_000, 1_000_000, 1_400, 24
_ELEMENT = ("_[_]", "_[?_]", "_?._", "first", "last")
_CHOICE = ("_?_:_", "or", "orValue", "value", "optional.of", "optional.ofNonZeroValue", "dyn")


class _Size(NamedTuple):
    lengths: tuple[int, ...] = ()
    """Of a list or map, then of those inside it."""
    text: int = 0

    @property
    def bytes(self) -> int:
        return prod(max(length, 1) for length in self.lengths) * (self.text + _VALUE_BYTES)

    @property
    def length(self) -> int:
        return self.lengths[0] if self.lengths else 0

    @property
    def element(self) -> "_Size":
        return _Size(self.lengths[1:], self.text)


def _widest(sizes: Iterable[_Size]) -> _Size:
    lengths, texts = zip(_Size(), *sizes, strict=True)
    return _Size(tuple(map(max, zip_longest(*lengths, fillvalue=0))), max(texts))


def _result(syntax: Syntax, operands: list[_Size]) -> _Size:
    """Of a call that builds its result."""
    (first, *rest), widest, arguments = operands or [_Size()], _widest(operands), syntax.call.arguments
    match syntax.call.function:
        case "_+_":
            length = (first.length + rest[0].length,) if widest.lengths else ()
            return _Size(length + widest.lengths[1:], first.text + rest[0].text)
        case "replace":
            return _Size((), (first.text + 1) * (rest[1].text + (not arguments[0].constant.text)) + first.text)
        case "split":
            return _Size((first.text + 1,), first.text)
        case "join":
            return _Size((), first.length * sum(each.text for each in operands))
        case "format":
            return _Size((), first.text + rest[0].length * _LONGEST_NUMBER + 4 * rest[0].bytes)
        case "strings.quote":
            return _Size((), 2 * first.text + 2)
        case "flatten":
            inner = first.lengths[1:]
            return _Size(
                (first.bytes // (first.text + _VALUE_BYTES), *[max(inner, default=0)] * len(inner)), first.text
            )
        case "lists.range":
            return _Size((min(abs(arguments[0].constant.whole) or _LONGEST_RANGE, _LONGEST_RANGE),))
        case "string":
            return _Size((), max(first.text, 32))
    return widest


class _Estimate:
    def __init__(self, tree: Tree, text: int, entries: int) -> None:
        self._tree, self._text, self._entries = tree, text, entries
        self.built = 0

    def of(self, syntax: Syntax, names: Mapping[str, _Size], times: int) -> _Size:
        """The size of a part that is evaluated so many times."""
        if name := syntax.ident.name.lstrip("."):
            kind = FIELDS[name].kind if name in FIELDS else ""
            return names.get(name) or _Size(
                (self._entries,) * (kind == "map"), self._text * (kind in ("map", "string"))
            )
        if syntax.HasField("constant"):
            return _Size((), len(syntax.constant.text.encode() or syntax.constant.data))
        if syntax.HasField("loop"):
            return self._of_loop(syntax.loop, names, times)
        operands, function = [self.of(each, names, times) for each in children(syntax)], syntax.call.function
        if self._tree.primitive(syntax) in ("bool", "int", "double"):
            self.built += times * _widest(operands).length  # Searching a list takes time, if no memory.
            return _Size()
        if syntax.HasField("select") or function in _ELEMENT:
            return operands[0].element
        if function in _CHOICE:
            return _widest(operands)
        widest = _widest(operands)
        size = _result(syntax, operands) if function else _Size((len(operands), *widest.lengths), widest.text)
        # The pieces of a text are together no longer than it. Finding repeats compares all pairs.
        cost = size.length * (_VALUE_BYTES + 1) if function == "split" else size.bytes
        self.built += times * (cost + size.length**2 * (function == "distinct"))
        return size

    def _of_loop(self, loop: Syntax, names: Mapping[str, _Size], times: int) -> _Size:
        """A macro. All that gather a list add to an empty one; `cel.bind` makes no step."""
        over, gathered = self.of(loop.range, names, times), self.of(loop.start, names, times)
        if steps := min(over.length, _MOST_STEPS):
            inside = {**names, loop.variable: over.element, loop.accumulator: gathered}
            step = self.of(loop.step, inside, min(times * steps, _MOST_STEPS))
            gathered = _Size((steps * step.length, *step.lengths[1:]), step.text) if step.lengths else step
        return self.of(loop.result, {**names, loop.accumulator: gathered}, times)


def too_large(tree: Tree, syntax: Syntax, text: int = USUAL_TEXT, entries: int = USUAL_ENTRIES) -> bool:
    """Whether it could pass the limit, with inputs of no longer text and no more entries than this."""
    estimate = _Estimate(tree, text, entries)
    estimate.of(syntax, {}, 1)
    return estimate.built > MAX_BUILT
