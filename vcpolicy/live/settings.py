"""What the live scheduler is told at start-up."""

from dataclasses import dataclass, field

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.live.credentials import Target
from vcpolicy.live.lease import Election

# Every API server has the other groups, so a 404 for one of them comes from something in between.
_OPTIONAL_GROUPS = (".volcano.sh/", "resource.k8s.io/")
# To take these for absent could break a limit or a protection. Without any other kind, a pod at worst waits.
_RESTRAINING = (
    *("Pod", "Node", "PodGroup", "Queue", "Namespace", "PriorityClass", "PodDisruptionBudget", "ResourceQuota"),
    *("CSINode", "VolumeAttachment", "Numatopology", "ResourceClaim", "DeviceTaintRule"),
)


@dataclass(frozen=True)
class Scope:
    """Which part of a cluster is ours."""

    scheduler_names: tuple[str, ...] = ("volcano",)
    node_selector: tuple[str, ...] = ()
    default_queue: str = "default"
    standalone: bool = False
    ignored_kinds: frozenset[str] = frozenset()

    @property
    def kinds(self) -> list[str]:
        """Those to read from the API server."""
        return [kind for kind in KINDS if KINDS[kind].served and kind not in self.ignored_kinds]

    def can_do_without(self, kind: str, status: int) -> bool:
        """Whether scheduling goes on, with none of this kind, when its list is refused with this status."""
        if status == 403:
            return kind not in _RESTRAINING
        if status != 404 or not any(group in KINDS[kind].api_version for group in _OPTIONAL_GROUPS):
            return False
        return self.standalone or kind not in ("PodGroup", "Queue")


@dataclass(frozen=True)
class Serving:
    """Addresses are (host, port); an empty host means every interface. None serves nothing."""

    health: tuple[str, int] | None = None
    metrics: tuple[str, int] | None = None
    health_certificate: tuple[str, str] | None = None
    """The files of a certificate and its key."""


@dataclass(frozen=True)
class Settings:
    target: Target
    policy_file: str = ""
    scope: Scope = field(default_factory=Scope)
    serving: Serving = field(default_factory=Serving)
    election: Election | None = None
    shadow: bool = False
    shadow_grace: float = 30.0
    qps: float = 2000
    burst: int = 2000
    watch_seconds: float = 30.0
    stuck_seconds: float = 180.0
    as_json: bool = False
