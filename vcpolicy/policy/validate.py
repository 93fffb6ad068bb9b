"""Checking the policies in files and folders."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from vcpolicy.documents import Located, compose, files_in, is_folder, read_bytes
from vcpolicy.errors import Finding, InputError
from vcpolicy.policy.load import check_found, policies_in
from vcpolicy.policy.locate import (
    attempted_policies,
    find_policies,
    may_hold_policy,
    reads_like_policy,
    without_other_documents,
)

SUFFIXES = (".yaml", ".yml", ".conf", ".json")


@dataclass
class Validation:
    findings: list[Finding] = field(default_factory=list)
    policies: int = 0
    unreadable: bool = False
    """Whether a path could not be opened."""

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for finding in self.findings)


def validate(paths: Iterable[str], *, skip_others: bool = False) -> Validation:
    """Checks every policy found. Each path must yield one, unless `skip_others` is set."""
    result = Validation()
    for path in dict.fromkeys(paths):
        folder = is_folder(path)
        before = result.policies, len(result.findings)
        try:
            for file in files_in(path, SUFFIXES) if folder else [path]:
                _validate_file(file, result, expected=not (folder or skip_others))
        except InputError as error:  # a folder that cannot be listed
            result.findings += error.findings
            result.unreadable = True
        if folder and not skip_others and before == (result.policies, len(result.findings)):
            result.findings.append(Finding(path, 0, 0, "error", f"no policy found in any {', '.join(SUFFIXES)} file"))
    result.findings = list(dict.fromkeys(result.findings))
    return result


def _validate_file(file: str, result: Validation, expected: bool) -> None:
    try:
        data = read_bytes(file)
    except InputError as error:
        result.findings += error.findings
        result.unreadable = True
        return
    name = Path(file).name.lower()
    expected = expected or (name.startswith("volcano-scheduler") and name.endswith(".conf"))
    try:
        found = policies_in(data, file) if expected else _policies_if_any(data, file)
    except InputError as error:
        found = list(error.findings)
    for each in found:
        result.policies += isinstance(each, Located)
        result.findings += check_found(each).findings


def _policies_if_any(data: bytes, file: str) -> list[Located | Finding]:
    """Files of other tools are none of our business, even when they are broken."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not may_hold_policy(text):
        return []
    try:
        documents = compose(data, file, trim=without_other_documents)
        return find_policies(documents) or list(attempted_policies(documents if file.endswith(".conf") else []))
    except InputError as error:
        if not reads_like_policy(text):
            return []
        if "templates" in Path(file).parts and "{{" in text:
            message = "this Helm template seems to hold a policy, which is not checked; render it and check the result"
            return [Finding(file, 0, 0, "warning", message)]
        return list(error.findings)
