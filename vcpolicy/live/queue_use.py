"""What a Queue's status reports as allocated."""

from collections.abc import Iterator

from vcpolicy.cluster.objects import ROOT_QUEUE, Queue
from vcpolicy.cluster.quantity import Amounts, add_to, nonzero
from vcpolicy.cluster.resource_claims import ResourceClaim
from vcpolicy.cluster.store import Cluster


def queue_use(cluster: Cluster) -> dict[str, Amounts]:
    """What each queue's pods hold, without zeros. A claim that several of them share counts once."""
    use, held = dict[str, Amounts](), _claims_held(cluster)
    claims = cluster.all(ResourceClaim)
    keys: dict[str, set[str]] = {}
    for name, totals in cluster.queue_totals.items():
        for each in _counted_in(cluster, name):
            add_to(use.setdefault(each, {}), totals.allocated)
            keys.setdefault(each, set()).update(held.get(name, ()))
    for name, amounts in use.items():
        for key in keys[name] & claims.keys():
            add_to(amounts, claims[key].amounts(consumable=True))
    return {name: nonzero(amounts) for name, amounts in use.items()}


def _claims_held(cluster: Cluster) -> dict[str, set[str]]:
    held: dict[str, set[str]] = {}
    for job in cluster.jobs.values() if cluster.all(ResourceClaim) else ():
        held.setdefault(job.queue, set()).update(key for pod in job.placed if pod.claims for key in pod.claims.devices)
    return held


def _counted_in(cluster: Cluster, name: str) -> Iterator[str]:
    """The queue and, where there is a root queue, its ancestors."""
    queues, seen = cluster.all(Queue), set()
    while name in queues and name not in seen:
        yield name
        seen.add(name)
        if ROOT_QUEUE in queues:
            name = queues[name].parent or ROOT_QUEUE
