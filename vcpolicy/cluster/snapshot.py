"""A cluster at one moment, as files give it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vcpolicy.cluster.objects import Object
from vcpolicy.cluster.store import Cluster


@dataclass
class Snapshot:
    """Decoded objects, and the options under which they are scheduled."""

    objects: Sequence[Object]
    scheduler_names: Sequence[str] = ("volcano",)
    node_selector: Sequence[str] = ()
    default_queue: str = "default"
    standalone: bool = True
    state: Mapping[str, Any] = field(default_factory=dict)
    """What plugins had saved when the snapshot was taken, by plugin name."""
    taken_at: float | None = None
    """The clock then, in seconds since the epoch."""
    notices: Sequence[str] = ()
    """What the reader wants the plan to say."""
    load_seconds: float = 0.0

    def cluster(self) -> Cluster:
        cluster = Cluster(self.scheduler_names, self.node_selector, self.default_queue, self.standalone)
        for each in self.objects:
            cluster.put(each)
        return cluster
