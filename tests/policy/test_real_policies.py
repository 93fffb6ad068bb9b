"""Policies as people saved them, and those of the reference cases."""

import json

import yaml
from jsonschema import Draft202012Validator

from vcpolicy.documents import read_bytes, read_documents
from vcpolicy.policy.check import check
from vcpolicy.policy.load import policies_in
from vcpolicy.policy.validate import validate


def corpus(shared):
    folder = shared / "cases" / "policies"
    return [(str(folder / entry["file"]), entry) for entry in yaml.safe_load((folder / "index.yaml").read_text())]


def errors(findings):
    return [finding for finding in findings if finding.severity == "error"]


def test_verdicts_and_keys_match_the_index(shared):
    for file, entry in corpus(shared):
        found = errors(validate([file]).findings)
        unsupported = [finding for finding in found if "not supported yet" in finding.message]
        assert (found == unsupported) == (entry["verdict"] == "clean") or (unsupported and entry["findings"]), file
        lines = read_bytes(file).decode().splitlines()
        for expected in entry["findings"]:
            owner = expected.get("at", "").partition(".")[0]
            if "key" not in expected or any(f'"{owner}"' in finding.message for finding in unsupported):
                continue
            key, fix = expected["key"], expected.get("intended") or ""
            at_key = [each for each in found if lines[each.line - 1][each.column - 1 :].lstrip('"').startswith(key)]
            assert any(key in each.message and fix in each.message for each in at_key), (file, key, found)


def test_the_editor_schema_agrees_with_validate(shared, repo):
    validator = Draft202012Validator(json.loads((repo / "schemas" / "policy.schema.json").read_text()))
    for file, entry in corpus(shared):
        if entry["verdict"] != "broken":
            (where,) = policies_in(read_bytes(file), file)
            assert validator.is_valid(where.value()) == (check(where).policy is not None), file


def test_the_policies_of_the_reference_cases_load(shared):
    files = [*(shared / "cases" / "volcano").rglob("*.yaml"), *(shared / "cases" / "reports").rglob("*.yaml")]
    assert files
    for file in files:
        findings = errors(check(read_documents(file)[0].at("policy")).findings)
        assert [finding for finding in findings if "not supported yet" not in finding.message] == []
