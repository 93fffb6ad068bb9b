"""Requests to the API server: rate limit, Retry-After, and the gate that every write must pass."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from importlib.metadata import version
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from vcpolicy.errors import InputError
from vcpolicy.live.credentials import Credentials

REQUEST_SECONDS = 60.0
MAX_RETRY_AFTER_SECONDS = 60.0
THROTTLED_ATTEMPTS = 10
NO_ANSWER = 0
_MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}


class ApiError(Exception):
    """A request failed."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} ({status})" if status else message)
        self.status = status

    @property
    def may_yet_land(self) -> bool:
        """Whether the write may take effect all the same, even some time from now."""
        # A webhook's failure quotes its address, which ends in `?timeout=`, and comes before anything is stored.
        timed_out = self.status >= 500 and "time" in str(self).lower() and "failed calling webhook" not in str(self)
        return timed_out or self.status in (NO_ANSWER, 502, 504)

    @property
    def transient(self) -> bool:
        return self.status in (NO_ANSWER, 401, 408, 429) or self.status >= 500


class WriteForbidden(Exception):
    """This process may not write: it is not the leader, or it only reads."""


class RateLimit:
    """A token bucket that serves its callers in order. A rate of zero or less means no limit."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate, self._burst = rate, max(burst, 1)
        self._tokens, self._filled = float(self._burst), time.monotonic()

    def reserve(self, now: float) -> float:
        """Take a token, and return the seconds until it may be used."""
        if self._rate <= 0:
            return 0.0
        self._tokens = min(self._burst, self._tokens + max(now - self._filled, 0) * self._rate) - 1
        self._filled = now
        return max(-self._tokens / self._rate, 0.0)


class Client:
    def __init__(
        self, credentials: Credentials, qps: float = 0, burst: int = 0, may_write: Callable[[], bool] = lambda: False
    ) -> None:
        self._credentials = credentials
        self._limit = RateLimit(qps, burst)
        self._may_write = may_write
        self._timeout = aiohttp.ClientTimeout(sock_connect=10, total=REQUEST_SECONDS)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={
                "User-Agent": f"vcpolicy/{version('vcpolicy')}",
                "Accept": "application/json",
                "Accept-Encoding": "identity",
                "Content-Type": "application/json",
            },
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, method: str, path: str, body: object = None) -> bytes:
        """The answer's body. Raises ApiError, or WriteForbidden before anything is sent."""
        data = None if body is None else msgspec.json.encode(body)
        attempts = 0
        while True:
            if delay := self._limit.reserve(time.monotonic()):
                await asyncio.sleep(delay)
            try:
                async with await self._send(method, path, data, self._timeout) as response:
                    answer = await response.read()
            except (aiohttp.ClientError, OSError) as error:
                raise self._unanswered(error) from None
            if response.status < 300:
                return answer
            attempts += 1
            pause = _retry_after(response)
            if pause is None or attempts >= THROTTLED_ATTEMPTS:
                raise self._refused(response.status, answer)
            await asyncio.sleep(pause)

    async def read(self, path: str) -> dict[str, Any]:
        return await self.exchange("GET", path)

    async def exchange(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """As `call`, with the answer decoded."""
        try:
            return msgspec.json.decode(await self.call(method, path, body), type=dict[str, Any])
        except msgspec.DecodeError:
            raise ApiError(NO_ANSWER, "the answer is not an API server's") from None

    async def lines(self, path: str, seconds: float) -> AsyncGenerator[list[bytes], None]:
        """A streamed answer's whole lines, as they come; first an empty batch, once the server has accepted."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds)
        try:
            async with await self._send("GET", path, None, timeout) as response:
                if response.status >= 300:
                    await asyncio.sleep(_retry_after(response) or 0)
                    raise self._refused(response.status, await response.read())
                yield []
                unfinished: list[bytes] = []
                async for chunk in response.content.iter_any():
                    unfinished.append(chunk)
                    if b"\n" in chunk:
                        *whole, rest = b"".join(unfinished).split(b"\n")
                        unfinished = [rest] if rest else []
                        yield whole
        except (aiohttp.ClientError, OSError) as error:
            raise self._unanswered(error) from None

    async def _send(
        self, method: str, path: str, data: bytes | None, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        credentials = self._credentials
        if credentials.stale:
            try:
                await credentials.refresh()
            except InputError as error:
                raise ApiError(401, str(error)) from None
        if method != "GET" and not self._may_write():
            raise WriteForbidden
        return await self._session.request(
            method,
            URL(credentials.server + path, encoded=True),
            data=data,
            headers=credentials.headers | _MERGE_PATCH if method == "PATCH" else credentials.headers,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            timeout=limits,
            allow_redirects=False,
        )

    def _refused(self, status: int, answer: bytes) -> ApiError:
        if status == 401:
            self._credentials.reject()
        try:
            return ApiError(status, str(msgspec.json.decode(answer)["message"]))
        except (msgspec.DecodeError, KeyError, TypeError):
            return ApiError(status, answer[:200].decode(errors="replace").strip())

    def _unanswered(self, error: Exception) -> ApiError:
        # Not the error's own text: aiohttp's can hold a proxy's address with its password.
        cause = getattr(error, "certificate_error", None) or getattr(error, "strerror", None) or type(error).__name__
        return ApiError(NO_ANSWER, f"no answer from {URL(self._credentials.server).with_user(None)}: {cause}")


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    """How long the server asks us to wait before we try again, if it does."""
    asked = response.headers.get("Retry-After", "")
    if asked.isdecimal() and (response.status == 429 or response.status >= 500):
        return min(float(asked), MAX_RETRY_AFTER_SECONDS)
    return 1.0 if response.status == 429 else None


def backoff(failures: int, longest: float = 30.0) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(0.1 * 2.0 ** min(failures - 1, 20), longest)
