"""From a layout to steps of the cycle, in an order in which the rules accept one pod after another."""

from collections.abc import Iterable, Mapping

from vcpolicy.api import Options, Placement, Shape
from vcpolicy_solvers.cpsat.budget import Budget
from vcpolicy_solvers.cpsat.problem import Group, Kind, Part, Places
from vcpolicy_solvers.cpsat.reading import Reading


class RefusedError(Exception):
    """What the solver found cannot be used."""


def _ordered_groups(kind: Kind) -> list[Group]:
    """Those under which a pod may depend on the pods placed before it."""
    return [group for group in kind.groups if group.sort != "apart"]


def entangled(parts: Iterable[Part]) -> set[Part]:
    """These, and all parts that may rely on them or be relied on."""
    found, seen = set(parts), set[Group]()
    unseen = [part.kind for part in found]
    while unseen:
        for group in _ordered_groups(unseen.pop()):
            if group not in seen:
                seen.add(group)
                unseen += (kinds := [*group.members, *group.bound])
                found.update(part for kind in kinds for part in kind.parts)
    return found


def _founding_nodes(part: Part, places: Mapping[Part, Places]) -> set[int]:
    """Its nodes in a domain where no other pod can vouch for it. It must get there before any counted pod is placed."""
    nodes = set()
    for group in part.kind.groups:
        if part.kind in group.founders:
            hosts = (each for kind in group.members if kind not in group.bound for each in kind.parts)
            hosted = {group.domain_of[node] for each in hosts for node in places[each]}
            nodes |= {node for node in places[part] if group.domain_of[node] not in hosted}
    return nodes


def _place_while_allowed(shape: Shape, nodes: list[int], binds: bool) -> list[int]:
    """Returns the nodes that must wait for other pods."""
    cycle = shape.job.cycle
    while nodes:
        verdicts = [rule.allowed(world) for rule in shape.statement.rules for world in cycle.room.worlds(binds)]
        node = next((node for node in nodes if all(each is None or each[node] for each in verdicts)), None)
        if node is None:
            break
        nodes.remove(node)
        cycle.apply(Placement(shape, [node], binds))
    return nodes


def place(parts: Mapping[Shape, Part], places: Mapping[Part, Places], binds: bool) -> None:
    waiting = []
    for shape, part in parts.items():
        if places[part]:
            founding = _founding_nodes(part, places)
            nodes = [node for node, count in sorted(places[part].items()) for _ in range(count)]
            nodes.sort(key=lambda node: node not in founding)
            # Spreading is judged against the final counts, so it goes last, and those that it does not count after.
            spreads = [group for group in part.kind.groups if group.sort == "spread" and part.kind in group.bound]
            turn = not founding, bool(spreads), any(part.kind not in group.members for group in spreads)
            waiting.append((turn, shape, nodes))
    waiting.sort(key=lambda each: each[0])
    while waiting:
        before, left = sum(len(nodes) for _, _, nodes in waiting), []
        for turn, shape, nodes in waiting:
            if not _ordered_groups(parts[shape].kind):
                shape.job.cycle.apply(Placement(shape, nodes, binds))
            elif _place_while_allowed(shape, nodes, binds):
                left.append((turn, shape, nodes))
        if sum(len(nodes) for _, _, nodes in left) == before:
            raise RefusedError(f"no order places the pods of job {left[0][1].job.key} within their rules")
        waiting = left


def _lift(shape: Shape) -> list[Placement]:
    steps = [step for step in shape.job.steps if type(step) is Placement and step.shape is shape]
    for step in reversed(steps):
        shape.job.cycle.undo(step)
    return steps


def _pick_again(shape: Shape) -> None:
    """With all other pods where they are, let the policy's scores choose this shape's nodes."""
    cycle, count = shape.job.cycle, shape.placed
    steps, mark = _lift(shape), len(cycle.steps)
    for nodes in cycle.solver.pick(Options(shape, cycle.room.both), count):
        cycle.apply(Placement(shape, nodes, True))
    if shape.placed < count:
        cycle.rollback(mark)
        for step in steps:
            cycle.apply(step)


def adopt(reading: Reading, places: Mapping[Part, Places], budget: Budget) -> None:
    """Move the pods whose places differ from the cycle's."""
    start = reading.problem.start
    moved = entangled(part for part in reading.parts.values() if places[part] != start.get(part, {}))
    parts = {shape: part for shape, part in reading.parts.items() if part in moved}
    for shape in parts:
        _lift(shape)
        shape.job.reason = None
    place(parts, places, binds=True)
    for shape, part in parts.items():
        if budget.seconds <= 0:
            break
        groups = _ordered_groups(part.kind)
        alone = not groups or (len(part.kind.parts) == 1 and all({*g.members, *g.bound} == {part.kind} for g in groups))
        if shape.placed and alone and not shape.togethers:
            _pick_again(shape)
