"""Limit rules: one account for each value of `per`."""

from collections.abc import Hashable, Sequence

from vcpolicy.api import PODS, Account, Amounts, Cluster, Cycle, JobRecord, Limit, Memo, Reason, add_to, parse_amounts
from vcpolicy.plugins.rules.bound import Bound
from vcpolicy.plugins.rules.expressions import Failure
from vcpolicy.plugins.rules.fields import Subject
from vcpolicy.plugins.rules.model import LimitRule


class Cap(Bound[LimitRule]):
    """Accounts belong to jobs, so a job whose pods give several keys counts in full against each."""

    def __init__(self, rule: LimitRule) -> None:
        super().__init__(rule, rule.per)
        self._ask, self._ceiling = self.asker(None), parse_amounts(rule.max)
        self._reads_pods = any(read.variable.startswith("pod.") for read in self.reads)
        self._reads_others = any(name.startswith("queue.") or name.endswith(".priority") for name, _ in self.reads)
        self._cluster: Cluster | None = None
        self._revision = self._relief = 0
        self._charges: dict[str, tuple[Sequence[Hashable], Amounts]] = {}
        self._held: dict[Hashable, Amounts] = {}

    def open(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self.limits: Memo[Hashable, Limit | Reason] = Memo(self._limit)

    def keys_of(self, subject: Subject) -> Sequence[Hashable]:
        if not self._reads_pods:
            return () if (key := self._ask(subject)) is None else (key,)
        cycle, record = subject.cycle, subject.record
        keys = dict.fromkeys([self._ask(Subject(cycle, record, pod)) for pod in (*record.placed, *record.pending)])
        return [key for key in keys if key is not None]

    def _limit(self, key: Hashable) -> Limit | Reason:
        if not self.limits:
            self._count()
        if type(key) is Failure:
            return self.failed(key, self._cycle)
        name = f'"{key}"' if self.rule.per != '""' else "the whole group"
        account = Account(f"under {self.rule.title}, {name}", dict(self._held.get(key, {})))
        return Limit(account, self._ceiling, message=" ".join(self.rule.message.split()))

    def _count(self) -> None:
        """Sum up what running jobs hold. Where a key depends on the job alone, only changed jobs are counted."""
        cluster = self._cycle.cluster
        eased = cluster.relief != self._relief
        if cluster is not self._cluster or self.alarms or (eased and self._reads_others):
            self._revision, self._charges, self._held = 0, {}, {}
        for gone in self._charges.keys() - cluster.jobs.keys() if eased else ():
            self._charge(*self._charges.pop(gone), -1)
        for record in cluster.changed_since(self._revision):
            if record.key in self._charges:
                self._charge(*self._charges.pop(record.key), -1)
            if record.allocated and record.group:
                self._charges[record.key] = charge = (self._sound_keys(record), record.allocated)
                self._charge(*charge, 1)
        self._cluster, self._revision, self._relief = cluster, cluster.revision, cluster.relief

    def _sound_keys(self, record: JobRecord) -> list[Hashable]:
        keys = self.keys_of(Subject(self._cycle, record))
        for key in keys:
            if type(key) is Failure:
                self.failed(key, self._cycle)
        return [key for key in keys if type(key) is not Failure]

    def _charge(self, keys: Sequence[Hashable], amounts: Amounts, sign: int) -> None:
        for key in keys:
            add_to(held := self._held.setdefault(key, {}), amounts, sign)
            if not held[PODS]:
                del self._held[key]
