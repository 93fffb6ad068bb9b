"""The experiment of "Beware of Fragmentation" (Weng et al., ATC 2023), beside its published results.

python -m tests.benchmarks.simulation_openb ../shared/data/openb [--seeds 10] [--workers 2] [--only default]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

POLICIES = [Path(__file__).resolve().parents[2] / f"policies/gpu-{name}.yaml" for name in ("best-fit", "fragmentation")]
PUBLISHED = {"default": (93.08, 95.39), "gpuspec33": (93.09, 94.55), "multigpu50": (95.74, 97.18)}
"""GPU allocation in percent: best-fit, then the paper's own method."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", default="10")
    parser.add_argument("--workers")
    parser.add_argument("--only", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    options = parser.parse_args()
    print(f"{'trace':12}{'policy':20}{'published':>10}{'ours':>8}{'lowest':>8}{'highest':>8}")
    for trace in options.only:
        command = [sys.executable, "-m", "vcpolicy", "simulate", options.folder / f"openb_pod_list_{trace}.csv"]
        command += ["--cluster", options.folder / "openb_node_list_gpu_node.csv", "--policy", *POLICIES]
        command += ["--fill", "130%", "--seeds", options.seeds, "--format", "json"]
        command += ["--workers", options.workers] if options.workers else []
        runs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["runs"]
        for notice in {notice for run in runs for notice in run["notices"]}:
            print(notice, file=sys.stderr)
        for policy, published in zip(POLICIES, PUBLISHED[trace], strict=True):
            ours = [100 * run["allocatedAtEnd"]["nvidia.com/gpu"] for run in runs if run["policy"] == str(policy)]
            figures = "".join(f"{figure(ours):8.2f}" for figure in (fmean, min, max))
            print(f"{trace:12}{policy.stem:20}{published:10.2f}{figures}", flush=True)


if __name__ == "__main__":
    main()
