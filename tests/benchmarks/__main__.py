"""All timings, one after another: python -m tests.benchmarks ../shared/yardstick [PART...] [--volcano VC_SCHEDULER]

Each part is a module here, and has more options when run by itself. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def parts(yardstick, volcano):
    peer = ["--volcano", volcano] if volcano else []
    return {
        "cycle": [
            [yardstick],
            [yardstick, "--nodes", 5000, "--only", "affinity", "backlog", "reclaim"],
            [yardstick, "--nodes", 15000, "--repeat", 1, "--only", "gangs"],
        ],
        "interfaces": [[yardstick]],
        "rules": [[yardstick]],
        "topology": [[]],
        "devices": [[yardstick]],
        "solvers": [[yardstick]],
        "simulation": [["speed"], ["reservation"]],
        "simulation_openb": [[yardstick.parent / "data" / "openb"]],
        "live": [["--yardstick", yardstick, "--arrivals", 8, *peer]],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(parts(Path(), None)))
    parser.add_argument("--volcano", help="the vc-scheduler program; kube-scheduler comes with the control plane")
    options = parser.parse_args()
    known, failed = parts(options.yardstick.resolve(), options.volcano), False
    if unknown := set(options.parts) - known.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or known:
        print(f"\n## {name}", flush=True)
        for arguments in known[name]:
            command = [sys.executable, "-m", f"tests.benchmarks.{name}", *map(str, arguments)]
            failed |= subprocess.run(command, check=False).returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
