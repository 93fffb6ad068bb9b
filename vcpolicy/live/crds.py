"""CRDs for a cluster without Volcano, made from the manifests that we read: python -m vcpolicy.live.crds"""

from typing import Any

import yaml
from msgspec import inspect

from vcpolicy.cluster.kinds import KINDS, Kind

Schema = dict[str, Any]

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_QUANTITY = {
    "x-kubernetes-int-or-string": True,
    "pattern": r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
}
_COLUMNS = {
    "PodGroup": [
        ("Status", "string", ".status.phase"),
        ("MinMember", "integer", ".spec.minMember"),
        ("Running", "integer", ".status.running"),
        ("Queue", "string", ".spec.queue"),
    ],
    "Queue": [("Parent", "string", ".spec.parent"), ("Weight", "integer", ".spec.weight")],
    "HyperNode": [("Tier", "integer", ".spec.tier"), ("TierName", "string", ".spec.tierName")],
}
_SHORT_NAMES = {"PodGroup": "pg", "Queue": "q", "HyperNode": "hn"}


def _schema(of: inspect.Type) -> Schema:
    match of:
        case inspect.StructType(fields=fields):
            # Open, so that manifests written for Volcano keep the fields that we do not read.
            schema = {
                "type": "object",
                **_OPEN,
                "properties": {each.encode_name: _schema(each.type) for each in fields},
            }
            required = [each.encode_name for each in fields if each.required]
            return schema | ({"required": required} if required else {})
        case inspect.UnionType(types=types):
            choices = [each for each in types if not isinstance(each, inspect.NoneType)]
            numeric = any(isinstance(each, inspect.IntType) for each in choices)
            return dict(_QUANTITY) if numeric and len(choices) > 1 else _schema(choices[0])
        case inspect.DictType(value_type=values):
            return {"type": "object", "additionalProperties": _schema(values)}
        case inspect.ListType(item_type=items):
            return {"type": "array", "items": _schema(items)}
        case inspect.LiteralType(values=values):
            return {"type": "string", "enum": list(values)}
        case inspect.IntType():
            return {"type": "integer", "format": "int32"}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.DateTimeType():
            return {"type": "string", "format": "date-time"}
        case inspect.StrType():
            return {"type": "string"}
    raise TypeError(f"no CRD schema for {of}")


def _definition(kind: Kind) -> Schema:
    group, version = kind.api_version.split("/")
    fields = _schema(inspect.type_info(kind.manifest))["properties"]
    del fields["metadata"]
    columns = [*_COLUMNS[kind.name], ("Age", "date", ".metadata.creationTimestamp")]
    served = {
        "name": version,
        "served": True,
        "storage": True,
        # As in Volcano, only a Queue has a status subresource.
        "subresources": {"status": {}} if kind.name == "Queue" else {},
        "additionalPrinterColumns": [{"name": name, "type": type_, "jsonPath": path} for name, type_, path in columns],
        "schema": {"openAPIV3Schema": {"type": "object", "properties": fields}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural, "shortNames": [_SHORT_NAMES[kind.name]]},
            "versions": [served],
        },
    }


def definitions() -> str:
    documents = [_definition(KINDS[name]) for name in _COLUMNS]
    text = yaml.safe_dump_all(documents, sort_keys=False, default_flow_style=None, width=120)
    return f"# Made by: python -m vcpolicy.live.crds\n{text}"


if __name__ == "__main__":
    print(definitions(), end="")
