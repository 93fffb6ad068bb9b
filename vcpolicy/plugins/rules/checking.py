"""From the text of an expression to its checked tree, or to an error at a place in that text."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache

from pydantic_core import PydanticCustomError

from vcpolicy.plugins.rules.expressions import Expression, Failure, environment, failure_of, variables_in
from vcpolicy.plugins.rules.fields import FIELDS, resource_name
from vcpolicy.plugins.rules.sizes import TOO_LARGE, too_large
from vcpolicy.plugins.rules.syntax import Tree, walk

_ERROR = re.compile(r"<input>:(-?\d+):(-?\d+): (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '([^']*)'")
_OVERLOAD = re.compile(r"found no matching overload for '([^']*)' applied to '(.*)'")
_OBJECTS = ("pod", "job", "queue", "node")
_LITERAL_FORMS = {"duration": '"90s" or "36h"', "timestamp": '"2026-03-01T09:00:00Z"', "quantity": ""}


def _refusal(message: str, offset: int = 0) -> PydanticCustomError:
    return PydanticCustomError("expression", "{message}", {"offset": max(offset, 0), "message": message})


def _unknown(name: str, offset: int, text: str) -> PydanticCustomError:
    owner, _, field = name.partition(".")
    if re.match(r"\(|\w*\s*\(", text[offset:]) and not field:
        return _refusal(f'unknown function "{name}"', text.rfind(name, 0, offset + len(name)))
    start = text.rfind(owner, 0, offset + len(owner))
    written = ".".join(name.split(".")[:2])
    known = [each for each in FIELDS if each.startswith(f"{owner}.")]
    fields = {each.partition(".")[2].lower(): each for each in known} or {each.lower(): each for each in FIELDS}
    meant = get_close_matches((written.partition(".")[2] if known else written).lower(), fields, 1, 0.7)
    if meant:
        return _refusal(f'unknown field "{written}"; did you mean "{fields[meant[0]]}"?', start)
    if known:
        return _refusal(
            f'unknown field "{written}"; {owner} has {", ".join(each.split(".")[1] for each in known)}', start
        )
    return _refusal(f'unknown name "{written}"; there are {", ".join(_OBJECTS)} and now, and text needs quotes', start)


def _reworded(error: str, text: str) -> PydanticCustomError:
    found = _ERROR.search(error)
    if not found:
        return _refusal(failure_of(error.partition("\n")[0]).message)
    offset = sum(len(line) + 1 for line in text.split("\n")[: max(int(found[1]) - 1, 0)]) + int(found[2]) - 1
    message = found[3].removesuffix(" [INVALID_ARGUMENT]")
    if undeclared := _UNDECLARED.match(message):
        return _unknown(undeclared[1], offset, text)
    if overload := _OVERLOAD.match(message):
        message = f'"{overload[1].replace("_", "").lstrip("@")}" cannot be applied to {overload[2]}'
        if "double" in overload[2] and "int" in overload[2]:
            message += "; amounts are doubles, so write 8.0 for 8, or convert with double()"
        elif "optional" in overload[2]:
            message += '; follow a lookup that has "?" with .orValue(...)'
    return _refusal(message, offset)


def _check_presence_tests(text: str) -> None:
    """The library takes has(job.queue) for job.queue itself, which only the unchecked tree shows."""
    tree = Tree(environment().compile(text, disable_check=True).serialize())
    for syntax, _ in walk(tree.root):
        select = syntax.select
        if select.test_only and (name := f"{select.operand.ident.name.lstrip('.')}.{select.field}") in FIELDS:
            message = f"{name} is always there; has() is for labels and annotations, as in has(job.labels.team)"
            raise _refusal(message, tree.offsets[select.operand.id])


def _check_literals(tree: Tree) -> None:
    """A bad duration or pattern would otherwise fail only when the rule runs."""
    for syntax, _ in walk(tree.root):
        call = syntax.call
        if not (call.arguments and (last := call.arguments[-1]).constant.HasField("text")):
            continue
        if call.function in _LITERAL_FORMS and isinstance(result := Expression(tree, syntax).evaluate(), Failure):
            form = _LITERAL_FORMS[call.function]
            message = f'"{last.constant.text}" is not a {call.function}; write it like {form}'
            raise _refusal(message if form else result.message, tree.offsets[last.id])
        if call.function == "matches":
            probe = Expression(Tree(environment().compile('"".matches(job.name)').serialize()))
            if isinstance(result := probe.evaluate(last.constant.text), Failure):
                raise _refusal(result.message, tree.offsets[last.id])


@lru_cache(maxsize=1024)
def compiled(text: str) -> tuple[Tree, str]:
    """The tree, and the name of the result's type."""
    try:
        expression = environment().compile(text)
    except RuntimeError as error:
        raise _reworded(str(error), text) from None
    tree = Tree(expression.serialize())
    if too_large(tree, tree.root):
        raise _refusal(TOO_LARGE)
    _check_presence_tests(text)
    _check_literals(tree)
    return tree, expression.return_type().name().lower()


def check(text: str, rule: str, readable: Collection[str], results: Collection[str]) -> str:
    """The text, if it reads only `readable` variables and has one of these types. `rule` names the kind."""
    tree, result = compiled(text)
    for (variable, key), syntax, parent in variables_in(tree.root):
        owner = variable.partition(".")[0]
        start = text.rfind(owner, 0, tree.offsets[syntax.id] + len(variable))
        if variable not in readable:
            raise _refusal(f"{rule} cannot read {variable}", start)
        if FIELDS[variable].kind == "resources":
            if key is None or parent is None or parent.select.test_only or parent.call.function == "@in":
                raise _refusal(f'name one resource, as in {variable}["cpu"]; one that is absent is 0.0', start)
            try:
                resource_name(key)
            except ValueError as error:
                raise _refusal(str(error), text.find(key, start + len(variable))) from None
    if result not in results:
        raise _refusal(f"this must be {' or '.join(results)}, but it is {result}")
    return text
