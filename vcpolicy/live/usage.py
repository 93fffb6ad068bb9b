"""Measured node usage, from the source that a policy names under `metrics`. All nodes are asked for at once."""

import asyncio
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from math import isfinite
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import Node
from vcpolicy.cluster.quantity import parse_quantity
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.cluster.usage import NodeUsage
from vcpolicy.live.client import ApiError, Client
from vcpolicy.live.logs import Problems
from vcpolicy.live.mirror import Mirror

Source = Mapping[str, str]
"""A policy's `metrics`."""
Readings = dict[str, tuple[float, float]]
"""By node: a percentage, and when it was measured."""

SECONDS = 20
LONGEST_ANSWER = 32 << 20
# A younger node may have no average yet.
NEW_NODE_SECONDS = 600
_MOST_NODES = 50_000
_PROMQL = (
    'avg_over_time((100 - 100 * avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])))[10m:30s])',
    "100 * avg by (instance) "
    "(avg_over_time((1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)[10m:30s]))",
)
_CUSTOM = "/apis/custom.metrics.k8s.io"


class NoUsage(Exception):
    """The source gave no usable answer. The text holds no credentials."""


async def _ask(source: Source, path: str, **request: Any) -> Any:
    if not source.get("address", "").lower().startswith(("http://", "https://")):
        raise NoUsage("metrics needs an address that starts with http:// or https://")
    verify = source.get("tls.insecureSkipVerify") != "true"
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(SECONDS)) as session,
        session.post(f"{source['address'].rstrip('/')}/{path}", ssl=verify, allow_redirects=False, **request) as answer,
    ):
        body = bytearray()
        async for chunk in answer.content.iter_any():
            body += chunk
            if len(body) > LONGEST_ANSWER:
                raise NoUsage(f"its answer is longer than {LONGEST_ANSWER >> 20} MiB")
    if answer.status != 200:
        # The cause of any other status, such as 401, may quote the user.
        cause = _cause(body) if answer.status in (400, 404, 422) else ""
        raise NoUsage(f"{URL(source['address']).with_user(None)} answered with status {answer.status}{cause}")
    return msgspec.json.decode(body)


def _cause(body: bytearray) -> str:
    """What Prometheus or Elasticsearch says is wrong with a query."""
    try:
        error = msgspec.json.decode(body)["error"]
        return f": {error if isinstance(error, str) else error['root_cause'][0]['reason']}"[:500]
    except (ValueError, LookupError, TypeError):
        return ""


async def _prometheus(source: Source, _: Client) -> list[Readings]:
    answers = [await _ask(source, "api/v1/query", data={"query": query}) for query in _PROMQL]
    now = time.time()
    return [
        {row["metric"].get("instance", ""): (float(row["value"][1]), now) for row in answer["data"]["result"]}
        for answer in answers
    ]


async def _adaptor(_: Source, client: Client) -> list[Readings]:
    version = quote((await client.read(_CUSTOM))["preferredVersion"]["version"], safe="")
    return [
        {
            item["describedObject"]["name"]: (
                parse_quantity(item["value"], 10**6) / 10**4,
                datetime.fromisoformat(item["timestamp"]).astimezone(UTC).timestamp(),
            )
            for item in (await client.read(f"{_CUSTOM}/{version}/nodes/*/node_{resource}_usage_avg"))["items"]
        }
        for resource in ("cpu", "memory")
    ]


async def _elasticsearch(source: Source, _: Client) -> list[Readings]:
    fields = {"cpu": "host.cpu.usage", "memory": "system.memory.actual.used.pct"}
    by_node = {
        "terms": {"field": source.get("elasticsearch.hostnameFieldName") or "host.hostname", "size": _MOST_NODES},
        "aggs": {name: {"avg": {"field": field}} for name, field in fields.items()},
    }
    search = {
        "size": 0,
        "query": {"range": {"@timestamp": {"gte": "now-10m", "lt": "now"}}},
        "aggs": {"nodes": by_node},
    }
    user, password = (source.get(f"elasticsearch.{part}", "") for part in ("username", "password"))
    index = quote(source.get("elasticsearch.index") or "metricbeat-*", safe="*,")
    in_address = URL(source.get("address", "")).user
    headers = {"Authorization": aiohttp.encode_basic_auth(user, password)} if user and not in_address else {}
    answer = await _ask(source, f"{index}/_search", json=search, headers=headers)
    buckets, now = answer.get("aggregations", {}).get("nodes", {}).get("buckets", []), time.time()
    return [
        {each["key"]: (100 * each[name]["value"], now) for each in buckets if each[name]["value"] is not None}
        for name in fields
    ]


_SOURCES = {"prometheus": _prometheus, "prometheus_adaptor": _adaptor, "elasticsearch": _elasticsearch}


async def measure(source: Source, client: Client) -> list[bytes]:
    """A NodeUsage manifest for each node that has both figures; none without a source. Raises NoUsage."""
    if not source.get("type"):
        return []
    try:
        async with asyncio.timeout(SECONDS):
            cpu, memory = await _SOURCES[source["type"]](source, client)
    except ApiError as error:
        raise NoUsage(str(error)) from None
    except (aiohttp.ClientError, OSError) as error:  # their own text can hold the address with its password
        raise NoUsage(f"no answer: {getattr(error, 'strerror', None) or type(error).__name__}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise NoUsage(f"its answer cannot be read ({type(error).__name__})") from None
    head = {"apiVersion": KINDS[NodeUsage.kind].api_version, "kind": NodeUsage.kind}
    manifests = []
    for name in sorted(name for name in cpu.keys() & memory.keys() if name and isinstance(name, str)):
        figures = {"cpu": cpu[name][0], "memory": memory[name][0]}
        if all(map(isfinite, figures.values())):
            figures = {resource: round(min(max(percent, 0), 100), 2) for resource, percent in figures.items()}
            at = min(cpu[name][1], memory[name][1])
            metadata = {"name": name, "resourceVersion": str(int(at * 1000))}
            manifests.append(msgspec.json.encode(head | {"metadata": metadata, **figures, "measuredAt": timestamp(at)}))
    if not manifests:
        raise NoUsage("it has both figures for no node")
    return manifests


class UsageWatch:
    """Keeps the mirror's usage up to date. Figures that cannot be renewed stay, until plugins find them stale."""

    def __init__(self, source: Callable[[], Source], client: Client, mirror: Mirror, problems: Problems) -> None:
        self._source, self._client, self._mirror, self._problems = source, client, mirror, problems
        self.asked = not source().get("type")
        """The first attempt is over, so that a cycle need not wait for it."""

    async def run(self, on_asked: Callable[[], None]) -> None:
        while True:
            source = self._source()
            try:
                manifests = await measure(source, self._client)
            except NoUsage as error:
                self._problems.report("usage", f"cannot read node usage from {source['type']}: {error}")
            else:
                self._problems.end("usage", "reading node usage again")
                take, finish = self._mirror.lister(NodeUsage.kind)
                for manifest in manifests:
                    take(msgspec.Raw(manifest))
                finish()
                if manifests:
                    self._report_unmeasured()
            if not self.asked:
                self.asked = True
                on_asked()
            due = time.monotonic() + parse_duration(source.get("interval") or "30s")
            while True:
                await asyncio.sleep(1)
                if time.monotonic() >= due or self._source() != source:
                    break

    def _report_unmeasured(self) -> None:
        """A source that names nodes otherwise, or searches only some of its shards, answers as if all were well."""
        nodes, usage = self._mirror.served[Node.kind], self._mirror.served[NodeUsage.kind]
        born = time.time() - NEW_NODE_SECONDS
        if lacking := [name for name, node in nodes.items() if name not in usage and node.created <= born]:
            strangers = usage.keys() - nodes.keys()
            hint = f"; the source has figures for {min(strangers)}, which is no node's name" if strangers else ""
            message = f"no usage for {len(lacking)} of {len(nodes)} nodes, such as {min(lacking)}{hint}"
            self._problems.report("unmeasured", message)
        else:
            self._problems.end("unmeasured")
