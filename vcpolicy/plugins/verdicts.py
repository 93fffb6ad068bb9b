"""Answers that take a search on each node, kept until that node's stock changes."""

from collections.abc import Callable, Sequence

import numpy as np

from vcpolicy.api import BoolArray, IntArray


class Verdicts:
    """`changes` is a log that somebody else extends: a node, or an array of nodes, for each change."""

    def __init__(self, nodes: int, changes: Sequence[int | IntArray]) -> None:
        self.values = np.full(nodes, -1, np.int64)
        """-1 where nothing is known."""
        self._changes, self._seen = changes, len(changes)

    @property
    def behind(self) -> int:
        return len(self._changes) - self._seen

    def of(self, wanted: BoolArray, judge: Callable[[int], int]) -> IntArray:
        """What `judge` says, which is not negative, for the wanted nodes. The others' entries may be anything."""
        values = self.values
        for changed in self._changes[self._seen :]:
            values[changed] = -1
        self._seen = len(self._changes)
        for node in (wanted & (values < 0)).nonzero()[0].tolist():
            values[node] = judge(node)
        return values
