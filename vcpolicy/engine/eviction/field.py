"""The running pods as a search needs them: who is still there, what evicting each would cost, and who goes first."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

from vcpolicy.cluster.jobs import JobRecord
from vcpolicy.cluster.nodes import BoolArray, Domains, IntArray, Memo
from vcpolicy.cluster.objects import Pod
from vcpolicy.engine.cycle import Cycle
from vcpolicy.engine.eviction.victims import Running, VictimRule, is_preemptable
from vcpolicy.engine.order import branch_of, queues_in_order
from vcpolicy.engine.vocabulary import Account
from vcpolicy.engine.work import QueueState

_QUEUES_RANKED_FOR_A_CLAIM = 32
"""With more queues than this, a ranking serves several claims. It only breaks ties between victims."""


def _ranks(keys: list[Any]) -> IntArray:
    """The place of each key among the distinct ones."""
    ranks, rank, before = [0] * len(keys), -1, None
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        if rank < 0 or keys[index] != before:
            rank, before = rank + 1, keys[index]
        ranks[index] = rank
    return np.array(ranks, np.int64)


def _size(record: JobRecord) -> int:
    return len(record.placed)


def _spare(record: JobRecord) -> int:
    return record.succeeded - (record.group.min_member if record.group else 0)


class Field:
    """One for each cycle: `cycle.derived[Field]`."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle
        running: Running = cycle.derived[Running]
        self.running = running
        self.alive: BoolArray = np.ones(len(running), bool)
        self.preemptable: BoolArray = running.per_pod(is_preemptable, lasting=True)
        self.size: IntArray = running.per_job(_size).copy()
        """By job: its pods that are left."""
        self._spare = running.per_job(_spare)
        self.changed_nodes: list[int] = []
        """A log of the nodes on which room, or the cost of a victim, has changed."""
        self.job_on_node: Memo[str, IntArray] = Memo(self._job_on_node)
        """For each pod, how much of a resource its whole job holds on its node."""
        self.charged_to: Memo[Account, BoolArray] = Memo(self._charged_to)
        self.affordable_whole: Memo[tuple[VictimRule, ...], BoolArray] = Memo(self._affordable_whole)
        """The pods of jobs that these budgets could let go whole. Budgets only shrink, so it is asked once."""
        self._queues_by_share: list[QueueState] = []
        self._claims_until_reranking = 0
        self._queue_ranks, self._branches = Memo(self._rank_queues), Memo(partial(branch_of, cycle))
        self._seen = 0

    @cached_property
    def first_row(self) -> list[int]:
        rows: list[int] = np.searchsorted(self.running.job_of, np.arange(len(self.running.records) + 1)).tolist()
        return rows

    @cached_property
    def _by_node(self) -> tuple[IntArray, list[int]]:
        """The rows in the order of their nodes, and where each node's start."""
        rows = np.argsort(self.running.node_of, kind="stable")
        return rows, np.searchsorted(self.running.node_of[rows], np.arange(len(self.cycle.nodes) + 1)).tolist()

    def catch_up(self) -> None:
        running, moves = self.running, self.cycle.room.later.moves
        touched: set[int] = set()
        for pod, nodes, _ in moves[self._seen :]:
            touched.update(nodes)
            row = running.row_of.get(pod) if pod.node else None
            if row is not None and self.alive[row] == (pod in self.cycle.evicted):
                self.alive[row] = alive = pod not in self.cycle.evicted
                self.size[job := running.job_of[row]] += 1 if alive else -1
                touched.update(running.node_of[self.first_row[job] : self.first_row[job + 1]].tolist())
        self._seen = len(moves)
        self.changed_nodes += touched

    def surplus(self, rows: IntArray) -> IntArray:
        """For each of these pods, by how many pods its job exceeds `minMember`; negative once it is broken."""
        jobs = self.running.job_of[rows]
        return self.size[jobs] + self._spare[jobs]

    def rows_on(self, node: int) -> IntArray:
        rows, starts = self._by_node
        return rows[starts[node] : starts[node + 1]]

    def rows_of_job(self, row: int) -> range:
        job = self.running.job_of[row]
        return range(self.first_row[job], self.first_row[job + 1])

    @cached_property
    def _job_and_node(self) -> IntArray:
        return np.unique(self.running.job_of * len(self.cycle.nodes) + self.running.node_of, return_inverse=True)[1]

    def _job_on_node(self, resource: str) -> IntArray:
        return np.bincount(self._job_and_node, self.running.amounts[resource])[self._job_and_node]

    def _charged_to(self, account: Account) -> BoolArray:
        charged = np.array([account in self.cycle.job(record).accounts for record in self.running.records], bool)
        return charged[self.running.job_of]

    def _affordable_whole(self, budgets: tuple[VictimRule, ...]) -> BoolArray:
        def affordable(record: JobRecord) -> bool:
            pods = [pod for pod in record.placed if pod not in self.cycle.evicted]
            return len(pods) < 2 or all(rule.permits and rule.permits(pods, self.cycle.job(record)) for rule in budgets)

        return np.fromiter(map(affordable, self.running.records), bool)[self.running.job_of]

    def precedence(self, pod: Pod) -> tuple[int, ...]:
        return tuple([hook.call(pod) for hook in self.cycle.hooks.by_name["pod_precedence"]])

    @cached_property
    def level(self) -> IntArray:
        """The policy's order of priority: a pod is not evicted while those of lower levels can make room."""
        running, hooks = self.running, self.cycle.hooks.by_name
        queues = _ranks([[hook.call(queue) for hook in hooks["queue_precedence"]] for queue in running.queues])
        jobs = _ranks([tuple([hook.call(group) for hook in hooks["job_precedence"]]) for group in running.groups])
        pods = _ranks([self.precedence(pod) for pod in running.pods])
        combined = (queues[running.queue_of] * len(jobs) + jobs[running.job_of]) * len(pods) + pods
        return np.unique(combined, return_inverse=True)[1]

    @cached_property
    def rank(self) -> IntArray:
        """Volcano's order of victims within a queue: the plugins' order of jobs reversed, then that of pods."""
        running, cycle = self.running, self.cycle
        jobs = _ranks([[key(job) for key in cycle.hooks.job_key] for job in map(cycle.job, running.records)])
        pods = _ranks([(*[key(pod) for key in cycle.hooks.pod_key], pod.rank, pod.key) for pod in running.pods])
        rank = np.empty(len(running), np.int64)
        rank[np.lexsort((-pods, -jobs[running.job_of]))] = np.arange(len(running))
        return rank

    def queue_ranks(self, claimant: QueueState) -> IntArray:
        """By queue: those nearest the claimant in the tree first, then the reverse of the order of turns."""
        if not self._claims_until_reranking:
            busy = [queue for queue in self.running.queues if queue.totals.allocated]
            self._queues_by_share = queues_in_order(self.cycle, busy)[::-1]
            self._claims_until_reranking = 1 + len(busy) // _QUEUES_RANKED_FOR_A_CLAIM
            self._queue_ranks.clear()
        self._claims_until_reranking -= 1
        return self._queue_ranks[self._branches[claimant]]

    def _rank_queues(self, ours: tuple[str, ...]) -> IntArray:
        def distance(queue: QueueState) -> int:
            theirs = self._branches[queue]
            return -max(depth for depth in range(len(ours) + 1) if ours[:depth] == theirs[:depth])

        ordered = self._queues_by_share
        places = {queue: place for place, queue in enumerate(sorted(ordered, key=distance) if ours else ordered)}
        return np.array([places.get(queue, 0) for queue in self.running.queues], np.int64)

    def living_peers(self, row: int) -> list[int]:
        """The rows of its job that are not evicted."""
        return [each for each in self.rows_of_job(row) if self.alive[each]]

    @cached_property
    def kind(self) -> IntArray:
        """Equal for pods that are the same to evict: alike themselves, and in jobs that are alike and on one node."""
        running, keys = self.running, list[Hashable]()
        for record, group in zip(running.records, running.groups, strict=True):
            alike = len({pod.node for pod in record.placed}) == 1 and not (group.min_per_role or group.sub_groups)
            facts = (record.queue, group.min_member, record.succeeded, frozenset(record.allocated.items()))
            keys.append(facts if alike else record.key)
        pairs = Domains.by(keys).of[running.job_of] * len(running) + running.requests.of
        kinds: IntArray = np.unique(pairs, return_inverse=True)[1]
        # A role's minimum, or a sub-group's, can spare one pod of a job and not the next.
        if (divided := running.per_group(lambda group: len(group.min_per_role) > 1 or bool(group.sub_groups))).any():
            parts = [
                (kinds[row], pod.role, (sub := running.job(row).sub_groups) and sub.of[pod])
                if divided[row]
                else kinds[row]
                for row, pod in enumerate(running.pods)
            ]
            kinds = Domains.by(parts).of
        return kinds
