import json

import pytest
import yaml

from vcpolicy import InputError
from vcpolicy.policy import policy_from_bytes
from vcpolicy.policy.locate import without_other_documents

OTHERS = [{"kind": "ConfigMap", "data": {f"k{index}": "é" + "v && w" * 100}} for index in range(300)]
POLICY = {
    "kind": "ConfigMap",
    "data": {"volcano-scheduler.conf": "actions: allocate\ntiers:\n- plugins: [{name: gnag}]\n"},
}
LIST = {"apiVersion": "v1", "items": [*OTHERS, POLICY, *OTHERS], "kind": "List"}


@pytest.mark.parametrize(
    "write",
    [
        lambda: yaml.dump_all(LIST["items"], Dumper=yaml.CSafeDumper),
        lambda: yaml.dump(json.loads(json.dumps(LIST)), Dumper=yaml.CSafeDumper),
        lambda: json.dumps(LIST, indent=4, ensure_ascii=False),
        lambda: json.dumps(LIST, ensure_ascii=False),
    ],
    ids=["documents", "yaml list", "json list", "one line"],
)
def test_only_the_part_that_mentions_a_policy_is_read_and_keeps_its_place(write):
    text = write()
    assert len("".join(without_other_documents(text).split())) < 2000
    with pytest.raises(InputError) as refused:
        policy_from_bytes(text.encode(), "all.yaml")
    [finding] = refused.value.findings
    assert text.split("\n")[finding.line - 1][finding.column - 1 :].startswith("gnag")
