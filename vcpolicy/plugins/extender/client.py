"""Calls to an extender."""

import time
from typing import TypeVar
from urllib.parse import unquote

import msgspec
import urllib3

T = TypeVar("T")

LONGEST_ANSWER = 10 << 20


class Unanswered(Exception):
    """A call failed. The text holds no credentials."""


class Client:
    """Keeps its connection open between calls. It follows no redirect and uses no proxy."""

    def __init__(self, prefix: str, seconds: float) -> None:
        url = urllib3.util.parse_url(prefix)
        self._prefix, self._seconds = url._replace(auth=None).url.rstrip("/"), seconds
        headers = urllib3.make_headers(basic_auth=url.auth and unquote(url.auth), basic_auth_encoding="utf-8")
        self._pool = urllib3.PoolManager(
            headers=headers | {"Content-Type": "application/json"}, retries=False, timeout=urllib3.Timeout(seconds)
        )

    def tell(self, verb: str, request: object) -> bytearray:
        url, deadline = f"{self._prefix}/{verb}", time.monotonic() + self._seconds
        late = Unanswered(f"{url} did not answer within {self._seconds:g}s")
        try:
            answer = self._pool.request("POST", url, body=msgspec.json.encode(request), preload_content=False)
            with answer:
                if answer.status != 200:
                    raise Unanswered(f"{url} answered with status {answer.status}")
                body = bytearray()
                while chunk := answer.read1(1 << 16):
                    body += chunk
                    if len(body) > LONGEST_ANSWER:
                        raise Unanswered(f"{url} answered with more than {LONGEST_ANSWER >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise late
                return body
        except urllib3.exceptions.NewConnectionError:
            raise Unanswered(f"{url} cannot be reached") from None
        except urllib3.exceptions.TimeoutError:
            raise late from None
        except urllib3.exceptions.HTTPError as error:
            raise Unanswered(f"{url} did not answer: {type(error).__name__}") from None

    def ask(self, verb: str, request: object, model: type[T]) -> T:
        """Go reads a key in any letter case and takes null for absent, so an extender may rely on both."""
        try:
            said = msgspec.json.decode(self.tell(verb, request), type=dict[str, object] | None) or {}
            return msgspec.convert({key.lower(): value for key, value in said.items() if value is not None}, model)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Unanswered(f"the answer of {self._prefix}/{verb} cannot be read: {error}") from None
