"""Whatever an extender answers, the cycle ends, and no pod is bound or evicted without a consent that Go would read."""

import gzip
import json
import random
import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import repeat

import pytest

from tests.plugins.test_extender import FULL, NODES, policy_text
from vcpolicy import testing
from vcpolicy.policy import policy_from_bytes

OK = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def raw_service(answer, pause=0.0):
    """Sends the pieces that `answer()` yields, as they are, and hangs up."""
    over = threading.Event()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline().strip(b"\r"), b"\n")).lower()
            self.rfile.read(int(head.partition(b"content-length:")[2].split()[0]))
            with suppress(OSError):
                for piece in answer():
                    self.wfile.write(piece)
                    if over.wait(pause):
                        break

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            over.set()
            server.shutdown()


def reply(body, *headers):
    return OK + b"".join(headers) + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % len(body) + body


def ask(url, verb, **arguments):
    evicts = verb == "preemptable"
    text = policy_text(url, [verb], "allocate, preempt" if evicts else "enqueue, allocate", **arguments)
    jobs = (FULL if evicts else {}) | {"j": {"cpu": 4, "priority": 9}}
    policy = replace(policy_from_bytes(text.encode(), "policy"), extenders="tell")
    return testing.run(policy=policy, nodes=NODES, jobs=jobs, allow_errors=True)


def answered(verb, *pieces, **arguments):
    with raw_service(lambda: pieces) as url:
        return ask(url, verb, **arguments)


def failed(result):
    return any(notice.startswith("the extender is ") for notice in result.plan.notices)


UNREADABLE = {
    "nothing": b"",
    "no HTTP": b"\x16\x03\x01 hello\r\n",
    "no body": reply(b""),
    "cut short": OK + b"Content-Length: 50\r\n\r\n{}",
    "two lengths": OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
    "bad chunk": OK + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n{}",
    "negative chunk": OK + b"Transfer-Encoding: chunked\r\n\r\n-2\r\n{}",
    "long header": reply(b"{}", b"X: " + b"x" * 100_000 + b"\r\n"),
    "many headers": reply(b"{}", *[b"X: x\r\n"] * 500),
    "gzip of 64 MiB": reply(gzip.compress(b" " * (64 << 20) + b"{}", 1), b"Content-Encoding: gzip\r\n"),
    "not UTF-8": reply(b'{"status": "\xff\xfe"}'),
    "key not UTF-8": reply(b'{"\xff": 1}'),
    "half a surrogate": reply(b'{"status": "\\ud800"}'),
    "deep": reply(b'{"status":' + b"[" * 1_000_000),
    "long number": reply(b'{"status": ' + b"9" * 10_000 + b"}"),
}


@pytest.mark.parametrize("answer", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_answer_is_a_failed_call(answer):
    strict, lenient = answered("predicate", answer), answered("predicate", answer, ignorable=True)
    assert (failed(strict), strict.binds, strict.plan.wake_at) == (True, {}, testing.NOW + 1)
    assert (failed(lenient), lenient.binds) == (True, {"j-0": "n-0"})


@pytest.mark.parametrize(
    ("start", "endless"),
    [
        (OK + b"X: ", b"x"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (OK + b"\r\n", b" "),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n", b"X: x\r\n"),
    ],
    ids=["header", "continue", "body", "trailer"],
)
def test_the_time_out_covers_an_answer_that_trickles(start, endless):
    sent = []

    def trickle():
        yield start
        for piece in repeat(endless, 1000):
            sent.append(piece)
            yield piece

    with raw_service(trickle, pause=0.005) as url:
        assert "did not answer within 0.2s" in ask(url, "predicate", httpTimeout="200ms").waiting["j"]
    assert len(sent) < 1000


@pytest.mark.parametrize("verb", ["predicate", "prioritize", "allocateFunc"])
def test_its_words_stay_one_short_line_of_plain_text(verb):
    words = "no\x1b[2J\r\nroom " + "x" * 100_000
    result = answered(verb, reply(json.dumps({"status": words, "errorMessage": words}).encode()))
    assert "no [2J room xxx" in result.waiting["j"]
    assert len(result.waiting["j"]) < 400


def test_null_stands_for_nothing_at_any_depth():
    scores = reply(b'{"nodeScore": {"n-0": null, "n-1": -1, "n-2": 1}}')
    assert answered("prioritize", scores).binds == {"j-0": "n-2"}
    victims = reply(b'{"status": 1, "victims": [null, {"UID": "default/on-1-0"}]}')
    assert answered("preemptable", victims).evicted == ["on-1-0"]


def junk(rng, depth=0):
    plain = [None, None, True, True, False, 0, 1, -1, 2**70, 1.5, 1e308, -1e308, "", "1", "no", "default/on-1-0"]
    if depth == 2 or rng.random() < 0.7:
        return rng.choice(plain)
    items = [junk(rng, depth + 1) for _ in range(rng.randint(0, 2))]
    return items if rng.random() < 0.5 else dict(zip(rng.sample(["UID", "n-1", "gone"], 2), items, strict=False))


def _is_int(value):
    return value is None or type(value) is int


CONSENTS = {
    "predicate": lambda said: said.get("status") in (None, ""),
    "allocateFunc": lambda said: said.get("errorMessage") in (None, ""),
    "prioritize": lambda said: said.get("errorMessage") in (None, ""),
    "jobEnqueueable": lambda said: _is_int(said.get("status")) and (said.get("status") or 0) >= 0,
    "queueOverused": lambda said: said.get("overused") is None or said["overused"] is False,
    "jobReady": lambda said: said.get("status") is True,
    "preemptable": lambda said: _is_int(said.get("status")) and (not said.get("status") or "on-1-0" in str(said)),
}


@pytest.mark.parametrize("verb", CONSENTS)
def test_values_of_any_type_give_a_verdict_or_a_failed_call(verb):
    rng, outcomes = random.Random(verb), set()
    with raw_service(lambda: [reply(json.dumps(said).encode())]) as url:
        for _ in range(100):
            keys = rng.sample(["status", "status", "code", "errorMessage", "nodeScore", "victims", "overused"], 3)
            said = {key: junk(rng) for key in keys}
            result = ask(url, verb)
            acted = bool(result.binds or result.evicted)
            outcomes.add(acted)
            assert not acted or (CONSENTS[verb](said) and not failed(result)), said
            assert acted or result.waiting["j"]
            assert failed(result) or all("answered: " in each for each in result.plan.notices), said
    assert outcomes == {True, False}
