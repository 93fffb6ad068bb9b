"""Changes of one field at a time, and a cycle that says what went wrong inside it."""

import json
import traceback
import warnings
from pathlib import Path
from unittest.mock import patch

import yaml

import vcpolicy
from vcpolicy.engine.hooks import Hooks
from vcpolicy.errors import Finding
from vcpolicy.offline.files import Entry
from vcpolicy.offline.snapshot import Gatherer
from vcpolicy.offline.text import plan_text

HERE = Path(__file__).parent
NOW = 1_767_312_000.0  # 2026-01-02
ABSENT = ...

OTHER_TYPES = [None, "x", 1, 1.5, True, [], {}, [None], {"x": None}]
NUMBERS = [0, -1, 2**31 - 1, -(2**31), 2**63 - 1, 2**64, 10**400, 1e300]
TEXTS = ["", " ", "-1", "0", "9" * 18, "9" * 5000, "1e999", "nan", "\N{SUPERSCRIPT TWO}", "a/b", "\0", "%s{0}(", "8Ei"]
TIMES = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "9999999999999999999h"]


def read(name):
    return yaml.load((HERE / name).read_text(), yaml.CSafeLoader)


def changes(value, path=()):
    """Each path in a value, with each thing that it might wrongly hold."""
    odd = [ABSENT, *OTHER_TYPES] if path else []
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from changes(inner, (*path, key))
        odd += [value * 2] if isinstance(value, list) else [{"": inner} for inner in value.values()][:1]
    elif isinstance(value, str):
        odd += TEXTS + TIMES
        for separator in set(value) & set(",/"):  # Such as the fields of a card's registration.
            parts = value.split(separator)
            for index in range(len(parts) if len(parts) > 2 else 0):
                odd += [separator.join([*parts[:index], text, *parts[index + 1 :]]) for text in TEXTS]
    elif not isinstance(value, bool):
        odd += NUMBERS
    yield from ((path, each) for each in odd)


def changed(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = changed(value[path[0]], path[1:], new)
    if copy[path[0]] is ABSENT:
        del copy[path[0]]
    return copy


def snapshot_of(objects):
    gatherer = Gatherer()
    gatherer.add(Entry(json.dumps(objects).encode(), lambda _, field, text: Finding("", 0, 0, "error", text)))
    return gatherer.snapshot(now=NOW)


def run(snapshot, policy):
    """The plan, and every exception or numeric warning that the engine caught on the way."""
    faults, blame = [], Hooks.blame

    def record(hooks, error):
        frame = traceback.extract_tb(error.__traceback__)[-1]
        faults.append(f"{Path(frame.filename).name}:{frame.lineno}: {error!r}")
        return blame(hooks, error)

    with patch.object(Hooks, "blame", record), warnings.catch_warnings(action="error", category=RuntimeWarning):
        plan = vcpolicy.schedule(snapshot, policy)
        plan_text(plan, snapshot)
        json.dumps(plan.to_json(), allow_nan=False)
    return plan, faults + [notice for notice in plan.notices if "the audit" in notice]


def bystander_starts(plan):
    return any(bind.pod.name == "bystander" for bind in plan.binds)
