"""Times as Kubernetes writes them."""

import time


def timestamp(seconds: float | None = None) -> str:
    """Of seconds since the epoch, or else of now."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
