"""An expression over all nodes at once.

CEL evaluates each part that reads only the pod's side, or only the nodes', once for each distinct input. Where two such
parts meet in arithmetic, a comparison or logic, numpy combines them. Any other meeting goes back to CEL, which is asked
about each distinct combination.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vcpolicy.api import Domains, Load, NodeTable, scale_of
from vcpolicy.plugins.rules.expressions import Expression, Failure, is_plain_read, reads_of
from vcpolicy.plugins.rules.fields import USAGE, Read, Subject, resource_name
from vcpolicy.plugins.rules.syntax import Syntax, Tree

Values = tuple[Any, Any]
"""A value for each node, or one for all; and where there is none, likewise, or None if that is nowhere."""


@dataclass(frozen=True)
class Moving:
    """Values that depend on how full the nodes are."""

    values: Callable[[Load], Any]
    checked: Callable[[Load], Values] | None
    """The values with their failures, if they can have any."""

    @staticmethod
    def fallible(checked: Callable[[Load], Values]) -> "Moving":
        return Moving(lambda load: checked(load)[0], checked)

    def at(self, load: Load) -> Values:
        return self.checked(load) if self.checked else (self.values(load), None)


class Operation(NamedTuple):
    values: Callable[..., Any]
    checked: Callable[..., Values]
    """For operands that may have failed."""


Column = Values | Moving
Report = Callable[[Failure], object]


class Scope(NamedTuple):
    inputs: Sequence[Any]
    nodes: NodeTable
    report: Report


Term = Callable[[Scope], Column]

_DTYPES = {"bool": np.bool_, "int": np.int64, "double": np.float64, "string": np.object_}
_ARITHMETIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("_+_", 2): np.add,
    ("_-_", 2): np.subtract,
    ("_*_", 2): np.multiply,
    ("_/_", 2): np.divide,
    ("-_", 1): np.negative,
    ("math.abs", 1): np.abs,
    ("math.floor", 1): np.floor,
    ("math.ceil", 1): np.ceil,
    # Not np.minimum, which treats NaN otherwise.
    ("math.@min", 2): lambda left, right: np.where(right < left, right, left),
    ("math.@max", 2): lambda left, right: np.where(right > left, right, left),
}
_ORDERINGS = {"_<_": np.less, "_<=_": np.less_equal, "_>_": np.greater, "_>=_": np.greater_equal}
_BY_CONSTANT: dict[str, Callable[..., Any]] = {
    "_%_": np.fmod,
    "_/_": lambda left, right: (left - np.fmod(left, right)) // right,
}
"""For integers. CEL rounds towards zero."""
_EQUALITIES = {"_==_": np.equal, "_!=_": np.not_equal}


def _either(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left | right


def _strict(function: Callable[..., Any]) -> Operation:
    def checked(first: Values, second: Values | None = None) -> Values:
        if second is None:
            return function(first[0]), first[1]
        return function(first[0], second[0]), _either(first[1], second[1])

    return Operation(function, checked)


def _logical(decisive: bool, left: Values, right: Values) -> Values:
    """As in CEL, an operand that settles the result makes up for a failure of the other."""
    failed = _either(left[1], right[1])
    one, other = ((values == decisive) & (True if bad is None else ~bad) for values, bad in (left, right))
    return (one | other) == decisive, None if failed is None else failed & ~(one | other)


def _conditional(condition: Values, then: Values, otherwise: Values) -> Values:
    failed = condition[1]
    if then[1] is not None or otherwise[1] is not None:
        failed = _either(failed, np.where(condition[0], *(False if b is None else b for _, b in (then, otherwise))))
    return np.where(condition[0], then[0], otherwise[0]), failed


_CONDITIONAL = Operation(np.where, _conditional)
_LOGIC = {
    "!_": _strict(np.logical_not),
    "_&&_": Operation(np.logical_and, partial(_logical, False)),
    "_||_": Operation(np.logical_or, partial(_logical, True)),
}


def _taker(array: Any) -> Callable[[Load], Any]:
    return (lambda load: load.take(array)) if np.ndim(array) else lambda _: array


def _moving(column: Column) -> Moving:
    if isinstance(column, Moving):
        return column
    values, failed = map(_taker, column)
    return Moving(values, None if column[1] is None else lambda load: (values(load), failed(load)))


def combined(operation: Operation, columns: Sequence[Column]) -> Column:
    if not any(isinstance(column, Moving) for column in columns):
        values, failed = operation.checked(*columns)
        return values, failed if failed is not None and failed.any() else None
    parts = [_moving(column) for column in columns]
    if any(part.checked for part in parts):
        return Moving.fallible(lambda load: operation.checked(*[part.at(load) for part in parts]))
    function, calls = operation.values, [part.values for part in parts]
    if len(calls) == 2:
        left, right = calls
        return Moving(lambda load: function(left(load), right(load)), None)
    return Moving(lambda load: function(*[call(load) for call in calls]), None)


def _divides(tree: Tree, syntax: Syntax) -> bool:
    """Whether it is a division by a constant of 1 or more, or its remainder, which cannot fail."""
    if syntax.call.function not in _BY_CONSTANT or reads_of(divisor := syntax.call.arguments[1]):
        return False
    return type(value := Expression(tree, divisor).evaluate()) is int and value >= 1


def _truncated(column: Column, report: Report) -> Moving:
    """int() of doubles."""
    doubles = _moving(column)

    def at(load: Load) -> Values:
        values, failed = doubles.at(load)
        if (beyond := ~(np.abs(values) < 2.0**63)).any():
            report(Failure("double out of int64 range"))
            values, failed = np.where(beyond, 0, values), _either(failed, beyond)
        return np.asarray(values, np.int64), failed

    return Moving.fallible(at)


def _operation(tree: Tree, syntax: Syntax) -> Operation | None:
    """numpy's equal of a CEL call, where there is one. Most integer arithmetic has none: it fails on overflow."""
    function, kinds = syntax.call.function, [tree.primitive(argument) for argument in syntax.call.arguments]
    operands = set(kinds)
    if (function, kinds) == ("double", ["int"]):
        return _strict(partial(np.asarray, dtype=np.float64))
    if operands == {"int"} and _divides(tree, syntax):
        return _strict(_BY_CONSTANT[function])
    if operands == {"double"} and (function, len(kinds)) in _ARITHMETIC:
        return _strict(_ARITHMETIC[function, len(kinds)])
    if operands in ({"double"}, {"int"}) and function in _ORDERINGS:
        return _strict(_ORDERINGS[function])
    if len(operands) == 1 and None not in operands and function in _EQUALITIES:
        return _strict(_EQUALITIES[function])
    if operands == {"bool"} and function in _LOGIC:
        return _LOGIC[function]
    return _CONDITIONAL if function == "_?_:_" and operands <= {"bool", "int", "double"} else None


def _arrays(results: list[Any], kind: str, report: Report) -> Values:
    failures = dict.fromkeys(result for result in results if type(result) is Failure)
    if not failures:
        return np.array(results, _DTYPES[kind]), None
    for failure in failures:
        report(failure)
    failed = [type(result) is Failure for result in results]
    values = [0 if bad else result for result, bad in zip(results, failed, strict=True)]
    return np.array(values, _DTYPES[kind]), np.array(failed)


def _usage(read: Read) -> Callable[[Load], Any]:
    name = resource_name(read.key or "")
    scale = float(scale_of(name))
    if read.variable == "pod.requests":
        return lambda load: load.request.amounts.get(name, 0) / scale

    used = read.variable == "node.used"

    def before_the_pod(load: Load) -> Any:
        free, copies = load.world.free[name], load.copies
        if load.nodes is not None:
            free = free[load.nodes]
        if (type(copies) is not int or copies > 1) and (amount := load.request.amounts.get(name)):
            free = free - amount * (copies - 1)
        return (load.capacity(name) - free if used else free) / scale

    return before_the_pod


class Program:
    """`value` where `when` holds, else `otherwise`. Subjects with equal `inputs` have the same column."""

    def __init__(self, when: Tree, value: Tree, otherwise: bool | float) -> None:
        reads = [*reads_of(when.root), *reads_of(value.root)]
        self.moves = any(read.variable in USAGE for read in reads)
        # A load knows the request, so pods of all sizes can share one statement.
        self._of_load = (*USAGE, "pod.requests") if self.moves else ()
        self.inputs: list[Callable[[Subject], Hashable]] = []
        self._terms = [self._term(when, when.root), self._term(value, value.root)]
        self._otherwise: Values = (np.array(otherwise)[()], None)

    def column(self, scope: Scope) -> Column:
        with np.errstate(all="ignore"):
            when, value = (term(scope) for term in self._terms)
            if not isinstance(when, Moving) and when[1] is None and np.all(when[0]):
                return value
            return combined(_CONDITIONAL, (when, value, self._otherwise))

    def _side(self, read: Read) -> str:
        return "load" if read.variable in self._of_load else "node" if read.of_node else "subject"

    def _input(self, get: Callable[[Subject], Hashable]) -> int:
        self.inputs.append(get)
        return len(self.inputs) - 1

    def _term(self, tree: Tree, syntax: Syntax) -> Term:
        reads, kind = reads_of(syntax), tree.primitive(syntax)
        assert kind is not None
        sides, call = {self._side(read) for read in reads}, syntax.call
        if sides <= {"subject"}:
            get = Expression(tree, syntax).for_subjects()
            place, constant = (self._input(get), None) if reads else (None, Expression(tree, syntax).evaluate())
            return lambda scope: _one(constant if place is None else scope.inputs[place], kind, scope.report)
        if sides == {"load"} and is_plain_read(syntax):
            amounts = Moving(_usage(reads[0]), None)
            return lambda _: amounts
        if "load" in sides and call.function == "int" and tree.primitive(call.arguments[0]) == "double":
            doubles = self._term(tree, call.arguments[0])
            return lambda scope: _truncated(doubles(scope), scope.report)
        operation = _operation(tree, syntax)
        if operation is None or sides == {"node"}:
            return self._by_cel(Expression(tree, syntax), kind)
        terms = [self._term(tree, argument) for argument in call.arguments]
        return lambda scope: combined(operation, [term(scope) for term in terms])

    def _by_cel(self, expression: Expression, kind: str) -> Term:
        reads = {side: [r for r in expression.reads if self._side(r) == side] for side in ("subject", "node", "load")}
        places = [self._input(read.getter()) for read in reads["subject"]]
        of_node, of_load = [read.getter() for read in reads["node"]], [_usage(read) for read in reads["load"]]
        by_side = [read for group in reads.values() for read in group]
        order = [by_side.index(read) for read in expression.reads]

        def alike(nodes: NodeTable) -> Domains[tuple[Hashable, ...]]:
            return Domains.by([tuple([get(node) for get in of_node]) for node in nodes.nodes])

        def evaluate(*inputs: Any) -> Any:
            return expression.evaluate(*[inputs[place] for place in order])

        def spread(distinct: list[Any], of: Any, report: Report) -> Values:
            values, failed = _arrays(distinct, kind, report)
            return values[of], None if failed is None else failed[of]

        def of_nodes_alone(nodes: NodeTable) -> tuple[Values, list[Failure]]:
            classes, failures = nodes.derived[alike], list[Failure]()
            return spread([evaluate(*each) for each in classes.values], classes.of, failures.append), failures

        def term(scope: Scope) -> Column:
            if not (places or of_load):
                (values, failed), failures = scope.nodes.derived[of_nodes_alone]
                for failure in failures:
                    scope.report(failure)
                return values, failed
            classes, given = scope.nodes.derived[alike], [scope.inputs[place] for place in places]
            if not of_load:
                return spread([evaluate(*given, *each) for each in classes.values], classes.of, scope.report)

            def at(load: Load) -> Values:
                if len(of_load) == 1 and not of_node:
                    distinct, of = np.unique(amounts := of_load[0](load), return_inverse=True)
                    results = [evaluate(*given, amount) for amount in distinct.tolist()]
                    return spread(results, of.reshape(np.shape(amounts)), scope.report)
                columns = np.broadcast_arrays(load.take(classes.of), *[amounts(load) for amounts in of_load])
                rows = Domains.by(zip(*[column.ravel().tolist() for column in columns], strict=True))
                results = [evaluate(*given, *classes.values[node], *amounts) for node, *amounts in rows.values]
                return spread(results, rows.of.reshape(columns[0].shape), scope.report)

            return Moving.fallible(at)

        return term


def _one(result: Any, kind: str, report: Report) -> Values:
    if type(result) is Failure:
        report(result)
        return np.zeros((), _DTYPES[kind]), np.True_
    return np.array(result, _DTYPES[kind]), None
