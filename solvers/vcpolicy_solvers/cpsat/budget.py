"""How much more a search may do."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from math import inf
from time import perf_counter


class OutOfTimeError(Exception):
    """The time ran out before there was anything to search."""


@dataclass
class Budget:
    deadline: float = inf
    """By `perf_counter`."""
    work: float = inf
    """In CP-SAT's deterministic seconds, which do not depend on the machine or its load."""

    @property
    def seconds(self) -> float:
        return self.deadline - perf_counter()

    @property
    def spent(self) -> bool:
        """A search in the background also ends when the program does."""
        return self.work <= 0 or self.seconds <= 0 or not threading.main_thread().is_alive()

    def share(self, fraction: float) -> Budget:
        return Budget(perf_counter() + self.seconds * fraction, self.work * fraction)

    def check(self) -> None:
        if self.seconds <= 0:
            raise OutOfTimeError

    def describe_end(self) -> str:
        if not self.spent:
            return "the search ran out of moves"
        return f"the {'work' if self.work <= 0 else 'time'} limit was reached"
