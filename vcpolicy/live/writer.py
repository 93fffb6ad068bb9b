"""The order of writes. What starts jobs goes first and in parallel; status and Events follow."""

import asyncio
import logging
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress

from vcpolicy.live.client import WriteForbidden
from vcpolicy.live.logs import Problems

Write = Callable[[], Awaitable[None]]

URGENT_LANES = 32
STATUS_LANES = 4
# Under unbroken binding one lane writes status anyway after this long, so that it is late but never absent.
STARVED_SECONDS = 5.0
MAX_EVENTS = 50_000


class Writer:
    """Runs each write once. A write that wants another try submits itself again."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._urgent: deque[Write] = deque()
        self._statuses: OrderedDict[Hashable, Write] = OrderedDict()
        self._events: deque[Write] = deque(maxlen=MAX_EVENTS)
        self._urgent_lanes: set[asyncio.Task[None]] = set()
        self._status_lanes: set[asyncio.Task[None]] = set()
        self._calm = asyncio.Event()
        self._calm.set()
        self._busy_since = 0.0
        self._retries = self._statuses_in_flight = 0
        self._closed = False

    @property
    def backlog(self) -> dict[str, int]:
        return {"urgent": len(self._urgent), "status": len(self._statuses), "event": len(self._events)}

    @property
    def calm(self) -> bool:
        """Whether no urgent write is queued, in flight or about to be tried again."""
        return self._calm.is_set() and not self._retries

    def urgent(self, write: Write, first: bool = False) -> None:
        if self._closed:
            return
        (self._urgent.appendleft if first else self._urgent.append)(write)
        if self._calm.is_set():
            self._calm.clear()
            self._busy_since = time.monotonic()
        if len(self._urgent_lanes) < URGENT_LANES:
            self._urgent_lanes.add(asyncio.create_task(self._write_urgent()))

    def retry(self, seconds: float, write: Write) -> None:
        """An urgent write that failed goes first after a pause, in which it holds no lane."""

        def due() -> None:
            self._retries -= 1
            self.urgent(write, first=True)

        self._retries += 1
        asyncio.get_running_loop().call_later(seconds, due)

    def status(self, subject: Hashable, write: Write) -> None:
        """Replaces any write about the same subject that has not started."""
        self._statuses[subject] = write
        self._open_status_lane()

    def event(self, write: Write) -> None:
        self._events.append(write)
        self._open_status_lane()

    async def finish(self, seconds: float) -> None:
        """Let the urgent writes finish, and give the others a moment."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.calm:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                if self._status_lanes:
                    await asyncio.wait(self._status_lanes, timeout=1)

    async def close(self) -> None:
        self._closed = True
        lanes = self._urgent_lanes | self._status_lanes
        for lane in lanes:
            lane.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)

    def _open_status_lane(self) -> None:
        if len(self._status_lanes) < STATUS_LANES and not self._closed:
            self._status_lanes.add(asyncio.create_task(self._write_status()))

    async def _write_urgent(self) -> None:
        while self._urgent:
            await self._run(self._urgent.popleft())
        self._urgent_lanes.discard(asyncio.current_task())
        if not self._urgent_lanes:
            self._calm.set()

    async def _write_status(self) -> None:
        while self._statuses or self._events:
            starved_in = self._busy_since + STARVED_SECONDS - time.monotonic()
            if self._calm.is_set() or (starved_in <= 0 and not self._statuses_in_flight):
                self._statuses_in_flight += 1
                await self._run(self._statuses.popitem(last=False)[1] if self._statuses else self._events.popleft())
                self._statuses_in_flight -= 1
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(starved_in if starved_in > 0 else STARVED_SECONDS / 10):
                        await self._calm.wait()
        self._status_lanes.discard(asyncio.current_task())

    async def _run(self, write: Write) -> None:
        try:
            await write()
        except WriteForbidden:
            pass  # The lease is lost, and this writer is about to be closed.
        except Exception as error:
            self._problems.report(("write", type(error).__name__), "a write failed unexpectedly", logging.ERROR)
