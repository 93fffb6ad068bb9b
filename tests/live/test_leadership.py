"""The lease, signals and takeovers, with real processes."""

import signal
from collections import Counter

from tests.live.builders import gang, node, nodes, overfilled
from tests.live.plane import until
from tests.live.schedulers import QUICK_LEASE
from vcpolicy.live.lease import Election

LEASE = Election().path
SLOWLY = ("--kube-api-qps=40", "--kube-api-burst=20")


def crowd(plane):
    """Twice as many gangs as fit. No number of binds up to 47 is a whole number of them."""
    plane.create(*nodes(12), *(each for index in range(4) for each in gang(f"job{index}", 48)))


def assert_two_whole_gangs(plane):
    until(lambda: len(plane.placed()) >= 96)
    assert list(Counter(name.partition("-")[0] for name in plane.placed()).values()) == [48, 48]
    assert overfilled(plane) == []


def test_a_restart_after_sigkill_completes_the_gang_begun(plane, spawn):
    crowd(plane)
    first = spawn(*SLOWLY)
    until(plane.placed)
    first.process.kill()
    assert len(plane.placed()) < 96
    spawn()
    assert_two_whole_gangs(plane)


def test_a_standby_takes_over_after_sigkill_and_never_writes_before(plane, spawn):
    leader = spawn(*QUICK_LEASE, *SLOWLY).says("leading")
    standby = spawn(*QUICK_LEASE, user="rival").says("standing by")
    assert (standby.fetch("/healthz")[0], standby.metric("vcpolicy_leader")) == (200, 0)
    crowd(plane)
    until(plane.placed)
    leader.process.kill()
    assert len(plane.placed()) < 96
    assert_two_whole_gangs(plane)
    assert plane.writers_in_turn() == ["scheduler", "rival"]
    assert standby.metric("vcpolicy_leader") == 1


def test_sigterm_finishes_the_binds_and_releases_the_lease(plane, spawn):
    crowd(plane)
    leader = spawn(*QUICK_LEASE, *SLOWLY)
    until(plane.placed)
    leader.process.terminate()
    assert leader.process.wait(30) == 0
    assert len(plane.placed()) == 96
    assert not plane.call("GET", LEASE)["spec"].get("holderIdentity")


def test_a_leader_that_cannot_renew_stops_first_and_comes_back_later(plane, proxy, start):
    plane.create(*nodes(50))
    leader = start(*QUICK_LEASE, "--kube-api-qps=30", "--kube-api-burst=20", through=proxy).ready()
    standby = start(*QUICK_LEASE, user="rival")
    plane.create(*gang("long", 300))
    until(plane.placed)
    proxy.fail("/leases", "hang")
    until(lambda: len(plane.placed()) == 300)
    assert plane.writers_in_turn() == ["scheduler", "rival"]
    assert overfilled(plane) == []
    proxy.heal()
    standby.stop()
    plane.create(*gang("later", 1))
    until(lambda: "later-0" in plane.placed())
    assert leader.metric("vcpolicy_leader") == 1


def test_a_paused_leader_writes_nothing_when_it_wakes(plane, spawn, start):
    crowd(plane)
    leader = spawn(*QUICK_LEASE, "--kube-api-qps=5", "--kube-api-burst=20")
    until(plane.placed)
    leader.process.send_signal(signal.SIGSTOP)
    start(*QUICK_LEASE, user="rival").ready()
    leader.process.send_signal(signal.SIGCONT)
    leader.says("standing by")
    assert_two_whole_gangs(plane)
    assert plane.writers_in_turn() == ["scheduler", "rival"]


def test_an_invalid_policy_exits_before_the_lease_is_taken(plane, spawn, tmp_path):
    (policy := tmp_path / "policy.conf").write_text("actions: allocate\ntiers:\n- plugins:\n  - name: gnag\n")
    plane.create(node("n0"))
    scheduler = spawn(*QUICK_LEASE, f"--scheduler-conf={policy}")
    assert scheduler.process.wait(30) == 2
    assert "policy.conf:4" in scheduler.log
    assert plane.writes() == []
