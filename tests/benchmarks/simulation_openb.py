"""The experiment of "Beware of Fragmentation" (Weng et al., ATC 2023), beside its published results.

python -m tests.benchmarks.simulation_openb ../shared/data/openb [--seeds 10] [--workers 2] [--only default]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from tests.benchmarks.timing import figure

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
    cluster = options.folder / "openb_node_list_gpu_node.csv"
    nodes = len(cluster.read_text().splitlines()) - 1
    for trace in options.only:
        command = [sys.executable, "-m", "vcpolicy", "simulate", options.folder / f"openb_pod_list_{trace}.csv"]
        command += ["--cluster", cluster, "--policy", *POLICIES]
        command += ["--fill", "130%", "--seeds", options.seeds, "--format", "json"]
        command += ["--workers", options.workers] if options.workers else []
        runs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["runs"]
        for notice in {notice for run in runs for notice in run["notices"]}:
            print(notice, file=sys.stderr)
        for policy, published in zip(POLICIES, PUBLISHED[trace], strict=True):
            ours = [100 * run["allocatedAtEnd"]["nvidia.com/gpu"] for run in runs if run["policy"] == str(policy)]
            work = f"`{policy.name}` on `{trace}`, mean of {len(ours)} seeds"
            mean, best_fit = fmean(ours), policy is POLICIES[0]
            beside = f"{published:.2f}% published for {'best-fit' if best_fit else 'the method of the paper'}"
            target, met = ("Within a point", abs(mean - published) <= 1) if best_fit else ("Above it", mean > published)
            figure(work, nodes, f"{mean:.2f}% ({min(ours):.2f} to {max(ours):.2f})", beside, target, met)


if __name__ == "__main__":
    main()
