"""A job or sub-group that must lie in one domain, which is affinity among its own pods and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from vcpolicy.api import Job, Shape, Together, shared_domain
from vcpolicy_solvers.cpsat.problem import Group, Part


def topology_is_modelled(job: Job) -> bool:
    """Sub-groups' minimums are not, but they hold by themselves in a job that needs all of its pods."""
    if not (job.sub_groups or job.together):
        return True
    if job.sub_groups:
        there = job.record.started
        needed = max((each.count for each in job.minimums if each.role is None and each.policy is None), default=0)
        if needed != there + len(job.record.pending):
            return False
    rules = {rule for shape in job.shapes for rule in shape.togethers}
    return all(shared_domain(rule.limit, on) is not None for rule in rules if (on := rule.pods_on(job.cycle.room.now)))


def add_topology_groups(parts: Mapping[Shape, Part]) -> bool:
    """What greedy has placed keeps to the narrowest tier that it reached. Returns whether that restricts any."""
    shapes_of: defaultdict[Together, list[Shape]] = defaultdict(list)
    for shape in parts:
        for rule in shape.togethers:
            shapes_of[rule].append(shape)
    narrowed = False
    for rule, shapes in shapes_of.items():
        cycle, tier = shapes[0].job.cycle, rule.limit
        if any(shape.placed for shape in shapes):
            nodes = rule.pods_on(cycle.room.now)
            tier = next(each for each in rule.tiers if shared_domain(each, nodes) is not None)
            narrowed |= tier is not rule.limit
        domains, index = tier.domains, cycle.nodes.index
        base = Counter(int(domains.of[index[pod.node]]) for pod in rule.part.running if pod.node in index)
        kinds = list({parts[shape].kind: None for shape in shapes})
        founders = [] if base else kinds
        group = Group("near", rule.reason, domains.of, len(domains.values), None, base, 0, None, kinds, kinds, founders)
        for kind in kinds:
            kind.groups.append(group)
    return narrowed
