import json
import runpy

from jsonschema import Draft202012Validator

from vcpolicy.policy.catalog import installed_names, listing


def test_schemas_and_reference_are_current(repo):
    files = runpy.run_path(str(repo / "schemas" / "generate.py"))["generated_files"]()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python schemas/generate.py"


def test_the_schemas_are_valid(repo):
    for name in ("policy", "case"):
        Draft202012Validator.check_schema(json.loads((repo / "schemas" / f"{name}.schema.json").read_text()))


def test_every_built_in_imports_and_is_described():
    listings = map(listing, installed_names(built_in_only=True))
    assert [each.error or each.name for each in listings if not each.summary] == []
