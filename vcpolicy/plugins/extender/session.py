"""One cycle's conversation with an extender."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from vcpolicy.api import Cycle, Pod
from vcpolicy.plugins.extender.arguments import ExtenderArguments
from vcpolicy.plugins.extender.client import Client, Unanswered, quoted
from vcpolicy.plugins.extender.payloads import Json, View

T = TypeVar("T")

_AGAIN_SECONDS = 1.0


class _Acknowledgement(Struct):
    errormessage: str = ""


class Session:
    """After one failed call it makes no more, so that a service that is down costs a cycle one time-out."""

    def __init__(self, cycle: Cycle, client: Client, arguments: ExtenderArguments) -> None:
        self.cycle, self.view = cycle, View(cycle)
        self._client, self._arguments = client, arguments
        self._tells = cycle.policy.extenders == "tell"
        self._told: dict[Pod, str] = {}
        self._failure: str | None = None
        self._opened = False

    def manages(self, pod: Pod) -> bool:
        resources = self._arguments.resources
        return not resources or any(resource in pod.request.amounts for resource in resources)

    def look_again(self) -> None:
        """Nothing in the cluster shows when the service changes its mind."""
        self.cycle.wake_at(self.cycle.now + _AGAIN_SECONDS)

    def _attempt(self, call: Callable[[], T]) -> T | None:
        if self._failure is None:
            try:
                return call()
            except Unanswered as error:
                self._failure = str(error)
                self.cycle.notice(f"the extender is {'ignored' if self._arguments.ignorable else 'down'}: {error}")
        return None

    def open(self) -> None:
        if not self._opened:
            self._opened = True
            if verb := self._arguments.open:
                self.view.catch_up()
                self._attempt(lambda: self._client.tell(verb, self.view.session()))

    def ask(self, verb: str, request: Callable[[], Json], model: type[T]) -> T | None:
        """None if the call fails and that may be ignored. Otherwise Unanswered is raised, and the job waits."""
        self.open()
        self._report_moves()
        answer = self._attempt(lambda: self._client.ask(verb, request(), model))
        if answer is None and not self._arguments.ignorable:
            self.look_again()
            raise Unanswered(self._failure)
        return answer

    def allocate(self, pod: Pod, node: str) -> str | None:
        """Announce a placement that is about to be made. Returns the service's objection."""
        if not (self._tells and (verb := self._arguments.allocate)):
            return None
        answer = self.ask(verb, lambda: {"task": self.view.task(pod, node)}, _Acknowledgement)
        if answer and not answer.errormessage:
            self._told[pod], self.view.unsettled[pod] = node, None
        return (answer and answer.errormessage) or None

    def _report_moves(self) -> None:
        """Trial steps that cancel out between two questions are never sent."""
        view, arguments = self.view, self._arguments
        view.catch_up()
        pods, view.unsettled = view.unsettled, {}
        moves = [(pod, self._told.get(pod, pod.node), view.node_of(pod)) for pod in pods if self.manages(pod)]
        moves = [move for move in moves if move[1] != move[2] and self._tells]
        for pod, was, _ in moves:
            if was and arguments.deallocate:
                self._report(arguments.deallocate, view.task(pod, "") | {"NodeName": was})
        for pod, _, node in moves:
            self._told[pod] = node
            if node and arguments.allocate:
                self._report(arguments.allocate, view.task(pod))

    def _report(self, verb: str, task: dict[str, Any]) -> None:
        answer = self._attempt(lambda: self._client.ask(verb, {"task": task}, _Acknowledgement))
        if answer and answer.errormessage:
            self.cycle.notice(f"the extender's {verb} failed for {task['Name']}: {quoted(answer.errormessage)}")

    def close(self) -> None:
        if self._opened or self.cycle.steps:
            self.open()
            self._report_moves()
            if verb := self._arguments.close:
                self._attempt(lambda: self._client.tell(verb, {}))
