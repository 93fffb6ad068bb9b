import pytest

from tests.plugins.test_admission import TEN, quota
from tests.support import run


@pytest.mark.parametrize(
    ("pods", "enters"),
    [
        ({"terminating": True}, False),
        ({"pod": {"status": {"phase": "Failed"}}}, False),
        ({"pod": {"status": {"phase": "Running"}}}, True),
    ],
)
def test_pods_that_will_be_made_again_need_quota(pods, enters):
    job = {"pods": 2, "cpu": 2, "runningOn": list(TEN), "phase": "Pending", **pods}
    (outcome,) = run("resourcequota", nodes=TEN, jobs={"a": job}, objects=[quota("default", 5, 4)]).plan.pod_groups
    assert ("ResourceQuota" not in str(outcome.reason)) == enters
