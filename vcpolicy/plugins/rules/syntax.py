"""CEL's syntax tree. The library hands it out as a protocol buffer, of which this declares the part that we read."""

from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Syntax = Any
"""An `Expr` message: one node of the tree."""

# Field numbers are those of cel.expr's syntax.proto and checked.proto. A star marks a repeated field.
_MESSAGES = {
    "Envelope": "url:1:string value:2:bytes",
    "Checked": "types:3:*Typed source:5:Source root:4:Expr",
    "Parsed": "root:2:Expr source:3:Source",
    "Typed": "id:1:int64 type:2:Type",
    "Type": "primitive:3:int64",
    "Source": "positions:4:*Position",
    "Position": "id:1:int64 offset:2:int64",
    "Expr": "id:2:int64 constant:3:Constant ident:4:Ident select:5:Select call:6:Call "
    "list:7:List map:8:Map loop:9:Loop",
    "Constant": "whole:3:int64 text:6:string data:7:bytes",
    "Ident": "name:1:string",
    "Select": "operand:1:Expr field:2:string test_only:3:bool",
    "Call": "target:1:Expr function:2:string arguments:3:*Expr",
    "List": "elements:1:*Expr",
    "Map": "entries:2:*Entry",
    "Entry": "key:3:Expr value:4:Expr",
    "Loop": "variable:1:string range:2:Expr accumulator:3:string start:4:Expr "
    "condition:5:Expr step:6:Expr result:7:Expr",
}
_PRIMITIVES = {1: "bool", 2: "int", 4: "double", 5: "string"}


def _declare() -> dict[str, Any]:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="cel.proto"), descriptor_pb2.FieldDescriptorProto
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, number, kind in (field.split(":") for field in fields.split()):
            field = message.field.add(name=name, number=int(number))
            field.label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind.lstrip('*')}"
    messages: dict[str, Any] = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return messages


_CLASSES = _declare()


class Tree:
    def __init__(self, serialized: bytes) -> None:
        self._envelope = _CLASSES["Envelope"].FromString(serialized)
        checked = self._envelope.url.endswith("CheckedExpr")
        self._message = message = _CLASSES["Checked" if checked else "Parsed"].FromString(self._envelope.value)
        self.root: Syntax = message.root
        self.offsets: dict[int, int] = {each.id: each.offset for each in message.source.positions}
        self._types = {each.id: _PRIMITIVES.get(each.type.primitive) for each in message.types} if checked else {}

    def primitive(self, syntax: Syntax) -> str | None:
        """Its type, if that is bool, int, double or string."""
        return self._types.get(syntax.id)

    def serialize(self, syntax: Syntax) -> bytes:
        """A part of the tree as an expression of its own."""
        message = type(self._message)()
        message.CopyFrom(self._message)
        message.root.CopyFrom(syntax)
        serialized: bytes = _CLASSES["Envelope"](
            url=self._envelope.url, value=message.SerializeToString()
        ).SerializeToString()
        return serialized


def children(message: Any) -> Iterator[Syntax]:
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from [each] if field.message_type.name == "Expr" else children(each)


def walk(syntax: Syntax, parent: Syntax | None = None) -> Iterator[tuple[Syntax, Syntax | None]]:
    """Each node with its parent."""
    yield syntax, parent
    for child in children(syntax):
        yield from walk(child, syntax)


def literal_key(syntax: Syntax, parent: Syntax | None) -> str | None:
    """The one key that the parent looks up in this map, if the expression spells it out."""
    if parent is None:
        return None
    if parent.HasField("select"):
        return str(parent.select.field)
    function, arguments = parent.call.function, list(parent.call.arguments)
    if function in ("_[_]", "_[?_]", "_?._", "@in"):
        container, key = reversed(arguments) if function == "@in" else arguments
        if container.id == syntax.id and key.constant.HasField("text"):
            return str(key.constant.text)
    return None
