from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plugins.devices import builders as b
from tests.plugins.devices.builders import Run, on_card, pod, reason, schedule, vgpu, vgpu_node, written
from vcpolicy import InputError, Scheduler
from vcpolicy.api import Plugin, hookimpl
from vcpolicy.plugins.deviceshare.cards import MEMORY, CardSharing
from vcpolicy.testing import NOW, policy_with

IDS = "volcano.sh/vgpu-ids-new"
HIGH = b.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9)


def virtual(order="", actions="enqueue, allocate", **arguments):
    return b.policy(b.deviceshare(VGPUEnable=True, SchedulePolicy=order, **arguments), actions=actions)


def cuts(text):
    return [entry.split(",") for entry in text.replace(";", "").split(":") if entry]


def cards(result):
    return {
        name: " ".join(cut[0][4:] for cut in cuts(bind["annotations"][IDS])) for name, bind in written(result).items()
    }


def test_the_annotations_have_the_form_that_the_device_plugin_reads():
    containers = vgpu(1000, 30, number=2), {"cpu": "1"}, vgpu(percent=25)
    result = schedule([vgpu_node("a", 8000, 16000), pod("p", *containers)], virtual(NodeLockEnable=True))
    ids = "GPU-a-1,NVIDIA,1000,30:GPU-a-0,NVIDIA,1000,30:;GPU-a-1,NVIDIA,4000,0:"
    assert written(result)["p"]["nodeLock"] == "hamivgpu"
    assert written(result)["p"]["annotations"] == {
        "volcano.sh/vgpu-node": "a",
        "volcano.sh/vgpu-time": str(int(NOW)),
        IDS: ids,
        "volcano.sh/devices-to-allocate": ids,
        "volcano.sh/bind-phase": "allocating",
        "volcano.sh/bind-time": str(int(NOW)),
    }


@pytest.mark.parametrize(("order", "expected"), [("binpack", "a-1"), ("spread", "a-0"), ("", "a-2")])
def test_the_policy_picks_the_card(order, expected):
    objects = [vgpu_node("a", 16, 16, 16), on_card("x", "a", 1, 8), on_card("y", "a", 2, 4), pod("p", vgpu(4))]
    assert cards(schedule(objects, virtual(order))) == {"p": expected}


@pytest.mark.parametrize(
    ("order", "weight", "expected"), [("binpack", 1, "b"), ("spread", 1, "c"), ("binpack", 0, "a")]
)
def test_with_a_weight_the_policy_picks_the_node_too(order, weight, expected):
    objects = [*(vgpu_node(name, 16) for name in "abc"), on_card("x", "a", 0, 2), on_card("y", "b", 0, 8)]
    assert schedule([*objects, pod("p", vgpu(4))], virtual(order, ScheduleWeight=weight)).binds == {"p": expected}


@pytest.mark.parametrize(
    ("memory", "cores", "asked"),
    [(10, 0, vgpu(8)), (1, 60, vgpu(1, 50)), (1, 0, vgpu(1, 100)), (1, 0, vgpu()), (1, 100, vgpu(1))],
    ids=["memory", "cores", "a card to itself", "all memory by default", "a card that another has to itself"],
)
def test_room_on_the_node_is_not_room_on_one_card(memory, cores, asked):
    running = [on_card(f"x{card}", "a", card, memory, cores) for card in range(2)]
    result = schedule([vgpu_node("a", 16, 16), *running, pod("p", asked)], virtual())
    assert "1 without room on their GPU cards (needs 1 card with" in reason(result).message
    assert f"more than {16 - memory} memory or {100 - cores} cores free" in reason(result).message


def test_slots_health_and_models_limit_the_cards():
    nodes = [
        vgpu_node("a", 16, 16, slots=1, unhealthy=[1]),
        vgpu_node("b", 16, model="NVIDIA-T4"),
        b.node("c", amounts=vgpu(99)),
    ]
    pods = [
        pod("p", vgpu(1), annotations={"nvidia.com/use-gputype": "h100,t4"}),
        *(pod(name, vgpu(1), annotations={"nvidia.com/nouse-gputype": "T4"}) for name in "qr"),
    ]
    assert cards(schedule([*nodes, *pods], virtual())) == {"p": "b-0", "q": "a-0"}


def test_pods_that_must_not_share_a_card_do_not():
    spread = {"volcano.sh/vgpu-podgroup-policy": "spread"}
    gang = [
        b.group("g", 1),
        on_card("g0", "a", 0, 1, job="g"),
        *(pod(f"g{n}", vgpu(1), job="g", annotations=spread) for n in (1, 2, 3)),
    ]
    assert cards(schedule([vgpu_node("a", 16, 16, 16), *gang], virtual("binpack"))) == {"g1": "a-1", "g2": "a-2"}
    alone = {"labels": {"tier": "gold"}}
    objects = [
        vgpu_node("a", 16, 16),
        on_card("x", "a", 0, 2, **alone),
        pod("p", vgpu(1), **alone),
        pod("q", vgpu(1), **alone),
        pod("r", vgpu(1)),
    ]
    assert cards(schedule(objects, virtual("binpack", GPUExclusiveRules=[{"tier": "gold"}]))) == {
        "p": "a-1",
        "r": "a-0",
    }


def test_pods_of_one_job_that_split_the_same_total_differently_get_their_own_cuts():
    gang = [b.group("g", 2), pod("p", vgpu(2), vgpu(6), job="g"), pod("q", vgpu(4), vgpu(4), job="g")]
    binds = written(schedule([vgpu_node("a", 32), *gang], virtual()))
    assert {name: [cut[2] for cut in cuts(bind["annotations"][IDS])] for name, bind in binds.items()} == {
        "p": ["2", "6"],
        "q": ["4", "4"],
    }


def test_a_small_container_does_not_take_the_only_card_that_holds_a_large_one():
    objects = [vgpu_node("a", 13, 4), pod("p", vgpu(3), vgpu(12))]
    assert cards(schedule(objects, virtual("binpack"))) == {"p": "a-1 a-0"}


def test_mig_and_ascend_are_refused_by_name():
    assert "MIG mode" in reason(schedule([vgpu_node("a", 16, mode="mig"), pod("p", vgpu(1))], virtual())).message
    found = reason(
        schedule([vgpu_node("a", 16), pod("p", vgpu(1), annotations={"volcano.sh/vgpu-mode": "mig"})], virtual())
    )
    assert found.code == "unsupported" and "MIG" in found.message
    with pytest.raises(InputError, match="Ascend"):
        b.policy(b.deviceshare(AscendHAMiVNPUEnable=True))
    with pytest.raises(InputError, match="only one of"):
        virtual(GPUSharingEnable=True)


@pytest.mark.parametrize("text", ["", "junk", "a,b:", "GPU-a-0,ten,-1,NVIDIA,yes,hami-core:", "x," * 9 + "9" * 5000])
def test_annotations_that_cannot_be_read_affect_their_own_node_or_pod_alone(text):
    broken, running = vgpu_node("a", 16), on_card("x", "b", 0, 1)
    broken["metadata"]["annotations"]["volcano.sh/node-vgpu-register"] = running["metadata"]["annotations"][IDS] = text
    assert cards(schedule([broken, vgpu_node("b", 16), running, pod("p", vgpu(4))], virtual())) == {"p": "b-0"}


def test_eviction_clears_one_card():
    running = [on_card("x", "a", 0, 5), on_card("y", "a", 0, 5), on_card("z", "a", 1, 10)]
    urgent = [HIGH, b.group("g", 1, priorityClassName="high"), pod("p", vgpu(12), job="g")]
    result = schedule([vgpu_node("a", 16, 16), *running, *urgent], virtual(actions="enqueue, allocate, preempt"))
    assert result.evicted == ["z"]


def test_a_card_that_is_kept_for_a_job_is_not_given_to_another():
    running = [on_card("x", "a", 0, 10, leaving=True), on_card("y", "a", 1, 8)]
    urgent = [HIGH, b.group("g", 1, priorityClassName="high"), pod("p", vgpu(16), job="g")]
    result = schedule([vgpu_node("a", 16, 16), *running, *urgent, pod("small", vgpu(4))], virtual("binpack"))
    assert ([each.pod.name for each in result.plan.pipelined], cards(result)) == (["p"], {"small": "a-1"})


def shared_node(name, **annotations):
    made = b.node(name, annotations=annotations, amounts={"volcano.sh/gpu-number": "3", "volcano.sh/gpu-memory": "48"})
    if annotations:  # the kubelet leaves unhealthy cards out of what is allocatable
        made["status"]["allocatable"] = made["status"]["capacity"] | {"volcano.sh/gpu-number": "2"}
    return made


def indexes(result):
    return {name: bind["annotations"]["volcano.sh/gpu-index"] for name, bind in written(result).items()}


def test_gpu_sharing_takes_the_first_card_with_enough_memory():
    running = pod("x", {"volcano.sh/gpu-memory": "10"}, nodeName="a", annotations={"volcano.sh/gpu-index": "0"})
    pods = [pod(name, {"volcano.sh/gpu-memory": size}) for name, size in {"p": "10", "q": "6", "r": "10"}.items()]
    objects = [shared_node("a", **{"volcano.sh/gpu-unhealthy-ids": "1"}), running, *pods]
    result = schedule(objects, b.policy(b.deviceshare(GPUSharingEnable=True)))
    assert indexes(result) == {"p": "2", "q": "0"}
    assert len({bind["annotations"]["volcano.sh/predicate-time"] for bind in written(result).values()}) == 2


def test_gpu_number_takes_idle_cards():
    running = pod("x", {"volcano.sh/gpu-number": "1"}, nodeName="a", annotations={"volcano.sh/gpu-index": "1"})
    objects = [shared_node("a"), running, pod("p", {"volcano.sh/gpu-number": "2"})]
    assert indexes(schedule(objects, b.policy(b.deviceshare(GPUNumberEnable=True)))) == {"p": "0,2"}


def test_another_plugin_reads_the_cards_and_steers_the_choice():
    seen = []

    class Tightest(Plugin):
        @hookimpl
        def open_cycle(self, cycle):
            self.sharing = cycle.derived[CardSharing]
            self.sharing.order = lambda node, ask, free, fitting: sorted(fitting, key=free[MEMORY].__getitem__)

        @hookimpl
        def node_scores(self, shape):
            seen.append(self.sharing.cards.free(shape.job.cycle.room.now)[MEMORY, :, 0].tolist())
            return ()

    objects = [vgpu_node("a", 40, 8, 16), on_card("x", "a", 0, 20), pod("p", vgpu(4))]
    assert cards(schedule(objects, policy_with(Tightest, policy=virtual("binpack")))) == {"p": "a-1"}
    assert seen == [[20, 8, 16]]


ASKS = st.builds(
    vgpu, st.sampled_from([None, 2, 5, 9]), st.sampled_from([None, 30, 60, 100]), st.sampled_from([1, 1, 1, 2])
)
JOBS = st.tuples(st.lists(ASKS, min_size=1, max_size=2), st.integers(1, 4))
POLICIES = {order: virtual(order) for order in ("", "binpack", "spread")}


@settings(max_examples=60)
@given(
    st.sampled_from(list(POLICIES)),
    st.lists(st.tuples(st.lists(JOBS, max_size=4), st.integers(0, 3)), min_size=1, max_size=4),
)
def test_no_card_is_overfilled_and_a_scheduler_that_remembers_agrees_with_a_new_one(order, rounds):
    run = Run([vgpu_node("a", 16, 16, slots=3), vgpu_node("b", 10, 16, 10, slots=3)], POLICIES[order])
    sizes = {"GPU-b-0": 10, "GPU-b-2": 10}
    for turn, (jobs, leaving) in enumerate(rounds):
        run.finish(*[each.name for each in run.cluster.pods.values() if each.node][:leaving])
        for at, (containers, size) in enumerate(jobs):
            name = f"j{turn}{at}"
            run.add(b.group(name, size), *(pod(f"{name}-{n}", *containers, job=name) for n in range(size)))
        fresh = Scheduler(POLICIES[order]).cycle(run.cluster, NOW).to_json()["binds"]
        run.scheduler.forget()
        assert run.cycle().plan.to_json()["binds"] == fresh
        slots, memory, cores = Counter(), Counter(), Counter()
        for each in run.cluster.pods.values():
            for card, _, size, share in cuts(each.annotations[IDS]) if each.node else ():
                assert card.startswith(f"GPU-{each.node}-")
                slots[card] += 1
                memory[card] += int(size)
                cores[card] += int(share)
        assert all(slots[card] <= 3 and memory[card] <= sizes.get(card, 16) and cores[card] <= 100 for card in slots)


SCORED = {order: virtual(order, ScheduleWeight=1) for order in ("binpack", "spread")}
RUNNING = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2), st.integers(1, 6)), max_size=6)


@settings(max_examples=80)
@given(
    st.sampled_from(list(SCORED)),
    RUNNING,
    st.lists(ASKS | st.just(vgpu(percent=30)), min_size=1, max_size=2),
    st.integers(2, 12),
)
def test_a_gang_placed_at_once_goes_where_its_pods_would_one_at_a_time(order, running, containers, size):
    objects = [vgpu_node("a", 16, 16, 20, slots=3), vgpu_node("b", 10, 16, 30), vgpu_node("c", 30, 12, 12)]
    objects += [on_card(f"x{at}", *each) for at, each in enumerate(running)]
    objects += [pod(f"g-x-{n}", *containers, job="g") for n in range(size)]
    singly = cards(schedule([*objects, b.group("g", 1)], SCORED[order]))
    assert cards(schedule([*objects, b.group("g", size)], SCORED[order])) == (singly if len(singly) == size else {})
    assert cards(schedule([*objects, b.group("g", len(singly))], SCORED[order])) == singly
