"""Loading a policy whole, or not at all."""

import os
from collections.abc import Callable
from dataclasses import replace

from pydantic import ValidationError

from vcpolicy.cluster.durations import parse_duration
from vcpolicy.documents import Located, compose, read_bytes
from vcpolicy.documents.pieces import READ_WHOLE
from vcpolicy.documents.schema import schema_of
from vcpolicy.engine.policy import Policy, SolverUse
from vcpolicy.errors import Finding, InputError
from vcpolicy.policy import registry
from vcpolicy.policy.check import Checked, check
from vcpolicy.policy.locate import attempted_policies, find_policies, without_other_documents
from vcpolicy.policy.model import DEFAULT_POLICY

Warn = Callable[[Finding], object]
"""Is given each warning about a policy that loads."""


def load_policy(
    path: str | os.PathLike[str] | None = None,
    *,
    solver: str | None = None,
    time_limit: str | None = None,
    warn: Warn | None = None,
) -> Policy:
    """The policy in a file, or Volcano's built-in one. Raises InputError with every finding.

    `solver` and `time_limit` (such as "10s") override what the file says.
    """
    data, file = (DEFAULT_POLICY, "default policy") if path is None else (read_bytes(path), os.fspath(path))
    return policy_from_bytes(data, file, solver=solver, time_limit=time_limit, warn=warn)


def policy_from_bytes(
    data: bytes, file: str, *, solver: str | None = None, time_limit: str | None = None, warn: Warn | None = None
) -> Policy:
    """As `load_policy`, for content that has been read already. `file` names it in findings."""
    found = policies_in(data, file)
    results = [check_found(each) for each in found]
    findings = [finding for result in results for finding in result.findings]
    policies = [result.policy for result in results if result.policy]
    if len(policies) < len(results):
        raise InputError(*findings)
    for other, policy in zip(found, policies, strict=True):
        if policy is not policies[0] and policy != policies[0] and isinstance(other, Located):
            raise InputError(other.finding("the file holds a second, different policy here; keep one policy a file"))
    return with_solver(_accept(results[0], warn), solver, time_limit)


def policy_from_node(
    where: Located, *, solver: str | None = None, time_limit: str | None = None, warn: Warn | None = None
) -> Policy:
    """As `load_policy`, for a policy that is a mapping inside another document."""
    return with_solver(_accept(check(where), warn), solver, time_limit)


def with_solver(policy: Policy, name: str | None = None, time_limit: str | None = None) -> Policy:
    """The policy under another solver or time limit. A solver other than the file's gets its default arguments."""
    if name in (None, policy.solver.name) and time_limit is None:
        return policy
    name = policy.solver.name if name is None else name
    given = policy.solver.arguments.model_dump(by_alias=True, exclude_unset=True) if name == policy.solver.name else {}
    try:
        solver = registry.load_solver(name)
        if time_limit is not None:
            parse_duration(time_limit)
            if "timeLimit" in schema_of(solver.arguments_model).get("properties", ()):
                given["timeLimit"] = time_limit
        arguments = solver.arguments_model.model_validate(given, strict=False)
    except ValidationError as invalid:
        problems = "; ".join(f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in invalid.errors())
        raise InputError.at("", f"the solver {name} refuses its arguments: {problems}") from None
    except (registry.Unavailable, ValueError) as error:
        raise InputError.at("", str(error)) from None
    return replace(policy, solver=SolverUse(name, solver, arguments))


def policies_in(data: bytes, file: str) -> list[Located | Finding]:
    """The policies of a file that must hold one."""
    documents = compose(data, file, trim=without_other_documents)
    if found := find_policies(documents) or attempted_policies(documents):
        return list(found)
    expected = '"actions" and "tiers", bare or inside a ConfigMap, Helm values, or an Argo CD or Flux resource'
    problem = "no policy found" if documents or len(data) > READ_WHOLE else "the file is empty"
    raise InputError.at(file, f"{problem}; expected {expected}")


def check_found(found: Located | Finding) -> Checked:
    return Checked(None, [found]) if isinstance(found, Finding) else check(found)


def _accept(checked: Checked, warn: Warn | None) -> Policy:
    if checked.policy is None:
        raise InputError(*checked.findings)
    if warn:
        for finding in checked.findings:
            warn(finding)
    return checked.policy
