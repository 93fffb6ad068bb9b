"""What a package registers under the entry-point group `vcpolicy`: a plugin or a solver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pluggy

from vcpolicy.engine.arguments import ArgumentsT, Configurable

if TYPE_CHECKING:
    from vcpolicy.engine.cycle import Cycle
    from vcpolicy.engine.options import Options
    from vcpolicy.engine.plan import Diagnosis, SolverReport
    from vcpolicy.engine.work import Job

hookimpl = pluggy.HookimplMarker("vcpolicy")


class Plugin(Configurable[ArgumentsT]):
    """States rules through methods marked `@hookimpl`. One instance serves every cycle under a policy."""

    switches: Mapping[str, bool]
    """The switches of its entry in the policy, set once it is made."""
    impartial = False
    """It tells waiting jobs apart only by namespace, PodGroup spec and annotations, and shapes, and never favours the
    younger of two that are alike in those. If all plugins say so, one such job's failure stands for the younger."""


class Solver(Configurable[ArgumentsT], ABC):
    """Chooses nodes within the rules. The actions decide whose turn it is; the audit checks the result."""

    wake: Callable[[], object] | None = None
    """Set by a scheduler that must not wait. The solver searches in the background, and calls this for a new cycle."""

    @abstractmethod
    def pick(self, options: Options, count: int) -> Iterable[Sequence[int]]:
        """Yield lists of node indexes, one entry for each pod, until `count` pods have a node or no more fit.

        Each list is placed before the next is asked for, and `options` then shows the room that is left.
        """

    def improve(self, cycle: Cycle, action: str) -> SolverReport | None:
        """Rearrange the cycle's steps after an action, if the solver can do better. The plan has the last report."""
        return None

    def diagnose(self, job: Job) -> Diagnosis | None:
        """Whether a job that a finished cycle left waiting could start on free room, if the solver can tell."""
        return None
