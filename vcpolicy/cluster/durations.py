"""Durations as Go writes them: `90s`, `1h30m`, `1.5h`."""

import re
from functools import lru_cache

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]{1,19}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"
_WHOLE = re.compile(rf"\+?(?:0|(?:{_PART})+)")
_LONGEST = (2**63 - 1) / 1e9


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> float:
    """The seconds in a duration. Raises ValueError for anything else, a negative duration included."""
    if not _WHOLE.fullmatch(text):
        raise ValueError(f'"{text[:50]}" is not a duration; write a number and a unit, such as 500ms, 30s, 5m or 1h30m')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError(f'"{text[:50]}" is longer than the limit of 292 years')
    return seconds
