"""Misspelt and misplaced fields in manifests that people typed. kubectl would refuse them; the decoder would not."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from typing import Any

from msgspec import inspect

from vcpolicy.cluster import manifests
from vcpolicy.offline.workloads import Template

_DECODED_LATER: dict[tuple[type, str], Any] = {
    (Template, "spec"): manifests.PodSpec,
    (manifests.PodSpec, "affinity"): manifests.Affinity,
    (manifests.PodSpec, "tolerations"): list[manifests.Toleration],
    (manifests.PodSpec, "topologySpreadConstraints"): list[manifests.SpreadConstraint],
}
_HOMES = {
    key: home
    for home, keys in {
        "metadata": "labels annotations namespace",
        "a pod's spec": "nodeSelector affinity tolerations topologySpreadConstraints schedulerName priorityClassName",
        "a container": "resources",
        "resources": "requests limits",
        "affinity": "nodeAffinity podAffinity podAntiAffinity",
        "a node's spec": "taints unschedulable",
        "a node's status": "allocatable",
        "a PodGroup's spec": "minMember minResources",
        "a Queue's spec": "capability deserved guarantee",
    }.items()
    for key in keys.split()
}
"""Keys that change a plan and are easily indented wrongly, with where each belongs."""
_ALL_READ: dict[type, tuple[str, ...]] = {
    manifests.Resources: ("claims",),
    manifests.Guarantee: (),
    manifests.LabelSelector: (),
    manifests.Affinity: (),
    manifests.NodeAffinity: (),
    manifests.NodeSelector: (),
    manifests.NodeSelectorTerm: (),
    manifests.PodAffinity: (),
}
"""Types of which we read every field but these, so that any other key is a mistake."""
_type_info = cache(inspect.type_info)


def nearly(word: str, known: list[str]) -> str | None:
    """The known word that this one differs from by letter case or a slip of the finger."""
    spellings = {each.casefold(): each for each in known}
    return next((spellings[each] for each in get_close_matches(word.casefold(), spellings, 1, 0.85)), None)


def unread(data: object, model: type) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """The path of each key that was surely meant to be read and is not, with the fix."""
    return _walk(data, _type_info(model), ())


def _walk(
    data: object, shape: inspect.Type, path: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(shape, inspect.UnionType):
        for member in shape.types:
            yield from _walk(data, member, path)
    elif isinstance(shape, inspect.ListType) and isinstance(data, list):
        for index, item in enumerate(data):
            yield from _walk(item, shape.item_type, (*path, index))
    elif isinstance(shape, inspect.StructType) and isinstance(data, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, value in data.items():
            if key in fields:
                later = _DECODED_LATER.get((shape.cls, key))
                yield from _walk(value, _type_info(later) if later else fields[key], (*path, key))
            elif meant := nearly(key, [name for name in fields if name not in data]):
                yield (*path, key), f'did you mean "{meant}"?'
            elif fields and key in _HOMES:
                yield (*path, key), f"it belongs under {_HOMES[key]}"
            elif shape.cls in _ALL_READ and key not in _ALL_READ[shape.cls]:
                yield (*path, key), f"it must stand under {' or '.join(fields)}"
