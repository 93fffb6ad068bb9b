"""Node usage from each source, and the plugins that need the live scheduler: topology and the extender."""

import asyncio
import json
import subprocess
import time
from contextlib import suppress

import pytest
from click.testing import CliRunner

from tests.live.builders import gang, nodes
from tests.live.plane import PREFIX, free_port, install, until
from tests.plugins.topology.network import hyper_node
from tests.service import serving
from vcpolicy import load_policy, load_snapshot, schedule
from vcpolicy.cli.main import main
from vcpolicy.live.client import ApiError
from vcpolicy.live.usage import NoUsage, measure

LOADS = {"n0": (0.9, 0.25), "n1": (0.2, 0.5), "n2": (0.5, 0.5)}
"""The busy fractions of cpu and memory."""


def history():
    """What node exporters would have reported from 20 minutes ago to 5 minutes from now."""
    times = range(int(time.time()) - 1200, int(time.time()) + 300, 15)
    for node, (cpu, memory) in LOADS.items():
        for at in times:
            for core in (0, 1):
                for mode, share in (("idle", 1 - cpu), ("user", cpu)):
                    labels = f'instance="{node}",cpu="{core}",mode="{mode}"'
                    yield f"node_cpu_seconds_total{{{labels}}} {1000 + (at - times[0]) * share} {at}"
            yield f'node_memory_MemTotal_bytes{{instance="{node}"}} 1000 {at}'
            yield f'node_memory_MemAvailable_bytes{{instance="{node}"}} {1000 * (1 - memory)} {at}'


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    programs = install(["prometheus"], PREFIX.parent / "prometheus")
    home, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"

    def ready():
        with suppress(NoUsage):
            return len(figures({"type": "prometheus", "address": f"http://{address}"})) == len(LOADS)

    with serving() as exporter:
        exporter.answers["metrics"] = "".join(f"{line}000\n" for line in history()).encode()
        targets = [{"targets": [exporter.url.removeprefix("http://")]}]
        scrape = {"job_name": "nodes", "scrape_interval": "1s", "honor_labels": True, "static_configs": targets}
        (home / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        command = [programs / "prometheus", f"--web.listen-address={address}"]
        with subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) as server:
            try:
                until(ready)
                yield f"http://{address}"
            finally:
                server.kill()


def figures(source, client=None):
    manifests = map(json.loads, asyncio.run(measure(source, client)))
    return {each["metadata"]["name"]: (each["cpu"], each["memory"]) for each in manifests}


def policy_file(folder, *plugins, **more):
    tier = {"plugins": [{"name": "gang"}, {"name": "predicates"}, *plugins]}
    (path := folder / "policy.yaml").write_text(json.dumps({"actions": "enqueue, allocate", "tiers": [tier], **more}))
    return path


def test_prometheus_gives_each_nodes_averages(prometheus):
    assert figures({"type": "prometheus", "address": prometheus}) == {"n0": (90, 25), "n1": (20, 50), "n2": (50, 50)}
    with pytest.raises(NoUsage, match="status 404"):
        figures({"type": "prometheus", "address": f"{prometheus}/elsewhere"})


def test_the_scheduler_and_its_snapshot_both_avoid_busy_nodes(prometheus, plane, start, tmp_path):
    policy = policy_file(tmp_path, {"name": "usage"}, metrics={"type": "prometheus", "address": prometheus})
    plane.create(*nodes(3), *gang("train", 2, gpus=8))
    saved = tmp_path / "snapshot.json"
    flags = [f"--kubeconfig={plane.kubeconfig('scheduler', None)}", f"--scheduler-conf={policy}", f"--output={saved}"]
    assert CliRunner().invoke(main, ["snapshot", *flags]).exit_code == 0
    expected = {each.pod.name: each.node for each in schedule(load_snapshot(saved), load_policy(policy)).binds}
    assert sorted(expected.values()) == ["n1", "n2"]
    start(f"--scheduler-conf={policy}")
    until(lambda: len(plane.placed()) == 2)
    assert plane.placed() == expected


def test_a_source_that_fails_stops_nothing_and_is_used_once_it_answers(plane, start, tmp_path, caplog):
    with serving() as search:
        search.answers["metricbeat-*/_search"] = 503
        metrics = {"type": "elasticsearch", "address": search.url, "interval": "1s"}
        plane.create(*nodes(2), *gang("first", 1))
        scheduler = start(f"--scheduler-conf={policy_file(tmp_path, {'name': 'usage'}, metrics=metrics)}")
        assert until(plane.placed) == {"first-0": "n0"}
        assert "cannot read node usage from elasticsearch" in caplog.text
        search.answers["metricbeat-*/_search"] = buckets(n0=(0.99, 0.1))
        until(lambda: scheduler.ask(lambda: scheduler.service.session.mirror.served["NodeUsage"]))
        plane.create(*gang("second", 1))
        assert until(lambda: plane.placed().get("second-0")) == "n1"


def buckets(**loads):
    listed = [
        {"key": node, "cpu": {"value": cpu}, "memory": {"value": memory}} for node, (cpu, memory) in loads.items()
    ]
    return {"aggregations": {"nodes": {"buckets": listed}}}


def test_elasticsearch_is_asked_with_the_policys_index_field_and_user():
    with serving() as search:
        search.answers["beats/_search"] = buckets(n0=(0.5, 0.25), silent=(None, 0.5))
        keys = {"index": "beats", "hostnameFieldName": "host.name", "username": "user", "password": "s3cret"}
        source = {"type": "elasticsearch", "address": search.url} | {f"elasticsearch.{k}": v for k, v in keys.items()}
        assert figures(source) == {"n0": (50, 25)}
        assert search.calls[0][1]["aggs"]["nodes"]["terms"]["field"] == "host.name"
        assert search.authorization == "Basic dXNlcjpzM2NyZXQ="
        for answer in (401, b"<html>", []):
            search.answers["beats/_search"] = answer
            with pytest.raises(NoUsage) as caught:
                figures({"type": "elasticsearch", "address": search.url.replace("//", "//user:s3cret@")} | {
                    "elasticsearch.index": "beats"
                })  # fmt: skip
            assert "s3cret" not in str(caught.value)


def test_an_answer_without_figures_is_a_failure_and_a_user_in_the_address_wins():
    with serving() as search:
        source = {"type": "elasticsearch", "address": search.url.replace("//", "//a:b@"), "elasticsearch.username": "c"}
        for answer in ({}, buckets()):  # no index matches; no document has the field
            search.answers["metricbeat-*/_search"] = answer
            with pytest.raises(NoUsage, match="for no node"):
                figures(source)
        assert search.authorization == "Basic YTpi"
        with pytest.raises(NoUsage, match="starts with http://"):
            figures(source | {"address": search.url.removeprefix("http://")})


def test_a_refused_query_is_reported_with_its_cause(prometheus, monkeypatch):
    monkeypatch.setattr("vcpolicy.live.usage._PROMQL", ["rate("])
    with pytest.raises(NoUsage, match=r"status 400: .*parse error"):
        figures({"type": "prometheus", "address": prometheus})


def test_nodes_that_the_source_names_otherwise_are_reported(plane, start, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("vcpolicy.live.usage.NEW_NODE_SECONDS", 0)
    plane.create(*nodes(2))
    with serving() as search:
        search.answers["metricbeat-*/_search"] = buckets(n0=(0.5, 0.5), **{"n1:9100": (0.5, 0.5)})
        metrics = {"type": "elasticsearch", "address": search.url, "interval": "1s"}
        start(f"--scheduler-conf={policy_file(tmp_path, {'name': 'usage'}, metrics=metrics)}")
        until(lambda: "no usage for 1 of 2 nodes, such as n1; the source has figures for n1:9100," in caplog.text)


def test_the_adaptor_is_read_through_the_custom_metrics_api():
    def values(value):
        return {"items": [{"describedObject": {"name": "n0"}, "timestamp": "2026-01-01T00:00:00Z", "value": value}]}

    api = "/apis/custom.metrics.k8s.io"
    served = {
        api: {"preferredVersion": {"version": "v1beta1"}},
        f"{api}/v1beta1/nodes/*/node_cpu_usage_avg": values("125m"),
        f"{api}/v1beta1/nodes/*/node_memory_usage_avg": values("1"),
    }

    class Api:
        async def read(self, path):
            if path not in served:
                raise ApiError(404, "not found")
            return served[path]

    assert figures({"type": "prometheus_adaptor"}, Api()) == {"n0": (12.5, 100)}
    served.clear()
    with pytest.raises(NoUsage, match="not found"):
        figures({"type": "prometheus_adaptor"}, Api())


def test_a_gang_waits_for_its_hypernode_and_the_extender_is_told(plane, start, tmp_path):
    head, *pods = gang("train", 2, gpus=8)
    head["spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    plane.create(*nodes(4), head, *pods)
    with serving() as service:
        service.answers["predicate"] = lambda request: {"status": "no" * (request["node"]["Name"] == "n1")}
        verbs = {"urlPrefix": service.url, "predicateVerb": "predicate", "allocateFuncVerb": "allocate"}
        extender = {"name": "extender", "arguments": {f"extender.{key}": value for key, value in verbs.items()}}
        start(f"--scheduler-conf={policy_file(tmp_path, {'name': 'network-topology-aware'}, extender)}").ready()
        assert not plane.placed()
        try:
            plane.create(hyper_node("rack", 1, regexMatch={"pattern": "n[1-3]"}))
            until(lambda: len(plane.placed()) == 2)
        finally:
            plane.call("DELETE", "/apis/topology.volcano.sh/v1alpha1/hypernodes")
        assert sorted(plane.placed().values()) == ["n2", "n3"]
        assert [each["task"]["NodeName"] for verb, each in service.calls if verb == "allocate"] == ["n2", "n3"]
