import pytest

from tests.support import PREFERRED, REQUIRED, plugin, scores

NODES = {name: {"labels": {"volcano.sh/nodegroup-name": name}} for name in "abcd"} | {"none": {}}


def queue(required=(), preferred=(), barred=(), avoided=()):
    toward, away = ({REQUIRED: list(r), PREFERRED: list(p)} for r, p in ((required, preferred), (barred, avoided)))
    return {"manifest": {"spec": {"affinity": {"nodeGroupAffinity": toward, "nodeGroupAntiAffinity": away}}}}


@pytest.mark.parametrize(
    ("arguments", "stated", "expected"),
    [
        ({}, queue("ab", "bc"), {"a": 100, "b": 150, "c": 50}),
        ({}, queue("ab", barred="b", avoided="d"), {"a": 100, "d": -1}),
        ({"enablePreferredOrder": True}, queue(preferred="dcba"), {"d": 50, "c": 37.5, "b": 25, "a": 12.5}),
        ({}, {}, {}),
        ({"strict": False}, {}, {"none": 0}),
        ({"strict": False}, queue("a"), {"a": 100}),
    ],
)
def test_groups_filter_and_score(arguments, stated, expected):
    assert (
        scores(plugin("nodegroup", arguments), nodes=NODES, queues={"q": stated}, jobs={"new": {"queue": "q"}})
        == expected
    )


@pytest.mark.parametrize(("hierarchy", "expected"), [(True, {"b": 100}), (False, {})])
def test_a_queue_inherits_from_its_nearest_ancestor(hierarchy, expected):
    queues = {"top": queue("a"), "middle": queue("b") | {"parent": "top"}, "q": {"parent": "middle"}}
    entry = plugin("nodegroup", enableHierarchy=hierarchy)
    assert scores(entry, nodes=NODES, queues=queues, jobs={"new": {"queue": "q"}}) == expected
