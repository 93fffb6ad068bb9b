import json
import pickle
import textwrap

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from vcpolicy.errors import InputError
from vcpolicy.policy import effective, load_policy, policy_from_bytes, registry
from vcpolicy.policy.model import ACTIONS, SWITCHES

PLAIN = """\
actions: enqueue, allocate
tiers:
- plugins:
  - name: gang
  - name: predicates
"""


def load(text, **options):
    return policy_from_bytes(text.encode(), "p", **options)


def errors(text):
    with pytest.raises(InputError) as caught:
        load(text)
    return [f"{finding.line}:{finding.column} {finding.message}" for finding in caught.value.findings]


def warnings(actions, *plugins, more=""):
    found = []
    entries = ", ".join(f"{{name: {plugin}}}" for plugin in plugins)
    load(f"actions: {actions}\ntiers: [{{plugins: [{entries}]}}]\n{more}", warn=found.append)
    assert {finding.severity for finding in found} <= {"warning"}
    return [finding.message for finding in found]


def test_the_default_policy_is_volcanos():
    policy = load_policy(warn=pytest.fail)
    assert policy.actions == ("enqueue", "allocate", "backfill")
    assert [[use.name for use in tier] for tier in policy.tiers] == [
        ["priority", "gang", "conformance"],
        ["overcommit", "drf", "predicates", "proportion", "nodeorder"],
    ]
    assert policy.solver.name == "greedy"
    assert pickle.loads(pickle.dumps(policy)) == policy


def test_defaults_are_filled_in():
    policy = load(PLAIN + "    enablePredicate: no\nconfigurations: [{name: gangpreempt, arguments: {maxDomains: 2}}]")
    switches = policy.tiers[0][1].switches
    assert len(switches) == 25
    assert {name for name, on in switches.items() if not on} == {
        "enablePredicate",
        "enableHierarchy",
        "EnabledClusterOrder",
    }
    assert policy.configurations["gangpreempt"] == {"maxDomains": 2, "allowWholeBundle": True}
    assert policy.configurations["allocate"] == {"predicateErrorCacheEnable": True}


def test_empty_values_mean_the_default_as_in_volcano():
    assert load(PLAIN + "    arguments:\n    enablePredicate:\nconfigurations:\nmetrics:\nsolver:\n") == load(PLAIN)


def test_the_effective_policy_loads_as_itself():
    policy = load_policy()
    assert effective(load(json.dumps(effective(policy)))) == effective(policy)


def test_metrics_are_text_and_their_credentials_are_masked():
    policy = load(PLAIN + "metrics: {tls.insecureSkipVerify: true, elasticsearch.password: 0123}")
    assert policy.metrics == {"tls.insecureSkipVerify": "true", "elasticsearch.password": "0123"}
    assert effective(policy)["metrics"]["elasticsearch.password"] == "***"


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("    enableOverused: true", '6:5 unknown key "enableOverused"; did you mean "enabledOverused"?'),
        ("    enabledClusterOrder: true", 'did you mean "EnabledClusterOrder"?'),
        ("    enablePredicate: 'false'", '6:22 "enablePredicate" must be true or false, not "false"; write false'),
        ("    enableNamespaceOrder: true", "it is retired"),
        ("    predicate.CacheEnable: true", 'indent it under "arguments"'),
        ("    arguments: {enablePredicate: true}", 'it is a switch, so put it beside "name"'),
        ("    arguments: {predicate.GPUSharingEnable: true}", 'moved: write "deviceshare.GPUSharingEnable"'),
        ("    arguments: {predicate.resources.nvidia.com/gpu.cpu: 4}", "resource-strategy-fit"),
        ("    arguments: {CacheEnable: true}", 'did you mean "predicate.CacheEnable"?'),
        ("    arguments: {predicate.CacheEnable: perhaps}", "must be true or false"),
        ("    arguments: [a]", '"arguments" must be a mapping, not a list'),
        ("    name: drf", '6:5 duplicate key "name"'),
        ("  - name: priority\n    arguments: {weight: 1}", "priority takes no arguments"),
        ("  - name: sla\n    arguments: {sla-waiting-time: 1day}", '7:35 "sla-waiting-time": "1day" is not a duration'),
        (
            "  - name: binpack\n    arguments: {binpack.cpu: 1, binpack.resources.a/b: 1}",
            '7:33 "binpack.resources.a/b"',
        ),
        ("  - name: Binpack", '6:11 unknown plugin "Binpack"; did you mean "binpack"?'),
        ("  - name: numaaware", 'did you mean "numa-aware"?'),
        ("  - drf", '6:5 an item of "plugins" must be a mapping, not "drf"'),
        ("  - nmae: drf", 'did you mean "name"?'),
        ("  - {name: proportion}\n  - {name: drf, enableHierarchy: true}", "7:34 drf with enableHierarchy conflicts"),
        ("  solver: greedy", "it belongs at the top level"),
        ("solver: gredy", '6:9 unknown solver "gredy"; did you mean "greedy"?'),
        ("solver: {}", '"name" is missing'),
        ("solver: [greedy]", '"solver" must be text or a mapping, not a list'),
        ("metrics: {tls: {insecureSkipVerify: 'true'}}", "written flat, with their dots: tls.insecureSkipVerify"),
        ("configurations: [{name: enqueue, arguments: {overcommit-factor: 2}}]", "of the overcommit plugin"),
        ("configurations: [{name: allocate}, {name: allocate}]", '6:43 "allocate" is configured twice'),
    ],
)
def test_one_mistake_is_one_error_that_names_the_fix(more, expected):
    (error,) = errors(PLAIN + more)
    assert expected in error


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ("'enqueue,  gangPreempt'", '1:21 unknown action "gangPreempt"; did you mean "gangpreempt"?'),
        ("alocate", '1:10 unknown action "alocate"'),
        ("allocate,", "name is empty"),
        ("',allocate'", "name is empty"),
        ("''", "name is empty"),
        ("enqueue allocate", "separate actions with commas"),
        ("allocate, elect", "is retired"),
        ("[enqueue, allocate]", 'write actions: "enqueue, allocate"'),
        ("", '"actions" must be text, not empty'),
    ],
)
def test_bad_actions(actions, expected):
    (error,) = errors(PLAIN.replace("enqueue, allocate", actions))
    assert expected in error


def test_a_plugin_of_volcano_that_we_lack_is_not_called_unknown(monkeypatch):
    monkeypatch.delitem(registry.installed(), "gang")
    assert errors(PLAIN) == ['4:11 Volcano\'s plugin "gang" is not supported yet; remove it to run without it']


def test_a_policy_past_the_limit_is_refused():
    assert errors(PLAIN + "  - name: x\n" * 6000) == ["1:1 the policy has more than the limit of 10,000 values"]


def block(key, text):
    return f"{key}: |\n{textwrap.indent(text, '  ')}"


def nested(key, text):
    return f"{key}:\n{textwrap.indent(text, '  ')}"


def values(text):
    return nested("custom", block("scheduler_config_override", text))


CARRIERS = {
    "bare": lambda text: f"# note\n---\n{text}---\n",
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    "configmap": lambda text: "kind: Namespace\n---\nkind: ConfigMap\n" + nested("data", block("any.yaml", text)),
    "kubectl json": lambda text: json.dumps({"items": [{"data": {"volcano-scheduler.conf": text}}]}),
    "folded by kubectl": lambda text: yaml.dump({"data": {"a.conf": text}}, default_style='"', width=30),
    "helm": values,
    "argo values": lambda text: nested("spec", nested("helm", block("values", values(text)))),
    "argo parameter": lambda text: yaml.dump({"parameters": [{"name": "custom.x", "value": text}]}),
    "flux": lambda text: "kind: HelmRelease\n" + nested("spec", nested("values", values(text))),
    "mapping": lambda text: nested("default_scheduler_conf", text),
}


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_a_carried_policy_is_found_and_its_errors_point_into_the_carrier(carry):
    assert load(carry(PLAIN)) == load(PLAIN)
    text = carry(PLAIN.replace("allocate", "Xllocate"))
    with pytest.raises(InputError) as caught:
        load(text)
    (finding,) = caught.value.findings
    assert text.splitlines()[finding.line - 1][finding.column - 1] == "X"


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_a_cel_error_points_at_its_column_in_the_carrier(carry):
    rule = "{name: r, require: 'job.name != \"it''s\" && job.Xueue == \"a\"'}"
    text = carry(PLAIN + f"  - name: rules\n    arguments: {{admit: [{rule}]}}\n")
    with pytest.raises(InputError) as caught:
        load(text)
    (finding,) = caught.value.findings
    assert text.splitlines()[finding.line - 1][finding.column - 1 :].startswith("job.X")


def test_broken_yaml_inside_a_string_is_located():
    (error,) = errors(values(PLAIN + "     enablePredicate: true\n"))
    assert error.startswith("8:25 not valid YAML")


def test_kubectls_old_copy_is_ignored_but_a_second_policy_is_not():
    old = json.dumps({"data": {"volcano-scheduler.conf": "actions: backfill"}})
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": old}
    assert load(yaml.dump({"metadata": {"annotations": annotations}, "data": {"a": PLAIN}})) == load(PLAIN)
    assert load(f"{PLAIN}---\n{PLAIN}") == load(PLAIN)
    assert errors(f"{PLAIN}---\nactions: backfill")[0].startswith("7:1 the file holds a second, different policy")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# nothing\n", "the file is empty"),
        ("custom: {scheduler_config_override: ~}", "no policy found"),
        ("kind: Role\nactions: [read]\ntiers: [gold]", "no policy found"),
        ("action: allocate", 'did you mean "actions"?'),
        ("tiers: [{plugins: []}]", '"actions" is missing'),
    ],
)
def test_files_without_a_usable_policy(text, expected):
    (error,) = errors(text)
    assert expected in error


@pytest.mark.parametrize(
    ("actions", "plugins", "expected"),
    [
        ("enqueue, backfill", ["gang"], 'add the action "allocate"'),
        ("allocate", ["proportion", "capacity"], "keep one of them"),
        ("allocate", ["overcommit"], 'add the action "enqueue"'),
        ("allocate", ["gang", "gang"], "gang is also on line 2"),
        ("allocate", ["proportion, enableHierarchy: true"], "no effect on proportion"),
        ("allocate, reclaim", ["gang"], "add proportion or capacity"),
        ("allocate, gangreclaim", ["gang"], "add proportion or capacity"),
        ("allocate, preempt", ["gang, enablePreemptable: false"], "no plugin names victims"),
        ("allocate, reclaim", ["priority", "drf"], "no plugin names victims"),
        ("allocate, shuffle", ["gang"], "no plugin names victims"),
        ("allocate, reclaim", ["proportion"], "no plugin says that a job is starving"),
        ("allocate, preempt", ["priority, enableJobStarving: false"], "no plugin says that a job is starving"),
        ("allocate, preempt", ["gang, enableJobPipelined: false"], "leave enableJobPipelined on"),
    ],
)
def test_combinations_that_cannot_work_are_warned_of(actions, plugins, expected):
    (warning,) = warnings(actions, "predicates", *plugins)
    assert expected in warning


def test_other_warnings():
    assert "add the plugin predicates" in warnings("allocate", "gang")[0]
    assert "not among the actions" in warnings("allocate", "predicates", more="configurations: [{name: preempt}]")[0]
    assert "reads metrics" in warnings("allocate", "predicates", more="metrics: {type: prometheus}")[0]


def test_sound_combinations_get_no_warning():
    assert warnings("enqueue, allocate, preempt, reclaim", "priority", "gang", "predicates", "capacity") == []
    assert warnings("allocate, reclaim", "gang", "predicates", "drf, enableHierarchy: true") == []


WORDS = ["name", "plugins", "arguments", "gang", "binpack", "greedy", "binpack.weight", *ACTIONS, *list(SWITCHES)[:2]]
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
)


@given(st.data())
def test_any_damage_gives_a_policy_or_located_errors(data):
    policy = yaml.safe_load(PLAIN) | {"solver": {"name": "greedy"}, "metrics": {"address": "a"}}
    policy["configurations"] = [{"name": "allocate", "arguments": {"predicateErrorCacheEnable": True}}]
    holder, key = policy, data.draw(st.sampled_from(list(policy)))
    while isinstance(holder[key], dict | list) and data.draw(st.integers(0, 3)):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    holder[key] = data.draw(junk)
    try:
        assert load(yaml.dump(policy)).actions
    except InputError as error:
        assert error.findings
        assert all(finding.line and "failed while" not in finding.message for finding in error.findings)
