"""`/healthz` and `/metrics`."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest

from vcpolicy.errors import InputError
from vcpolicy.live.settings import Serving


@dataclass
class _Collected:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@asynccontextmanager
async def endpoints(
    serving: Serving, faults: Callable[[], list[str]], registry: CollectorRegistry
) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        found = faults()
        return web.Response(status=500 if found else 200, text="\n".join(found) or "ok")

    async def metrics(_: web.Request) -> web.Response:
        # Read here, where the store holds still. The text takes longest, and must not hold up binds or the lease.
        text = await asyncio.to_thread(generate_latest, _Collected(list(registry.collect())))
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    routes: dict[tuple[str, int], list[web.RouteDef]] = {}
    for address, route in (
        (serving.health, web.get("/healthz", health)),
        (serving.metrics, web.get("/metrics", metrics)),
    ):
        if address:
            routes.setdefault(address, []).append(route)
    async with AsyncExitStack() as stack:
        for (host, port), served in routes.items():
            application = web.Application()
            application.add_routes(served)
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            tls = _tls(serving.health_certificate) if (host, port) == serving.health else None
            try:
                await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
            except OSError as error:
                raise InputError.at("", f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield


def _tls(files: tuple[str, str] | None) -> ssl.SSLContext | None:
    if not files:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(*files)
    except OSError as error:
        raise InputError.at(files[0], f"cannot load this certificate with the key {files[1]}: {error}") from None
    return context
