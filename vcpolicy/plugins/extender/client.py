"""Calls to an extender."""

import http.client
import io
import socket
import time
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
import urllib3

T = TypeVar("T")

LONGEST_ANSWER = 10 << 20


class Unanswered(Exception):
    """A call failed. The text holds no credentials."""


def quoted(words: str) -> str:
    """The service's own words, fit for a reason: short, and on one line."""
    return " ".join("".join(each if each.isprintable() else " " for each in words[:200]).split()) or repr(words[:20])


class _Hurried(io.RawIOBase):
    """Reads a socket within one time-out in all. The socket's own starts anew with each byte."""

    def __init__(self, sock: socket.socket, raw: io.RawIOBase) -> None:
        self._sock, self._raw, self._deadline = sock, raw, time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._sock.settimeout(left)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *more: Any, **options: Any) -> None:
        super().__init__(sock, *more, **options)
        self.fp = io.BufferedReader(_Hurried(sock, self.fp.detach()))


class Client:
    """Keeps its connection open between calls. It follows no redirect and uses no proxy."""

    def __init__(self, prefix: str, seconds: float) -> None:
        url = urllib3.util.parse_url(prefix)
        self._prefix, self._seconds = url._replace(auth=None).url.rstrip("/"), seconds
        headers = urllib3.make_headers(basic_auth=url.auth and unquote(url.auth), basic_auth_encoding="utf-8")
        self._pools = urllib3.PoolManager(
            headers=headers | {"Content-Type": "application/json"}, retries=False, timeout=urllib3.Timeout(seconds)
        )
        self._pools.pool_classes_by_scheme = {
            scheme: _hurried(pool) for scheme, pool in self._pools.pool_classes_by_scheme.items()
        }

    def tell(self, verb: str, request: object) -> bytearray:
        url, sent = f"{self._prefix}/{verb}", msgspec.json.encode(request)
        try:
            with self._pools.request("POST", url, body=sent, preload_content=False, decode_content=False) as answer:
                if answer.status != 200:
                    raise Unanswered(f"{url} answered with status {answer.status}")
                body = bytearray()
                while chunk := answer.read1(1 << 16):
                    body += chunk
                    if len(body) > LONGEST_ANSWER:
                        raise Unanswered(f"{url} answered with more than {LONGEST_ANSWER >> 20} MiB")
                return body
        except urllib3.exceptions.NewConnectionError:
            raise Unanswered(f"{url} cannot be reached") from None
        except urllib3.exceptions.TimeoutError:
            raise Unanswered(f"{url} did not answer within {self._seconds:g}s") from None
        except urllib3.exceptions.HTTPError as error:
            raise Unanswered(f"{url} did not answer: {type(error).__name__}") from None

    def ask(self, verb: str, request: object, model: type[T]) -> T:
        """Go reads a key in any letter case and takes null for absent, so an extender may rely on both."""
        try:
            said = msgspec.json.decode(self.tell(verb, request), type=dict[str, object] | None) or {}
            return msgspec.convert({key.lower(): value for key, value in said.items() if value is not None}, model)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unanswered(f"the answer of {self._prefix}/{verb} cannot be read: {error}") from None


def _hurried(pool: Any) -> Any:
    """A class of pool whose connections read through `_Response`."""
    connection = type("Connection", (pool.ConnectionCls,), {"response_class": _Response})
    return type("Pool", (pool,), {"ConnectionCls": connection})
