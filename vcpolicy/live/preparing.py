"""What must be written before a bind: volumes, resource claims and a node's device lock.

Each look at a pod starts from what the watches show, and either writes one thing or waits for a change. So a conflict,
a lost answer and a claim that several pods share all take the same path, and a pod that waits holds no lane.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from vcpolicy.cluster.devices import DeviceClass
from vcpolicy.cluster.nodes import NodeTable
from vcpolicy.cluster.objects import Node, Pod
from vcpolicy.cluster.preparation import DeviceChoice, Preparation, VolumeChoice
from vcpolicy.cluster.resource_claims import ResourceClaim
from vcpolicy.cluster.selectors import NodeTerm
from vcpolicy.cluster.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.live import claims
from vcpolicy.live.client import ApiError, Client, WriteForbidden, backoff
from vcpolicy.live.mirror import Intent, Mirror
from vcpolicy.live.wire import path_of
from vcpolicy.live.writer import Write, Writer

LOCK_SECONDS = 300
"""After this long, a lock that no device plugin gave back is void."""
_PATIENCE = 5

Subject = tuple[str, str]
"""A kind and a key."""


class Hopeless(Exception):
    """The cluster has changed so that the plan for this pod cannot be carried out."""


class Step(NamedTuple):
    """Something that has yet to be true of an object, and the write for it unless that is up to somebody else."""

    subject: Subject
    write: Write | None = None


class Preparer:
    def __init__(self, client: Client, mirror: Mirror, writer: Writer) -> None:
        self.client, self.mirror, self.writer = client, mirror, writer
        self.written: set[Subject] = set()
        """Objects of which the watch has yet to show the version that follows a write of ours."""
        self.waiting: dict[Subject, dict[Attempt, None]] = {}
        mirror.listener = self.changed

    def changed(self, kind: str, key: str) -> None:
        if self.written or self.waiting:
            self.written.discard((kind, key))
            for attempt in list(self.waiting.get((kind, key), ())):
                attempt.wake()


class Attempt:
    """Prepares one pod, and then calls `bind`, or `fail` with the cause."""

    def __init__(self, preparer: Preparer, pod: Pod, intent: Intent, bind: Write, fail: Callable[[str], None]) -> None:
        self._preparer, self._mirror, self._served = preparer, preparer.mirror, preparer.mirror.served
        self._pod, self._intent, self._bind, self._fail = pod, intent, bind, fail
        self._wanted = intent.preparation or Preparation()
        self._deadline = time.time() + max(self._wanted.seconds, 1)
        self._next_look = self._deadline
        self._awaited: list[Subject] = []
        self._timer: asyncio.TimerHandle | None = None
        self._failures, self._binding = 0, False
        self._provisioning: set[str] = set()
        self._stamp, self._locked = "", False

    def wake(self) -> None:
        waiting = self._preparer.waiting
        for subject in self._awaited:
            del waiting[subject][self]
            if not waiting[subject]:
                del waiting[subject]
        self._awaited = []
        if self._timer:
            self._timer.cancel()
        self._preparer.writer.urgent(self._look)

    async def _look(self) -> None:
        written = self._preparer.written
        try:
            while self._mirror.intents.get(self._pod.key) is self._intent:
                if self._binding or not (steps := self._steps()):
                    await self._hand_over()
                    return
                if time.time() >= self._deadline:
                    raise Hopeless(f"{' '.join(steps[0].subject)} was not ready within {self._wanted.seconds:g}s")
                step = next((each for each in steps if each.write and each.subject not in written), None)
                if not (step and step.write):
                    self._wait(steps)
                    return
                if not await self._write(step.subject, step.write):
                    return
        except Hopeless as error:
            self._fail(str(error))
        except WriteForbidden:
            raise
        except Exception as error:  # A pod must not keep its room for a bind that nobody attempts any more.
            self._fail(f"unexpected {type(error).__name__}: {error}")
        await self._undo()

    async def _hand_over(self) -> None:
        """Bind, and stay until the intent ends, in case it ends without a bind."""
        if not self._binding:
            self._binding = True
            await self._bind()
        if self._mirror.intents.get(self._pod.key) is self._intent:
            self._wait([])
        else:
            await self._undo()

    async def _write(self, subject: Subject, write: Write) -> bool:
        """False if it will be looked at again after a pause."""
        self._preparer.written.add(subject)
        try:
            await write()
        except ApiError as error:
            if error.status not in (404, 409):  # of those, the watch will bring the cause
                self._preparer.changed(*subject)
                self._failures += 1
                if self._failures >= _PATIENCE and not error.transient:
                    raise Hopeless(f"{' '.join(subject)} cannot be written: {error}") from None
                self._preparer.writer.retry(backoff(self._failures, 5), self._look)
                return False
        return True

    def _wait(self, steps: list[Step]) -> None:
        self._awaited = list({(Pod.kind, self._pod.key), (Node.kind, self._intent.node), *(s.subject for s in steps)})
        for subject in self._awaited:
            self._preparer.waiting.setdefault(subject, {})[self] = None
        if steps:
            self._timer = asyncio.get_running_loop().call_later(self._next_look - time.time() + 0.01, self.wake)

    def _steps(self) -> list[Step]:
        """Volumes take longest and the lock keeps others out, so they come first and last."""
        node, wanted = self._existing(Node.kind, self._intent.node), self._wanted
        self._next_look = self._deadline
        return (
            [step for choice in wanted.volumes for step in self._volume_steps(choice, node)]
            or [step for choice in wanted.devices for step in self._device_steps(choice, node)]
            or list(self._lock_steps(node) if wanted.lock else ())
        )

    def _existing(self, kind: str, key: str) -> Any:
        found = self._served[kind].get(key)
        if found is None or getattr(found, "deleting", False):
            raise Hopeless(f"{kind} {key} was deleted")
        return found

    def _update(self, kind: str, key: str, change: Callable[[claims.Json], None], part: str = "") -> Step:
        async def write() -> None:
            change(whole := self._mirror.whole(kind, key))
            await self._preparer.client.call("PUT", path_of(kind, key) + part, whole)

        return Step((kind, key), write)

    def _volume_steps(self, choice: VolumeChoice, node: Node) -> Iterator[Step]:
        claim: PersistentVolumeClaim = self._existing(PersistentVolumeClaim.kind, choice.claim)
        volume: PersistentVolume | None = self._served[PersistentVolume.kind].get(claim.volume)
        if claim.volume and claim.phase == "Bound":
            if volume is None or not volume.claim:
                yield Step((PersistentVolume.kind, claim.volume))
            elif not _reaches(volume.reach, node):
                raise Hopeless(f"{claim.kind} {claim.key} was bound to a volume that {node.name} cannot reach")
            return
        yield Step((claim.kind, claim.key))
        if claim.volume:
            return
        if choice.volume:
            chosen: PersistentVolume = self._existing(PersistentVolume.kind, choice.volume)
            if chosen.claim and not chosen.belongs_to(claim):
                raise Hopeless(f"{chosen.kind} {chosen.key} went to another claim")
            if chosen.claim_uid:
                yield Step((chosen.kind, chosen.key))
            else:
                yield self._update(chosen.kind, chosen.key, partial(claims.keep_volume_for, claim))
        elif (selected := claim.annotations.get(SELECTED_NODE)) == node.name:
            self._provisioning.add(claim.key)
        elif selected is not None or claim.key in self._provisioning:
            raise Hopeless(f"no volume was provisioned on {node.name} for {claim.kind} {claim.key}")
        else:
            yield self._update(claim.kind, claim.key, partial(claims.annotate, SELECTED_NODE, node.name))

    def _device_steps(self, choice: DeviceChoice, node: Node) -> Iterator[Step]:
        claim: ResourceClaim = self._existing(ResourceClaim.kind, choice.claim)
        if claim.allocated is not None:
            if not _reaches(claim.reach, node):
                raise Hopeless(f"{claim.kind} {claim.key} was given devices that {node.name} cannot reach")
            if self._pod.uid not in claim.consumers:
                yield self._update(claim.kind, claim.key, partial(claims.reserve, self._pod), "/status")
        elif not choice.allocates:
            raise Hopeless(f"{claim.kind} {claim.key} has lost its devices")
        elif not claims.protected(self._mirror.whole(claim.kind, claim.key)):
            yield self._update(
                claim.kind, claim.key, partial(claims.protect, self._mirror.verbatim(claim.kind, claim.key, "spec"))
            )
        else:
            met = {name for name, _ in choice.devices}
            names = {
                self._existing(DeviceClass.kind, r.device_class).key for r in chain(*claim.requests) if r.name in met
            }
            classes = {name: self._mirror.whole(DeviceClass.kind, name) for name in names}
            yield self._update(claim.kind, claim.key, partial(claims.allocate, choice, classes, self._pod), "/status")

    def _lock_steps(self, node: Node) -> Iterator[Step]:
        held = node.annotations.get(self._wanted.lock)
        self._locked |= held == self._stamp  # the answer to our write may have been lost
        if not self._locked:
            ends = _lock_ends(held)
            self._next_look = min(ends, self._deadline) if ends > time.time() else self._deadline
            yield Step((node.kind, node.key), self._lock if ends <= time.time() else None)

    async def _lock(self) -> None:
        client, path, name = self._preparer.client, path_of(Node.kind, self._intent.node), self._wanted.lock
        node = await client.read(path)
        if _lock_ends(node["metadata"].get("annotations", {}).get(name)) <= time.time():
            claims.annotate(name, stamp := timestamp(), node)
            try:
                await client.call("PUT", path, node)
            except ApiError as error:
                self._stamp = stamp if error.transient else ""
                raise
            self._stamp, self._locked = stamp, True

    async def _undo(self) -> None:
        """Unless the pod was bound: its devices would tie it to this node, and the lock would keep others out."""
        current = self._mirror.pods.get(self._pod.key)
        if current and current.uid == self._pod.uid and current.node == self._intent.node:
            return
        for choice in self._wanted.devices:
            release = partial(claims.release, self._pod, choice.allocates)
            await self._amend(path_of(ResourceClaim.kind, choice.claim), release, "/status")
        if self._locked:
            await self._amend(path_of(Node.kind, self._intent.node), partial(_unlock, self._wanted.lock, self._stamp))

    async def _amend(self, path: str, change: Callable[[claims.Json], bool], part: str = "") -> None:
        for _ in range(_PATIENCE):
            with suppress(ApiError):
                if change(whole := await self._preparer.client.read(path)):
                    await self._preparer.client.call("PUT", path + part, whole)
                return


def _reaches(terms: tuple[NodeTerm, ...] | None, node: Node) -> bool:
    return terms is None or bool(NodeTable([node], bool).matching_any(terms)[0])


def _lock_ends(stamp: str | None) -> float:
    try:
        return datetime.fromisoformat(stamp or "").timestamp() + LOCK_SECONDS
    except ValueError:
        return 0.0


def _unlock(name: str, stamp: str, node: claims.Json) -> bool:
    return bool(node["metadata"].get("annotations", {}).pop(name, None) == stamp)
