"""One kind's list and watch, resumed after every fault."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from math import inf
from typing import Protocol
from urllib.parse import quote

import msgspec

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.live.client import NO_ANSWER, ApiError, Client, backoff
from vcpolicy.live.logs import Problems
from vcpolicy.live.wire import Failure, decode_event, decode_page, path_of

PAGE_SIZE = 2000
LONGEST_PAUSE_SECONDS = 5.0
ABSENT_KIND_SECONDS = 10.0
# Nothing tells when a resumed watch has replayed what we missed, so it is given this long.
CATCH_UP_SECONDS = 0.25
# A watch that was open for this long has worked, however it ends.
STEADY_SECONDS = 1.0
# A server that was out of reach for this long may have been restored from a backup. It would then accept our version,
# which it has not reached, and keep silent.
OUTAGE_SECONDS = 3.0


async def pages(client: Client, kind: str) -> AsyncIterator[tuple[str, list[msgspec.Raw]]]:
    """A consistent list: its version and a page of objects. The server prepares the next while the caller works."""
    first = f"{path_of(kind)}?limit={PAGE_SIZE}"
    coming = asyncio.create_task(client.call("GET", first))
    try:
        while True:
            page = decode_page(await coming)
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
        self.lists, self.loaded = 0, False
        self.heard = time.monotonic()
        self._current_from = self._opened = self._lost = inf
        self._version = ""

    @property
    def current(self) -> bool:
        """Whether, as far as we can tell, the sink has all that the server has."""
        return time.monotonic() >= self._current_from

    @property
    def _resumable(self) -> bool:
        return bool(self._version) and time.monotonic() < self._lost + OUTAGE_SECONDS

    async def run(self) -> None:
        failures = 0
        while True:
            self._opened = inf
            try:
                if not self._resumable:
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
                if error.status == NO_ANSWER:
                    self._lost = min(self._lost, time.monotonic())
                elif error.status != 429:
                    self._version = ""
                routine = error.status in (410, 429) and failures < 3
                self._failed("" if routine else str(error))
            steady = time.monotonic() - self._opened >= STEADY_SECONDS
            failures = int(not self.current) if steady else failures + 1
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
        self.lists += 1

    def _listed(self, finish: Callable[[], None], version: str) -> None:
        finish()
        self._version, self.heard, self.loaded = version, time.monotonic(), True
        self._lost = inf
        self._current_in(0)

    async def _follow(self) -> None:
        seconds = max(round(self.seconds * random.uniform(0.7, 1)), 1)
        query = f"watch=1&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={self._version}"
        silence = seconds + min(self.seconds, 5)
        async with aclosing(self.client.lines(f"{path_of(self.kind)}?{query}", silence)) as batches:
            async for lines in batches:
                if not self._resumable:  # A server that is starting holds the request until it is ready.
                    return
                self._opened, self._lost = min(self._opened, time.monotonic()), inf
                for line in lines:
                    event = decode_event(line)
                    if event.type == "ERROR":
                        failure = msgspec.json.decode(event.object, type=Failure)
                        raise ApiError(failure.code, failure.message)
                    if event.type != "BOOKMARK":
                        self.sink.changed(self.kind, event.object, event.type == "DELETED")
                if lines:
                    self._version, self.heard = decode_page(event.object).metadata.version, time.monotonic()
                self._current_in(CATCH_UP_SECONDS)
        self.heard = time.monotonic()
        self.problems.end(("watch", self.kind), f"watching {KINDS[self.kind].plural} again")
