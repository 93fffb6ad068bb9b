"""Each pod goes to the best of all nodes, as in Volcano, but a whole run of pods is decided at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from vcpolicy.api import BARRED, ArgumentsT, BoolArray, FloatArray, IntArray, Options, Solver

_LOOKAHEAD = 32
"""How many pods on one node a table covers. A node that takes more needs another table."""


def best(scores: FloatArray, count: int) -> IntArray:
    """The indexes of the `count` highest scores that are not barred, in index order. Ties go to the lower index."""
    if count < len(scores):
        threshold = np.partition(scores, -count)[-count]
        if threshold > BARRED:
            chosen: BoolArray = scores > threshold
            chosen[(scores == threshold).nonzero()[0][: count - np.count_nonzero(chosen)]] = True
            return chosen.nonzero()[0]
    return (scores > BARRED).nonzero()[0]


class Greedy(Solver[ArgumentsT]):
    """Gives each pod, in turn, the node with the highest score."""

    def pick(self, options: Options, count: int) -> Iterator[Sequence[int]]:
        if count == 1 or not options.independent:
            return _one_by_one(options, count)
        return _by_table(options, count)


def _by_table(options: Options, count: int) -> Iterator[Sequence[int]]:
    """Only the `count` best nodes can win. Tabulate each one's score for its 1st, 2nd, ... further pod.

    A node's later pod is never taken before its earlier ones, so it ranks as the lowest score up to it. Sorting by that
    gives exactly the order in which picking one pod at a time would go.
    """
    allowed = options.statement.allowed
    few = allowed.nonzero()[0] if allowed is not None and np.count_nonzero(allowed) <= _LOOKAHEAD else None
    while count:
        candidates = best(options.values(), count) if few is None else few  # a rack needs no shortlist
        if not len(candidates):
            return
        width = min(count, _LOOKAHEAD)
        table = options.values(candidates[:, None], np.arange(1, width + 1))
        ranks = np.minimum.accumulate(table, axis=1).ravel()
        if not len(cells := best(ranks, count)):
            return
        rows, depths = np.divmod(cells[np.argsort(-ranks[cells], kind="stable")], width)
        if width < count and (exhausted := (depths == width - 1).nonzero()[0]).size:
            rows = rows[: exhausted[0] + 1]
        count -= len(rows)
        yield candidates[rows].tolist()


def _one_by_one(options: Options, count: int) -> Iterator[Sequence[int]]:
    """Where a placement changes other nodes too. A node's own values are still worked out for all nodes at once."""
    values = options.values()
    ahead = values  # each node's value after one more pod; only good for nodes not in `stale`
    stale: set[int] | None = None
    for left in range(count - 1, -1, -1):
        scores = values if options.independent else options.adjusted(values)
        node = int(scores.argmax()) if len(scores) else -1
        if node < 0 or scores[node] == BARRED:
            return
        if left:
            if stale is None or node in stale:
                ahead, stale = options.values(copies=2), set()
            stale.add(node)
            values[node] = ahead[node]
        yield [node]
