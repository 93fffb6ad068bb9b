"""Why the scheduler decides as it does, read from a finished cycle, and what would change it."""

from vcpolicy.explain.jobs import explain_job
from vcpolicy.explain.pods import explain_pod
from vcpolicy.explain.queues import explain_queue

__all__ = ["explain_job", "explain_pod", "explain_queue"]
