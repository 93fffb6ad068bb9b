"""How the API server addresses and spells objects, lists and watch events."""

import re
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import msgspec

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import Pod

_ROOM_FIELDS = {
    "metadata": ("name", "namespace", "uid", "resourceVersion", "deletionTimestamp", "labels"),
    "spec": ("nodeName", "containers", "initContainers", "resources", "overhead"),
    "status": ("phase",),
}


def path_of(kind: str, key: str = "") -> str:
    """Where the API server keeps a kind's objects, or the one with this key."""
    known = KINDS[kind]
    root = f"/apis/{known.api_version}" if "/" in known.api_version else f"/api/{known.api_version}"
    namespace, _, name = key.rpartition("/")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{known.plural}" + (f"/{quote(name)}" if name else "")


class _Position(msgspec.Struct, rename={"version": "resourceVersion", "rest": "continue"}):
    version: str = ""
    rest: str = ""


class _Page(msgspec.Struct):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class Failure(msgspec.Struct):
    code: int = 500
    message: str = ""


_T = TypeVar("_T")
_DEEPEST = 200
_TOKEN = re.compile(rb'[^"\[\]{}]+|"(?:[^"\\]++|\\.)*+"|.', re.DOTALL)


def _shallow(text: bytes) -> bytes:
    """The JSON with null for whatever is nested more deeply than any field that we read."""
    kept, depth = [], 0
    for token in _TOKEN.findall(text):
        depth += token in (b"[", b"{")
        if depth <= _DEEPEST:
            kept.append(token)
        elif depth == _DEEPEST + 1 and token in (b"]", b"}"):
            kept.append(b"null")
        depth -= token in (b"]", b"}")
    return b"".join(kept)


def _from_deeper(calls: int, decoder: "msgspec.json.Decoder[_T]", text: bytes | msgspec.Raw) -> _T:
    """What decodes this many calls further in leaves room on the stack for whoever decodes it next."""
    return _from_deeper(calls - 1, decoder, text) if calls else decoder.decode(text)


def _decoded(decoder: "msgspec.json.Decoder[_T]", text: bytes | msgspec.Raw) -> _T:
    """The API server stores deeper nesting than Python decodes, and one such object must not end the watch."""
    try:
        return _from_deeper(20, decoder, text)
    except RecursionError:
        return decoder.decode(_shallow(bytes(text)))


decode_page = partial(_decoded, msgspec.json.Decoder(_Page))
decode_event = partial(_decoded, msgspec.json.Decoder(_Event))


class _Name(msgspec.Struct):
    name: str = ""
    namespace: str = ""


class _Named(msgspec.Struct):
    metadata: _Name


def key_of(raw: bytes | msgspec.Raw) -> str:
    named = msgspec.json.decode(raw, type=_Named).metadata
    return f"{named.namespace}/{named.name}" if named.namespace else named.name


def bare_pod(raw: msgspec.Raw) -> bytes | None:
    """The part of an unreadable pod that says how much room it takes on its node."""
    whole = msgspec.json.decode(raw)
    bare = {part: {name: whole.get(part, {}).get(name) for name in names} for part, names in _ROOM_FIELDS.items()}
    try:
        KINDS[Pod.kind].decode(text := msgspec.json.encode(bare))
    except Exception:
        return None
    return text if bare["spec"]["nodeName"] else None
