"""A live cluster, cut down to what scheduling reads."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from vcpolicy.cluster import manifests
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.timestamps import timestamp
from vcpolicy.errors import InputError
from vcpolicy.live.client import ApiError, Client
from vcpolicy.live.credentials import Credentials, Target
from vcpolicy.live.lease import Election, State, state_in
from vcpolicy.live.settings import Scope
from vcpolicy.live.usage import NoUsage, Source, measure
from vcpolicy.live.watch import pages
from vcpolicy.live.wire import bare_pod, key_of

# Other annotations may hold anything, up to a whole copy of the object with its environment.
SCHEDULING_ANNOTATIONS = (
    "volcano.sh/*",
    "*.volcano.sh/*",
    "scheduling.k8s.io/*",
    "volume.kubernetes.io/*",
    "pv.kubernetes.io/*",
    "volume.beta.kubernetes.io/*",
    "storage.alpha.kubernetes.io/*",
    "nvidia.com/*use-gputype",
    "sla-waiting-time",
)
_NEVER = "kubectl.kubernetes.io/last-applied-configuration"

Warn = Callable[[str], object]


def take_snapshot(
    target: Target,
    scope: Scope = Scope(),  # noqa: B008
    election: Election = Election(),  # noqa: B008
    annotations: Iterable[str] = (),
    warn: Warn = lambda _: None,
    metrics: Source | None = None,
) -> bytes:
    """A JSON List with an object on each line. `annotations` are patterns of more keys to keep. Raises InputError."""
    wanted = re.compile("|".join(map(translate, (*SCHEDULING_ANNOTATIONS, *annotations))))
    keep = cache(lambda key: key != _NEVER and bool(wanted.match(key)))
    items = asyncio.run(_items(Credentials(target), scope, election, keep, warn, metrics or {}))
    return b'{"apiVersion":"v1","kind":"List","items":[\n' + b",\n".join(items) + b"\n]}\n"


async def _items(
    credentials: Credentials, scope: Scope, election: Election, keep: Callable[[str], bool], warn: Warn, metrics: Source
) -> list[bytes]:
    async with Client(credentials) as client:
        lists = await asyncio.gather(
            *(_list(client, kind, scope, keep, warn) for kind in scope.kinds), return_exceptions=True
        )
        items = []
        for listed in lists:
            if isinstance(listed, BaseException):
                raise listed
            items += listed
        try:
            items += await measure(metrics, client)
        except NoUsage as error:
            warn(f"node usage is left out: {error}")
        header = {
            "apiVersion": "vcpolicy/v1",
            "kind": "SnapshotInfo",
            "takenAt": timestamp(),
            "schedulerNames": scope.scheduler_names,
            "nodeSelector": scope.node_selector,
            "defaultQueue": scope.default_queue,
            "standalone": scope.standalone,
            "state": await _plugin_state(client, election, warn),
        }
    return [msgspec.json.encode(header), *items]


async def _list(client: Client, kind: str, scope: Scope, keep: Callable[[str], bool], warn: Warn) -> list[bytes]:
    known, items = KINDS[kind], []
    head = msgspec.json.encode({"apiVersion": known.api_version, "kind": kind})[:-1] + b","
    decode = msgspec.json.Decoder(known.manifest).decode
    try:
        async for _, page in pages(client, kind):
            for raw in page:
                try:
                    known.convert(manifest := decode(raw))
                except (ValueError, OverflowError) as error:
                    warn(f"{kind} {key_of(raw)} cannot be read, and at most the room that it takes is saved: {error}")
                    if kind != "Pod" or not (bare := bare_pod(raw)):
                        continue
                    manifest = decode(bare)
                items.append(head + msgspec.json.encode(_pruned(manifest, keep))[1:])
    except (ApiError, msgspec.DecodeError) as error:
        if not (isinstance(error, ApiError) and scope.can_do_without(kind, error.status)):
            raise InputError.at("", f"cannot list {known.plural}: {error}") from None
        if error.status != 404:
            warn(f"{known.plural} are left out: {error}")
    return items


def _pruned(manifest: manifests.Manifest, keep: Callable[[str], bool]) -> manifests.Manifest:
    metadata = manifest.metadata
    metadata.resource_version = None
    metadata.annotations = {key: value for key, value in (metadata.annotations or {}).items() if keep(key)} or None
    if isinstance(manifest, manifests.Pod) and manifest.status:
        for condition in manifest.status.conditions or ():
            if condition.type != "PodScheduled":
                condition.message = None  # free text from any controller
    return manifest


async def _plugin_state(client: Client, election: Election, warn: Warn) -> State:
    try:
        return state_in(await client.read(election.path))
    except ApiError as error:
        if error.status != 404:
            warn(f"the plugins' saved state is left out, as the scheduler's Lease cannot be read: {error}")
        return {}


def save(snapshot: bytes, file: str) -> None:
    """A reader finds the old file or the new one, never a part. Only its owner may read a new file."""
    path = Path(file)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(snapshot)  # a pipe or a device
            return
        path = path.resolve()
        with TemporaryDirectory(dir=path.parent, prefix=".vcpolicy-") as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as output:
                output.write(snapshot)
                output.flush()
                os.fsync(output.fileno())
            draft.chmod(path.stat().st_mode if path.exists() else 0o600)
            draft.replace(path)
    except OSError as error:
        raise InputError.at(file, f"cannot save the snapshot: {error.strerror}") from None
