"""A loopback proxy in front of the test API server, which injects faults."""

import asyncio
import re
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from tests.live.plane import free_port


@dataclass
class Fault:
    """`effect` is a status to answer with, "lose answer", "hang" or "expire" (410 inside a watch)."""

    request: str
    effect: int | str
    times: float
    headers: dict
    hits: list = field(default_factory=list)


class Proxy:
    def __init__(self, plane):
        self.plane, self.port = plane, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.faults, self.requests, self._watches, self._silenced = [], [], {}, set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def fail(self, request, effect, times=float("inf"), headers=None):
        """Apply an effect to requests whose "METHOD path?query" matches a pattern."""
        self.faults.append(fault := Fault(request, effect, times, headers or {}))
        return fault

    def heal(self):
        self.faults.clear()

    def cut_watches(self):
        for transport in list(self._watches):
            self._loop.call_soon_threadsafe(transport.abort)

    def silence_watches(self, path=".*"):
        """The open watches stay open and never say anything again."""
        self._silenced |= {each for each, watched in list(self._watches.items()) if re.fullmatch(path, watched)}

    async def _start(self):
        connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=self.plane.authority))
        self._upstream = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()

    async def _stop(self):
        await self._runner.cleanup()
        await self._upstream.close()

    def _fault_for(self, line):
        for fault in list(self.faults):
            if len(fault.hits) < fault.times and re.search(fault.request, line):
                fault.hits.append(time.monotonic())
                return fault
        return Fault(line, "", 0, {})

    async def _handle(self, request):
        line, body, transport = f"{request.method} {request.raw_path}", await request.read(), request.transport
        self.requests.append((line, body, time.monotonic()))
        fault = self._fault_for(line)
        if isinstance(fault.effect, int):
            return web.json_response({"message": "injected"}, status=fault.effect, headers=fault.headers)
        if fault.effect == "expire":
            return web.Response(text='{"type":"ERROR","object":{"kind":"Status","code":410,"message":"too old"}}\n')
        if fault.effect == "hang":
            await asyncio.Future()
        with suppress(aiohttp.ClientError, OSError):
            if (response := await self._forward(request, body, fault.effect == "lose answer")) is not None:
                return response
        transport.abort()
        return web.Response()

    async def _forward(self, request, body, lose_answer):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        url, transport = URL(self.plane.url + request.raw_path, encoded=True), request.transport
        async with self._upstream.request(request.method, url, data=body or None, headers=headers) as answer:
            if "watch" not in request.query:
                content = await answer.read()
                return None if lose_answer else web.Response(body=content, status=answer.status)
            response = web.StreamResponse(status=answer.status)
            await response.prepare(request)
            self._watches[transport] = request.path
            try:
                async for chunk in answer.content.iter_any():
                    if transport not in self._silenced:
                        await response.write(chunk)
                if transport in self._silenced:
                    await asyncio.Future()
            finally:
                del self._watches[transport]
            return response
