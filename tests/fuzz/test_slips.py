"""Slips that people make in files and calls. None may change the result without a word."""

import json

import pytest
from click.testing import CliRunner

from vcpolicy.cli.main import main

NODE = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus: {allocatable: {cpu: 8}}\n"
POD = NODE + "---\napiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  schedulerName: volcano\n"
QUEUE = NODE + "---\napiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: q}\n"
CASE = "nodes: {a: {}}\njobs: {j: {}}\nexpect: {started: [j]}\n"


def call(line, text=""):
    return CliRunner().invoke(main, line.split(" "), input=text)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (POD + "  containers: [{requests: {cpu: 99}}]", '"requests" is not read; it belongs under resources'),
        (POD + "  containers: [{resources: {cpu: 99}}]", '"cpu" is not read; it must stand under requests or limits'),
        (POD + "nodeSelector: {a: b}", '<stdin>:11:15: warning: "nodeSelector" is not read; it belongs under a pod'),
        (POD + "  nodeAffinity: {}", "it belongs under affinity"),
        (POD + "  priority: 1\n  priority: 2", '<stdin>:12:3: warning: duplicate key "priority"'),
        (POD + "  nodeName: b", "nodes that the snapshot lacks, so they take no room: b"),
        (QUEUE + "spec: {guarantee: {cpu: 2}}", '"cpu" is not read; it must stand under resource'),
        (NODE.replace("status", "spec"), "it belongs under a node's status"),
    ],
)
def test_a_slip_in_a_manifest_gets_a_notice(text, notice):
    (found,) = json.loads(call("schedule - --format json", text).stdout)["notices"]
    assert notice in found


def test_sound_manifests_get_none(repo):
    result = call(f"schedule {repo}/tests/fuzz/cluster.yaml --format json")
    assert json.loads(result.stdout)["notices"] == []


def test_a_node_selector_that_matches_nothing():
    assert "no node matches the node selector pool:gpu" in call("schedule - --node-selector pool:gpu", NODE).stdout


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("schedule - --policy a --policy b", NODE, "takes one, and got 2"),
        ("explain - --job a --job b", NODE, "takes one, and got 2"),
        ("schedule - --policy -", NODE, "only one input can be standard input"),
        ("schedule ", "", "a path is empty"),
        ("validate ", "", "a path is empty"),
        ("test ", "", "a path is empty"),
        ("schedule -", QUEUE + 'spec: {weight: "2"}', "write it without quotes"),
        ("schedule -", NODE.replace("a}", "a, creationTimestamp: 2026-01-01}"), "a time such as 2026-03-01T09:00:00Z"),
        ("test -", POD, "this is no test case"),
        ("test -", CASE + "now: 9999-12-31T23:59:59Z\ncycles: 3", "the year must be"),
        ("test -", CASE + "now: 9998-01-01\ncycles: [{after: 99999h}]", "the clock passes the year 9999"),
        ("test -", CASE + "cycles: [{after: 9999999999999h}]", "292 years"),
        ("test -", CASE + "policy: " + "a" * 5000, "does not exist"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_unusable_call_or_input_is_named(line, text, message):
    result = call(line, text)
    assert (result.exit_code, result.output.count(message)) == (2, 1), result.output


def test_a_finding_cannot_rewrite_the_terminal():
    result = CliRunner().invoke(main, ["validate", "-"], input='actions: "allocate,\\e[2J"', color=True)
    assert "[2J" in result.stdout
    assert "\x1b" not in result.stdout


def test_a_policy_among_many_other_documents_keeps_its_lines():
    others = ("---\nkind: Other\nspec: |\n  " + "x" * 1000 + "\n") * 300
    policy = "---\nkind: ConfigMap\ndata:\n  volcano-scheduler.conf: |\n    actions: alocate\n"
    (finding,) = json.loads(call("validate - --format json", others + policy + others).stdout)["findings"]
    assert (finding["line"], finding["column"]) == (1205, 14)
    assert "no policy found" in call("validate -", others).stdout


def test_aliases_and_merges_mean_what_they_say():
    first = "- &a {apiVersion: v1, kind: Node, metadata: {name: a}, status: &room {allocatable: {cpu: 8}}}\n"
    pod = "- {apiVersion: v1, kind: Pod, metadata: {name: p},\n"
    pod += "   spec: {schedulerName: volcano, nodeSelector: &on {x: z}}}\n"
    second = "- {metadata: {name: b, labels: *on}, <<: *a, status: *room}\n"
    plan = json.loads(call("schedule - --format json", first + pod + second).stdout)
    assert plan["binds"] == [{"pod": "default/p", "node": "b"}]


def test_argument_types_are_words():
    assert "['" not in call("plugins rules fairshare").stdout
