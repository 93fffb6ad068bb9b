"""Cases from Volcano's own tests and from bug reports, where they lie beside the repository."""

from pathlib import Path

import pytest
import yaml

from vcpolicy.documents import compose
from vcpolicy.offline.cases.report import result_text
from vcpolicy.offline.cases.run import Runner

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "cases"
CASES = sorted(path for part in ("volcano", "reports") for path in (FOLDER / part).rglob("*.yaml"))
CONTRADICT_A_PROMISE = {
    "test-allocate-with-net-work-topologies-24": "it binds although its hard limit names a tier that no HyperNode has",
}


def altered(case):
    """Each expectation on its own, made wrong with names that the case has."""
    expect = case["expect"]
    pods = [
        f"{o['metadata'].get('namespace', 'default')}/{o['metadata']['name']}"
        for o in case["objects"]
        if o["kind"] == "Pod"
    ]
    for key, value in expect.items():
        if key in ("bindCount", "evictionCount"):
            yield {key: value + 1}
        elif key == "binds":
            yield {key: dict.fromkeys(value or pods or ["absent"], "elsewhere")}
        elif key == "evictions":
            yield {key: value[1:] if value else pods[:1] or ["absent"]}
        elif key == "bindCountsPerHyperNode":
            yield {key: [*value, 1]}
        elif value and key in ("bound", "unbound"):
            yield {"bound" if key == "unbound" else "unbound": value}
        elif value and key == "pipelined":
            yield {key: {job: ["elsewhere"] for job in value}}
        elif value and key == "phases":
            yield {key: {job: "Inqueue" if phase == "Pending" else "Pending" for job, phase in value.items()}}


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_case_passes_and_fails_once_altered(path):
    runner = Runner()
    (result,) = runner.run([str(path)])
    if path.stem in CONTRADICT_A_PROMISE:
        assert result.status == "failed"
        pytest.xfail(CONTRADICT_A_PROMISE[path.stem])
    assert result.status == "passed", result_text(result)
    case = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    wrongs = list(altered(case))
    assert wrongs
    for wrong in wrongs:
        (document,) = compose(yaml.dump(case | {"expect": wrong}, Dumper=yaml.CSafeDumper).encode(), str(path))
        assert runner.run_case(document, "altered").status == "failed", wrong
