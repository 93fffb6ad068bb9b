"""The resources and annotations of Volcano's two GPU device plugins."""

from collections.abc import Sequence
from functools import lru_cache

from vcpolicy.api import FLAG_WORDS, Node, Pod, Request
from vcpolicy.plugins.deviceshare.inventory import MOST, WHOLE, Ask, Card, Cut

Cuts = tuple[Cut, ...]

MOST_CARDS = 64
"""A node that lists more has none."""
MOST_SLOTS = 2**20
REGISTER = "volcano.sh/node-vgpu-register"
ASSIGNED = "volcano.sh/vgpu-ids-new"
GPU_MEMORY, GPU_NUMBER, GPU_INDEX = "volcano.sh/gpu-memory", "volcano.sh/gpu-number", "volcano.sh/gpu-index"
_VENDOR = "NVIDIA"


def _number(text: str) -> int:
    return min(int(text), MOST) if text.isdecimal() and len(text) < 20 else 0


def _units(amount: int) -> int:
    return min(-(-amount // 1000), MOST)


def _entries(text: str) -> list[list[str]]:
    return [entry.split(",") for entry in text.strip().replace(";", ":").split(":") if "," in entry]


def uses_mig(node: Node) -> bool:
    return any(fields[5:6] == ["mig"] for fields in _entries(node.annotations.get(REGISTER, "")))


@lru_cache(maxsize=8192)
def _registered(text: str) -> tuple[Card, ...]:
    entries = _entries(text)
    if len(entries) > MOST_CARDS or any(len(fields) < 6 or fields[5] == "mig" for fields in entries):
        return ()
    return tuple(
        Card(
            name,
            min(_number(slots), MOST_SLOTS) if FLAG_WORDS.get(well) and _VENDOR in model else 0,
            _number(size),
            model,
        )
        for name, slots, size, model, well, *_ in entries
    )


@lru_cache(maxsize=1 << 15)
def _assigned(text: str) -> tuple[tuple[str, int, int], ...]:
    return tuple((fields[0], _number(fields[2]), _number(fields[3])) for fields in _entries(text) if len(fields) > 3)


class VirtualGpus:
    """Each container has memory and cores of one or more cards."""

    lock = "hamivgpu"

    def cards(self, node: Node) -> tuple[Card, ...]:
        return _registered(node.annotations.get(REGISTER, ""))

    def asks(self, request: Request) -> tuple[Ask, ...]:
        asks = []
        for part in request.parts:
            asked = {name.removeprefix("volcano.sh/vgpu-"): _units(n) for name, n in part.needs if "/vgpu-" in name}
            count, memory = asked.get("number", "memory" in asked), asked.get("memory", 0)
            if count and not part.init:
                percent = asked.get("memory-percentage", None if memory else 100)
                asks.append(Ask(int(count), memory, asked.get("cores", 0), percent))
        return tuple(asks)

    def cuts(self, pod: Pod, cards: Sequence[Card]) -> Cuts:
        text = pod.annotations.get(ASSIGNED)
        if not text:
            return ()
        names = [card.name for card in cards]
        return tuple([(0, names.index(name), size, cores) for name, size, cores in _assigned(text) if name in names])

    def annotations(self, node: str, cards: Sequence[Card], cuts: Cuts, nanoseconds: int) -> dict[str, str]:
        text, before = "", 0
        for position, card, memory, cores in cuts:
            text += f"{';' if position > before else ''}{cards[card].name},{_VENDOR},{memory},{cores}:"
            before = position
        seconds = str(nanoseconds // 10**9)
        return {
            "volcano.sh/vgpu-node": node,
            "volcano.sh/vgpu-time": seconds,
            ASSIGNED: text,
            "volcano.sh/devices-to-allocate": text,
            "volcano.sh/bind-phase": "allocating",
            "volcano.sh/bind-time": seconds,
        }


class SharedGpus:
    """The pod has some memory of one card or, with `whole`, several cards to itself."""

    def __init__(self, whole: bool) -> None:
        self._whole, self.lock = whole, "" if whole else "gpu"

    def cards(self, node: Node) -> tuple[Card, ...]:
        amounts = node.device_capacity or node.allocatable
        count, unhealthy = _units(amounts.get(GPU_NUMBER, 0)), node.annotations.get("volcano.sh/gpu-unhealthy-ids", "")
        if not 0 < count <= MOST_CARDS:
            return ()
        memory, bad = _units(amounts.get(GPU_MEMORY, 0)) // count, [each.strip() for each in unhealthy.split(",")]
        return tuple(Card(name, 0 if name in bad else MOST_SLOTS, memory) for name in map(str, range(count)))

    def asks(self, request: Request) -> tuple[Ask, ...]:
        amount = _units(request.amounts.get(GPU_NUMBER if self._whole else GPU_MEMORY, 0))
        return (Ask(amount, 0, WHOLE) if self._whole else Ask(1, amount, 0),) if amount else ()

    def cuts(self, pod: Pod, cards: Sequence[Card]) -> Cuts:
        amounts, listed = pod.request.amounts, pod.annotations.get(GPU_INDEX, "").split(",")
        memory, cores = _units(amounts.get(GPU_MEMORY, 0)), WHOLE if GPU_NUMBER in amounts else 0
        return tuple(
            [(0, at, memory, cores) for at, card in enumerate(cards) if card.name in listed and memory + cores]
        )

    def annotations(self, node: str, cards: Sequence[Card], cuts: Cuts, nanoseconds: int) -> dict[str, str]:
        return {"volcano.sh/predicate-time": str(nanoseconds), GPU_INDEX: ",".join(cards[cut[1]].name for cut in cuts)}
