"""Where a pod's own spec lets it run."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

import msgspec

from vcpolicy.cluster import manifests
from vcpolicy.cluster.manifests import Taint, Toleration
from vcpolicy.cluster.selectors import (
    NodeTerm,
    Requirement,
    Selector,
    Value,
    compares,
    equal_to,
    node_term_of,
    node_terms_of,
    selector_of,
)

T = TypeVar("T")
ANY_ADDRESS = "0.0.0.0"


class PodQuery(Value, frozen=True):
    """Pods with matching labels, in a listed namespace or in one whose labels match."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None


class Term(Value, frozen=True):
    """One pod affinity or anti-affinity term. A required one has weight 0."""

    query: PodQuery
    topology_key: str
    apart: bool
    weight: int = 0


class Spreading(Value, frozen=True):
    query: PodQuery
    topology_key: str
    max_skew: int
    required: bool = False
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


class HostPort(Value, frozen=True):
    protocol: str
    number: int
    address: str


class Constraints(Value, frozen=True):
    node_selector: Selector = Selector()
    node_terms: tuple[NodeTerm, ...] | None = None
    node_preferences: tuple[tuple[int, NodeTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    terms: tuple[Term, ...] = ()
    spreading: tuple[Spreading, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()


def tolerates(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    def covers(toleration: Toleration) -> bool:
        if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
            return False
        if toleration.operator in ("Gt", "Lt"):
            return compares(taint.value, toleration.operator, toleration.value)
        return toleration.operator == "Exists" or toleration.value == taint.value

    return any(map(covers, tolerations))


def _decode(text: bytes, model: type[T], field: str) -> T | None:
    try:
        return msgspec.json.decode(text, type=model) if text and text != b"null" else None
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise ValueError(f"{problem} - at `$.spec.{field}{path or '`'}") from None


def _own_labels(keys: list[str] | None, operator: str, labels: Mapping[str, str]) -> list[Requirement]:
    return [Requirement(key, operator, frozenset([labels[key]])) for key in keys or () if key in labels]


def _term(term: manifests.PodAffinityTerm, apart: bool, weight: int, namespace: str, labels: Mapping[str, str]) -> Term:
    own = _own_labels(term.match_label_keys, "In", labels) + _own_labels(term.mismatch_label_keys, "NotIn", labels)
    by_label = selector_of(term.namespace_selector) if term.namespace_selector else None
    namespaces = frozenset(term.namespaces or (() if by_label else [namespace]))
    query = PodQuery(selector_of(term.label_selector).also(own), namespaces, by_label)
    return Term(query, term.topology_key, apart, weight)


def _spreading(rule: manifests.SpreadConstraint, namespace: str, labels: Mapping[str, str]) -> Spreading:
    selector = selector_of(rule.label_selector).also(_own_labels(rule.match_label_keys, "In", labels))
    return Spreading(
        PodQuery(selector, frozenset([namespace])),
        rule.topology_key,
        rule.max_skew,
        required=rule.when_unsatisfiable == "DoNotSchedule",
        min_domains=rule.min_domains or 1,
        honours_affinity=rule.node_affinity_policy != "Ignore",
        honours_taints=rule.node_taints_policy == "Honor",
    )


@lru_cache(maxsize=4096)
def _shared(
    selector: bytes,
    affinity_text: bytes,
    tolerations: bytes,
    spread: bytes,
    namespace: str,
    own_labels: tuple[tuple[str, str], ...],
    images: tuple[str, ...],
    ports: tuple[HostPort, ...],
) -> Constraints:
    labels = dict(own_labels)
    affinity = _decode(affinity_text, manifests.Affinity, "affinity") or manifests.Affinity()
    nodes = affinity.node_affinity or manifests.NodeAffinity()
    terms = []
    for apart, rules in ((False, affinity.pod_affinity), (True, affinity.pod_anti_affinity)):
        if rules:
            terms += [_term(term, apart, 0, namespace, labels) for term in rules.required or ()]
            preferred = (each for each in rules.preferred or () if each.weight)
            terms += [_term(each.pod_affinity_term, apart, each.weight, namespace, labels) for each in preferred]
    spreading = _decode(spread, list[manifests.SpreadConstraint], "topologySpreadConstraints") or ()
    return Constraints(
        equal_to(_decode(selector, dict[str, str], "nodeSelector")),
        node_terms_of(nodes.required),
        tuple((each.weight, node_term_of(each.preference)) for each in nodes.preferred or ()),
        tuple(_decode(tolerations, list[Toleration], "tolerations") or ()),
        tuple(terms),
        tuple(_spreading(rule, namespace, labels) for rule in spreading),
        ports,
        images,
    )


def _host_ports(container: manifests.Container, host_network: bool | None) -> list[HostPort]:
    return [
        HostPort(port.protocol or "TCP", number, port.host_ip or ANY_ADDRESS)
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if host_network else 0)) > 0
    ]


def constraints_of(pod: manifests.Pod, namespace: str, labels: Mapping[str, str]) -> Constraints:
    spec, images, ports = pod.spec, [], []
    for container in spec.containers or ():
        images.append(container.image)
        if container.ports:
            ports += _host_ports(container, spec.host_network)
    for container in spec.init_containers or ():
        images.append(container.image)
        if container.restart_policy == "Always":
            ports += _host_ports(container, spec.host_network)
    affinity, spread = bytes(spec.affinity), bytes(spec.topology_spread_constraints)
    # Labels differ from pod to pod, so they join the key only where a term copies some of them.
    copied = tuple(labels.items()) if b"atchLabelKeys" in affinity + spread else ()
    selector, tolerations = bytes(spec.node_selector), bytes(spec.tolerations)
    return _shared(selector, affinity, tolerations, spread, namespace, copied, tuple(images), tuple(ports))
