import gc
import json
from itertools import permutations
from textwrap import indent

import pytest
import yaml

from vcpolicy import InputError, load_policy, load_snapshot, schedule
from vcpolicy.offline import files
from vcpolicy.offline.compact import to_manifests

ITEMS = to_manifests(
    nodes={"n": {"count": 2, "gpu": 8}}, queues={"q": {}}, jobs={"a": {"pods": 3, "gpu": 4, "queue": "q"}}
)
ITEMS = json.loads(json.dumps(ITEMS))
LIST = {"apiVersion": "v1", "kind": "List", "items": ITEMS}
NODE = "apiVersion: v1\nkind: Node\nmetadata: {name: n1}\n"
TYPED = [
    {
        "apiVersion": version,
        "kind": f"{kind}List",
        "items": [
            {k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in ITEMS if each["kind"] == kind
        ],
    }
    for version, kind in {(each["apiVersion"], each["kind"]): 0 for each in ITEMS}
]
FORMS = {
    "json list": json.dumps(LIST, indent="\t"),
    "json array": json.dumps(ITEMS),
    "json stream": "\n".join(json.dumps(each, indent=2) for each in ITEMS),
    "json documents": "\n---\n".join(map(json.dumps, ITEMS)),
    "typed lists": "".join(map(json.dumps, TYPED)),
    "yaml list": yaml.safe_dump(LIST),
    "yaml flow": yaml.safe_dump(LIST, default_flow_style=True),
    "yaml documents": "---\n# nothing\n---\n" + yaml.safe_dump_all(ITEMS) + "---\n",
    "yaml files joined": "\n\N{BYTE ORDER MARK}---\n".join(map(yaml.safe_dump, ITEMS)),
    "json files joined": "\n\N{BYTE ORDER MARK}".join(map(json.dumps, ITEMS)),
    "yaml aliases": "kind: List\nspare: &v v1\napiVersion: *v\n" + yaml.safe_dump({"items": ITEMS}),
    "keys that are no text": yaml.safe_dump(LIST) + "on: =\n",
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="s.yaml", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def binds(*paths, **options):
    return {each.pod.name: each.node for each in schedule(load_snapshot(*paths, **options), load_policy()).binds}


def refusal(*paths):
    with pytest.raises(InputError) as raised:
        load_snapshot(*paths)
    assert gc.isenabled()
    return raised.value.findings


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_form_gives_the_same_plan(write, form, encoding, newline):
    path = write(FORMS[form].replace("\n", newline), encoding=encoding)
    assert binds(path) == {"a-0": "n-0", "a-1": "n-1", "a-2": "n-0"}


def test_a_folder_may_hold_other_files(write, tmp_path):
    write(json.dumps(ITEMS[:2]), "nodes.JSON")
    write(yaml.safe_dump_all(ITEMS[2:]), "jobs/a.yml")
    write("actions: allocate\n", "policy.yaml")
    write("- 1\n- text\n", "list.yaml")
    write("{{ broken", ".git/x.yaml")
    write("", "empty.yaml")
    assert len(binds(tmp_path)) == 3


def test_other_projects_kinds_are_not_ours(write):
    foreign = "apiVersion: scheduling.x-k8s.io/v1alpha1\nkind: PodGroup\nmetadata: {name: a}\nspec: {minMember: 99}\n"
    paths = write(json.dumps(LIST), "a.json"), write(foreign + "---\napiVersion: v1\nkind: Secret\n---\n" + NODE)
    assert len(binds(*paths)) == 3
    assert ["scheduling.x-k8s.io" in notice for notice in load_snapshot(*paths).notices] == [True]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (
            NODE + "---\n" + NODE + "status:\n  allocatable:\n    cpu: 1\n    memory: 1GB\n",
            11,
            'Node n1: status.allocatable: memory: "1GB"',
        ),
        (
            '{"kind": "NodeList", "items": [\n{"metadata": {"name": "a"}},\n'
            '{"metadata": {"name": "b"},\n"spec": {"taints": 3}}]}',
            4,
            "Node b: spec.taints: expected a list, not a whole number",
        ),
        ("kind: Pod\nmetadata:\n  name: p\n  labels: {a: 1}\nspec: {}\n", 4, "put it in quotes"),
        ("kind: Node\nmetadata: {}\n", 2, '"name" is missing'),
        ("actions: allocate\n", 1, '"kind" is missing'),
        ("NAME STATUS\nn1 Ready\n", 1, "expected a mapping, not text"),
        (NODE.replace("Node", "node"), 2, 'write the kind as "Node"'),
        (NODE.replace("Node", "Queue"), 1, "write the apiVersion as scheduling.volcano.sh/v1beta1"),
        (NODE.replace("Node", "Nodes"), 2, 'write the kind as "Node"'),
        (NODE.replace("Node", "\uff2e\uff4fde"), 2, "only ASCII"),
        ('{"kind": "Node",\n"spec": NaN}', 2, "not valid JSON"),
        (NODE + NODE.replace("n1", "n2"), 4, "put --- between"),
        (NODE + "spec:\n\ttaints: []\n", 5, "not tabs"),
        ('{"kind": "List",\n"items": [{"kind": "Node"', 2, "ends too early"),
        ('{"kind": "List",\n\n"items": [],}', 3, "not valid JSON"),
        ("# nothing\n", 0, "empty"),
        ("a: " + "[" * 100_000, 1, "nested deeper"),
        ('{"a": ' + "[" * 100_000, 0, "nested deeper"),
        ("a: " + '["]", ' * 100_000, 1, "nested deeper"),
        ("a: " + "[ # ]\n" * 100_000, 1000, "nested deeper"),
        ("- " * 50_000 + "a", 1, "nested deeper"),
        ("a: &a [*a]", 1, "alias"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            7,
            "aliases repeat",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_an_error_names_place_and_cause(write, text, line, words):
    path = write(text)
    (finding,) = refusal(path)
    assert (finding.file, finding.line) == (str(path), line)
    assert words in finding.message


def test_a_misspelt_field_in_a_typed_file_gets_a_notice(write, repo):
    job = (repo / "examples/clusters/my-job.yaml").read_text()
    assert load_snapshot(write(job)).notices == []
    path = write(job.replace("resources:", "resource:").replace("nodeSelector", "nodeselector"))
    assert load_snapshot(path).notices == [
        f'{path}:12:23: warning: "nodeselector" is not read; did you mean "nodeSelector"?',
        f'{path}:17:13: warning: "resource" is not read; did you mean "resources"?',
    ]


def test_errors_are_reported_together_up_to_a_limit(write):
    assert len(refusal(write("kind: Node\n---\n" * 3))) == 3
    assert len(refusal(write("kind: Node\n---\n" * 500))) == 21


@pytest.mark.parametrize(("limit", "form"), [("MAX_JSON_BYTES", "json list"), ("MAX_YAML_BYTES", "yaml list")])
def test_a_file_past_its_limit_is_refused(write, monkeypatch, limit, form):
    monkeypatch.setattr(files, limit, 100)
    assert "larger than the limit" in refusal(write(FORMS[form]))[0].message


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    assert "cannot be read" in refusal(tmp_path / "absent.json")[0].message
    assert "no manifests" in refusal(tmp_path)[0].message


def test_copies_that_agree_count_once(write):
    assert len(load_snapshot(write(FORMS["json list"], "a.json"), write(FORMS["yaml list"])).objects) == len(ITEMS)


def test_the_newest_copy_counts_in_any_order(write):
    def node(version, cpu):
        metadata = {"name": "n", "resourceVersion": version}
        return write(
            json.dumps({"kind": "Node", "metadata": metadata, "status": {"capacity": {"cpu": cpu}}}), f"{cpu}.json"
        )

    for paths in permutations([node("9", 1), node("10", 2), node("9", 3)]):
        assert [each.allocatable["cpu"] for each in load_snapshot(*paths).objects] == [2000]
    for paths in permutations([node("10", 2), node("", 4)]):
        assert f"Node n differs from the one at {paths[0]}:1" in refusal(*paths)[0].message


def test_a_saved_cluster_brings_its_options_and_the_caller_overrides_them(write):
    info = {"apiVersion": "vcpolicy/v1", "kind": "SnapshotInfo", "takenAt": "2026-02-01T00:00:00Z", "standalone": False}
    info |= {"nodeSelector": ["kubernetes.io/hostname:absent"], "state": {"tdm": [1]}}
    path = write(json.dumps([info, *ITEMS]))
    saved = load_snapshot(path)
    assert (saved.taken_at, saved.state, saved.standalone) == (1769904000, {"tdm": [1]}, False)
    assert binds(path) == {}
    both = "kubernetes.io/hostname:n-0,kubernetes.io/hostname:n-1"
    assert len(binds(path, node_selector=both)) == 3
    assert binds(path, node_selector=both, scheduler_names="other") == {}
    typed = "kind: Pod\nmetadata: {name: new, annotations: {scheduling.volcano.sh/queue-name: fresh}}\n"
    typed += "spec: {schedulerName: volcano, containers: [{}]}\n---\nkind: Queue\nmetadata: {name: fresh}\n"
    typed += "apiVersion: scheduling.volcano.sh/v1beta1\n"
    assert "new" in binds(path, write(typed, "new.yaml"), node_selector=both)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["documents", "list", "indented list"])
def test_an_error_in_a_file_too_large_to_compose_has_its_line(write, monkeypatch, form, newline):
    monkeypatch.setattr(files, "READ_WHOLE", 100)
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    bad = {"kind": "Node", "metadata": {"name": "é"}, "status": {"capacity": {"cpu": "1", "memory": "1GB"}}}
    for items in ([*ITEMS, bad], [bad, *ITEMS], [*ITEMS[:2], bad, *ITEMS[2:]]):
        listed = yaml.safe_dump(items, allow_unicode=True).replace("\n- ", "\n# one\n\n- ")
        listed = indent(listed, "  ") if form == "indented list" else listed
        body = yaml.safe_dump_all(items) if form == "documents" else f"items:\n\n{listed}kind: List\n"
        text = f"# from helm\n---\n# Source: empty\n\n--- # first\n{NODE}---\n{body}"
        (finding,) = refusal(write(text.replace("\n", newline)))
        assert text.split("\n")[finding.line - 1][finding.column - 1 :] == "1GB"
    assert refusal(write(text + "a: [\n"))[0].line == text.count("\n") + 2
    assert "!x" in refusal(write(text + "a: !x b\n"))[0].message
