"""Random jobs that want cards, volumes and devices at once, while others are evicted and leave."""

import random
from collections import Counter

import pytest

from tests.plugins.devices import builders as b
from vcpolicy.engine.audit import faults

NODES = "abc"
POLICIES = [
    b.policy(b.deviceshare(VGPUEnable=True, SchedulePolicy=order), actions="enqueue, allocate, preempt, backfill")
    for order in ("binpack", "spread", "")
]


def fleet():
    yield from (b.storage_class(), b.device_class(), b.volume("anywhere"))
    yield from (b.manifest("scheduling.k8s.io/v1", "PriorityClass", f"p{n}", value=n) for n in range(3))
    for name in NODES:
        yield from (b.vgpu_node(name, 16, 16, slots=4), b.csi_node(name, 2), b.device_slice(name, "g0", "g1", on=name))
        yield from (b.volume(f"{name}{n}", on=name) for n in range(3))


def job(name, rng):
    size, asks = (
        rng.randint(1, 3),
        [b.vgpu(rng.choice([3, 5, 7, 12]), number=rng.choice([1, 1, 1, 2])) for _ in range(rng.choice([1, 1, 2]))],
    )
    yield b.group(name, rng.randint(1, size), priorityClassName=f"p{rng.randrange(3)}")
    for at in range(size):
        claims, devices = ([rng.choice([name, f"{name}-{at}"])] * (rng.random() < 0.3) for _ in range(2))
        yield from (*map(b.claim, claims), *map(b.device_claim, devices))
        yield b.pod(f"{name}-{at}", *asks, job=name, claims=claims, devices=devices)


def check(cluster):
    memory, owners, attached = Counter(), {}, {name: set() for name in NODES}
    for pod in (each for each in cluster.pods.values() if each.node):
        for entry in filter(None, pod.annotations["volcano.sh/vgpu-ids-new"].replace(";", "").split(":")):
            memory[entry.split(",")[0]] += int(entry.split(",")[2])
        for choice in pod.prepared.volumes:
            assert owners.setdefault(choice.volume, choice.claim) == choice.claim
            assert choice.volume == "anywhere" or choice.volume[0] == pod.node
            attached[pod.node].add(choice.volume)
        for choice in pod.prepared.devices:
            ((_, device),) = choice.devices
            assert owners.setdefault(device, choice.claim) == choice.claim and device.pool == pod.node
    assert max(memory.values(), default=0) <= 16 and max(map(len, attached.values())) <= 2


def play(seed, rules):
    """How many pods were bound and evicted. `Run` fails on a plan that the audit had to mend."""
    rng, run, counts = random.Random(seed), b.Run(list(fleet()), rules), Counter()
    for turn in range(6):
        for each in (each for at in range(rng.randint(0, 3)) for each in job(f"j{turn}{at}", rng)):
            run.add(each)
        plan = run.cycle().plan
        check(run.cluster)
        run.finish(*[p.name for p in run.cluster.pods.values() if p.state == "terminating" and rng.random() < 0.6])
        for changed in (
            *(e.pod.leaving() for e in plan.evictions),
            *(e.pod.nominated_to(e.node) for e in plan.pipelined),
        ):
            run.cluster.put(changed)
        counts.update(bound=len(plan.binds), evicted=len(plan.evictions))
    return counts


@pytest.mark.parametrize("rules", POLICIES, ids=["binpack", "spread", "default"])
def test_nothing_is_overfilled_or_given_twice(rules):
    counts = sum((play(seed, rules) for seed in (*range(25), 439, 588)), Counter())
    assert counts["bound"] > 100 and counts["evicted"] > 10


def test_steps_keep_their_cards_when_they_are_made_again_in_another_order():
    # Chosen afresh in reverse, the small pods would be spread over both cards, and the large one would fit neither.
    pods = [b.pod(f"p{at}", b.vgpu(memory)) for at, memory in enumerate([14, 8, 8])]
    run = b.Run([b.vgpu_node("a", 16, 16), *pods], POLICIES[1])
    cycle = run.scheduler.run(run.cluster)[1]
    steps = list(cycle.steps)
    cycle.rollback(0)
    for step in reversed(steps):
        cycle.apply(step)
    assert not list(faults(cycle))
    cards = [step.prepared[0].annotations["volcano.sh/vgpu-ids-new"].split(",")[0] for step in steps]
    assert cards == ["GPU-a-0", "GPU-a-1", "GPU-a-1"]
