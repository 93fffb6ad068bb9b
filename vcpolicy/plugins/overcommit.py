"""Admission stops once admitted jobs would more than fill the cluster."""

from fractions import Fraction

from pydantic import Field

from vcpolicy.api import (
    PODS,
    Amounts,
    Arguments,
    Cycle,
    Job,
    Memo,
    Plugin,
    Reason,
    Vote,
    add_to,
    describe_amount,
    hookimpl,
)


class OvercommitArguments(Arguments):
    factor: float = Field(
        1.2,
        alias="overcommit-factor",
        ge=1,
        allow_inf_nan=False,
        description="Jobs are admitted until they and the running pods would take this multiple of the cluster.",
    )


def _reserved(cycle: Cycle) -> Amounts:
    total: Amounts = {}
    for amounts in cycle.reserved.values():
        add_to(total, amounts)
    return total


class Overcommit(Plugin[OvercommitArguments]):
    """Admits a job while the `minResources` of admitted jobs fit the idle part of a somewhat larger cluster."""

    impartial = True

    def __init__(self, arguments: OvercommitArguments) -> None:
        super().__init__(arguments)
        self._factor = Fraction(str(arguments.factor)).as_integer_ratio()

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        nodes, (times, over) = cycle.nodes, self._factor
        self._idle: Memo[str, int] = Memo(
            lambda name: nodes.total.get(name, 0) * times // over - nodes.sum_of(nodes.used[name])
        )
        self._reserved: Amounts | None = None

    @hookimpl
    def admit(self, job: Job) -> Vote:
        if job.group.min_resources is None:
            return None
        if self._reserved is None:
            self._reserved = _reserved(job.cycle)
        for name, amount in job.group.min_resources.items():
            left = self._idle[name] - self._reserved.get(name, 0)
            if amount and amount > left and name != PODS:
                return Reason(
                    "not-admitted",
                    f"it needs {describe_amount(name, amount)} {name}, and running and admitted jobs leave "
                    f"{describe_amount(name, max(left, 0))} of {self.arguments.factor:g} times the cluster",
                )
        return True

    @hookimpl
    def job_admitted(self, job: Job) -> None:
        if self._reserved is not None:
            add_to(self._reserved, job.record.still_to_reserve())
