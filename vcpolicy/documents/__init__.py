"""YAML that remembers where each value was written, so that a problem can be shown at its line and column."""

from vcpolicy.documents.compose import (
    MAX_ALIASED,
    MAX_BYTES,
    MAX_DEPTH,
    check_limits,
    check_syntax,
    compose,
    decoded,
    embedded,
    files_in,
    is_folder,
    read_bytes,
    read_documents,
)
from vcpolicy.documents.located import KeyPath, Located

__all__ = [
    "MAX_ALIASED",
    "MAX_BYTES",
    "MAX_DEPTH",
    "KeyPath",
    "Located",
    "check_limits",
    "check_syntax",
    "compose",
    "decoded",
    "embedded",
    "files_in",
    "is_folder",
    "read_bytes",
    "read_documents",
]
