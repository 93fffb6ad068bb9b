"""A rule made ready to be asked about jobs and pods."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from vcpolicy.api import Cycle, Reason
from vcpolicy.plugins.rules.checking import compiled
from vcpolicy.plugins.rules.expressions import Expression, Failure
from vcpolicy.plugins.rules.fields import Subject
from vcpolicy.plugins.rules.model import Rule

RuleT = TypeVar("RuleT", bound=Rule)


class Bound(Generic[RuleT]):
    """`body` is the rule's expression besides `when`."""

    def __init__(self, rule: RuleT, body: str = "true") -> None:
        self.rule = rule
        self.when, self.body = (Expression(compiled(text)[0]) for text in (rule.when, body))
        self.reads = list(dict.fromkeys([*self.when.reads, *self.body.reads]))
        self.alarms = [*self.when.alarms(), *self.body.alarms()]

    def asker(self, otherwise: object, body: Callable[[Subject], Any] | None = None) -> Callable[[Subject], Any]:
        """What the body says about a subject, or `otherwise` if the rule is not about it, or a `Failure`."""
        when, body = self.when.for_subjects(), body or self.body.for_subjects()

        def ask(subject: Subject) -> Any:
            applies = when(subject)
            return body(subject) if applies is True else otherwise if applies is False else applies

        return self.alarmed(body if self.rule.when == "true" else ask)

    def alarmed(self, ask: Callable[[Subject], Any]) -> Callable[[Subject], Any]:
        """A job that waits is not looked at again until something changes, so the clock needs a wake-up."""

        def with_alarms(subject: Subject) -> Any:
            for alarm in self.alarms:
                subject.cycle.wake_at(alarm(subject))
            return ask(subject)

        return with_alarms if self.alarms else ask

    def failed(self, failure: Failure, cycle: Cycle) -> Reason:
        """Tell the operator once, however many jobs it hits."""
        message = f"{self.rule.title} failed: {failure.message}"
        if failure.message.startswith("Key not found"):
            message += '; give a default, as in labels[?"key"].orValue("")'
        cycle.notice(message)
        return Reason("error", message)
