"""Greedy's plan, improved by weighing gangs, capacity and affinity together with CP-SAT."""

from functools import partial
from math import inf
from time import perf_counter

from pydantic import Field, field_validator

from vcpolicy.api import Arguments, Cycle, Diagnosis, Duration, Job, SolverReport, parse_duration
from vcpolicy_solvers.cpsat.background import Background
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.deferred import load_or_tools
from vcpolicy_solvers.cpsat.improving import Improvement
from vcpolicy_solvers.greedy import Greedy

_LIVE_VICTIM_SECONDS = 0.5
"""Victims are chosen inside a cycle, so a live scheduler allows that only this long."""


class CpSatArguments(Arguments):
    time_limit: Duration = Field(
        "2s", alias="timeLimit", description="How much longer than greedy a cycle may take, such as 10s."
    )
    work_limit: float | None = Field(
        None,
        alias="workLimit",
        gt=0,
        allow_inf_nan=False,
        description="Ends the search after this much work, so that every run gives the same plan; 1 takes a few "
        "seconds. Offline, it replaces the default time limit.",
    )

    @field_validator("time_limit")
    @classmethod
    def _above_zero(cls, text: str) -> str:
        if parse_duration(text) <= 0:
            raise ValueError("must be above zero")
        return text


class CpSat(Greedy[CpSatArguments]):
    """Starts from greedy's plan, and rearranges it to start more jobs with fewer evictions."""

    def __init__(self, arguments: CpSatArguments) -> None:
        super().__init__(arguments)
        self._background: Background | None = None

    def _budget(self) -> Budget:
        arguments = self.arguments
        timeless = arguments.work_limit and "time_limit" not in arguments.model_fields_set and not self.wake
        seconds = inf if timeless else parse_duration(arguments.time_limit)
        return Budget(perf_counter() + seconds, arguments.work_limit or inf)

    def improve(self, cycle: Cycle, action: str) -> SolverReport | None:
        """Only after the last action: greedy's whole plan is what must be beaten, and what stands otherwise."""
        if cycle.actions_left:
            return None
        budget = self._budget()
        improvement = Improvement(cycle)
        if self.wake and not self._background:
            self._background = Background(self._budget, self.wake)
        if improvement.is_unbeatable():
            if self._background:
                self._background.cancel()
            return improvement.report("optimal")
        if self._background:
            if not cycle.evicted:
                return self._background.improve(improvement)
            self._background.cancel()
            load_or_tools(budget)
            budget.deadline = min(budget.deadline, perf_counter() + _LIVE_VICTIM_SECONDS)
        return improvement.guarded(partial(improvement.solve, budget))

    def diagnose(self, job: Job) -> Diagnosis | None:
        budget = self._budget()
        from vcpolicy_solvers.cpsat.diagnosis import diagnose

        return diagnose(job, budget)
