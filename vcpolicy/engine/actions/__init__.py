"""The actions that a policy can list, by name."""

from collections.abc import Callable
from functools import partial

from vcpolicy.engine.actions.allocate import allocate, backfill
from vcpolicy.engine.actions.enqueue import enqueue
from vcpolicy.engine.actions.evict import evict, shuffle
from vcpolicy.engine.cycle import Cycle

ACTIONS: dict[str, Callable[[Cycle], None]] = {
    "enqueue": enqueue,
    "allocate": allocate,
    "backfill": backfill,
    "shuffle": shuffle,
    **{name: partial(evict, name) for name in ("preempt", "reclaim", "gangpreempt", "gangreclaim")},
}
