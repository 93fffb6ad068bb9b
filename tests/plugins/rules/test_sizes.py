import pytest

from vcpolicy import InputError, schedule
from vcpolicy.plugins.rules import Rules
from vcpolicy.testing import policy_with, snapshot


def admitting(require):
    return policy_with(Rules, {"admit": [{"name": "r", "require": require}]})


def doubled(step, start, times):
    return f"cel.bind(a, {start}, " + f"cel.bind(a, {step}, " * times + "size(a) > 0" + ")" * (times + 1)


@pytest.mark.parametrize(
    "require",
    [
        doubled("a + a + a + a", "job.name", 10),
        doubled("a + a + a + a", "[1, 2]", 12),
        doubled("a + a + a + a", 'b"xy"', 13),
        doubled("[a, a, a, a].join()", '"xy"', 13),
        doubled('"%s%s%s%s".format([a, a, a, a])', '"xy"', 13),
        doubled("[a, a, a, a].flatten()", "[1, 2]", 12),
        doubled("{1: a, 2: a, 3: a, 4: a}", "[1, 2]", 12),
        doubled("a.map(x, a).flatten()", "[1, 2, 3]", 5),
        doubled('a.replace("", a)', '"xy"', 5),
        'size(job.labels[?"a"].orValue("").replace("a", job.name).replace("a", job.name).replace("a", job.name)) > 0',
        "lists.range(5000).map(x, lists.range(5000)).size() > 0",
        "cel.bind(a, lists.range(1000000), lists.range(9000).all(x, !(-1 in a)))",
        "lists.range(job.minMember).distinct().size() > 0",
    ],
    ids=lambda text: text[:60],
)
def test_a_rule_that_could_build_too_much_is_refused(require):
    with pytest.raises((InputError, ValueError), match="limit of 64 MiB"):
        admitting(require)


@pytest.mark.parametrize(
    "require",
    [
        '"b" in job.annotations.list.split(",").map(x, x.trim()).filter(x, x != "").map(x, x.lowerAscii())',
        'job.annotations.exists(k, k.lowerAscii().startsWith("li") && job.annotations[k].trim() != "")',
        'job.annotations.list.replace(" ", "").replace(",", "-").replace("a", "A").startsWith("A-B")',
        '"%s/%s".format([job.namespace, job.name]) == "default/j"',
        "lists.range(job.minMember).all(x, x < 8)",
        'job.annotations.map(k, k + "=" + job.annotations[k]).sort().join(",").contains("list=")',
    ],
    ids=lambda text: text[:40],
)
def test_ordinary_rules_run_beside_a_long_annotation(require):
    annotations = {"list": "a, B," * 200, "last-applied": "x" * 100_000}
    cluster = snapshot(nodes={"n": {}}, jobs={"j": {"podGroup": {"metadata": {"annotations": annotations}}}})
    assert len(schedule(cluster, admitting(require)).binds) == 1


def test_a_text_that_makes_a_rule_too_large_stops_its_own_job_alone():
    jobs = {
        name: {"podGroup": {"metadata": {"annotations": {"a": "x" * size}}}} for name, size in [("a", 9), ("b", 99_999)]
    }
    plan = schedule(
        snapshot(nodes={"n": {}}, jobs=jobs), admitting('job.annotations.a.replace("", job.annotations.a) != ""')
    )
    assert [each.pod.name for each in plan.binds] == ["a-0"]
    assert "with text of 99,999 characters it could build more than the limit" in plan.pod_groups[1].reason.message
