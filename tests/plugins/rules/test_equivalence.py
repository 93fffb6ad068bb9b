"""The engine's masks and scores against the CEL library asked about each pod and node, with nothing cached."""

import math

import numpy as np
from cel_expr_python import cel
from hypothesis import given, settings
from hypothesis import strategies as st

from vcpolicy.api import BARRED, GPU, Options, Placement
from vcpolicy.engine.scheduler import examine
from vcpolicy.plugins.rules import Rules
from vcpolicy.plugins.rules.expressions import environment
from vcpolicy.policy import policy_from_bytes
from vcpolicy.testing import policy_with, snapshot

BARE = policy_from_bytes(b"{actions: enqueue, tiers: [{plugins: [{name: gang}]}]}", "bare")
LEAVES = {
    "double": [
        *(f"{amounts}.{name}" for amounts in ("node.free", "node.used", "pod.requests") for name in ("cpu", "gpu")),
        *(
            "node.allocatable.gpu",
            'node.free["cpu"]',
            "job.requests.cpu",
            "0.0",
            "(node.used.gpu / node.used.cpu)",
            "2.5",
            'quantity("1500m")',
        ),
    ],
    "int": [
        "job.minMember",
        "size(node.labels)",
        "size(pod.labels)",
        "int(pod.labels.k)",
        "0",
        "2",
        "int(node.free.cpu)",
        "int(node.used.cpu / 1.5)",
        "(int(node.used.gpu) - 3)",
    ],
    "string": [
        *("node.labels.k", "pod.labels.k", 'node.labels[?"z"].orValue("")', 'pod.labels[?"z"].orValue("1")'),
        *("node.name", "pod.name", "job.name", "node.labels[pod.labels.z]", '"1"'),
    ],
    "bool": [
        "has(node.labels.k)",
        '("z" in pod.labels)',
        "pod.labels.exists(k, k in node.labels)",
        "true",
        "false",
        "(pod.requests.cpu > 1.0)",
        "(job.requests.gpu <= 3.0)",
    ],
}
FORMS = {
    "double": [
        *(f"double {op} double" for op in "+-*/"),
        "- ( double )",
        "math.least( double , double )",
        "math.greatest( double , double )",
        "math.abs( double )",
        "math.floor( double )",
        "math.ceil( double )",
        "double( int )",
    ],
    "int": ["int + int", "int / int", "int / 2", "int % 3", "int % int", "int( double )", "size( string )"],
    "string": ["string + string"],
    "bool": [
        *(f"{kind} {op} {kind}" for kind in ("double", "int") for op in ("<", "<=", ">", ">=", "==", "!=")),
        *("string == string", "string != string", "string < string", "bool == bool", "string in [ string , string ]"),
        *["bool && bool", "bool || bool", "! ( bool )"] * 4,
    ],
}


def expression(random, kind, depth):
    if not depth or random.random() < 0.15:
        return random.choice(LEAVES[kind])
    form = random.choice([*FORMS[kind], f"bool ? {kind} : {kind}"])
    return "(" + " ".join(expression(random, word, depth - 1) if word in FORMS else word for word in form.split()) + ")"


def some_labels(random):
    return {key: random.choice(["1", "2", "k"]) for key in "kz" if random.random() < 0.75}


def plainly(text, data):
    result = environment().compile(text).eval(data=data)
    return None if result.type() == cel.Type.ERROR else result.value()


def expected(kind, rule, data):
    """The score, or BARRED."""
    applies = plainly(rule["when"], data)
    value = plainly(rule.get("require") or rule["value"], data) if applies else None
    if applies is False:
        return 0.0
    if value is None or (kind == "filter" and not value):
        return BARRED
    points = 0.0 if kind == "filter" else 100.0 * value if isinstance(value, bool) else value
    return points if math.isfinite(points) and abs(points) < 1e12 else 0.0


def variables(pod, record, node, used):
    def units(amounts):
        return {"cpu": amounts.get("cpu", 0) / 1000, "gpu": amounts.get(GPU, 0) / 1000}

    return {
        "pod.name": pod.name,
        "pod.labels": dict(pod.labels),
        "pod.requests": units(pod.request.amounts),
        "job.name": record.group.name,
        "job.minMember": record.group.min_member,
        "job.requests": units(record.wanted),
        "node.name": node.name,
        "node.labels": dict(node.labels),
        "node.allocatable": units(node.allocatable),
        "node.used": units(used),
        "node.free": units({name: amount - used.get(name, 0) for name, amount in node.allocatable.items()}),
    }


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_cached_and_vectorised_evaluation_equals_plain_cel(random):
    kind = random.choice(["filter", "score"])
    body = expression(random, "bool" if kind == "filter" else random.choice(["double", "double", "int", "bool"]), 3)
    when = expression(random, "bool", 2) if random.random() < 0.5 else "true"
    rule = {"name": "r", "when": when, "require" if kind == "filter" else "value": body}
    nodes = {
        f"n{index}": {"cpu": random.choice([40, 64]), "gpu": random.choice([24, 32]), "labels": some_labels(random)}
        for index in range(4)
    }
    jobs = {f"j{i}": {"pods": 3, "cpu": random.choice([1, "1500m"]), "gpu": random.randint(0, 2)} for i in range(2)}
    state = snapshot(nodes=nodes, jobs=jobs)
    for each in state.objects:
        if each.kind == "Pod":
            each.labels = some_labels(random)
    _, cycle = examine(state, policy_with(Rules, {kind: [rule]}, policy=BARE))
    used = [{} for _ in nodes]
    for shape in (shape for job in cycle.waiting for shape in job.shapes):
        amounts = shape.request.amounts
        for pod in shape.pods:
            table = Options(shape, cycle.room.both).values(np.arange(4)[:, None], np.arange(1, 3))
            found = np.column_stack([Options(shape, cycle.room.both).scores(), table])
            for place, node in enumerate(cycle.nodes.nodes):
                fuller = {name: used[place].get(name, 0) + amount for name, amount in amounts.items()}
                first, second = (
                    expected(kind, rule, variables(pod, shape.job.record, node, held))
                    for held in (used[place], used[place] | fuller)
                )
                actual = [BARRED] * 3 if shape.statement.refusal else found[place].tolist()
                assert actual == [first, first, second], (rule, pod, node.name)
            cycle.apply(Placement(shape, [place := random.randrange(4)], True))
            used[place] |= {name: used[place].get(name, 0) + amount for name, amount in amounts.items()}
