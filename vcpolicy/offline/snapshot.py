"""Loading a snapshot: ordinary Kubernetes manifests, from files, folders or standard input."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import asdict

from vcpolicy.cluster.decoding import seconds_of
from vcpolicy.cluster.kinds import KINDS
from vcpolicy.cluster.manifests import Wire
from vcpolicy.cluster.objects import Node, Object, Pod
from vcpolicy.cluster.snapshot import Snapshot
from vcpolicy.documents import files_in, is_folder
from vcpolicy.engine.scheduler import collector_paused
from vcpolicy.errors import Finding, InputError
from vcpolicy.offline.faults import fault_in, title_of
from vcpolicy.offline.files import SUFFIXES, Entry, ManifestFile
from vcpolicy.offline.spelling import nearly, unread
from vcpolicy.offline.text import some
from vcpolicy.offline.whatif import WORKLOADS, submit
from vcpolicy.offline.workloads import Workload

MAX_FINDINGS = 20


class _Head(Wire):
    api_version: str | None = None
    kind: str | None = None
    items: msgspec.Raw = msgspec.Raw()


class _Info(Wire):
    """What `vcpolicy snapshot` records besides the objects."""

    taken_at: datetime | None = None
    scheduler_names: list[str] = msgspec.field(default_factory=list)
    node_selector: list[str] = msgspec.field(default_factory=list)
    default_queue: str = "default"
    standalone: bool = True
    state: dict[str, Any] = msgspec.field(default_factory=dict)


_INFO = ("vcpolicy/v1", "SnapshotInfo")
_OURS = list(dict.fromkeys([*((kind.api_version, name) for name, kind in KINDS.items()), *WORKLOADS, _INFO]))
_UNEXPANDED = frozenset(
    [
        "CronJob",
        "DaemonSet",
        "JobSet",
        "LeaderWorkerSet",
        "MPIJob",
        "PyTorchJob",
        "RayCluster",
        "RayJob",
        "SparkApplication",
        "TFJob",
        "TrainJob",
    ]
)
_decode_head = msgspec.json.Decoder(_Head).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw] | None).decode


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0].casefold()


def _content(each: object) -> object:
    return asdict(each) | {"request": each.request.footprint} if isinstance(each, Pod) else each


def _age(each: object) -> int:
    """Its resource version, where it has one that can be compared."""
    return int(each.version) if isinstance(each, Object) and each.version.isdecimal() else -1


class Gatherer:
    """Collects manifests, in any order, into a snapshot."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[Object | Workload | _Info, Entry]] = {}
        self._repeats: dict[tuple[str, str], list[tuple[Object | Workload | _Info, Entry]]] = {}
        self._findings: list[Finding] = []
        self._notices: list[str] = []
        self._skipped: Counter[tuple[str, str]] = Counter()
        self._readings: dict[tuple[str, str], tuple[str, str] | None] = {ours: ours for ours in _OURS}
        self._used = 0
        self._proofread = False
        self._started = time.perf_counter()

    def read(self, path: str) -> None:
        """Add a file, a folder or `-`. A folder may hold other files too, such as policies."""
        used, skipped = self._used, self._skipped.copy()
        if is_folder(path):
            for file in files_in(path, SUFFIXES):
                self._read_file(file, strays=True)
            if used == self._used and skipped == self._skipped:
                raise InputError.at(path, "no manifests in this folder's .json, .yaml and .yml files")
        else:
            self._read_file(path, strays=False)
        if used == self._used and (kinds := sorted({kind for _, kind in self._skipped - skipped} - _UNEXPANDED)):
            self._notices.append(f"{path} changes nothing: vcpolicy does not read {', '.join(kinds)}")

    def _read_file(self, path: str, strays: bool) -> None:
        source = ManifestFile(path)
        if not (documents := source.documents()) and not strays:
            raise InputError.at(source.name, "the file is empty")
        self._proofread, used = source.typed, self._used
        for entry in documents:
            self.add(entry, strays=strays)
        self._proofread = False
        if self._used > used:  # kubectl takes the last, and warns
            self._notices += [str(replace(each, severity="warning")) for each in source.repeated_keys()]

    def add(self, entry: Entry, implied: tuple[str, str] = ("", ""), strays: bool = False, depth: int = 0) -> None:
        """Add a manifest or a list of them. `implied` is the type of a list's items; `strays` skips what is neither."""
        kind = ""
        try:
            if depth > 4:
                raise ValueError("lists are nested too deeply")
            items: Any
            opening = chr(memoryview(entry.text)[0])
            if opening == "[":
                items, path = entry.text, entry.path
            else:
                if strays and opening != "{":
                    return
                head = _decode_head(entry.text)
                version, kind = head.api_version or implied[0], head.kind or implied[1]
                if not (head.items and (kind.endswith("List") or (not kind and not strays))):
                    if kind:
                        self._add_object(entry, version, kind)
                    elif version or not strays:
                        raise ValueError('"kind" is missing; a snapshot holds Kubernetes manifests')
                    return
                items, path = head.items, (*entry.path, "items")
                implied = (version, kind.removesuffix("List")) if kind not in ("", "List") else ("", "")
            for index, item in enumerate(_decode_items(items) or ()):
                self.add(Entry(item, entry.locate, (*path, index)), implied, strays, depth + 1)
        except (ValueError, OverflowError) as error:
            self._refuse(fault_in(entry, kind, error))

    def _add_object(self, entry: Entry, version: str, kind: str) -> None:
        reading = self._readings.get((version, kind)) or self._reading(version, kind)
        if kind in _UNEXPANDED and b'"uid"' not in bytes(entry.text):  # Written by a person, who expects an answer.
            self._notices.append(
                f"{title_of(entry, kind)} gets no pods: only Jobs, Deployments and StatefulSets are expanded"
            )
        if reading is None:
            self._skipped[version, kind] += 1
            return
        self._used += 1
        workload = WORKLOADS.get(reading)
        if workload and kind in KINDS and b'"template"' not in bytes(entry.text):
            workload = None  # A saved cluster's StatefulSet is there for its selector alone.
        if self._proofread and reading != _INFO:
            for path, fix in unread(msgspec.json.decode(entry.text), workload or KINDS[kind].manifest):
                found = entry.finding(f'"{path[-1]}" is not read; {fix}', path)
                self._notices.append(str(replace(found, severity="warning")))
        if kind in KINDS:
            new = KINDS[kind].decode(entry.text)
            self._keep((kind, new.key), new, entry)
        if workload:
            submitted = msgspec.json.decode(entry.text, type=workload)
            self._keep((f"{kind}.{_group(reading[0])}", submitted.key), submitted, entry)
        elif reading == _INFO:
            self._keep(_INFO, msgspec.json.decode(entry.text, type=_Info), entry)

    def _keep(self, key: tuple[str, str], new: Object | Workload | _Info, entry: Entry) -> None:
        if key in self._found:
            self._repeats.setdefault(key, [self._found[key]]).append((new, entry))
        self._found[key] = new, entry

    def _reading(self, version: str, kind: str) -> tuple[str, str] | None:
        """Which of our types a manifest has, in any version of its API group."""
        if (version, kind) not in self._readings:
            alike = [ours for ours in _OURS if ours[1] == kind]
            ours = next((each for each in alike if _group(each[0]) == _group(version)), None)
            if not ours and (meant := nearly(kind, [name for v, name in _OURS if _group(v) == _group(version)])):
                raise ValueError(f'write the kind as "{meant}" - at `$.kind`')
            if not (kind.isascii() and kind.replace("-", "").isalnum()):
                raise ValueError("a kind has only ASCII letters and digits - at `$.kind`")
            if alike and not ours and "." not in _group(version):  # Every other project's group has a dot.
                raise ValueError(f"write the apiVersion as {' or '.join(v for v, _ in alike)} - at `$.apiVersion`")
            if alike and not ours and kind != "Service":
                self._notices.append(f"each {kind} of {version} is skipped: vcpolicy reads that of {alike[0][0]}")
            self._readings[version, kind] = ours
        return self._readings[version, kind]

    def _refuse(self, finding: Finding) -> None:
        self._findings.append(finding)
        if len(self._findings) == MAX_FINDINGS:
            raise InputError(*self._findings, Finding("", 0, 0, "error", f"stopped after {MAX_FINDINGS} errors"))

    def _settle_repeats(self) -> None:
        """Of an object's copies the newest counts. Where that cannot be told, they must agree."""
        for key, copies in self._repeats.items():
            ages = [_age(each) for each, _ in copies]
            if min(ages) >= 0:
                copies = [copy for copy, age in zip(copies, ages, strict=True) if age == max(ages)]
            first, first_entry = self._found[key] = copies[0]
            if entry := next((entry for each, entry in copies if _content(each) != _content(first)), None):
                other = first_entry.finding("")
                title = title_of(entry, _INFO[1] if key == _INFO else key[0])
                self._refuse(entry.finding(f"{title} differs from the one at {other.file}:{other.line}; keep only one"))

    def clock(self, at_least: float) -> float:
        """When the snapshot was taken, if it says so; else when its newest object was made."""
        found = [each for each, _ in self._found.values()]
        taken = [seconds_of(each.taken_at) for each in found if isinstance(each, _Info) and each.taken_at]
        return max(taken or [at_least, *(each.created + 1 for each in found if isinstance(each, Object))])

    def snapshot(
        self,
        scheduler_names: Sequence[str] = (),
        node_selector: Sequence[str] = (),
        default_queue: str | None = None,
        now: float | None = None,
    ) -> Snapshot:
        """Raises InputError with everything that was wrong."""
        self._settle_repeats()
        if self._findings:
            raise InputError(*self._findings)
        info = self._found[_INFO][0] if _INFO in self._found else _Info()
        assert isinstance(info, _Info)
        snapshot = Snapshot(
            [each for each, _ in self._found.values() if isinstance(each, Object)],
            tuple(scheduler_names or info.scheduler_names or ["volcano"]),
            tuple(node_selector or info.node_selector),
            default_queue or info.default_queue,
            info.standalone,
            info.state,
            seconds_of(info.taken_at) if now is None and info.taken_at else now,
            sorted(set(self._notices)),
        )
        submit(snapshot, [(each, entry) for each, entry in self._found.values() if isinstance(each, Workload)])
        snapshot.load_seconds = time.perf_counter() - self._started
        return snapshot


def _several(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def load_snapshot(
    *paths: str | os.PathLike[str],
    scheduler_names: str | Iterable[str] = (),
    node_selector: str | Iterable[str] = (),
    default_queue: str | None = None,
    now: float | None = None,
) -> Snapshot:
    """The cluster in JSON or YAML files, folders or `-`. Raises InputError with every finding.

    The options are `vc-scheduler`'s flags, and win over what `vcpolicy snapshot` recorded. `now` sets the clock, in
    seconds since the epoch. Workloads that have no pods get them, as if submitted at that time.
    """
    selector = [entry for entries in _several(node_selector) for entry in entries.split(",")]
    for entry in selector:
        if ":" not in entry:
            raise InputError.at("", f'write the node selector "{entry}" as KEY:VALUE, such as pool:gpu')
    with collector_paused():
        gatherer = Gatherer()
        for path in dict.fromkeys(os.fspath(path) for path in paths):
            gatherer.read(path)
        snapshot = gatherer.snapshot(_several(scheduler_names), selector, default_queue, now)
    snapshot.notices = [*snapshot.notices, *_about_nodes(snapshot)]
    return snapshot


def _about_nodes(snapshot: Snapshot) -> Iterator[str]:
    """Slips that would leave a plan quite wrong, with no reason that points at them."""
    nodes = {each.name: each for each in snapshot.objects if isinstance(each, Node)}
    wanted = [entry.partition(":") for entry in snapshot.node_selector]
    if wanted and not any(n.labels.get(k.strip()) == v.strip() for n in nodes.values() for k, _, v in wanted):
        yield f"no node matches the node selector {', '.join(snapshot.node_selector)}"
    typed = (each for each in snapshot.objects if not each.uid and isinstance(each, Pod) and each.node)
    if nodes and (absent := sorted({pod.node for pod in typed} - nodes.keys())):
        yield f"pods are on nodes that the snapshot lacks, so they take no room: {some(absent)}"
