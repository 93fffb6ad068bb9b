"""Checks on what another package's hooks return, so that a wrong answer is blamed on it and goes no further.

Our own plugins are type-checked, and are called without this.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np

from vcpolicy.cluster.objects import Pod
from vcpolicy.engine.domains import Rule
from vcpolicy.engine.eviction.victims import VictimRule
from vcpolicy.engine.policy import PluginUse
from vcpolicy.engine.statement import PluginError
from vcpolicy.engine.vocabulary import Account, Gauge, Limit, Mask, Minimum, Reason, Score, UsageMask

_Contract = tuple[str, Callable[[Any], bool]]


def _all_of(kind: Any, answer: object) -> bool:
    return isinstance(answer, tuple | list) and all(isinstance(item, kind) for item in answer)


def _sequence(kind: Any, name: str) -> _Contract:
    return f"a tuple of {name}", lambda answer: _all_of(kind, answer)


def _sorts(key: object) -> bool:
    return all(map(_sorts, key)) if isinstance(key, tuple) else isinstance(key, str | int | float | np.number)


def _succeeds(function: Callable[[Any], object]) -> Callable[[Any], bool]:
    def test(answer: object) -> bool:
        try:
            function(answer)
        except TypeError:
            return False
        return True

    return test


_CONTRACTS: dict[str, _Contract] = {
    name: contract
    for names, contract in {
        "queue_key job_key pod_key sub_group_key": ("a number, text or a tuple of them", _sorts),
        "queue_precedence job_precedence pod_precedence": ("a number", lambda a: isinstance(a, int | float)),
        "sub_group_minimum": ("a whole number", lambda answer: isinstance(answer, int)),
        "domain_scores": ("an array or None", lambda answer: answer is None or isinstance(answer, np.ndarray)),
        "queue_branch": _sequence(str, "names"),
        "keeps_room": ("True, False or None", lambda answer: answer is None or isinstance(answer, bool)),
        "job_starving": ("True or False", lambda answer: isinstance(answer, bool)),
        "job_minimums eviction_minimums": _sequence(Minimum, "Minimum"),
        "job_accounts": _sequence(Account, "Account"),
        "job_limits": ("a tuple of Limit, or a Reason", lambda a: isinstance(a, Reason) or _all_of(Limit, a)),
        "node_filters shape_limits": _sequence(Mask | UsageMask | Rule | Reason, "filters"),
        "node_scores": _sequence(Score | Mask | UsageMask | Reason, "scores"),
        "preempt_victims reclaim_victims protections": _sequence(VictimRule, "VictimRule"),
        "shuffle_victims": _sequence(Pod, "Pod"),
        "gauges": _sequence(Gauge, "Gauge"),
        "shape_traits": ("something hashable", _succeeds(hash)),
        "save_state": ("JSON data", _succeeds(msgspec.json.encode)),
    }.items()
    for name in names.split()
}


def checked(name: str, use: PluginUse, call: Callable[..., Any]) -> Callable[..., Any]:
    if use.built_in or name not in _CONTRACTS:
        return call
    wanted, accepts = _CONTRACTS[name]

    def checked_call(*arguments: Any) -> Any:
        answer = call(*arguments)
        if name in ("shuffle_victims", "gauges") and isinstance(answer, Iterable):
            answer = list(answer)
        elif answer is None and accepts(()) and not accepts(0):  # None will do for an empty tuple
            answer = ()
        if not accepts(answer):
            raise PluginError(use, f"{name} must return {wanted}, but returned {answer!r:.80}")
        return answer

    return checked_call
