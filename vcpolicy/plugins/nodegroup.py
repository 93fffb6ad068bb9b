"""Queues are tied to groups of nodes."""

from functools import partial

from pydantic import Field

from vcpolicy.api import (
    Arguments,
    Cycle,
    Filter,
    FixedScore,
    Flag,
    Mask,
    Memo,
    NodeGroups,
    Plugin,
    QueueAffinity,
    Score,
    Shape,
    hookimpl,
)
from vcpolicy.plugins.queue_tree import ancestors

_LABEL = "volcano.sh/nodegroup-name"


class NodeGroupArguments(Arguments):
    strict: Flag = Field(True, description="Keep even queues without any affinity off nodes that are in no group.")
    preferred_order: Flag = Field(
        False, alias="enablePreferredOrder", description="Score earlier preferred groups above later ones."
    )


class NodeGroup(Plugin[NodeGroupArguments]):
    """Keeps a queue's pods to the node groups that its `spec.affinity` names."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._statements = Memo(partial(self._state, cycle))

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        return self._statements[shape.job.queue.name][0]

    @hookimpl
    def node_scores(self, shape: Shape) -> tuple[Score, ...]:
        return self._statements[shape.job.queue.name][1]

    def _affinity(self, cycle: Cycle, queue: str) -> QueueAffinity:
        above = cycle.derived[ancestors][queue] if self.switches.get("enableHierarchy") else ()
        line = (queue, *(() if isinstance(above, str) else above))
        stated = (cycle.queues[name].spec.affinity for name in line if name in cycle.queues)
        return next((affinity for affinity in stated if affinity is not None), QueueAffinity())

    def _state(self, cycle: Cycle, queue: str) -> tuple[tuple[Filter, ...], tuple[Score, ...]]:
        affinity = self._affinity(cycle, queue)
        toward, away = affinity.node_group_affinity or NodeGroups(), affinity.node_group_anti_affinity or NodeGroups()
        required, preferred = toward.required or [], toward.preferred or []
        barred, avoided = away.required or [], away.preferred or []

        def allows(group: str | None) -> bool:
            if group is None:
                return not (self.arguments.strict or required or preferred or barred or avoided)
            return group in avoided or ((group in required or group in preferred) and group not in barred)

        def score(group: str | None) -> float:
            if group is None or group in avoided:
                return 0.0 if group is None else -1.0
            place = preferred.index(group) if group in preferred and self.arguments.preferred_order else 0
            return 100.0 * (group in required) + (50.0 * (1 - place / len(preferred)) if group in preferred else 0.0)

        groups = cycle.nodes.domains[_LABEL]
        mask = Mask(groups.map(allows), f"outside the node groups of queue {queue}")
        return (mask,), (FixedScore("node group", groups.map(score, float)),)
