"""The actions that a policy can list, by name."""

from collections.abc import Callable

from vcpolicy.engine.actions.allocate import allocate, backfill
from vcpolicy.engine.actions.enqueue import enqueue
from vcpolicy.engine.cycle import Cycle

ACTIONS: dict[str, Callable[[Cycle], None]] = {"enqueue": enqueue, "allocate": allocate, "backfill": backfill}
