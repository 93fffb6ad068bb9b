"""What a simulation is given, whichever file it came from."""

from collections.abc import Mapping, Sequence
from math import inf
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from vcpolicy.cluster.quantity import GPU
from vcpolicy.errors import InputError

MAX_JOBS = 5_000_000
MAX_PODS = 100_000
"""Of one job."""
MAX_SECONDS = 100 * 365 * 86400
MODEL_LABEL = "nvidia.com/gpu.product"
CARD = 1000
"""The amount that one GPU is."""


class Needs(Struct, frozen=True):
    """What one pod asks for. Less than one GPU is a share of one card."""

    amounts: tuple[tuple[str, int], ...]
    models: tuple[str, ...] = ()

    @staticmethod
    def of(amounts: Mapping[str, int], models: Sequence[str] = ()) -> "Needs":
        gpu = amounts.get(GPU, 0)
        if gpu > CARD and gpu % CARD:
            raise ValueError(f"a pod cannot have {gpu / CARD:g} GPUs: ask for whole ones, or for a part of one")
        return Needs(tuple(sorted(each for each in amounts.items() if each[1])), tuple(sorted(set(models))))

    @property
    def gpu(self) -> int:
        return dict(self.amounts).get(GPU, 0)


class Submission(Struct, frozen=True, gc=False):
    """A job whose pods all run together. Times are in seconds, `submit` from the start of the simulation."""

    name: str
    submit: float
    duration: float
    needs: Needs
    pods: int = 1
    queue: str = ""
    namespace: str = "default"
    priority: int | str = 0
    """A value, or the name of a PriorityClass."""
    limit: float = inf
    """Its declared run time, at which it is stopped."""
    grace: float = 30
    checkpoint: float = inf
    """How often it saves its work."""
    patience: float = inf
    """It is withdrawn if it has not started by then."""
    line: int = 0


class Outage(Struct, frozen=True):
    """A node is away from `leave` until `join`."""

    node: str
    leave: float
    join: float


def fill(jobs: Sequence[Submission], gpus: float, seed: int) -> list[Submission]:
    """The jobs shuffled, then cut or topped up with random ones until they ask for this amount of GPU.

    They arrive one a second and never end, and one that does not start at once is withdrawn.
    """
    sizes = {needs: needs.gpu for needs in {job.needs for job in jobs}}
    asked = sum(sizes[job.needs] * job.pods for job in jobs)
    if not asked or not gpus:
        raise InputError.at("", "--fill needs a workload that asks for GPUs and a cluster that has some")
    if gpus / asked * len(jobs) > MAX_JOBS:
        raise InputError.at("", f"--fill would take more than the limit of {MAX_JOBS:,} jobs")
    random, chosen = Random(seed), list[Submission]()
    unused = random.sample(jobs, len(jobs))
    while True:
        job = unused.pop() if unused else random.choice(jobs)
        gpus -= sizes[job.needs] * job.pods
        if gpus < 0 and chosen:
            return chosen
        at = len(chosen)
        chosen.append(replace(job, name=f"{job.name}-{at}", submit=at, duration=inf, limit=inf, patience=0))
