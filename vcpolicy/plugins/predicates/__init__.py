"""Kubernetes' own filters."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from vcpolicy.api import (
    EACH_NODE,
    Apart,
    Constraints,
    Cycle,
    Filter,
    HostPort,
    Listening,
    Mask,
    Memo,
    NodeTable,
    Plugin,
    Pod,
    Shape,
    Taint,
    Tally,
    hookimpl,
    tolerates,
)
from vcpolicy.plugins.claiming import ClaimLedger
from vcpolicy.plugins.node_rules import NodeRules
from vcpolicy.plugins.predicates.arguments import PredicatesArguments
from vcpolicy.plugins.predicates.attaching import AttachLedger
from vcpolicy.plugins.predicates.device_claims import DeviceLedger
from vcpolicy.plugins.predicates.pod_rules import PodRules
from vcpolicy.plugins.predicates.sole_use import SoleUseLedger
from vcpolicy.plugins.predicates.volumes import VolumeLedger

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


def _uncordoned(nodes: NodeTable) -> Mask:
    return Mask(np.array([not node.unschedulable for node in nodes.nodes], bool), "cordoned")


class Predicates(Plugin[PredicatesArguments]):
    """Filters by cordons, selectors, taints, host ports, node and pod affinity, spread, volumes and devices."""

    impartial = True

    @hookimpl
    def open_cycle(self, cycle: Cycle) -> None:
        self._cycle, self._node_rules = cycle, cycle.derived[NodeRules]
        self._own: Memo[Constraints, tuple[Filter, ...]] = Memo(self._from_spec)
        self._pod_rules = PodRules(cycle, self._node_rules)
        self._refuses: Memo[Mask, bool] = Memo(lambda mask: not mask.allowed.all())
        self._ports: Memo[HostPort, Apart] = Memo(
            lambda port: Apart(f"with host port {port.number} in use", Tally(Listening(port), EACH_NODE))
        )

    @hookimpl
    def shape_traits(self, pod: Pod) -> Hashable:
        return pod.claims and tuple([ledger.needs[pod] for ledger in self._cycle.derived[self._ledgers]])

    @hookimpl
    def node_filters(self, shape: Shape) -> tuple[Filter, ...]:
        pod, arguments = shape.pod, self.arguments
        filters = self._own[pod.constraints]
        if arguments.pod_affinity and (pod.constraints.terms or self._cycle.cluster.terms):
            filters += self._pod_rules.affinity(pod)
        if arguments.topology_spread and pod.constraints.spreading:
            filters += self._pod_rules.spread(pod)
        for ledger in self._cycle.derived[self._ledgers] if pod.claims else ():
            filters += ledger.filters(shape.pods[-1])  # a reason names the claims of the last, which is sure to wait
        return filters

    def _ledgers(self, cycle: Cycle) -> list[ClaimLedger[Any, Any, Any]]:
        arguments, ledgers = self.arguments, list[ClaimLedger[Any, Any, Any]]()
        if arguments.volume_binding or arguments.volume_zone or arguments.volume_limits:
            ledgers.append(VolumeLedger(cycle, arguments))
        if arguments.volume_binding:
            ledgers.append(SoleUseLedger(cycle))
        if arguments.volume_limits:
            ledgers.append(AttachLedger(cycle))
        return [*ledgers, DeviceLedger(cycle)]

    def _from_spec(self, constraints: Constraints) -> tuple[Filter, ...]:
        """The filters that depend on nothing else of the pod."""
        arguments, masks = self.arguments, []
        if not tolerates(constraints.tolerations, _CORDON):
            masks.append(self._cycle.nodes.derived[_uncordoned])
        if arguments.node_affinity:
            masks.append(self._node_rules.selected[constraints.node_selector, constraints.node_terms])
        if arguments.taint_toleration:
            masks.append(self._node_rules.tolerated[constraints.tolerations])
        filters: list[Filter] = [mask for mask in masks if self._refuses[mask]]
        if arguments.node_ports:
            filters += [self._ports[port] for port in constraints.ports]
        return tuple(filters)
