"""Running a command as a user would, and printing rows of the benchmarks page."""

import subprocess
import sys
import time

# The kernel's count of a child's peak starts from its parent's, so the child reports its own.
_MEASURED = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr))
runpy.run_module("vcpolicy", run_name="__main__")
"""


def run(*arguments):
    """A command's output, wall-clock seconds and peak MiB."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURED, *map(str, arguments)], capture_output=True, check=False)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"vcpolicy {' '.join(map(str, arguments))}: {done.stderr.decode()[-2000:]}")
    return done.stdout, seconds, int(done.stderr.split()[-1]) >> 10


def figure(work, nodes, result, beside="", target="", met=None):
    """Print one row of the table on the benchmarks page. `met` must be worked out from the measurement."""
    sizes = " / ".join(f"{each:,}" for each in (nodes if isinstance(nodes, list | tuple) else [nodes]) if each)
    verdict = f"{target}: {'met' if met else '**missed**'}" if target else ""
    print(f"| {work} | {sizes} | {result} | {beside} | {verdict} |", flush=True)


def each(values, unit="", digits=2):
    """One value for each size of cluster, as in `0.36 / 0.49 / 1.48 s`."""
    return " / ".join("none" if value is None else f"{value:,.{digits}f}" for value in values) + unit
