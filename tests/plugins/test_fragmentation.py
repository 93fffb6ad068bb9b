import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from tests.offline.simulate.scenes import GPU, POLICIES, job, simulate
from vcpolicy.offline.simulate.workload import MODEL_LABEL
from vcpolicy.plugins.fragmentation.worth import Free, Size, Worth
from vcpolicy.testing import run

POLICY = POLICIES / "gpu-fragmentation.yaml"


def plain_worth(shapes, cpu, cards):
    total = 0
    for size, count in shapes:
        usable = sum(card for card in cards if card >= size.part)
        if usable >= size.total and cpu >= size.cpu:
            total += count / size.total**0.5 * (usable + min(usable, cpu / size.cpu * size.total)) / 2
    return total / sum(count / size.total**0.5 for size, count in shapes)


_SIZES = st.builds(
    lambda cpu, gpu: Size(cpu, 0, 0, *gpu), st.integers(1, 8), st.sampled_from([(1, 25), (1, 60), (2, 100)])
)
_NODES = st.tuples(st.integers(8, 40), st.lists(st.sampled_from([0, 15, 40, 75, 100]), min_size=3, max_size=3))


@settings(max_examples=50)
@given(st.lists(st.tuples(_SIZES, st.integers(1, 9)), min_size=1, max_size=4), st.lists(_NODES, min_size=2, max_size=4))
def test_the_score_is_the_change_in_worth_whatever_was_asked_before(shapes, states):
    worth, size = Worth([(size, count, np.ones(1, bool)) for size, count in shapes]), Size(4, 0, 0, 1, 100)
    for cpu, cards in states:
        free = Free(np.array([cpu]), np.array([1]), np.array([0]), np.array([*cards, 100, 100], np.int32)[:, None])
        worths = [plain_worth(shapes, cpu - 4 * pods, [*cards, *[100] * (2 - pods)]) for pods in range(3)]
        assert [worth.change(size, free, pods)[0] for pods in (1, 2)] == approx(np.diff(worths), abs=0.01)
        assert worth.changes(size, free, np.array([0]), 2)[:, 0] == approx(np.diff(worths), abs=0.01)


def test_it_chooses_the_card_too():
    # On the fuller card, 30% would leave 20% that nothing fits.
    jobs = [job(f"j{n}", n, 100, gpu) for n, gpu in enumerate([0.5, 0.3, 0.5, 0.7])]
    waits = [
        simulate(jobs, policy, {"n": {"gpu": 2}}).summary()["wait"]["worst"]
        for policy in ("gpu-best-fit", "gpu-fragmentation")
    ]
    assert waits == [97, 0]


def test_it_spares_the_model_that_other_pods_have_insisted_on():
    nodes = {name: {"gpu": 2, "labels": {MODEL_LABEL: name}} for name in ("a", "b")}
    picky = job("picky", 0, 1, 1)
    picky = replace(picky, needs=replace(picky.needs, models=("a",)))
    jobs = [picky, job("any", 2, 99, 2), replace(picky, name="again", submit=3)]
    waits = [
        simulate(jobs, policy, nodes).summary()["wait"]["worst"] for policy in ("gpu-best-fit", "gpu-fragmentation")
    ]
    assert waits == [98, 0]


def test_whole_gpus_are_packed_so_that_a_large_pod_still_fits():
    jobs = {"small": {"pods": 8, "gpu": 1}, "large": {"gpu": 8}}
    assert len(run(policy=POLICY, nodes={"n": {"count": 2, "gpu": 8}}, jobs=jobs).binds) == 9


def test_a_cluster_without_gpus_is_scheduled_as_ever():
    assert run(policy=POLICY, nodes={"n": {}}, jobs={"a": {}, "b": {"gpu": 1}}).binds == {"a-0": "n"}


def test_it_fills_more_than_best_fit():
    sizes = [(0.8, 3), (0.45, 12), (0.3, 4), (0.65, 12), (1, 11), (1, 3), (0, 12), (2, 16)]
    jobs, nodes = [job(f"j{n}", 0, 1, *size) for n, size in enumerate(sizes)], {"n": {"count": 20, "gpu": 8, "cpu": 96}}
    best_fit, ours = (
        simulate(jobs, p, nodes, fill=1.3).summary()["allocatedAtEnd"][GPU]
        for p in ("gpu-best-fit", "gpu-fragmentation")
    )
    assert ours > best_fit
