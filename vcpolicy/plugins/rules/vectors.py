"""An expression over all nodes at once.

CEL evaluates each part that reads only the pod's side, or only the nodes', once for each distinct input. Where two such
parts meet in arithmetic, a comparison or logic, numpy combines them. Any other meeting goes back to CEL, which is asked
about each distinct combination.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from vcpolicy.api import Domains, Load, NodeTable, scale_of
from vcpolicy.plugins.rules.expressions import Expression, Failure, reads_of
from vcpolicy.plugins.rules.fields import USAGE, Read, Subject, resource_name
from vcpolicy.plugins.rules.syntax import Syntax, Tree

Values = tuple[Any, Any]
"""A value for each node, or one for all; and where there is none, likewise, or None if that is nowhere."""


@dataclass(frozen=True)
class Moving:
    """Values that depend on how full the nodes are."""

    at: Callable[[Load], Values]
    can_fail: bool


Column = Values | Moving
Report = Callable[[Failure], object]


class Scope(NamedTuple):
    inputs: Sequence[Any]
    nodes: NodeTable
    report: Report


Term = Callable[[Scope], Column]

_DTYPES = {"bool": np.bool_, "int": np.int64, "double": np.float64, "string": np.object_}
_ARITHMETIC = {"_+_": np.add, "_-_": np.subtract, "_*_": np.multiply, "_/_": np.divide, "-_": np.negative}
_ORDERINGS = {"_<_": np.less, "_<=_": np.less_equal, "_>_": np.greater, "_>=_": np.greater_equal}
_EQUALITIES = {"_==_": np.equal, "_!=_": np.not_equal}


def _either(left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else left | right


def _strict(function: Callable[..., Any], first: Values, second: Values | None = None) -> Values:
    if second is None:
        return function(first[0]), first[1]
    return function(first[0], second[0]), _either(first[1], second[1])


def _logical(decisive: bool, left: Values, right: Values) -> Values:
    """As in CEL, an operand that settles the result makes up for a failure of the other."""
    failed = _either(left[1], right[1])
    if failed is None:
        return (left[0] | right[0] if decisive else left[0] & right[0]), None
    one, other = ((values == decisive) & (True if bad is None else ~bad) for values, bad in (left, right))
    return (one | other) == decisive, failed & ~(one | other)


def _conditional(condition: Values, then: Values, otherwise: Values) -> Values:
    failed = condition[1]
    if then[1] is not None or otherwise[1] is not None:
        failed = _either(failed, np.where(condition[0], *(False if b is None else b for _, b in (then, otherwise))))
    return np.where(condition[0], then[0], otherwise[0]), failed


def _moving(column: Column) -> Moving:
    if isinstance(column, Moving):
        return column
    if not any(map(np.ndim, column)):
        return Moving(lambda _: column, column[1] is not None)
    values, failed = column
    return Moving(lambda load: (_taken(values, load), _taken(failed, load)), failed is not None)


def _taken(array: Any, load: Load) -> Any:
    return load.take(array) if getattr(array, "ndim", 0) else array


def combined(operation: Callable[..., Values], columns: Sequence[Column]) -> Column:
    if not any(isinstance(column, Moving) for column in columns):
        values, failed = operation(*columns)
        return values, failed if failed is not None and failed.any() else None
    parts = [_moving(column) for column in columns]
    can_fail, calls = any(part.can_fail for part in parts), [part.at for part in parts]
    if len(calls) == 2:
        left, right = calls
        return Moving(lambda load: operation(left(load), right(load)), can_fail)
    return Moving(lambda load: operation(*[call(load) for call in calls]), can_fail)


def _operation(function: str, operands: set[str | None]) -> Callable[..., Values] | None:
    """numpy's equal of a CEL function, where there is one. Integer arithmetic has none: it fails on overflow."""
    if operands == {"double"} and function in _ARITHMETIC:
        return partial(_strict, _ARITHMETIC[function])
    if operands in ({"double"}, {"int"}) and function in _ORDERINGS:
        return partial(_strict, _ORDERINGS[function])
    if len(operands) == 1 and None not in operands and function in _EQUALITIES:
        return partial(_strict, _EQUALITIES[function])
    if operands == {"bool"} and function == "!_":
        return partial(_strict, np.logical_not)
    if operands == {"bool"} and function in ("_&&_", "_||_"):
        either = partial(_logical, function == "_||_")
        return lambda *columns: reduce(either, columns)
    return _conditional if function == "_?_:_" and operands <= {"bool", "int", "double"} else None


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
        return lambda load: np.float64(load.request.amounts.get(name, 0) / scale)

    def free(load: Load) -> Any:
        """Before the pod arrives."""
        free, amount = load.take(load.world.free[name]), load.request.amounts.get(name)
        return (
            free - amount * (load.copies - 1) if amount and (type(load.copies) is not int or load.copies > 1) else free
        )

    if read.variable == "node.free":
        return lambda load: free(load) / scale
    return lambda load: (load.capacity(name) - free(load)) / scale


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
            return combined(_conditional, (when, value, self._otherwise))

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
        looked_up = syntax.select.operand if syntax.HasField("select") else None
        if call.function == "_[_]" and call.arguments[1].constant.HasField("text"):
            looked_up = call.arguments[0]
        if looked_up is not None and looked_up.ident.name in self._of_load:
            amounts = _usage(reads[0])
            return lambda _: Moving(lambda load: (amounts(load), None), False)
        operation = _operation(call.function, {tree.primitive(argument) for argument in call.arguments})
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
                column: Values
                column, failures = scope.nodes.derived[of_nodes_alone]
                for failure in failures:
                    scope.report(failure)
                return column
            classes, given = scope.nodes.derived[alike], [scope.inputs[place] for place in places]
            if not of_load:
                return spread([evaluate(*given, *each) for each in classes.values], classes.of, scope.report)

            def at(load: Load) -> Values:
                columns = np.broadcast_arrays(load.take(classes.of), *[amounts(load) for amounts in of_load])
                rows = Domains.by(zip(*[column.ravel().tolist() for column in columns], strict=True))
                results = [evaluate(*given, *classes.values[node], *amounts) for node, *amounts in rows.values]
                return spread(results, rows.of.reshape(columns[0].shape), scope.report)

            return Moving(at, True)

        return term


def _one(result: Any, kind: str, report: Report) -> Values:
    if type(result) is Failure:
        report(result)
        return np.zeros((), _DTYPES[kind]), np.True_
    return np.array(result, _DTYPES[kind]), None
