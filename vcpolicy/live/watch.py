"""One kind's list and watch, resumed after every fault."""

import asyncio
import random
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Protocol, TypeVar
from urllib.parse import quote

import msgspec

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.live.client import NO_ANSWER, ApiError, Client, backoff
from vcpolicy.live.logs import Problems

PAGE_SIZE = 2000
LONGEST_PAUSE_SECONDS = 5.0
ABSENT_KIND_SECONDS = 10.0
# Nothing tells when a resumed watch has replayed what we missed, so it is given this long.
CATCH_UP_SECONDS = 0.25


class _Position(msgspec.Struct, rename={"version": "resourceVersion", "rest": "continue"}):
    version: str = ""
    rest: str = ""


class _Page(msgspec.Struct):
    metadata: _Position
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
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


_decode_page = partial(_decoded, msgspec.json.Decoder(_Page))
_decode_event = partial(_decoded, msgspec.json.Decoder(_Event))


def path_of(kind: str, key: str = "") -> str:
    """Where the API server keeps a kind's objects, or the one with this key."""
    known = KINDS[kind]
    root = f"/apis/{known.api_version}" if "/" in known.api_version else f"/api/{known.api_version}"
    namespace, _, name = key.rpartition("/")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{known.plural}" + (f"/{quote(name)}" if name else "")


async def pages(client: Client, kind: str) -> AsyncIterator[tuple[str, list[msgspec.Raw]]]:
    """A consistent list: its version and a page of objects. The server prepares the next while the caller works."""
    first = f"{path_of(kind)}?limit={PAGE_SIZE}"
    coming = asyncio.create_task(client.call("GET", first))
    try:
        while True:
            page = _decode_page(await coming)
            if rest := page.metadata.rest:
                coming = asyncio.create_task(client.call("GET", f"{first}&continue={quote(rest, safe='')}"))
                await asyncio.sleep(0)
            yield page.metadata.version, page.items or []
            if not rest:
                return
    finally:
        coming.cancel()


class Sink(Protocol):
    def lister(self, kind: str) -> tuple[Callable[[msgspec.Raw], None], Callable[[], None]]:
        """A function that takes each listed object, and one that makes them the kind's whole content."""

    def changed(self, kind: str, raw: msgspec.Raw, deleted: bool) -> None: ...

    def holds(self, kind: str) -> bool: ...


@dataclass
class Watch:
    """The server ends each watch after `seconds`, so one that is silent for longer is dead and is opened again."""

    client: Client
    kind: str
    sink: Sink
    problems: Problems
    seconds: float
    can_do_without: Callable[[str, int], bool]
    on_current: Callable[[], None]

    def __post_init__(self) -> None:
        self.lists = 0
        self.heard = time.monotonic()
        self._current_from = inf
        self._version = ""

    @property
    def current(self) -> bool:
        """Whether, as far as we can tell, the sink has all that the server has."""
        return time.monotonic() >= self._current_from

    async def run(self) -> None:
        failures = 0
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                await self._follow()
            except msgspec.DecodeError as error:
                self._version = ""
                self._failed(f"its answer cannot be read: {error}")
            except ApiError as error:
                # A CRD's objects are deleted before it is, so a refusal of a kind that we hold is a passing fault.
                if self.can_do_without(self.kind, error.status) and not self.sink.holds(self.kind):
                    if error.status == 403:
                        self._report(f"going on without them: {error}")
                    self._listed(self.sink.lister(self.kind)[1], "")
                    await asyncio.sleep(min(ABSENT_KIND_SECONDS, self.seconds))
                    continue
                # Any refusal leads to a new list: after a restore from backup, our version may be ahead of the server.
                if error.status not in (NO_ANSWER, 429):
                    self._version = ""
                routine = error.status in (410, 429) and failures < 3
                self._failed("" if routine else str(error))
            failures = 0 if time.monotonic() - started >= 1 and self.current else failures + 1
            if failures:
                await asyncio.sleep(backoff(failures, LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1))

    def _failed(self, why: str) -> None:
        self._current_from = inf
        if why:
            self._report(why)

    def _report(self, why: str) -> None:
        self.problems.report(("watch", self.kind), f"cannot watch {KINDS[self.kind].plural}: {why}")

    def _current_in(self, seconds: float) -> None:
        if self._current_from == inf:
            self._current_from = time.monotonic() + seconds
            asyncio.get_running_loop().call_later(seconds + 0.001, self.on_current)

    async def _list(self) -> None:
        take, finish = self.sink.lister(self.kind)
        async for version, items in pages(self.client, self.kind):  # noqa: B007
            for raw in items:
                take(raw)
            self.heard = time.monotonic()
        self._listed(finish, version)

    def _listed(self, finish: Callable[[], None], version: str) -> None:
        finish()
        self._version, self.heard = version, time.monotonic()
        self.lists += 1
        self._current_in(0)

    async def _follow(self) -> None:
        seconds = max(round(self.seconds * random.uniform(0.7, 1)), 1)
        query = f"watch=1&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={self._version}"
        silence = seconds + min(self.seconds, 5)
        async with aclosing(self.client.lines(f"{path_of(self.kind)}?{query}", silence)) as batches:
            async for lines in batches:
                for line in lines:
                    event = _decode_event(line)
                    if event.type == "ERROR":
                        failure = msgspec.json.decode(event.object, type=_Failure)
                        raise ApiError(failure.code, failure.message)
                    if event.type != "BOOKMARK":
                        self.sink.changed(self.kind, event.object, event.type == "DELETED")
                if lines:
                    self._version, self.heard = _decode_page(event.object).metadata.version, time.monotonic()
                self._current_in(CATCH_UP_SECONDS)
        self.heard = time.monotonic()
        self.problems.end(("watch", self.kind), f"watching {KINDS[self.kind].plural} again")
