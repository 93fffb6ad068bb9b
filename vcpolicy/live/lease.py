"""Leader election on a Lease, by the rules of Kubernetes' own clients, so that we and Volcano exclude each other."""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from vcpolicy.live.client import ApiError, Client
from vcpolicy.live.logs import Problems, log

State = Mapping[str, Any]

STATE_ANNOTATION = "vcpolicy/plugin-state"
LARGEST_STATE = 128 << 10


@dataclass(frozen=True)
class Election:
    name: str = "volcano"
    namespace: str = "volcano-system"
    duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0

    @property
    def path(self) -> str:
        namespace, name = quote(self.namespace, safe=""), quote(self.name, safe="")
        return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"


def state_in(lease: Mapping[str, Any]) -> State:
    """The plugins' state, which rides on the Lease so that it outlives a leader and a snapshot can read it."""
    try:
        return msgspec.json.decode(lease["metadata"]["annotations"][STATE_ANNOTATION], type=dict[str, Any])
    except (KeyError, msgspec.DecodeError):
        return {}


class Lease:
    """Only this machine's monotonic clock is trusted: another holder's lease runs from when we saw it change."""

    def __init__(self, client: Client, election: Election, state: Callable[[], State | None] = lambda: None) -> None:
        self.inherited: State = {}
        """What the plugins of the last leader had saved."""
        self._state = state
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._client, self._election = client, election
        self._title = f"{election.namespace}/{election.name}"
        self._path = election.path
        self._held_until = -math.inf
        self._seen: dict[str, Any] = {}
        self._seen_at = -math.inf
        self._problems = Problems()

    def held(self) -> bool:
        """Turns false by the clock alone, so a process that was paused writes nothing when it wakes."""
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        while not await self._try(self._election.renew_deadline):  # noqa: ASYNC110
            await asyncio.sleep(self._election.retry_period * random.uniform(1, 1.2))
        log.info("leading: lease %s is held as %s", self._title, self.identity)

    async def keep(self) -> None:
        """Renew the lease, and return once it is lost."""
        while True:
            await asyncio.sleep(min(self._election.retry_period, self._held_until - time.monotonic()))
            if not self.held():
                break
            # Half of the time at most, so that one hung connection leaves room for another try.
            ends = self._held_until
            await self._try(min(ends - time.monotonic(), self._election.renew_deadline / 2))
            if time.monotonic() >= ends:
                self._held_until = -math.inf  # Writes have been dropped meanwhile, so this term cannot go on.
        log.warning("lost lease %s: nothing is written until it is won again", self._title)

    async def release(self) -> None:
        """Let a standby take over at once. Call it only when no write is in flight."""
        self._held_until = -math.inf
        try:
            async with asyncio.timeout(self._election.retry_period):
                lease = await self._client.read(self._path)
                if lease["spec"].get("holderIdentity") == self.identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _now()}
                    await self._client.call("PUT", self._path, lease)
                    log.info("released lease %s", self._title)
        except (ApiError, TimeoutError) as error:
            log.warning("could not release lease %s, so it will run out: %s", self._title, str(error) or "timed out")

    async def _try(self, seconds: float) -> bool:
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                won = await self._claim()
        except (ApiError, TimeoutError) as error:
            if not isinstance(error, ApiError) or error.status != 409:
                self._problems.report("reach", f"cannot update lease {self._title}: {str(error) or 'timed out'}")
            return False
        self._problems.end("reach", f"lease {self._title} can be reached again")
        self._held_until = started + self._election.renew_deadline if won else -math.inf
        return won

    async def _claim(self) -> bool:
        try:
            lease = await self._client.read(self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            # Deleting the Lease does not stop its holder at once, so what we last saw of it still counts.
            if self._taken():
                return False
            metadata = {"name": self._election.name, "namespace": self._election.namespace}
            lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
            await self._write(
                "POST", self._path.rpartition("/")[0], lease, {"acquireTime": _now(), "leaseTransitions": 0}
            )
            return True
        self._observe(spec := lease.get("spec", {}))
        if self._taken():
            message = f"standing by: lease {self._title} is held by {spec['holderIdentity']}"
            self._problems.report("standby", message, logging.INFO)
            return False
        if spec.get("holderIdentity") != self.identity:
            spec = spec | {"acquireTime": _now(), "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        await self._write("PUT", self._path, lease, spec)
        return True

    async def _write(self, method: str, path: str, lease: dict[str, Any], spec: dict[str, Any]) -> None:
        self._attach_state(lease)
        seconds = math.ceil(self._election.duration)
        ours = {"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": _now()}
        self._observe((await self._client.exchange(method, path, lease | {"spec": spec | ours}))["spec"])
        self._problems.end("standby")

    def _attach_state(self, lease: dict[str, Any]) -> None:
        if state := self._state():
            try:
                text = msgspec.json.encode(state).decode()
            except TypeError as error:
                self._problems.report("state", f"the plugins' state is not saved, as it is not JSON data: {error}")
            else:
                if len(text) <= LARGEST_STATE:
                    lease["metadata"].setdefault("annotations", {})[STATE_ANNOTATION] = text
                else:
                    self._problems.report("state", f"the plugins' state is not saved: it is over {LARGEST_STATE} bytes")
        self.inherited = state_in(lease)

    def _observe(self, spec: dict[str, Any]) -> None:
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()

    def _taken(self) -> bool:
        ends: float = self._seen_at + self._seen.get("leaseDurationSeconds", self._election.duration)
        return self._seen.get("holderIdentity") not in (None, "", self.identity) and time.monotonic() < ends


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
