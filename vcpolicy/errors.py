"""How problems with a user's input are reported."""

import re
from dataclasses import dataclass
from typing import Literal

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the control characters that a name could use to rewrite the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem at one place. Lines and columns count from 1; 0 means that the whole file is meant."""

    file: str
    line: int
    column: int
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return printable(f"{place}: " * bool(place) + f"{self.severity}: {self.message}")


class InputError(Exception):
    """An input cannot be used. `findings` says where and why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    @classmethod
    def at(cls, file: str, message: str, line: int = 0, column: int = 0) -> "InputError":
        return cls(Finding(file, line, column, "error", message))

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))
