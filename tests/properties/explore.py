"""Tries a property on many more examples than the tests do: python -m tests.properties.explore LAW [SECONDS [SEED]]

Prints how often each kind of fault was seen, and one small example of each.
"""

import json
import random
import sys
import time
from collections import Counter
from itertools import count

from tests.properties.laws import LAWS

_OPTIONAL = {
    *("affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", "nodeSelector", "tolerations", "taints", "ports"),
    *("topologySpreadConstraints", "initContainers", "schedulingGates", "nominatedNodeName", "deletionTimestamp"),
    *("preferredDuringSchedulingIgnoredDuringExecution", "matchLabelKeys", "minDomains", "unschedulable", "limits"),
    *("minResources", "minTaskMember", "capability", "guarantee", "deserved", "priorityClassName", "priority"),
    *("memory", "nvidia.com/gpu", "capacity", "labels", "pool", "rank", "tier", "arguments", "enableHierarchy"),
    *("volcano.sh/hierarchy", "volcano.sh/hierarchy-weights", "creationTimestamp", "startTime", "conditions", "image"),
    *("preemptionPolicy", "volcano.sh/preemptable", "volcano.sh/cooldown-time", "enablePreemptable"),
}


def _smaller(value):
    """Each way to take one item or one optional field away."""
    if isinstance(value, list):
        yield from (value[:index] + value[index + 1 :] for index in reversed(range(len(value))) if len(value) > 1)
        for index, item in enumerate(value):
            yield from ([*value[:index], each, *value[index + 1 :]] for each in _smaller(item))
    elif isinstance(value, dict):
        yield from ({k: v for k, v in value.items() if k != key} for key in value if key in _OPTIONAL)
        yield from (value | {key: each} for key, item in value.items() for each in _smaller(item))


def _faults(law, example):
    try:
        return {text.partition(":")[0]: text for text in law(example["objects"], example["policy"])}
    except Exception as error:
        return {repr(error)[:60]: repr(error)}


def shrink(law, example, kind, seconds=5):
    deadline, skip = time.process_time() + seconds, 0
    while time.process_time() < deadline:
        options = list(_smaller(example))
        found = next((i for i in range(skip, len(options)) if kind in _faults(law, options[i])), None)
        if found is None and not skip:
            break
        example, skip = (example, 0) if found is None else (options[found], found)
    return example


def main(name, seconds=30, first=0):
    (make, law), seen, smallest = LAWS[name], Counter(), {}
    deadline = time.monotonic() + float(seconds)
    for seed in count(int(first)):
        example = dict(zip(("objects", "policy"), make(random.Random(seed)), strict=True))
        for kind in _faults(law, example):
            seen[kind] += 1
            if kind not in smallest or len(example["objects"]) < len(smallest[kind][1]["objects"]):
                smallest[kind] = seed, example
        if time.monotonic() > deadline:
            break
    print(f"{name}: {seed + 1 - int(first)} examples; faults: {dict(seen)}")
    for kind, (seed, example) in smallest.items():
        example = shrink(law, example, kind)
        print(f"\n# seed {seed}: {_faults(law, example)[kind]}")
        print(*(json.dumps(each, separators=",:") for each in (example["policy"], *example["objects"])), sep="\n")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
