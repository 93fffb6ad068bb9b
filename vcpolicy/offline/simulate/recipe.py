"""A seeded workload, made from a few kinds of job and a load."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import ceil, expm1, inf
from random import Random
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vcpolicy.cluster.quantity import CPU, GPU, dominant_share
from vcpolicy.documents import read_documents
from vcpolicy.documents.schema import check_model
from vcpolicy.errors import InputError
from vcpolicy.offline.compact import Quantities, Quantity, Strict
from vcpolicy.offline.simulate.reading import name_in
from vcpolicy.offline.simulate.sheet import amount_in, seconds_in
from vcpolicy.offline.simulate.workload import MAX_JOBS, MAX_PODS, MAX_SECONDS, Needs, Submission


def _span(text: Any) -> Any:
    return seconds_in(str(text)) if isinstance(text, str | int | float) else text


Seconds = Annotated[float | str, BeforeValidator(_span)]
Name = Annotated[str, AfterValidator(name_in)]


class Kind(Strict):
    share: float = Field(1, gt=0, le=1e9, description="Its part of the load, against the other kinds' shares.")
    pods: int = Field(1, ge=1, le=MAX_PODS)
    cpu: Quantity = "0"
    memory: Quantity = "0"
    gpu: Quantity = "0"
    resources: Quantities = Field(default_factory=dict)
    duration: Seconds = Field(description="The mean run time.")
    longest: Seconds | None = Field(None, description="No job runs longer. The mean is kept.")
    overestimate: float | None = Field(None, ge=1, le=1000, description="Limits are 1 to this many times run times.")
    queue: Name = ""
    namespace: Name = "default"
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] | str = 0
    grace: Seconds = 30
    checkpoint: Seconds | None = None

    def needs(self) -> Needs:
        named = {CPU: self.cpu, "memory": self.memory, GPU: self.gpu} | self.resources
        return Needs.of({name: amount_in(name, str(amount)) for name, amount in named.items()})

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if not self.needs().amounts:
            raise ValueError("say what a pod asks for: gpu, cpu, memory or resources")
        if not self.duration or self.checkpoint == 0:
            raise ValueError("duration and checkpoint must be above zero")
        if self.longest is not None and float(self.longest) < float(self.duration):
            raise ValueError("longest is less than duration, which is the mean")
        return self

    def scale(self) -> float:
        """That of the exponential distribution which, cut off at `longest`, has the mean `duration`."""
        mean = scale = float(self.duration)
        for _ in range(200 if self.longest else 0):
            scale *= mean / (-scale * expm1(-float(self.longest or 0) / scale))
        return scale


class Mix(Strict):
    jobs: int = Field(ge=1, le=MAX_JOBS)
    load: float = Field(gt=0, le=100, description="What the jobs ask of the cluster's busiest resource, on average.")
    kinds: dict[Name, Kind] = Field(min_length=1)


@dataclass
class Recipe:
    file: str
    mix: Mix
    lines: Mapping[str, int]
    """Where each kind is written."""

    def jobs(self, total: Mapping[str, int], seed: int) -> list[Submission]:
        """Poisson arrivals and exponential run times, on a cluster that has `total`."""
        kinds, random = list(self.mix.kinds.items()), Random(seed)
        needs, scales = [kind.needs() for _, kind in kinds], [kind.scale() for _, kind in kinds]
        rates, busy = [], dict[str, float]()
        for (name, kind), each in zip(kinds, needs, strict=True):
            if lacking := [resource for resource, _ in each.amounts if not total.get(resource)]:
                raise InputError.at(self.file, f"the cluster has no {lacking[0]} for {name}", self.lines[name])
            running = kind.share / (kind.pods * dominant_share(dict(each.amounts), total))
            rates.append(running / float(kind.duration))
            for resource, amount in each.amounts:
                busy[resource] = busy.get(resource, 0) + running * kind.pods * amount / total[resource]
        rate, now, jobs = sum(rates) * self.mix.load / max(busy.values()), 0.0, []
        if self.mix.jobs / rate > MAX_SECONDS:
            raise InputError.at(self.file, "at this load the jobs would take more than 100 years to arrive")
        for number, at in enumerate(
            random.choices(range(len(kinds)), cum_weights=[*accumulate(rates)], k=self.mix.jobs)
        ):
            name, kind = kinds[at]
            duration = min(random.expovariate(1 / scales[at]), float(kind.longest or inf))
            limit = ceil(duration * random.uniform(1, kind.overestimate)) if kind.overestimate else inf
            owner = (kind.queue, kind.namespace, kind.priority)
            times = (limit, float(kind.grace), float(kind.checkpoint or inf), inf)
            jobs.append(
                Submission(f"{name}-{number}", now, duration, needs[at], kind.pods, *owner, *times, self.lines[name])
            )
            now += random.expovariate(rate)
        return jobs


def read_recipe(path: str) -> Recipe:
    documents = read_documents(path)
    if len(documents) != 1:
        raise InputError.at(path, "a recipe is one YAML document" if documents else "the file is empty")
    mix, findings = check_model(where := documents[0], Mix)
    if (findings := where.duplicate_keys() + findings) or mix is None:
        raise InputError(*findings)
    return Recipe(path, mix, {name: where.at("kinds", name).position()[0] for name in mix.kinds})
