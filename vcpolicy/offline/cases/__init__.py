"""Test cases: a cluster, a policy and what should happen."""
