"""Manifest files, JSON or YAML, as JSON texts that can each be traced back to a line."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import ryaml

from vcpolicy.documents import (
    MAX_BYTES,
    MAX_DEPTH,
    KeyPath,
    Located,
    check_limits,
    check_syntax,
    compose,
    decoded,
    read_bytes,
)
from vcpolicy.documents.pieces import READ_WHOLE, documents_in, items_in
from vcpolicy.errors import Finding, InputError

MAX_JSON_BYTES = 2 << 30
MAX_YAML_BYTES = 256 << 20
SUFFIXES = (".json", ".yaml", ".yml")

Text = bytes | msgspec.Raw

_LOOKS_LIKE_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_OFFSET = re.compile(r"\(byte (\d+)\)")
_SPACE = re.compile(r"\s*")
_ANCHOR, _ALIAS = (re.compile(rb"%b(?<![^\s\[{,:?].)([\w-]+)" % sign) for sign in (b"&", rb"\*"))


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


class ManifestFile:
    def __init__(self, path: str) -> None:
        self.name = "<stdin>" if path == "-" else path
        too_large = Path(path).is_file() and Path(path).stat().st_size > MAX_JSON_BYTES
        self.data = b"" if too_large else read_bytes(path, MAX_JSON_BYTES)
        if too_large or len(self.data) > MAX_JSON_BYTES:
            raise InputError.at(self.name, f"the file is larger than the limit of {MAX_JSON_BYTES >> 30} GiB")
        if json.detect_encoding(self.data) != "utf-8":
            self.data = self._text.encode()
        self.typed = len(self.data) <= READ_WHOLE and b"resourceVersion" not in self.data
        """Whether a person may have written it, so that it is worth proofreading."""

    @cached_property
    def _text(self) -> str:
        return decoded(self.data, self.name)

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
        text, texts, end = self._text.rstrip(), list[Text](), 0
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
        data, text = self.data, self._text
        # ryaml sets no limit on aliases, and deep brackets take it quadratic time.
        if (anchors := set(_ANCHOR.findall(data))) and not anchors.isdisjoint(_ALIAS.findall(data)):
            check_limits(text, self.name)
        elif data.count(b"[") + data.count(b"{") - data.count(b"{}") > MAX_DEPTH:
            check_syntax(text, self.name)
        try:
            values = [value for value in ryaml.loads_all(text) or () if value is not None]
            if (b"\n" + data).count(b"\nkind:") <= len(values):
                return [msgspec.json.encode(value) for value in values]
            problem = 'a document has "kind" twice; put --- between the objects'
        except Exception as error:  # ryaml's errors share no base; the located reader words and places them
            check_syntax(text, self.name)
            problem = f"not valid YAML: {error}"
        if len(data) > MAX_BYTES:
            raise InputError.at(self.name, problem)
        for document in self._located:
            for repeated in document.duplicate_keys():
                if repeated.column == 1:
                    raise InputError(replace(repeated, message=f"{repeated.message}, or put --- between the objects"))
        return [msgspec.json.encode(document.value()) for document in self._located]

    @cached_property
    def _located(self) -> list[Located]:
        return compose(self.data, self.name)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(documents_in(self._text))

    def _in_yaml(self, entry: Entry, field: KeyPath, message: str) -> Finding:
        document, *path = (*entry.path, *field)
        if len(self.data) > READ_WHOLE:
            with suppress(InputError, IndexError):  # such as an alias to another item
                return self._in_piece(*self._spans[int(document)], path, message)
        if len(self.data) > MAX_BYTES:
            return Finding(self.name, 0, 0, "error", message)
        return self._located[int(document)].at(*path).finding(message)

    def _in_piece(self, start: int, end: int, path: KeyPath, message: str) -> Finding:
        """Composes one document or List item, since the whole file would take long."""
        text = self._text
        if path[:1] == ["items"] and len(path) > 1 and isinstance(path[1], int):
            (start, end), path = list(items_in(text, start, end))[path[1]], (0, *path[2:])
        found = compose(text[start:end].encode(), self.name)[0].at(*path).finding(message)
        return replace(found, line=found.line + text.count("\n", 0, start))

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
