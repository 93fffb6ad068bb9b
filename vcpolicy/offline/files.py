"""Manifest files, JSON or YAML, as JSON texts that can each be traced back to a line."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import ryaml

from vcpolicy.documents import MAX_BYTES, MAX_DEPTH, KeyPath, Located, check_limits, compose, read_bytes
from vcpolicy.errors import Finding, InputError

MAX_JSON_BYTES = 2 << 30
MAX_YAML_BYTES = 256 << 20
SUFFIXES = (".json", ".yaml", ".yml")
_TYPED_BYTES = 256 << 10
"""No larger file was typed by hand."""

Text = bytes | msgspec.Raw

_LOOKS_LIKE_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_OFFSET = re.compile(r"\(byte (\d+)\)")
_SPACE = re.compile(r"\s*")
_ANCHOR, _ALIAS = (re.compile(rb"%b(?<![^\s\[{,:?].)([\w-]+)" % sign) for sign in (b"&", rb"\*"))
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


class Entry(msgspec.Struct, gc=False):
    """One manifest, or a list of them."""

    text: Text
    locate: Callable[["Entry", KeyPath, str], Finding]
    path: tuple[str | int, ...] = ()
    """Where `locate` finds it."""

    def finding(self, message: str, field: KeyPath = ()) -> Finding:
        return self.locate(self, field, message)


def entry_at(where: Located, manifest: object) -> Entry:
    """A manifest that is written at, or made from, a place in another document."""
    return Entry(
        msgspec.json.encode(manifest), lambda entry, field, message: where.at(*entry.path, *field).finding(message)
    )


def files_in(folder: str) -> Iterator[str]:
    """The JSON and YAML files in and below a folder, without hidden ones."""

    def refuse(error: OSError) -> None:
        raise InputError.at(error.filename, f"cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if name[0] != "." and name.lower().endswith(SUFFIXES))
        yield from (str(path) for path in paths if path.is_file())


class ManifestFile:
    def __init__(self, path: str) -> None:
        self.name = "<stdin>" if path == "-" else path
        too_large = Path(path).is_file() and Path(path).stat().st_size > MAX_JSON_BYTES
        self.data = b"" if too_large else read_bytes(path, MAX_JSON_BYTES)
        if too_large or len(self.data) > MAX_JSON_BYTES:
            raise InputError.at(self.name, f"the file is larger than the limit of {MAX_JSON_BYTES >> 30} GiB")
        encoding = json.detect_encoding(self.data)
        if encoding != "utf-8":
            self.data = self._decoded(encoding).encode()
        self.typed = len(self.data) <= _TYPED_BYTES and b"resourceVersion" not in self.data
        """Whether a person may have written it, so that it is worth proofreading."""

    def _decoded(self, encoding: str = "utf-8") -> str:
        try:
            return self.data.decode(encoding)
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise InputError.at(self.name, "this is not UTF-8 text; save the file as UTF-8", line) from None

    def documents(self) -> list[Entry]:
        """The file's documents, without empty ones."""
        try:
            if _LOOKS_LIKE_JSON.match(self.data) and b"\n---" not in self.data:
                return [Entry(text, self._in_json) for text in self._json_texts()]
            return [Entry(text, self._in_yaml, (index,)) for index, text in enumerate(self._yaml_texts())]
        except RecursionError:
            raise InputError.at(self.name, f"nested deeper than the limit of {MAX_DEPTH} levels") from None

    def repeated_keys(self) -> list[Finding]:
        """In a typed file, each key that silently replaces an earlier one."""
        try:
            return [each for document in self._located for each in document.duplicate_keys()] if self.typed else []
        except InputError:  # JSON that is no YAML, such as several values in a row
            return []

    def _json_texts(self) -> list[Text]:
        try:
            return [msgspec.json.decode(self.data, type=msgspec.Raw)]
        except msgspec.DecodeError as error:
            offset = int(place[1]) if (place := _OFFSET.search(str(error))) else 0
        # Several values in a row, as `jq '.items[]'` prints them, or else an error that this decoder can place.
        text, texts, end = self._decoded().rstrip(), list[Text](), 0
        decoder = json.JSONDecoder(object_pairs_hook=len)
        while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
            try:
                _, end = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                cause = "the file ends too early" if error.pos >= len(text) else error.msg
                raise InputError.at(self.name, f"not valid JSON: {cause}", error.lineno, error.colno) from None
            texts.append(text[start:end].encode())
        if len(texts) == 1:  # Python alone accepts it, as it does NaN.
            line = self.data.count(b"\n", 0, offset) + 1
            raise InputError.at(self.name, "not valid JSON: a value here is not one that JSON has", line)
        return texts

    def _yaml_texts(self) -> list[Text]:
        if len(self.data) > MAX_YAML_BYTES:
            limit = f"the limit of {MAX_YAML_BYTES >> 20} MiB for YAML; save it as JSON"
            raise InputError.at(self.name, f"the file is larger than {limit}")
        if self._may_pass_limits():
            check_limits(self._decoded(), self.name)
        with suppress(Exception):  # ryaml's errors share no base; the located reader below words and places them
            values = [value for value in ryaml.loads_all(self._decoded()) or () if value is not None]
            if (b"\n" + self.data).count(b"\nkind:") <= len(values):
                return [msgspec.json.encode(value) for value in values]
        for document in self._located:
            for repeated in document.duplicate_keys():
                if repeated.column == 1:
                    raise InputError(replace(repeated, message=f"{repeated.message}, or put --- between the objects"))
        return [msgspec.json.encode(document.value()) for document in self._located]

    def _may_pass_limits(self) -> bool:
        """Whether there could be aliases or deep brackets, on which ryaml sets no limit."""
        anchors = set(_ANCHOR.findall(self.data))
        if anchors and not anchors.isdisjoint(_ALIAS.findall(self.data)):
            return True
        depths = np.frombuffer(self.data.translate(_BRACKET_STEPS, _NOT_BRACKETS), np.int8).cumsum(dtype=np.int32)
        return bool((depths - np.minimum.accumulate(depths)).max(initial=0) >= MAX_DEPTH)

    @cached_property
    def _located(self) -> list[Located]:
        return compose(self.data, self.name, MAX_YAML_BYTES)

    def _in_yaml(self, entry: Entry, field: KeyPath, message: str) -> Finding:
        if len(self.data) > MAX_BYTES:  # Composing it would take minutes, and the message names the object.
            return Finding(self.name, 0, 0, "error", message)
        document, *path = entry.path
        return self._located[int(document)].at(*path, *field).finding(message)

    def _in_json(self, entry: Entry, field: KeyPath, message: str) -> Finding:
        text = bytes(entry.text)
        start = self.data.find(text)
        try:
            line, column = compose(text, self.name, 1 << 20)[0].at(*field).position()
        except (InputError, IndexError):
            line, column = 1, 1
        if line == 1:
            column += start - self.data.rfind(b"\n", 0, start) - 1
        return Finding(self.name, line + self.data.count(b"\n", 0, start), column, "error", message)
