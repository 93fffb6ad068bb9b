"""From a place in YAML text, which may itself be a string inside other YAML, to a place in the user's file."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property

import yaml

from vcpolicy.errors import InputError

_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*\s+)*")
_BLOCK_HEADER = re.compile(r"[^\r\n]*")
_VISIBLE = re.compile(r"\S")
_SINGLE_QUOTED = re.compile(r"''|\S")
_DOUBLE_QUOTED = re.compile(r"\\(?:x(\w{2})|u(\w{4})|U(\w{8})|([\snrtvfNLP_])|.)|\S")


@dataclass(eq=False)
class Source:
    """The text of a file, or of a string (`holder`) in another source (`outer`)."""

    file: str
    text: str
    outer: Source | None = None
    holder: yaml.ScalarNode | None = None
    aliased: int = 0
    """How much aliases repeat, in a file and in all the strings inside it that have been parsed."""
    _alignments: dict[yaml.ScalarNode, tuple[list[int], list[int]]] = field(default_factory=dict)

    @property
    def outermost(self) -> Source:
        return self.outer.outermost if self.outer else self

    def position(self, index: int) -> tuple[int, int]:
        """The line and column in the file, counted from 1, of a character of this text."""
        if self.outer and self.holder:
            return self.outer.position(self.outer.index_within(self.holder, index))
        line = bisect_right(self._line_starts, index)
        return line, index - self._line_starts[line - 1] + 1

    def error(self, index: int, message: str) -> InputError:
        return InputError.at(self.file, message, *self.position(index))

    def index_within(self, scalar: yaml.ScalarNode, offset: int) -> int:
        """Where character `offset` of a string's value is written. White space maps to what follows it."""
        # Folding and indentation change white space only, so the nth visible character is the nth one written.
        if scalar not in self._alignments:
            visible = [match.start() for match in _VISIBLE.finditer(scalar.value)]
            self._alignments[scalar] = visible, self._written(scalar)
        visible, written = self._alignments[scalar]
        if not written:
            return int(scalar.start_mark.index)
        nth = bisect_left(visible, offset)
        return written[nth] if nth < len(written) else written[-1] + 1

    def _written(self, scalar: yaml.ScalarNode) -> list[int]:
        end = scalar.end_mark.index
        start = self._after(_ANCHOR_AND_TAG, scalar.start_mark.index, end)
        if scalar.style == '"':
            units = _DOUBLE_QUOTED.finditer(self.text, start + 1, end - 1)
            return [unit.start() for unit in units if not _escapes_space(unit)]
        if scalar.style == "'":
            return [unit.start() for unit in _SINGLE_QUOTED.finditer(self.text, start + 1, end - 1)]
        if scalar.style in ("|", ">"):
            start = self._after(_BLOCK_HEADER, start, end)
        return [unit.start() for unit in _VISIBLE.finditer(self.text, start, end)]

    def _after(self, pattern: re.Pattern[str], start: int, end: int) -> int:
        match = pattern.match(self.text, start, end)
        return match.end() if match else start

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]


def _escapes_space(unit: re.Match[str]) -> bool:
    code = unit[1] or unit[2] or unit[3]
    return chr(int(code, 16)).isspace() if code else unit[4] is not None
