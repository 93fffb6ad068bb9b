"""Loading a JSON snapshot, against `json.loads` of the same file, and its peak memory.

python tests/benchmarks/loading.py SNAPSHOT.json...
"""

import json
import resource
import sys
import time
from pathlib import Path

from vcpolicy import load_snapshot


def plain(path):
    started = time.perf_counter()
    json.loads(Path(path).read_bytes())
    return time.perf_counter() - started


if __name__ == "__main__":
    for path in sys.argv[1:]:
        ours = min(load_snapshot(path).load_seconds for _ in range(3))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        limit = min(plain(path) for _ in range(3))
        print(f"{path}: {ours:.3f} s, json.loads {limit:.3f} s, ratio {ours / limit:.2f}, peak so far {peak:.0f} MiB")
