"""Reading YAML (and so JSON) into located values, within limits on size, nesting and aliases."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from vcpolicy.documents.located import Located
from vcpolicy.documents.source import Source
from vcpolicy.engine.scheduler import collector_paused
from vcpolicy.errors import InputError

MAX_BYTES = 8 << 20
MAX_DEPTH = 100
MAX_ALIASED = 1_000_000
"""How much aliases may repeat in one file, counting one for each value and one for each character."""

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"


def read_bytes(path: str | os.PathLike[str], max_bytes: int = MAX_BYTES) -> bytes:
    """A file's content, or standard input's for `-`. Stops one byte past the limit, which `compose` then refuses."""
    if path == "-":
        return sys.stdin.buffer.read(max_bytes + 1) if sys.stdin else b""
    if path == "":
        raise InputError.at("", "a path is empty; is a variable unset?")
    try:
        with Path(path).open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise InputError.at(os.fspath(path), f"cannot be read: {error.strerror}") from None


def files_in(folder: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    """The files in and below a folder whose names end so, without hidden ones."""

    def refuse(error: OSError) -> None:
        raise InputError.at(error.filename, f"cannot be read: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if name[0] != "." and name.lower().endswith(suffixes))
        yield from (str(path) for path in paths if path.is_file())


def is_folder(path: str) -> bool:
    """Unlike `Path.is_dir`, it does not take an empty path for the current folder."""
    return path != "-" and os.path.isdir(path)  # noqa: PTH112


def read_documents(path: str | os.PathLike[str]) -> list[Located]:
    return compose(read_bytes(path), os.fspath(path))


def compose(data: bytes, file: str, max_bytes: int = MAX_BYTES, trim: Callable[[str], str] = str) -> list[Located]:
    """The documents of a file, without empty ones. Raises InputError for bad syntax or input past a limit.

    `trim` may blank out lines of the text that need not be read.
    """
    if len(data) > max_bytes:
        raise InputError.at(file, f"the file is larger than the limit of {max_bytes >> 20} MiB")
    return _documents(Source(file, trim(decoded(data, file))))


def decoded(data: bytes, file: str) -> str:
    """UTF-8, or UTF-16 as PowerShell saves it. Files that were joined may have a byte-order mark each."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\n\N{BYTE ORDER MARK}", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError.at(file, "this is not UTF-8 text; save the file as UTF-8", line) from None


def embedded(string: Located) -> list[Located]:
    """The documents inside a string, such as a ConfigMap's value. Their positions are those in the outer file."""
    assert isinstance(string.node, yaml.ScalarNode)
    return _documents(Source(string.source.file, string.node.value, string.source, string.node))


def check_syntax(text: str, file: str) -> None:
    """Raises InputError for bad syntax, or nesting far past the limit. It is many times quicker than `compose`."""
    with _placing_errors(Source(file, text)):
        yaml.CSafeLoader(text).raw_parse()


def check_limits(text: str, file: str) -> None:
    """Raises InputError for bad syntax, nesting or aliases as `compose` would, but builds nothing."""
    with _placing_errors(source := Source(file, text)):
        _check_limits(source)


def _documents(source: Source) -> list[Located]:
    with _placing_errors(source), collector_paused():
        _check_limits(source)
        documents = [Located(source, node) for node in yaml.compose_all(source.text, yaml.CSafeLoader)]
    return [document for document in documents if not document.is_null]


@contextmanager
def _placing_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(source, error) from None
    except yaml.reader.ReaderError as error:
        index = len(source.text.encode()[: error.position].decode(errors="ignore"))
        raise source.error(index, f"not valid YAML: {error.reason}") from None


def _check_limits(source: Source) -> None:
    """Works on the parser's events, so that nothing is built from a text that is refused."""
    anchored: dict[str, tuple[int, int]] = {}  # The size and the levels of nesting that an alias stands for.
    opened: list[tuple[str | None, int]] = []  # Each open collection's anchor, and the size before it.
    deepest = [0]
    size, file = 0, source.outermost
    for event in yaml.parse(source.text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            size += 1 + len(event.value)
            if event.anchor:
                anchored[event.anchor] = 1 + len(event.value), 0
            continue
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            deepest.append(len(opened))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            depth = deepest.pop()
            deepest[-1] = max(deepest[-1], depth)
            if anchor:
                anchored[anchor] = size - before, depth - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                message = f"the alias *{event.anchor} has no finished anchor before it; quote text that starts with *"
                raise source.error(_start(event), message)
            repeated, levels = anchored[event.anchor]
            size += repeated
            file.aliased += repeated
            if file.aliased > MAX_ALIASED:
                raise source.error(_start(event), f"aliases repeat more than the limit of {MAX_ALIASED:,} characters")
            deepest[-1] = max(deepest[-1], len(opened) + levels)
        elif isinstance(event, yaml.DocumentStartEvent):
            anchored.clear()
        if deepest[-1] > MAX_DEPTH:
            raise source.error(_start(event), _TOO_DEEP)


def _start(event: yaml.Event) -> int:
    return event.start_mark.index if event.start_mark else 0


def _syntax_error(source: Source, error: yaml.MarkedYAMLError) -> InputError:
    mark = error.problem_mark or error.context_mark
    index = mark.index if mark else 0
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, so it may meet its own limit first.
        return source.error(index, _TOO_DEEP)
    line = source.text[source.text.rfind("\n", 0, index) + 1 :].partition("\n")[0]
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {source.position(error.context_mark.index)[0]})"
    if "{{" in line:
        message += "; if this is a template, render it first"
    elif "\t" in line:
        message += "; indent with spaces, not tabs"
    elif line.lstrip().startswith("```"):
        message += "; remove this Markdown fence"
    elif (space := source.text.rfind("\N{NO-BREAK SPACE}", max(0, index - 200), index + len(line))) >= 0:
        message += f"; line {source.position(space)[0]} has a no-break space, so retype it"
    elif "mapping values" in message:
        message += '; check this line\'s indentation, and quote text that contains ": "'
    return source.error(index, message)
