"""Finding, checking and loading policy files."""

from vcpolicy.policy.effective import effective
from vcpolicy.policy.load import load_policy, policy_from_bytes, policy_from_node, with_solver

__all__ = ["effective", "load_policy", "policy_from_bytes", "policy_from_node", "with_solver"]
