"""The process: policy, lease, endpoints and signals around one session after another."""

import asyncio
import gc
import signal
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from vcpolicy.live.client import Client
from vcpolicy.live.credentials import Credentials
from vcpolicy.live.lease import Lease
from vcpolicy.live.logs import log
from vcpolicy.live.metrics import Metrics, Standing
from vcpolicy.live.reload import PolicyFile
from vcpolicy.live.session import Session, race
from vcpolicy.live.settings import Settings

# Within the 30 seconds that a pod is given by default.
DRAIN_SECONDS = 20.0


class Service:
    """Raises InputError for a policy or credentials that cannot be used, before anything is sent."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.policy = PolicyFile(settings.policy_file)
        self._credentials = Credentials(settings.target)
        self.metrics = Metrics(self.policy)
        self.session: Session | None = None
        self.stopping = asyncio.Event()
        self._lease: Lease | None = None

    async def run(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if settings.serving.health or settings.serving.metrics:
                from vcpolicy.live.endpoints import endpoints

                await stack.enter_async_context(endpoints(settings.serving, self._faults, self.metrics.registry))
            client = Client(self._credentials, settings.qps, settings.burst, self._may_write)
            await stack.enter_async_context(client)
            if settings.election:
                # A client of its own, so that no backlog of binds stands between the lease and its renewal.
                own = await stack.enter_async_context(Client(self._credentials, may_write=lambda: True))
                self._lease = Lease(own, settings.election, self._plugin_state)
            log.info("policy %s is in force", self.policy.digest)
            await race(self._terms(client), self.policy.follow(self._policy_changed))

    async def _terms(self, client: Client) -> None:
        lease = self._lease
        drained = True
        while not self.stopping.is_set():
            if lease:
                await race(lease.acquire(), self.stopping.wait())
            if self.stopping.is_set():
                break
            self.session = Session(self._settings, client, self.policy, self.metrics, lease.inherited if lease else {})
            try:
                await race(self._term(self.session), self.session.watch(), *([lease.keep()] if lease else []))
                drained = self.session.writer.calm
            finally:
                await self.session.writer.close()
                self.session, self.metrics.standing = None, Standing()
        # A bind that was cut off may still land, and then a successor must not have started yet.
        if lease and lease.held() and drained:
            await lease.release()

    async def _term(self, session: Session) -> None:
        await race(session.cycles(), self.stopping.wait())
        log.info("stopping")
        await session.writer.finish(DRAIN_SECONDS)

    def _may_write(self) -> bool:
        return not self._settings.shadow and (self._lease is None or self._lease.held())

    def _faults(self) -> list[str]:
        return self.session.faults() if self.session else []

    def _plugin_state(self) -> Mapping[str, Any] | None:
        return self.session.plugin_state if self.session else None

    def _policy_changed(self) -> None:
        if self.session:
            self.session.wake()


def serve(settings: Settings) -> None:
    """Schedule until SIGTERM or SIGINT."""
    service = Service(settings)
    gc.freeze()  # What is loaded by now lives for ever, so the collector need not scan it.

    async def main() -> None:
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, service.stopping.set)
        for number in signal.SIGUSR1, signal.SIGUSR2:
            loop.add_signal_handler(number, log.info, "to save what the scheduler sees, run: vcpolicy snapshot")
        await service.run()

    asyncio.run(main())
