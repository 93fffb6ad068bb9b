"""How much of a node's free GPU the workload's common shapes can use. Amounts of GPU are in percent of a card."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcpolicy.api import BoolArray, FloatArray, IntArray, Memo
from vcpolicy.plugins.deviceshare.cards import WHOLE

_KEPT_SIZES = 256
_MIXERS = np.random.default_rng(0).integers(1, 2**62, 128) | 1


class Size(NamedTuple):
    cpu: int
    memory: int
    gpus: int
    """Whole ones, that are not shared."""
    cards: int
    part: int
    """Of each of the shared cards."""

    @property
    def total(self) -> int:
        return self.gpus * WHOLE + self.cards * self.part


class Free(NamedTuple):
    cpu: IntArray
    memory: IntArray
    gpus: IntArray
    cards: NDArray[np.int32]
    """Indexed `[card, node]`."""


class Worth:
    """A shape can use the cards that are large enough for it, if it fits the node at all. That counts for half. The
    other half counts them only as far as the node's cpu and memory last.

    Shapes weigh by how common they are, over the root of their size: the last gaps are filled by small pods.
    """

    def __init__(self, shapes: Sequence[tuple[Size, float, BoolArray]]) -> None:
        sizes = [size for size, _, _ in shapes]
        self._total = np.array([size.total for size in sizes], np.float32)
        self._per_cpu = self._total / np.array([size.cpu or 1e-9 for size in sizes], np.float32)
        self._per_byte = self._total / np.array([size.memory or 1e-9 for size in sizes], np.float32)
        weights = np.array([count for _, count, _ in shapes]) / np.sqrt(self._total)
        allowed = np.stack([nodes for _, _, nodes in shapes], axis=1)
        self._weights = (allowed * (weights / weights.sum() / 2)).astype(np.float32)
        levels, parts = np.arange(WHOLE + 1)[:, None], np.array([size.part or WHOLE + 1 for size in sizes])
        self._usable = (levels * (levels >= parts)).astype(np.float32)
        """By what is free of a card, and shape."""
        self._per_gpu = np.array([WHOLE * bool(size.gpus) for size in sizes], np.float32)
        # Of cards that are worth the same, the fuller is taken.
        self._of_card = np.einsum("ns,ls->nl", self._weights, self._usable) + 1e-5 * levels.T**2
        self._known: Memo[tuple[Size, int], tuple[IntArray, FloatArray]] = Memo(
            lambda _: (np.full(len(allowed), -1), np.zeros(len(allowed)))
        )

    def card_losses(self, nodes: IntArray | int, cards: NDArray[np.int32], part: int) -> FloatArray:
        """What taking that part of each card would cost."""
        losses = self._of_card[nodes, cards] - self._of_card[nodes, np.maximum(cards - part, 0)]
        return np.where(cards < part, np.inf, losses)

    def _of(self, nodes: IntArray, cpu: IntArray, memory: IntArray, usable: NDArray[np.float32]) -> FloatArray:
        """All but `nodes` are indexed `[pods added, node]`, and `usable` then by shape."""
        fed = np.minimum(
            cpu.astype(np.float32)[..., None] * self._per_cpu, memory.astype(np.float32)[..., None] * self._per_byte
        )
        np.minimum(fed, usable, out=fed)
        fits = fed >= self._total * 0.999999
        fed += usable
        fed *= fits
        return np.einsum("kns,ns->kn", fed, self._weights[nodes])  # type: ignore[no-any-return]

    def changes(self, size: Size, free: Free, nodes: IntArray, copies: int) -> FloatArray:
        """By how much these nodes' worth would change with the first pod, the second and so on: `[pod, node]`."""
        added, cards = np.arange(copies + 1)[:, None], free.cards[:, nodes]
        gpus = free.gpus[nodes] - added * size.gpus
        usable, left = gpus.astype(np.float32)[..., None] * self._per_gpu, gpus * WHOLE
        if len(cards):
            shared, columns = self._usable[cards].sum(axis=0), np.arange(len(nodes))
            for count in range(copies + 1) if size.cards else (slice(None),):
                usable[count] += shared
                left[count] += cards.sum(axis=0)
                if size.cards and count != copies:
                    best = np.argsort(self.card_losses(nodes, cards, size.part), axis=0)[: size.cards], columns
                    taken = cards[best]
                    cards[best] = rest = np.maximum(taken - size.part, 0)
                    shared += (self._usable[rest] - self._usable[taken]).sum(axis=0)
        worth = self._of(nodes, free.cpu[nodes] - added * size.cpu, free.memory[nodes] - added * size.memory, usable)
        # Between nodes that lose the same, the one with less free GPU wins, so that others stay whole.
        return (worth[1:] - worth[:-1]).round(3) - 1e-6 * left[:-1]

    def change(self, size: Size, free: Free, copies: int) -> FloatArray:
        """The last of `changes`, for all nodes. Only those that have changed are redone."""
        if len(self._known) > _KEPT_SIZES:
            self._known.clear()
        prints, changes = self._known[size, copies]
        now = free.cpu * _MIXERS[0] + free.memory * _MIXERS[1] + free.gpus * _MIXERS[2]
        if len(free.cards):
            now += _MIXERS[3 : 3 + len(free.cards)] @ free.cards
        if len(nodes := (now != prints).nonzero()[0]):
            changes[nodes], prints[nodes] = self.changes(size, free, nodes, copies)[-1], now[nodes]
        return changes
