"""Orders of events that a real server gives only by chance."""

import math

import msgspec
import pytest

from tests.live.builders import GPU, node, pod
from vcpolicy.cluster.quantity import scale_of
from vcpolicy.live.logs import Problems
from vcpolicy.live.mirror import Intent, Mirror
from vcpolicy.live.settings import Scope

KEY = "default/p"


def raw(manifest, uid="first", version="1"):
    metadata = manifest["metadata"] | {"uid": uid, "resourceVersion": version}
    return msgspec.Raw(msgspec.json.encode(manifest | {"metadata": metadata}))


def gpus_in_use(mirror):
    mirror.flush()
    return mirror.cluster.nodes.used[GPU][0] / scale_of(GPU)


@pytest.fixture
def mirror():
    mirror = Mirror(Scope(), Problems(), lambda _: None)
    mirror.changed("Node", raw(node("n0")), False)
    mirror.changed("Pod", raw(pod("p", "job")), False)
    assert mirror.intend(KEY, Intent("first", "n0"))
    return mirror


def test_a_bind_holds_its_room_over_stale_events_and_lists(mirror):
    mirror.changed("Pod", raw(pod("p", "job"), version="2"), False)
    assert gpus_in_use(mirror) == 1
    take, finish = mirror.lister("Pod")
    take(raw(pod("p", "job"), version="3"))
    finish()
    assert gpus_in_use(mirror) == 1
    mirror.changed("Pod", raw(pod("p", "job", nodeName="n0"), version="4"), False)
    assert (gpus_in_use(mirror), mirror.intents) == (1, {})


def test_a_new_pod_of_the_same_name_inherits_no_bind(mirror):
    mirror.changed("Pod", raw(pod("p", "job"), uid="second"), False)
    assert gpus_in_use(mirror) == 0
    assert not mirror.intend(KEY, Intent("first", "n0"))


def test_a_pod_that_a_new_list_lacks_gives_its_room_back(mirror):
    mirror.lister("Pod")[1]()
    assert (gpus_in_use(mirror), mirror.intents) == (0, {})


def test_an_unreadable_pod_on_a_node_still_takes_its_room(mirror, caplog):
    future = pod("q", gpus=4, nodeName="n0", tolerations=[{"operator": "FromALaterKubernetes"}])
    mirror.changed("Pod", raw(future), False)
    assert gpus_in_use(mirror) == 5
    assert "Pod default/q cannot be read" in caplog.text


def test_a_flush_that_fails_loses_nothing(mirror, monkeypatch):
    mirror.changed("Pod", raw(pod("q", gpus=4, nodeName="n0")), False)
    monkeypatch.setattr(mirror.cluster, "put", None)
    with pytest.raises(TypeError):
        mirror.flush()
    assert gpus_in_use(mirror) == 5


@pytest.mark.parametrize(("ready", "allowed_later"), [(True, 0), (False, 1)])
def test_only_a_debt_that_the_status_may_never_show_lapses(mirror, ready, allowed_later):
    metadata = {"name": "all", "namespace": "default"}
    budget = {"metadata": metadata, "spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}}
    mirror.changed("PodDisruptionBudget", raw(budget), False)
    mirror.debts.incur(mirror.pods[KEY])
    if not ready:
        mirror.debts.was_unready(mirror.pods[KEY])
    for now, allowed in (0, 0), (math.inf, allowed_later):
        mirror.debts.expire(now)
        mirror.flush()
        assert mirror.cluster.objects["PodDisruptionBudget"]["default/all"].allowed == allowed
