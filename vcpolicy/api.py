"""All that a plugin or a solver may import from vcpolicy."""

from vcpolicy.cluster.constraints import Constraints, HostPort, PodQuery, Spreading, Term, tolerates
from vcpolicy.cluster.decoding import seconds_of
from vcpolicy.cluster.durations import parse_duration
from vcpolicy.cluster.flags import FLAG_WORDS
from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.lookup import SelectorIndex
from vcpolicy.cluster.manifests import NodeGroups, QueueAffinity, Taint, Toleration
from vcpolicy.cluster.nodes import EACH_NODE, BoolArray, Domains, FloatArray, IntArray, Memo, NodeTable
from vcpolicy.cluster.objects import (
    ROOT_QUEUE,
    Node,
    Pod,
    PodDisruptionBudget,
    PodGroup,
    Queue,
    ReplicaSet,
    ReplicationController,
    ResourceQuota,
    Selecting,
    Service,
    StatefulSet,
)
from vcpolicy.cluster.quantity import (
    CPU,
    GPU,
    MEMORY,
    PODS,
    Amounts,
    add_to,
    describe_amount,
    dominant_share,
    excess,
    parse_amounts,
    parse_quantity,
    scale_of,
)
from vcpolicy.cluster.requests import ASSUMED, Request, total_of
from vcpolicy.cluster.selectors import NodeTerm, Selector
from vcpolicy.cluster.store import Cluster
from vcpolicy.engine.actions import ACTIONS
from vcpolicy.engine.actions.allocate import take_turns
from vcpolicy.engine.arguments import Arguments, ArgumentsT, Duration, Flag, PrefixedArguments
from vcpolicy.engine.audit import faults
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.domains import Apart, Carrying, Listening, Matching, Near, PodSet, Rule, Spread, Tally
from vcpolicy.engine.eviction.victims import Claim, Running, VictimRule, is_preemptable
from vcpolicy.engine.extension import Plugin, Solver, hookimpl
from vcpolicy.engine.options import BARRED, Options
from vcpolicy.engine.plan import Diagnosis, SolverReport
from vcpolicy.engine.statement import Filter, Statement
from vcpolicy.engine.vocabulary import (
    Account,
    Entitlement,
    FixedScore,
    Limit,
    Mask,
    Minimum,
    Reason,
    RelativeScore,
    Score,
    UsageMask,
    UsageScore,
    Vote,
    counted,
    group_minimums,
)
from vcpolicy.engine.work import Eviction, Job, Placement, QueueState, Shape, Step
from vcpolicy.engine.world import Load, Room, World

__all__ = [
    "ACTIONS",
    "ASSUMED",
    "BARRED",
    "CPU",
    "EACH_NODE",
    "FLAG_WORDS",
    "GPU",
    "MEMORY",
    "PODS",
    "ROOT_QUEUE",
    "Account",
    "Amounts",
    "Apart",
    "Arguments",
    "ArgumentsT",
    "BoolArray",
    "Carrying",
    "Claim",
    "Cluster",
    "Constraints",
    "Cycle",
    "Diagnosis",
    "Domains",
    "Duration",
    "Entitlement",
    "Eviction",
    "Filter",
    "FixedScore",
    "Flag",
    "FloatArray",
    "HostPort",
    "IntArray",
    "Job",
    "JobRecord",
    "Limit",
    "Listening",
    "Load",
    "Mask",
    "Matching",
    "Memo",
    "Minimum",
    "Near",
    "Node",
    "NodeGroups",
    "NodeTable",
    "NodeTerm",
    "Options",
    "Placement",
    "Plugin",
    "Pod",
    "PodDisruptionBudget",
    "PodGroup",
    "PodQuery",
    "PodSet",
    "PrefixedArguments",
    "Queue",
    "QueueAffinity",
    "QueueState",
    "Reason",
    "RelativeScore",
    "ReplicaSet",
    "ReplicationController",
    "Request",
    "ResourceQuota",
    "Room",
    "Rule",
    "Running",
    "Score",
    "Selecting",
    "Selector",
    "SelectorIndex",
    "Service",
    "Shape",
    "Solver",
    "SolverReport",
    "Spread",
    "Spreading",
    "StatefulSet",
    "Statement",
    "Step",
    "Taint",
    "Tally",
    "Term",
    "Toleration",
    "UsageMask",
    "UsageScore",
    "VictimRule",
    "Vote",
    "World",
    "add_to",
    "counted",
    "describe_amount",
    "dominant_share",
    "excess",
    "faults",
    "group_minimums",
    "hookimpl",
    "is_preemptable",
    "parse_amounts",
    "parse_duration",
    "parse_quantity",
    "scale_of",
    "seconds_of",
    "take_turns",
    "tolerates",
    "total_of",
]
