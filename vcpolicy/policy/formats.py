"""Findings in the forms that CI systems read."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vcpolicy.errors import Finding

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_RULES = {
    "error": ("invalid-policy", "The scheduler would refuse this policy."),
    "warning": ("ineffective-policy", "The policy loads, but probably does not do what was intended."),
}


def github_annotation(finding: Finding) -> str:
    """A GitHub Actions workflow command, which marks the line in the pull request."""
    place = {"file": _relative(finding.file).as_posix(), "line": finding.line, "col": finding.column}
    properties = ",".join(f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in place.items() if value)
    return f"::{finding.severity} {properties},title=vcpolicy::{finding.message.translate(_IN_MESSAGE)}"


def sarif(findings: list[Finding]) -> dict[str, Any]:
    """A SARIF 2.1.0 log."""
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.values()]
    run = {
        "tool": {"driver": {"name": "vcpolicy", "version": version("vcpolicy"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    path = _relative(finding.file)
    location = {
        "artifactLocation": {"uri": path.as_uri() if path.is_absolute() else quote(path.as_posix())},
        "region": {"startLine": finding.line or 1, "startColumn": finding.column or 1},
    }
    return {
        "ruleId": _RULES[finding.severity][0],
        "level": finding.severity,
        "message": {"text": finding.message},
        "locations": [{"physicalLocation": location}],
    }


def _relative(file: str) -> Path:
    """CI systems match paths against the checkout, which is where they run commands."""
    path = Path(file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
