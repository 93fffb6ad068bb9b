"""The documents and List items of a large text, found without parsing, so that only a few need be composed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import msgspec

READ_WHOLE = 256 << 10
"""Composing no more than this takes no noticeable time."""

_DOCUMENT_START = re.compile(r"\n(?=---\s)")
_CONTENT = re.compile(r"^(?:---(?=\s)|(?!---\s|\.\.\.\s|%))[ \t]*[^#\s]", re.MULTILINE)
_FIRST_ITEM = re.compile(r"^items:[ \t\r]*\n(?:[ \t\r]*(?:#.*)?\n)*(?=( *)-\s)", re.MULTILINE)


class _List(msgspec.Struct):
    items: list[msgspec.Raw]


def documents_in(text: str) -> Iterator[tuple[int, int]]:
    """Where each document starts and ends, but for those of nothing but comments."""
    starts = [0, *(match.end() for match in _DOCUMENT_START.finditer(text)), len(text)]
    return (span for span in pairwise(starts) if _CONTENT.search(text, *span))


def items_in(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each of a document's `items` starts and ends. In YAML these are whole lines, with the dash."""
    if first := _FIRST_ITEM.search(text, start, end):
        start, indent = first.end(), len(first[1])
        for line in re.compile(rf"\n(?= {{0,{indent}}}[^#\s])").finditer(text, start, end):
            yield start, (start := line.end())
            if text[start + indent] != "-":
                return
        yield start, end
    elif text[start:end].lstrip().startswith("{"):
        with suppress(msgspec.DecodeError, RecursionError):
            for item in msgspec.json.decode(text[start:end], type=_List).items:
                start = text.index(written := str(item, "utf-8"), start)
                yield start, (start := start + len(written))
