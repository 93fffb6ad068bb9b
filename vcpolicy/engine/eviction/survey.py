"""For all nodes at once, the least that making room on each could cost. Few nodes then need a real search."""

from math import ceil

import numpy as np

from vcpolicy.cluster.nodes import BoolArray, FloatArray, IntArray
from vcpolicy.cluster.requests import Request
from vcpolicy.engine.eviction.consent import Stage

BREAK = 1 << 24
"""A cost counts broken gangs in this unit and evicted pods in ones, so that fewer broken gangs always win."""


def _largest(nodes: IntArray, amounts: IntArray, count: int) -> FloatArray:
    largest = np.ones(count)
    np.maximum.at(largest, nodes, amounts.astype(np.float64))
    return largest


def least_cost(stage: Stage) -> float:
    """A lower bound for a whole claim, as if all nodes were one."""
    field, running = stage.field, stage.field.running
    rows = (stage.allowed & field.alive).nonzero()[0]
    pods = breaks = 0
    for resource, need in stage.consent.claim.need.items():
        short = need - np.maximum(field.cycle.room.later.free[resource], 0).sum(dtype=np.float64)
        if short > 0:
            amounts = running.amounts[resource][rows]
            pods = max(pods, ceil(short / amounts.max(initial=1)))
            short -= amounts[field.surplus(rows) != 0].sum(dtype=np.float64)
            breaks = max(breaks, ceil(short / np.bincount(running.job_of[rows], amounts).max(initial=1)))
    return breaks * BREAK + pods


class Survey:
    """For `copies` pods of one request on one node. It follows the cycle, redoing only the nodes that change."""

    def __init__(self, stage: Stage, request: Request, copies: int) -> None:
        self._field, self._allowed, self._keeps_gangs = stage.field, stage.allowed, stage.keeps_gangs
        self._request, self._copies = request, copies
        count = len(self._field.cycle.nodes)
        self.cost: FloatArray = np.zeros(count)
        """A lower bound; infinite where no eviction is enough."""
        self.slots: FloatArray = np.zeros(count)
        """How many such pods the node could take with every allowed victim gone."""
        self.first: IntArray = np.zeros(count, np.int64)
        """The rank of the victim there that Volcano's order takes first."""
        self.first_queue: IntArray = np.zeros(count, np.int64)
        self._seen = -1

    def update(self) -> "Survey":
        field = self._field
        field.catch_up()
        changed = set(field.changed_nodes[self._seen :]) if self._seen >= 0 else None
        if changed is None or len(changed) * 8 > len(self.cost):
            rows = (self._allowed & field.alive).nonzero()[0]
            self._bound(np.arange(len(self.cost)), rows, field.running.node_of[rows])
        elif changed:
            nodes = np.array(sorted(changed))
            rows = np.concatenate([field.rows_on(node) for node in nodes])
            rows = rows[self._allowed[rows] & field.alive[rows]]
            self._bound(nodes, rows, np.searchsorted(nodes, field.running.node_of[rows]))
        self._seen = len(field.changed_nodes)
        return self

    def _bound(self, nodes: IntArray, rows: IntArray, at: IntArray) -> None:
        """`rows` are the victims on `nodes`, and `at` the position in `nodes` of each one's node."""
        field, count = self._field, len(nodes)
        free = field.cycle.room.later.free
        pods, breaks, slots = np.zeros(count), np.zeros(count), np.full(count, np.inf)
        harmless = field.surplus(rows) != 0
        for resource, amount in self._request.needs:
            amounts, left = field.running.amounts[resource][rows], free[resource][nodes]
            slots = np.minimum(slots, (left + np.bincount(at, amounts, count)) // amount)
            short = float(amount * self._copies) - left
            if short.max(initial=0) > 0:
                pods = np.maximum(pods, np.ceil(short / _largest(at, amounts, count)))
                short -= np.bincount(at, amounts * harmless, count)
                breaks = np.maximum(breaks, np.ceil(short / _largest(at, field.job_on_node[resource][rows], count)))
        if self._keeps_gangs:
            smallest = np.full(count, BREAK - 1)
            np.minimum.at(smallest, at, field.size[field.running.job_of[rows]])
            pods = np.maximum(pods, np.where(breaks > 0, smallest, 0))
        self.slots[nodes] = np.maximum(slots, 0)
        self.cost[nodes] = np.where(slots >= self._copies, breaks * BREAK + pods, np.inf)
        if len(rows) and np.count_nonzero(slots >= self._copies):
            queues = len(field.running.queues)
            first = np.full(count, len(field.running) * queues)
            np.minimum.at(first, at, field.rank[rows] * queues + field.running.queue_of[rows])
            self.first[nodes], self.first_queue[nodes] = np.divmod(first, queues)

    def cheapest(self, open_nodes: BoolArray, floor: FloatArray | int, queue_ranks: IntArray) -> tuple[int, float]:
        """The open node with the lowest bound, and that bound. Ties follow the order of victims."""
        cost = np.where(open_nodes, np.maximum(self.cost, floor), np.inf)
        lowest = cost.min(initial=np.inf)
        if lowest == np.inf:
            return -1, lowest
        tied = (cost == lowest).nonzero()[0]
        order = queue_ranks[self.first_queue[tied]] * (len(self._allowed) + 1) + self.first[tied]
        return int(tied[order.argmin()]), lowest

    def lacking(self, resources: frozenset[str]) -> BoolArray:
        """The nodes that have too little of just these."""
        free, nodes = self._field.cycle.room.later.free, np.ones(len(self.cost), bool)
        for resource, amount in self._request.needs:
            nodes &= (free[resource] < min(amount * self._copies, 2**62)) == (resource in resources)
        return nodes

    def alike(self, node: int, kinds: IntArray) -> BoolArray:
        """The nodes that lack the same as this one and offer the same victims, given a hash of each victim's kind."""
        field, free = self._field, self._field.cycle.room.later.free
        rows = (self._allowed & field.alive).nonzero()[0]
        offers = np.zeros(len(self.cost), np.int64)
        np.add.at(offers, field.running.node_of[rows], kinds[rows])
        alike: BoolArray = offers == offers[node]
        for resource, amount in self._request.needs:
            enough = min(amount * self._copies, 2**62)
            alike &= np.minimum(free[resource], enough) == min(free[resource][node], enough)
        return alike
