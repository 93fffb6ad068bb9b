"""What every layout must satisfy: one function for each family of constraints."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from ortools.sat.python.cp_model import CpModel, IntVar, LinearExpr

from vcpolicy_solvers.cpsat.problem import Group, Kind
from vcpolicy_solvers.cpsat.variables import Term, Variables, total


def pods_are_on_nodes(model: CpModel, v: Variables) -> None:
    """Masks need no constraint: a kind has no variable for a node that it may not use."""
    for kind, parts in v.parts_of.items():
        model.add(LinearExpr.sum(list(v.counts[kind].values())) == total([v.inside[part] for part in parts]))


def nodes_hold_their_pods(model: CpModel, v: Variables) -> None:
    on_node: dict[int, tuple[list[IntVar], list[int]]] = {node: ([], []) for node in v.scope.nodes}
    for index, counts in enumerate(v.counts.values()):
        for node, variable in counts.items():
            on_node[node][0].append(variable)
            on_node[node][1].append(index)
    if not v.counts:
        return
    needs, most = np.array([kind.need for kind in v.counts]), np.array(list(v.most.values()))
    demand = (needs * most[:, None]).sum(axis=0, dtype=float)
    for column, (variables, kinds) in enumerate(on_node.values()):
        if variables:
            free, need = v.free[:, column], needs[kinds]
            # A resource binds only if it can run out before another does.
            share = need / np.maximum(free, 1)
            for resource in (demand > free).nonzero()[0].tolist():
                own = share[:, resource, None]
                if not ((share >= own).all(axis=0) & (share > own).any(axis=0)).any():
                    model.add(LinearExpr.weighted_sum(variables, need[:, resource].tolist()) <= int(free[resource]))
    # Implied by the above, but it refutes at once a set of gangs that is too large.
    pooled = v.free.sum(axis=1, dtype=float)
    for resource in (demand > pooled).nonzero()[0].tolist():
        loads = [int(part.kind.need[resource]) * inside for part, inside in v.inside.items()]
        model.add(total(loads) <= int(v.free[resource].sum()))


def gangs_start_whole(model: CpModel, v: Variables) -> None:
    for gang in v.gangs:
        if gang.rigid or gang in v.partial:
            continue
        starts = v.starts.get(gang, 1)
        for parts, count in gang.minimums:
            model.add(total([v.pods[part] for part in parts]) >= count * starts)
        if gang in v.starts:
            for part in gang.parts:
                model.add(v.pods[part] <= part.count * starts)


def queues_keep_their_floors_and_limits(model: CpModel, v: Variables) -> None:
    layout, changing = v.layout, defaultdict(list)
    for part, pods in v.pods.items():
        if type(pods) is not int:
            for account in part.gang.accounts:
                changing[account].append(part)
    for account, parts in changing.items():
        needs = np.array([part.kind.need for part in parts])
        others = layout.used[account] - np.array([layout.pods[part] for part in parts]) @ needs
        floor, ceiling = layout.problem.floors[account] - others, layout.problem.ceilings[account] - others
        demand = np.array([part.count for part in parts], float) @ needs
        for resource in ((floor > 0) | (ceiling < demand)).nonzero()[0].tolist():
            used = LinearExpr.weighted_sum([v.pods[part] for part in parts], needs[:, resource].tolist())
            model.add_linear_constraint(used, int(floor[resource]), int(ceiling[resource]))


def _groups(v: Variables, sort: str) -> Iterable[Group]:
    kinds = dict.fromkeys(part.kind for part in v.pods if part.kind.groups)
    return {group: None for kind in kinds for group in kind.groups if group.sort == sort}


def _by_domain(v: Variables, group: Group, kinds: Iterable[Kind], counted: bool = False) -> dict[int, Term]:
    """The pods of these kinds in each domain. With `counted`, only those on nodes where the rule counts them."""
    terms, domain_of = defaultdict(list), group.domain_of.data
    for kind in kinds:
        for node, term in v.cells(kind):
            domain = domain_of[node]
            if not counted or (domain < group.domains and (group.counted is None or group.counted[node])):
                terms[domain].append(term)
    return {domain: total(each) for domain, each in terms.items()}


def _any(model: CpModel, pods: Term) -> list[IntVar]:
    """A condition that holds if there are any of these pods."""
    if type(pods) is int:
        return []
    some = model.new_bool_var("")
    model.add(pods == 0).only_enforce_if(~some)
    return [some]


def pods_keep_apart(model: CpModel, v: Variables) -> None:
    """Anti-affinity and host ports."""
    for group in _groups(v, "apart"):
        counts = _by_domain(v, group, group.members, counted=True)
        if group.closed and group.counted is None:
            for domain, pods in counts.items():
                if type(pods) is not int:
                    model.add(pods <= max(group.limit + 1 - group.base.get(domain, 0), 0))
            continue
        members = set(group.members)
        for itself in (0, 1):
            for domain, pods in _by_domain(v, group, (k for k in group.bound if (k in members) == itself)).items():
                there = counts.get(domain, 0) + group.base.get(domain, 0)
                if type(there) is not int or (type(pods) is not int and there > group.limit + itself):
                    model.add(there <= group.limit + itself).only_enforce_if(_any(model, pods))


def pods_keep_near(model: CpModel, v: Variables) -> None:
    """Affinity. Bound pods cannot vouch for each other, except in the one domain that the first of them founds."""
    for group in _groups(v, "near"):
        bound = set(group.bound)
        hosts = _by_domain(v, group, (kind for kind in group.members if kind not in bound), counted=True)
        founders = _by_domain(v, group, group.founders, counted=True)
        founded = {domain: model.new_bool_var("") for domain in founders}
        model.add_at_most_one(founded.values())
        for domain, pods in _by_domain(v, group, group.bound).items():
            if domain in group.base:
                continue
            if domain in founded and group.founders != group.bound:
                model.add(founders[domain] >= 1).only_enforce_if(founded[domain])
            unless = [~founded[domain]] if domain in founded else []
            if domain in hosts:
                model.add(hosts[domain] >= 1).only_enforce_if([*unless, *_any(model, pods)])
            else:
                model.add(pods == 0).only_enforce_if(unless)


def pods_spread_out(model: CpModel, v: Variables) -> None:
    """If no domain that gets a pod ends too far above the emptiest, filling the emptiest first is always allowed."""
    for group in _groups(v, "spread"):
        counts = _by_domain(v, group, group.members, counted=True)
        there = {domain: counts.get(domain, 0) + group.base.get(domain, 0) for domain in group.compared or ()}
        fewest = model.new_int_var(0, min([2**31, *(n for n in there.values() if type(n) is int)]) if there else 0, "")
        for pods in there.values():
            if type(pods) is not int:
                model.add(fewest <= pods)
        for domain, pods in _by_domain(v, group, group.bound).items():
            skew = counts.get(domain, 0) + group.base.get(domain, 0) - fewest
            may_be_skewed_already = domain in group.base or not group.closed
            model.add(skew <= group.limit).only_enforce_if(_any(model, pods) if may_be_skewed_already else [])


CONSTRAINTS = (
    pods_are_on_nodes,
    nodes_hold_their_pods,
    gangs_start_whole,
    queues_keep_their_floors_and_limits,
    pods_keep_apart,
    pods_keep_near,
    pods_spread_out,
)
