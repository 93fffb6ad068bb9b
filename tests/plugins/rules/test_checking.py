import re

import pytest

from vcpolicy import InputError
from vcpolicy.plugins.rules.fields import FIELDS
from vcpolicy.policy import policy_from_bytes

HEAD = "actions: allocate\ntiers:\n- plugins:\n  - name: rules\n    arguments:\n"


@pytest.mark.parametrize(
    ("kind", "marked", "message"),
    [
        ("filter", 'require: ^job.qeue == "a"', 'unknown field "job.qeue"; did you mean "job.queue"?'),
        ("filter", 'require: ^node.lables.a == "a"', 'did you mean "node.labels"?'),
        ("filter", "require: true && ^job.zzz", "job has name, namespace"),
        ("filter", 'require: ^jobs.queue == "a"', 'did you mean "job.queue"?'),
        ("filter", "require: job.queue == ^batch", "text needs quotes"),
        ("filter", "require: job.queue.^begins('a')", 'unknown function "begins"'),
        ("filter", "require: |\n          'é😀' == '' &&\n            ^pod.nme == ''", 'did you mean "pod.name"?'),
        ("filter", "require: node.free.cpu ^> 1", "write 8.0 for 8"),
        ("filter", 'require: node.labels[?"a"] ^== "b"', ".orValue"),
        ("filter", "require: job.minMember > ^)", "Syntax error"),
        ("filter", "require: ^job.queue", "this must be bool, but it is string"),
        ("filter", 'require: has(^job.queue) == "a"', "job.queue is always there"),
        ("filter", "require: pod.requests.^memroy > 1.0", 'did you mean "memory"?'),
        ("filter", "require: has(^pod.requests.cpu)", "one that is absent is 0.0"),
        ("filter", "require: 1.0 < ^node.free[job.name]", "name one resource"),
        ("filter", 'require: job.age > duration(^"1d")', '"1d" is not a duration'),
        ("filter", 'require: node.free.memory > quantity(^"1GB")', '"1GB" is not a quantity'),
        ("filter", 'require: job.name.matches(^"(")', "invalid regular expression"),
        ("admit", 'require: true && ^pod.name == ""', "runs before pods exist, cannot read pod.name"),
        ("protect", "when: 1.0 < ^node.free.cpu", "cannot read node.free"),
        ("score", "value: ^node.name", "this must be double or int or bool"),
        ("limit", "max: {^gpus: 8}", 'did you mean "gpu"?'),
        ("limit", "max: {gpu: ^lots}", "is not a quantity"),
        ("filter", "require: ^" + "true && " * 600 + "true", "4096"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_reported_where_it_stands(kind, marked, message):
    text = f"{HEAD}      {kind}:\n      - name: r\n        {marked}\n"
    before = text[: text.index("^")].split("\n")
    with pytest.raises(InputError) as refused:
        policy_from_bytes(text.replace("^", "").encode(), "p.yaml")
    [finding] = refused.value.findings
    assert message in finding.message
    assert (finding.line, finding.column) == (len(before), len(before[-1]) + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("protect: [{name: a}, {name: a}]", 'two rules are named "a"'),
        ("protect: [{name: a, when: '" + "(" * 99 + "true" + ")" * 99 + "'}]", "recursion"),
        ("protect: [{name: a, when: '" + "1+" * 999 + "1 > 0'}]", "recursion"),
    ],
    ids=["names", "brackets", "chain"],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        policy_from_bytes(f"{HEAD}      {arguments}".encode(), "p.yaml")


def test_the_manual_lists_every_field(repo):
    rows = [line for line in (repo / "docs/rules.md").read_text().splitlines() if line.startswith("| `")]
    listed = set(re.findall(r"`((?:pod|job|queue|node)\.\w+|now)`", "".join(row.split("|")[1] for row in rows)))
    assert listed == set(FIELDS)
