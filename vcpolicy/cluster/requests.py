"""What a pod takes from its node: containers, sidecars, init containers, pod-level resources and overhead."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from vcpolicy.cluster import manifests
from vcpolicy.cluster.quantity import CPU, MEMORY, PODS, Amounts, Quantity, add_to, excess, parse_amounts

ASSUMED = {CPU: "assumed cpu", MEMORY: "assumed memory"}
"""Scoring takes a container that requests no cpu or memory to use a little. These rows of a node sum that up."""
_ASSUMED_USE = {CPU: 100, MEMORY: 200 << 20}

LARGEST = 2**53
"""Node arrays count up to here, so that their sums cannot overflow. A larger request fits no node."""


class Part(NamedTuple):
    """What one container asks for."""

    needs: tuple[tuple[str, int], ...]
    fixed: bool
    """Its limits on cpu and memory equal its requests."""
    init: bool = False


class Request:
    """The amounts that one pod needs. Pods that ask alike mostly share one instance; none is ever changed."""

    __slots__ = ("amounts", "best_effort", "footprint", "needs", "parts")

    def __init__(
        self, amounts: Mapping[str, int], assumed: Mapping[str, int] | None = None, parts: tuple[Part, ...] = ()
    ) -> None:
        self.parts = parts
        """The pods of a shape have the same only if a `shape_traits` hook returns them."""
        self.amounts: Amounts = {
            resource: amount if amount < LARGEST else LARGEST for resource, amount in amounts.items() if amount
        }
        self.amounts[PODS] = 1
        self.best_effort = len(self.amounts) == 1
        self.needs = tuple(self.amounts.items())
        self.footprint = self.amounts | {ASSUMED[r]: use for r, use in assumed.items()} if assumed else self.amounts

    def __repr__(self) -> str:
        return f"Request({self.amounts})"


def total_of(requests: Iterable[Request], footprint: bool = False) -> Amounts:
    counts: dict[Request, int] = {}
    for request in requests:
        counts[request] = counts.get(request, 0) + 1
    total: Amounts = {}
    for request, count in counts.items():
        add_to(total, request.footprint if footprint else request.amounts, count)
    return total


_Asked = tuple[tuple[tuple[str, Quantity], ...], tuple[tuple[str, Quantity], ...]]
"""Requests and limits."""


def _asked(resources: manifests.Resources | None) -> _Asked:
    if resources is None:
        return (), ()
    requests, limits = resources.requests, resources.limits
    return tuple(requests.items()) if requests else (), tuple(limits.items()) if limits else ()


@lru_cache(maxsize=4096)
def _part(asked: _Asked, init: bool = False) -> Part:
    # The API server takes a missing request from the limit; a file may not have been through it.
    limits = parse_amounts(dict(asked[1]))
    amounts = limits | parse_amounts(dict(asked[0]))
    return Part(tuple(amounts.items()), all(0 < limits.get(r, 0) == amounts[r] for r in (CPU, MEMORY)), init)


def _larger(left: Mapping[str, int], right: Mapping[str, int]) -> Amounts:
    return {resource: max(left.get(resource, 0), right.get(resource, 0)) for resource in {**left, **right}}


def _held(container: manifests.Container, statuses: Mapping[str, manifests.ContainerStatus], refused: bool) -> Amounts:
    """While a container is resized in place it holds the larger of the old and the new size."""
    asked = dict(_part(_asked(container.resources)).needs)
    status = statuses.get(container.name)
    if status is None or status.resources is None:
        return asked
    actual = _larger(parse_amounts(status.resources.requests), parse_amounts(status.allocated_resources))
    return actual if refused else _larger(asked, actual)


def _peak(containers: list[Amounts], inits: list[tuple[Amounts, bool]], floor: Amounts) -> Amounts:
    running: Amounts = {}
    starting: Amounts = {}
    for amounts, sidecar in inits:
        beside_sidecars = dict(running)
        add_to(beside_sidecars, floor | amounts)
        starting = _larger(starting, beside_sidecars)
        if sidecar:
            running = beside_sidecars
    for amounts in containers:
        add_to(running, floor | amounts)
    return _larger(running, starting) if inits else running


def _combine(
    containers: list[Amounts],
    inits: list[tuple[Amounts, bool]],
    whole: Amounts,
    overhead: Amounts,
    parts: tuple[Part, ...],
) -> Request:
    amounts = _peak(containers, inits, {})
    assumed = None
    if inits or not all(CPU in container and MEMORY in container for container in containers):
        assumed = excess(_peak(containers, inits, _ASSUMED_USE) | whole, amounts | whole)
    amounts |= whole
    add_to(amounts, overhead)
    return Request(amounts, assumed, parts)


@lru_cache(maxsize=4096)
def _shared(containers: tuple[_Asked, ...]) -> Request:
    parts = tuple(map(_part, containers))
    return _combine([dict(part.needs) for part in parts], [], {}, {}, parts)


_interned: "dict[tuple[object, ...], Request]" = {}


def request_of(spec: manifests.PodSpec, status: manifests.PodStatus | None) -> Request:
    containers = spec.containers or []
    reported = status and (status.container_statuses or status.init_container_statuses)
    if not (reported or spec.init_containers or spec.resources or spec.overhead):
        return _shared(tuple([_asked(container.resources) for container in containers]))
    status = status or manifests.PodStatus()
    statuses = {
        each.name: each for each in (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
    }
    refused = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions or ())
    inits = [
        (_held(container, statuses if (sidecar := container.restart_policy == "Always") else {}, refused), sidecar)
        for container in spec.init_containers or ()
    ]
    parts = (
        *[_part(_asked(each.resources)) for each in containers],
        *[_part(_asked(each.resources), True) for each in spec.init_containers or ()],
    )
    whole = parse_amounts(spec.resources.requests if spec.resources else None)
    if spec.resources:  # a pod-level limit stands in for a request that no container makes
        asked = {name for part in parts for name, _ in part.needs}
        whole = {
            name: limit for name, limit in parse_amounts(spec.resources.limits).items() if name not in asked
        } | whole
    whole = {name: amount for name, amount in whole.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}
    request = _combine(
        [_held(each, statuses, refused) for each in containers], inits, whole, parse_amounts(spec.overhead), parts
    )
    if len(_interned) > 4096:
        _interned.clear()
    return _interned.setdefault((parts, *request.footprint.items()), request)
