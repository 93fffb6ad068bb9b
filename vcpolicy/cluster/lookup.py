"""Indexes between pods and the selectors that match them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from vcpolicy.cluster.constraints import Constraints, Term
from vcpolicy.cluster.objects import Pod, PodDisruptionBudget, Selecting
from vcpolicy.cluster.selectors import Selector

T = TypeVar("T", bound=Hashable)

Tagger = Callable[[Pod], Iterable[Hashable]]
"""Says under which tags a pod can be looked up."""


def tally(counts: dict[T, int], item: T, change: int) -> bool:
    """Count an item in or out. True when it has just appeared or gone."""
    count = counts.get(item, 0) + change
    if count:
        counts[item] = count
    else:
        del counts[item]
    return count == 0 or count == change


class PodIndex:
    def __init__(self, tagger: Tagger, pods: Iterable[Pod]) -> None:
        self._tagger = tagger
        self.by_tag: dict[Hashable, dict[str, Pod]] = {}
        for pod in pods:
            self.add(pod)

    def add(self, pod: Pod) -> None:
        for tag in self._tagger(pod):
            self.by_tag.setdefault(tag, {})[pod.key] = pod

    def remove(self, pod: Pod) -> None:
        for tag in set(self._tagger(pod)):
            pods = self.by_tag[tag]
            del pods[pod.key]
            if not pods:
                del self.by_tag[tag]


class SelectorIndex(Generic[T]):
    """Finds the items whose selectors match some labels, without trying them all."""

    def __init__(self, items: Iterable[tuple[T, Selector]] = ()) -> None:
        self._by_label: dict[tuple[str, str] | None, dict[T, Selector]] = {}
        self._labels: dict[T, list[tuple[str, str]] | list[None]] = {}
        for item, selector in items:
            self.add(item, selector)

    def __bool__(self) -> bool:
        return bool(self._labels)

    def add(self, item: T, selector: Selector) -> None:
        anchors = selector.anchors()
        # The least used label, since selectors tend to share their first one, such as `app`.
        labels = min(anchors, key=lambda each: sum(len(self._by_label.get(label, ())) for label in each), default=None)
        self._labels[item] = [None] if labels is None else labels
        for label in self._labels[item]:
            self._by_label.setdefault(label, {})[item] = selector

    def remove(self, item: T) -> None:
        for label in self._labels.pop(item):
            del self._by_label[label][item]
            if not self._by_label[label]:
                del self._by_label[label]

    def matching(self, labels: Mapping[str, str]) -> Iterator[T]:
        for label in (None, *labels.items()):
            for item, selector in self._by_label.get(label, {}).items():
                if selector.matches(labels):
                    yield item


def selectors_by_namespace(objects: Mapping[str, Selecting | PodDisruptionBudget]) -> dict[str, SelectorIndex[str]]:
    """For each namespace, an index from a pod's labels to the keys of the objects that select it."""
    indexes: dict[str, SelectorIndex[str]] = {}
    for key, each in objects.items():
        indexes.setdefault(each.namespace, SelectorIndex()).add(key, each.selector)
    return indexes


class SelectorsInUse:
    """Counts the cluster's selectors in and out."""

    def __init__(self) -> None:
        self.terms: SelectorIndex[Term] = SelectorIndex()
        self.keys: dict[str, int] = {}
        self._constraints: dict[Constraints, int] = {}
        self._term_counts: dict[Term, int] = {}

    def count_pod(self, constraints: Constraints, change: int) -> None:
        if not tally(self._constraints, constraints, change):
            return
        for rule in constraints.spreading:
            self.count(rule.query.selector, change)
        for term in constraints.terms:
            self.count(term.query.selector, change)
            if (term.apart or term.weight) and tally(self._term_counts, term, change):
                if change > 0:
                    self.terms.add(term, term.query.selector)
                else:
                    self.terms.remove(term)

    def count(self, selector: Selector, change: int) -> None:
        for requirement in selector.requirements:
            tally(self.keys, requirement.key, change)
