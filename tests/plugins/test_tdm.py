from tests.plugins.test_victims import LENT, MARKED, NIGHTS, at, running
from tests.support import run


def test_a_protected_pod_does_not_use_up_its_jobs_turn_to_leave_a_closed_zone():
    critical = {"pod": {"spec": {"priorityClassName": "system-node-critical"}}}
    jobs = {"old": {"roles": {"a": {"runningOn": "n"}, "z": {"runningOn": "n", **critical}}, **MARKED}}
    assert run(f"{NIGHTS} | conformance", "shuffle", now=at(7), nodes=LENT, jobs=jobs).evicted == ["old-a-0"]


def test_an_empty_disruption_annotation_is_no_annotation():
    jobs = {"old": running(4, annotations=MARKED["annotations"] | {"volcano.sh/jdb-min-available": ""})}
    assert len(run(NIGHTS, "shuffle", now=at(7), nodes=LENT, jobs=jobs).evicted) == 1
