"""Queues' parents, followed up to the root."""

from vcpolicy.api import ROOT_QUEUE, Cycle


def ancestors(cycle: Cycle) -> dict[str, tuple[str, ...] | str]:
    """Each queue's ancestors, nearest first and ending with the root, or else what is wrong with them.

    The root need not exist. A broken link affects only the queues below it.
    """
    found: dict[str, tuple[str, ...] | str] = {ROOT_QUEUE: ()}
    for name in cycle.queues:
        path: dict[str, None] = {}
        while name not in found and name not in path and name in cycle.queues:
            path[name] = None
            name = cycle.queues[name].spec.parent or ROOT_QUEUE
        above = found.get(name)
        if above is None:
            above = f"its parents loop through {name}" if name in path else f"its ancestor {name} does not exist"
        for below in reversed(path):
            above = found[below] = above if isinstance(above, str) else (name, *above)
            name = below
    return found
