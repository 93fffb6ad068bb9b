"""What the API server holds, with what we have decided and it does not show yet laid over it."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.objects import Object, Phase, Pod, PodDisruptionBudget, PodGroup, Queue
from vcpolicy.cluster.preparation import Preparation
from vcpolicy.cluster.store import Cluster
from vcpolicy.live.budgets import Debts
from vcpolicy.live.logs import Problems
from vcpolicy.live.settings import Scope
from vcpolicy.live.wire import bare_pod, key_of

# Volcano's role may update these but not get them, so a write starts from the text that the watch brought.
KEPT_WHOLE = ("PodGroup", "Queue", "PersistentVolume", "PersistentVolumeClaim", "ResourceClaim", "DeviceClass")
REFUSED_GATE = "vcpolicy/bind-refused"


class Intent(msgspec.Struct, gc=False, eq=False):
    """What we are doing to one pod. It lasts until the watch shows it, however long that takes, or is withdrawn."""

    uid: str
    node: str = ""
    leaving: bool = False
    nominated: str | None = None
    refused: bool = False
    """Its binds keep failing, so it sits out for a while and holds no room."""
    preparation: Preparation | None = None
    ungated: bool = False
    unsure_until: float = 0.0
    """Until then, a request that seemed to fail may still take effect."""

    def shown_by(self, pod: Pod) -> bool:
        if pod.uid != self.uid:
            return True
        if self.leaving:
            return pod.state in ("terminating", "succeeded", "failed")
        if self.ungated:
            return not pod.gates
        return pod.state != "pending" or pod.nominated == self.nominated

    def laid_over(self, pod: Pod) -> Pod:
        if self.leaving:
            return pod.bound_to(self.node).leaving()
        if self.refused:
            return replace(pod, gates=(REFUSED_GATE,), nominated="")
        if self.ungated:
            return replace(pod, gates=())
        return pod.bound_to(self.node, self.preparation) if self.node else pod.nominated_to(self.nominated or "")


class Mirror:
    """Watches and writes change it at any time. The store changes only in `flush`, so a cycle sees it hold still.

    `wake` is called on each change, with whether a decision could depend on it.
    """

    def __init__(self, scope: Scope, problems: Problems, wake: Callable[[bool], None]) -> None:
        self._new_store = partial(
            Cluster, scope.scheduler_names, scope.node_selector, scope.default_queue, scope.standalone
        )
        self.cluster, self._half_flushed = self._new_store(), False
        self.served: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self.pods: dict[str, Pod] = self.served[Pod.kind]
        self.intents: dict[str, Intent] = {}
        self.debts = Debts(self.served[PodDisruptionBudget.kind], partial(self.touch, PodDisruptionBudget.kind))
        self._whole: dict[tuple[str, str], bytes] = {}
        self._phases: dict[str, tuple[str, Phase]] = {}
        self._touched: dict[str, dict[str, None]] = {}
        self._problems, self._wake = problems, wake
        self.listener: Callable[[str, str], None] = lambda kind, key: None
        """Told of each object that has changed."""

    def whole(self, kind: str, key: str) -> dict[str, Any]:
        """The server's object with every field, for a kind in KEPT_WHOLE."""
        head = {"apiVersion": KINDS[kind].api_version, "kind": kind}
        return head | msgspec.json.decode(self._whole[kind, key], type=dict[str, Any])

    def verbatim(self, kind: str, key: str, field: str) -> msgspec.Raw:
        """One field of it, as the server wrote it."""
        return msgspec.json.decode(self._whole[kind, key], type=dict[str, msgspec.Raw])[field]

    def changed(self, kind: str, raw: msgspec.Raw, deleted: bool) -> None:
        if deleted:
            self._problems.end((kind, key := key_of(raw)))
            self._forget(kind, key)
        elif new := self._decode(kind, raw):
            self._learn(new, raw)
        else:
            self._forget(kind, key_of(raw))

    def holds(self, kind: str) -> bool:
        return bool(self.served[kind])

    def lister(self, kind: str) -> tuple[Callable[[msgspec.Raw], None], Callable[[], None]]:
        listed: dict[str, tuple[Object, bytes]] = {}

        def take(raw: msgspec.Raw) -> None:
            if new := self._decode(kind, raw):
                listed[new.key] = new, bytes(raw) if kind in KEPT_WHOLE else b""

        def finish() -> None:
            known = self.served[kind]
            for key in known.keys() - listed.keys():
                self._forget(kind, key)
            for key, (new, raw) in listed.items():
                if key not in known or (known[key].uid, known[key].version) != (new.uid, new.version):
                    self._learn(new, raw)

        return take, finish

    def _decode(self, kind: str, raw: msgspec.Raw) -> Object | None:
        try:
            return KINDS[kind].decode(raw)
        except Exception as error:  # Whatever one tenant's object does to the decoder, the others go on.
            key = key_of(raw)
            self._problems.report((kind, key), f"{kind} {key} cannot be read: {error}")
            return KINDS[kind].decode(bare) if kind == Pod.kind and (bare := bare_pod(raw)) else None

    def _learn(self, new: Object, raw: bytes | msgspec.Raw) -> None:
        kind, key = new.kind, new.key
        known = self.served[kind]
        old, known[key] = known.get(key), new
        if type(new) is Pod:
            intent = self.intents.get(key)
            if intent and intent.shown_by(new):
                del self.intents[key]
            echo = bool(intent and new.node and intent.node == new.node and intent.uid == new.uid and new.occupies)
            self.touch(kind, key, not (echo or self._pod_is_as_good_as(old, new)))
            return
        if kind in KEPT_WHOLE:
            self._whole[kind, key] = bytes(raw)
        if type(new) is PodGroup and key in self._phases:
            uid, phase = self._phases[key]
            if uid != new.uid or phase == new.phase:
                del self._phases[key]
                old = old and old.in_phase(phase)
        elif type(new) is PodDisruptionBudget:
            self.debts.settle(old, new)
        self.touch(kind, key, old is None or _without_reports(old) != _without_reports(new))

    def _pod_is_as_good_as(self, old: Pod | None, new: Pod) -> bool:
        if new.scheduler not in self.cluster.scheduler_names and not (old and old.node):
            return not new.node  # Another scheduler's pod matters once it has a node.
        return old is not None and astuple(replace(new, version=old.version, scheduled=old.scheduled)) == astuple(old)

    def _forget(self, kind: str, key: str) -> None:
        if self.served[kind].pop(key, None) is not None:
            self._whole.pop((kind, key), None)
            if kind == Pod.kind:
                self.intents.pop(key, None)
            elif kind == PodGroup.kind:
                self._phases.pop(key, None)
            elif kind == PodDisruptionBudget.kind:
                self.debts.cancel_budget(key)
            self.touch(kind, key)

    def intend(self, key: str, intent: Intent) -> bool:
        """False if the pod has moved on since the cycle saw it, so that there is nothing to do."""
        pod = self.pods.get(key)
        if pod is None or (intent.shown_by(pod) and intent.nominated is None):
            return False
        if intent.shown_by(pod):
            self.intents.pop(key, None)
        else:
            self.intents[key] = intent
        self.touch(Pod.kind, key, pressing=intent.refused or intent.ungated)
        return key in self.intents

    def withdraw(self, key: str, intent: Intent) -> None:
        if self.intents.get(key) is intent:
            del self.intents[key]
            self.touch(Pod.kind, key)

    def intend_phase(self, key: str, uid: str, phase: Phase) -> None:
        group = self.served[PodGroup.kind].get(key)
        if group and group.uid == uid:
            if group.phase == phase:
                self._phases.pop(key, None)
            else:
                self._phases[key] = uid, phase
            self.touch(PodGroup.kind, key, pressing=False)

    def phase_of(self, group: PodGroup) -> Phase:
        return self._phases.get(group.key, ("", group.phase))[1]

    def touch(self, kind: str, key: str, pressing: bool = True) -> None:
        self._touched.setdefault(kind, {})[key] = None
        self.listener(kind, key)
        self._wake(pressing)

    def touched(self, kind: str) -> Iterable[str]:
        """The keys that the next `flush` will bring up to date."""
        return self._touched.get(kind, ())

    def flush(self) -> None:
        """Bring the store up to date."""
        self.debts.expire(time.monotonic())
        touched, self._touched = self._touched, {}
        if self._half_flushed:
            self.cluster = self._new_store()
            touched = {kind: dict.fromkeys(known) for kind, known in self.served.items()}
        self._half_flushed = True
        for kind, keys in touched.items():
            known = self.served[kind]
            for key in keys:
                if (each := known.get(key)) is None:
                    self.cluster.remove(kind, key)
                else:
                    self.cluster.put(self._as_decided(each))
        self.cluster.refresh()
        self._half_flushed = False

    def _as_decided(self, each: Object) -> Object:
        if type(each) is Pod:
            return intent.laid_over(each) if (intent := self.intents.get(each.key)) else each
        if type(each) is PodGroup:
            return each.in_phase(self.phase_of(each))
        return self.debts.charged(each) if type(each) is PodDisruptionBudget else each


def _without_reports(each: Object) -> Object:
    """The object less what changes when we write its status."""
    if isinstance(each, PodGroup):
        return replace(each, version="", status=None)
    return replace(each, version="", reported={}) if isinstance(each, Queue) else replace(each, version="")
