"""Logging, in which a lasting problem is said once."""

import logging
import sys
from collections.abc import Hashable

import msgspec

from vcpolicy.cluster.timestamps import timestamp

log = logging.getLogger("vcpolicy")

REMEMBERED_PROBLEMS = 10_000


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when, level, message = timestamp(record.created), record.levelname.lower(), super().format(record)
        if self._as_json:
            return msgspec.json.encode({"time": when, "level": level, "message": message}).decode()
        # Indented, so that text from a user's object cannot pass for a line of ours.
        return f"{when} {level}: " + "\n    ".join(message.splitlines())


def configure(verbosity: int, as_json: bool) -> None:
    """Volcano's chart passes -v=3, so the detail starts at 4."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.DEBUG if verbosity >= 4 else logging.INFO)


class Problems:
    """The problems that have been logged and have not ended yet."""

    def __init__(self) -> None:
        self._open: dict[Hashable, None] = {}

    def report(self, subject: Hashable, message: str, level: int = logging.WARNING) -> None:
        """An error comes with the traceback of the exception that is being handled."""
        if subject not in self._open:
            log.log(level, "%s", message, exc_info=level >= logging.ERROR)
            if len(self._open) >= REMEMBERED_PROBLEMS:
                del self._open[next(iter(self._open))]
            self._open[subject] = None

    def end(self, subject: Hashable, message: str = "") -> None:
        if subject in self._open:
            del self._open[subject]
            if message:
                log.info("%s", message)
