"""What makes one layout better than another: one function for each level, and the steps that lead there."""

from collections.abc import Sequence

from ortools.sat.python.cp_model import CpModel

from vcpolicy_solvers.cpsat.problem import Gang, Kind
from vcpolicy_solvers.cpsat.variables import Term, Variables, total

PIECES = 8


def earliest_start(v: Variables, gangs: Sequence[Gang]) -> Term:
    """Each gang outweighs all that follow it."""
    return total([v.starts[gang] * 2**place for place, gang in enumerate(reversed(gangs))])


def evictions_saved(v: Variables) -> Term:
    return total([starts * gang.evictions for gang, starts in v.starts.items()])


def pods_placed(v: Variables) -> Term:
    """Among layouts that start the same gangs, this counts elastic pods."""
    return total([pods for part, pods in v.pods.items() if not part.gang.rigid])


def node_scores(v: Variables) -> Term:
    """The policy's scores, in hundredths of their range."""
    scores = [
        (n, kind.scores[node])
        for kind, counts in v.counts.items()
        if kind.scores is not None
        for node, n in counts.items()
    ]
    low, high = min((score for _, score in scores), default=0), max((score for _, score in scores), default=0)
    return total([count * round(100 * (score - low) / (high - low)) for count, score in scores if score > low])


def pods_gathered(model: CpModel, v: Variables, gang: Gang) -> Term:
    """How far a waiting gang gets towards its minimums: it may need more room than one neighbourhood has."""
    if gang.rigid:
        return total([v.pods[part] for part in gang.parts])
    reached = [model.new_int_var(0, count, "") for _, count in gang.minimums]
    for variable, (parts, _) in zip(reached, gang.minimums, strict=True):
        model.add(variable <= total([v.pods[part] for part in parts]))
    return total(reached)


def room_cleared(model: CpModel, v: Variables, kind: Kind, node: int) -> Term:
    """How much of one more pod the node could take, in `PIECES`. It draws scattered room together."""
    pieces, column = model.new_int_var(0, PIECES - 1, ""), v.scope.nodes.index(node)
    for resource in kind.need.nonzero()[0]:
        load = total([int(other.need[resource]) * counts[node] for other, counts in v.counts.items() if node in counts])
        model.add(PIECES * load + int(kind.need[resource]) * pieces <= PIECES * int(v.free[resource, column]))
    return pieces


def others_started(v: Variables) -> tuple[Term, int]:
    """A lighter stand-in for `earliest_start` over all optional gangs, and the most that it can be."""
    gangs = sorted(v.starts, key=lambda gang: -gang.rank)
    weights = range(len(gangs), 2 * len(gangs))
    return total([v.starts[gang] * weight for gang, weight in zip(gangs, weights, strict=True)]), sum(weights)
