from collections.abc import Iterator

from pydantic import Field

from vcpolicy.api import BARRED, Arguments, Options, Solver


class FirstFitArguments(Arguments):
    reverse: bool = Field(False, description="Start from the last node.")


class FirstFit(Solver[FirstFitArguments]):
    """Gives each pod the first node, by name, that it may use."""

    def pick(self, options: Options, count: int) -> Iterator[list[int]]:
        for _ in range(count):
            allowed = (options.scores() > BARRED).nonzero()[0]
            if not len(allowed):
                return
            yield [int(allowed[-1 if self.arguments.reverse else 0])]
