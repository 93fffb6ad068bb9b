"""A pod's use of a ResourceQuota, which is how Volcano's controllers write a PodGroup's `minResources`."""

from collections.abc import Callable

from msgspec.structs import replace

from vcpolicy.cluster import manifests
from vcpolicy.cluster.quantity import CPU, MEMORY, PODS, Amounts, add_to
from vcpolicy.cluster.requests import request_of


def _total(spec: manifests.PodSpec, part: Callable[[manifests.Resources], manifests.Quantities | None]) -> Amounts:
    def only(resources: manifests.Resources | None) -> manifests.Resources | None:
        return resources and manifests.Resources(requests=part(resources))

    containers, inits = (
        [replace(each, resources=only(each.resources)) for each in listed or ()]
        for listed in (spec.containers, spec.init_containers)
    )
    reduced = replace(spec, containers=containers, init_containers=inits, resources=only(spec.resources))
    return request_of(reduced, None).amounts


def quota_usage(spec: manifests.PodSpec, defaulted: bool = True) -> Amounts:
    """Without `defaulted`, as for a template, a limit does not stand in for a missing request."""
    requests = request_of(spec, None).amounts if defaulted else _total(spec, lambda each: each.requests)
    limits = _total(spec, lambda each: each.limits)
    return {
        **requests,
        **{f"requests.{name}": amount for name, amount in requests.items() if name != PODS},
        **{f"limits.{name}": limits[name] for name in (CPU, MEMORY, "ephemeral-storage") if name in limits},
        "count/pods": 1,
    }


def minimum_resources(roles: list[tuple[Amounts, int, int]], pods: int) -> Amounts:
    """The usage of a job's first `pods` pods. Each role has one pod's usage, its minimum and its replicas.

    The roles' minimums count first, unless they exceed `pods`, in which case the scheduler ignores them too.
    """
    binding = sum(minimum for _, minimum, _ in roles) <= pods
    portions = [(usage, minimum) for usage, minimum, _ in roles if binding]
    portions += [(usage, replicas - minimum * binding) for usage, minimum, replicas in roles]
    total: Amounts = {}
    for usage, available in portions:
        if (taken := min(available, pods)) > 0:
            add_to(total, usage, taken)
            pods -= taken
    return total
