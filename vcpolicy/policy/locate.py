"""Finding policies in whatever carries them: a ConfigMap, Helm values, an Argo CD or Flux resource."""

import re
from collections.abc import Iterator

from vcpolicy.documents import Located, embedded
from vcpolicy.documents.pieces import READ_WHOLE, documents_in, items_in
from vcpolicy.documents.schema import closest
from vcpolicy.errors import Finding, InputError
from vcpolicy.policy.model import ACTIONS

MAX_EMBEDDING = 4
"""How many strings deep a policy is looked for. An Argo CD Application needs two."""

_POLICY_KEY = re.compile(r"volcano-scheduler[\w.-]*\.conf|scheduler_config_override|default_scheduler_conf")
_MENTION = re.compile(
    r"""(?:actions|tiers|scheduler_config_override|volcano-scheduler[\w.-]{0,40}\.conf)\\*["']?\s*:"""
)
_POLICY_TEXT = re.compile(
    rf"""^[ \t]*(?:tiers:\s*-\s*plugins:|actions:[ "'\[]*(?:{"|".join(ACTIONS)})\b)""", re.MULTILINE
)
_ANCHOR = re.compile(r"&(?<=\s&)\w")
_STALE_COPIES = ("kubectl.kubernetes.io/last-applied-configuration", "managedFields")


def may_hold_policy(text: str) -> bool:
    """A quick test that spares parsing most text."""
    return _MENTION.search(text) is not None


def without_other_documents(text: str) -> str:
    """A large manifest with blanks for the documents and List items that mention no policy, which are slow to read."""
    if len(text) <= READ_WHOLE:
        return text
    kept, done = list[str](), 0
    for document in documents_in(text):
        mentions = _MENTION.search(text, *document)
        for start, end in items_in(text, *document) if mentions else [document]:
            if not (mentions and (_MENTION.search(text, start, end) or _ANCHOR.search(text, start, end))):
                *lines, last = text[start:end].split("\n")
                value = "0" if mentions and text[start] == "{" else ""  # JSON has no empty items.
                kept += text[done:start], value + "\n" * len(lines) + " " * (len(last) - len(value) * (not lines))
                done = end
    return "".join(kept) + text[done:]


def reads_like_policy(text: str) -> bool:
    """Whether text that is not valid YAML was meant to hold a policy."""
    return _POLICY_TEXT.search(text) is not None


def find_policies(documents: list[Located]) -> list[Located | Finding]:
    """Each policy, or the reason why a string that is meant to hold one cannot be read."""
    return [found for document in documents for found in _search(document, 0)]


def attempted_policies(documents: list[Located]) -> list[Located]:
    """Documents that are too far off to be recognised, but whose keys show that they were meant as policies."""
    return [
        document
        for document in documents
        if "kind" not in document.fields and (closest("actions", document.fields) or closest("tiers", document.fields))
    ]


def _is_policy(value: Located) -> bool:
    tiers, actions = value.fields.get("tiers"), value.fields.get("actions")
    if tiers and any("plugins" in tier.fields for tier in tiers.items):
        return True
    return bool(actions and actions.text and any(name.strip() in ACTIONS for name in actions.text.split(",")))


def _is_worth_entering(value: Located) -> bool:
    """Whether its text mentions a policy, or has an alias, which may stand for one."""
    text, start, end = value.source.text, value.node.start_mark.index, value.node.end_mark.index
    return value.text is not None or _MENTION.search(text, start, end) is not None or text.find("*", start, end) >= 0


def _search(value: Located, embedding: int) -> Iterator[Located | Finding]:
    key = (value.key and value.key.text) or ""
    named = _POLICY_KEY.fullmatch(key) is not None
    if key in _STALE_COPIES or not (named or _is_worth_entering(value)):
        return
    if _is_policy(value) or (named and value.fields):
        yield value
    elif value.text is None:
        for inner in value.items or value.fields.values():
            yield from _search(inner, embedding)
    elif embedding < MAX_EMBEDDING and (named or may_hold_policy(value.text)):
        try:
            documents = embedded(value)
            yield from documents if named else [found for inner in documents for found in _search(inner, embedding + 1)]
        except InputError as error:
            if named or reads_like_policy(value.text):
                yield from error.findings
