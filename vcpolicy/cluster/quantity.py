"""Exact amounts of resources.

An amount is an integer: bytes for memory and storage, units for counts, and thousandths for everything else.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

Amounts = dict[str, int]
Quantity = str | int | float
"""A quantity as a file gives it: YAML reads an unquoted one as a number."""

CPU, MEMORY, PODS, GPU = "cpu", "memory", "pods", "nvidia.com/gpu"
MOST = 2**63 - 1

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]?))"
)


@lru_cache(maxsize=1024)
def is_bytes(resource: str) -> bool:
    name = resource.removeprefix("requests.").removeprefix("limits.")
    return name in (MEMORY, "storage", "ephemeral-storage") or name.startswith("hugepages-")


@lru_cache(maxsize=1024)
def scale_of(resource: str) -> int:
    """How many of our integers make one unit of the resource."""
    whole = resource == PODS or resource.startswith(("count/", "attachable-volumes-")) or is_bytes(resource)
    return 1 if whole else 1000


@lru_cache(maxsize=4096)
def parse_quantity(quantity: Quantity, scale: int = 1) -> int:
    """The quantity times `scale`, rounded up and capped as Kubernetes does. Raises ValueError."""
    text = str(quantity).strip()
    match = _QUANTITY.fullmatch(text)
    if not match:
        negative = text.startswith("-") and _QUANTITY.fullmatch(text[1:])
        problem = "is negative" if negative else "is not a quantity; write it like 2, 500m, 1.5 or 16Gi"
        raise ValueError(f'"{text[:50]}" {problem}')
    digits, exponent, suffix = match.groups()
    value: int | Fraction = scale * (int(digits) if digits.isdigit() else Fraction(digits))
    if suffix in _BINARY:
        return min(ceil(value * _BINARY[suffix]), MOST)
    power = int(exponent) if exponent else _EXPONENTS[suffix]
    return min(int(-(-value * 10 ** max(power, 0) // 10 ** max(-power, 0))), MOST)


def parse_amounts(quantities: Mapping[str, Quantity] | None) -> Amounts:
    amounts = {}
    for resource, quantity in (quantities or {}).items():
        try:
            amounts[resource] = parse_quantity(quantity, scale_of(resource))
        except ValueError as error:
            raise ValueError(f"{resource}: {error}") from None
    return amounts


def format_amount(resource: str, amount: int) -> str:
    """The amount as an exact Kubernetes quantity."""
    if scale_of(resource) == 1000:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def format_amounts(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amounts[resource]) for resource in sorted(amounts)}


@lru_cache(maxsize=4096)
def describe_amount(resource: str, amount: int) -> str:
    """The amount for people to read: `2.5` or `1.33Ti`."""
    suffix, size, places = "", scale_of(resource), 3
    if is_bytes(resource):
        suffix, size = next((unit for unit in reversed(_BINARY.items()) if abs(amount) >= unit[1]), ("", 1))
        places = 2
    return f"{amount / size:.{places}f}".rstrip("0").rstrip(".") + suffix


def add_to(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> None:
    for resource, amount in amounts.items():
        total[resource] = total.get(resource, 0) + amount * times


def nonzero(amounts: Mapping[str, int]) -> Amounts:
    return {resource: amount for resource, amount in amounts.items() if amount}


def excess(amounts: Mapping[str, int], over: Mapping[str, int]) -> Amounts:
    """By how much `amounts` exceeds `over`, for the resources in which it does."""
    return {resource: more for resource, amount in amounts.items() if (more := amount - over.get(resource, 0)) > 0}


def dominant_share(amounts: Mapping[str, int], of: Mapping[str, int]) -> float:
    """The largest fraction that `amounts` takes of any resource of which `of` has some."""
    share = 0.0
    for resource, amount in amounts.items():
        whole = of.get(resource)
        if whole and amount / whole > share:
            share = amount / whole
    return share
